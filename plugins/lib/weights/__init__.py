"""What the model plugins share: finding, pinning and loading weights. It registers nothing."""
