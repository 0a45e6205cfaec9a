"""Families of image models. Each folder has generators, and the model names that use them."""
