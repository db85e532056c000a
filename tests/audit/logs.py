"""Logs without a server around them, whose sequencers run only when a test says so."""

from contextlib import contextmanager

import psycopg
from click.testing import CliRunner
from structlog.testing import capture_logs

from gateway.audit.log import GATEWAY, AuditLog
from gateway.audit.secrets import TRUSTED_KEYS, Secrets
from gateway.audit.tree import Tree
from gateway.cli import main
from gateway.core.database import Database, connect_once
from gateway.evidence.verifier.report import Inquiry
from gateway.evidence.verifier.run import verify_log
from gateway.proofs.entries import parse_header


class Replica:
    def __init__(self, database, settings):
        self.settings = settings
        self.log = AuditLog(database, Secrets(settings.keys))
        self.tree = Tree(self.log, settings)

    def append(self, count=1, kind="test"):
        return [self.log.record(GATEWAY, kind, {"n": number}) for number in range(count)]


@contextmanager
def replica(cluster, home, database):
    settings = cluster.install(home, database)
    pool = Database(cluster.url(database, "serving"), settings)
    try:
        yield Replica(pool, settings)
    finally:
        pool.close()


def audit(*arguments, env):
    """Run `gateway audit`, keeping the logs of a gateway in this process out of its output."""
    with capture_logs():
        return CliRunner().invoke(main, ["audit", *map(str, arguments)], env=env)


def id_of(receipt):
    return parse_header(receipt.header).id


def verify(cluster, database, settings, store=True, **inquiry):
    """Verify with the read-only role."""
    with connect_once(cluster.url(database, "auditing"), "the auditor's URL") as connection:
        folder = settings.checkpoints if store else None
        return verify_log(connection, settings.keys / TRUSTED_KEYS, folder, Inquiry(**inquiry))


@contextmanager
def unguarded(url):
    """A superuser's connection to a test's database, with the log's triggers out of the way."""
    with psycopg.connect(url, autocommit=True, cursor_factory=psycopg.ClientCursor) as connection:
        guarded = "select tgrelid::regclass from pg_trigger where tgname = 'append_only'"
        for (table,) in connection.execute(guarded).fetchall():
            connection.execute(f"alter table {table} disable trigger append_only")
        connection.execute("set session_replication_role = replica")
        yield connection
