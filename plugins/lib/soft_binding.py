"""How a C2PA manifest names the watermark that leads back to it."""

ALGORITHM = "org.sealmark.seal-id.1"
"""It is not yet on C2PA's list of algorithms. Its value is the 16 bytes of a seal id."""
