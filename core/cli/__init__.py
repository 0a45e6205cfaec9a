"""The command-line shell. Every command comes from a plugin."""
