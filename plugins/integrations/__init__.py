"""Plugins that connect Sealmark to other software."""
