"""Reading images and text as people have them, and writing files without losing any."""
