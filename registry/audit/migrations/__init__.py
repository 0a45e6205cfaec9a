"""Alembic migrations of the log's schema. They run when an older log is opened."""
