"""The contract tests that `sealmark.testing` gives to plugin authors."""
