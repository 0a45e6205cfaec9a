"""What is kept: the keyring and the profiles."""
