"""Alembic's entry point. `gateway.core.schema` supplies the connection, or none to print SQL."""

from alembic import context

context.configure(
    connection=context.config.attributes.get("connection"),
    dialect_name="postgresql",
    dialect_opts={"paramstyle": "named"},
)
with context.begin_transaction():
    context.execute("set local lock_timeout = '10s'")
    context.run_migrations()
