"""The path of a picture. `steps.py` lists it."""
