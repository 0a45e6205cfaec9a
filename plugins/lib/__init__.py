"""What several plugins share. It registers nothing, and imports no plugin."""
