"""The HTML page of `verify --report`."""
