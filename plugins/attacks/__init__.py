"""What happens to images, by accident and on purpose. Attacks see models, never the key."""
