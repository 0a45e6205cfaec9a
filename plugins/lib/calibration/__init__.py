"""Fits the centre, the thresholds and a reader to the user's own model and prompts."""
