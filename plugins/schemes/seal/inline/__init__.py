"""The scheme `seal-inline`, whose mark goes in while the picture forms."""
