"""The subcommands of `sealmark`. Each folder is one plugin."""
