"""What is kept: the keyring, the profiles and the audit log."""
