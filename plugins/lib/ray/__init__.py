"""Spreads `verify` and `evaluate` over a Ray cluster. Ray is imported only when it is asked for."""
