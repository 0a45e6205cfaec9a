"""The signed audit log. Only `database` and the modules that import it need SQLAlchemy."""
