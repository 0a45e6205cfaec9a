"""Hooks, roles, profiles, sealing and verifying. Knows no scheme, model or database."""
