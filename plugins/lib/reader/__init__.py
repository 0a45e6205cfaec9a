"""The reader's network, and its shipped weights."""
