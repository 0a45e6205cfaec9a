"""The path of a prompt. `steps.py` lists it."""
