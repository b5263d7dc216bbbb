"""Alembic's entry point. The caller supplies an open connection."""

from alembic import context

context.configure(context.config.attributes["connection"], version_table="graphtsc_version", transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
