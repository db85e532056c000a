"""The log, keys, corpus and policies, and the roles that may use them."""

from gateway.core.schema import run_sql_files

revision = "0001"
down_revision = None


def upgrade() -> None:
    run_sql_files(revision)
