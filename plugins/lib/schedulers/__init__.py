"""Marks between the steps of any diffusers scheduler. Importing its modules imports torch."""
