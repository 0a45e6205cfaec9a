"""What the generators for diffusers' text-to-image pipelines share. It registers nothing."""
