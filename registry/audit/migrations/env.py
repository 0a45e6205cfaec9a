"""Run by Alembic, on the connection that `Database.migrate` hands it."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
context.run_migrations()
