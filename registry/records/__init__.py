"""Seal records: who made an image and when. They are entries of the audit log."""
