"""Pooled connections to PostgreSQL. Driver errors are translated here and nowhere else."""

import select
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import msgspec
import psycopg
import structlog
from pgvector.psycopg import register_vector
from psycopg.types.json import set_json_dumps, set_json_loads
from psycopg_pool import ConnectionPool

from gateway.core.errors import SetupError, Unavailable
from gateway.core.settings import Settings

Connection = psycopg.Connection[tuple[Any, ...]]

WAIT_SECONDS = 5

log = structlog.get_logger()
set_json_dumps(msgspec.json.encode)
set_json_loads(msgspec.json.decode)


class Lock(IntEnum):
    """Classes of advisory lock."""

    COLLECTION = 0x68790001
    SEQUENCER = 0x68790002
    POLICY = 0x68790003
    ERASURE = 0x68790004


class Database:
    """Connections hold no session state, so they work through PgBouncer in transaction mode."""

    def __init__(self, url: str, settings: Settings, wait: float = WAIT_SECONDS) -> None:
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            url,
            min_size=1,
            max_size=settings.database_connections,
            kwargs={
                "autocommit": True,
                "connect_timeout": WAIT_SECONDS,
                "tcp_user_timeout": 3000 * WAIT_SECONDS,
                "prepare_threshold": 2 if settings.prepared_statements else None,
            },
            configure=register_vector,
            check=self._check,
            timeout=wait,
            # Reconnection backs off without limit unless it is made to start over.
            reconnect_timeout=WAIT_SECONDS,
            open=True,
        )

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """A connection on which each statement commits by itself."""
        try:
            with self._pool.connection() as connection:
                yield connection
        except psycopg.Error as error:
            # The driver's message can quote a row, so only the error's class is kept.
            cause = type(error).__name__
            log.error("database_failed", cause=cause, sqlstate=error.sqlstate)
            raise Unavailable(f"the database could not do its part ({cause})") from None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.connection() as connection, connection.transaction():
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A read-only transaction that sees one state of the database throughout."""
        with self.transaction() as connection:
            connection.execute("set transaction isolation level repeatable read, read only")
            yield connection

    def _check(self, connection: Connection) -> None:
        """Find a dropped connection without a round trip: an idle one has nothing to read."""
        poller = select.poll()
        poller.register(connection.fileno(), select.POLLIN)
        if poller.poll(0):
            try:
                ConnectionPool.check_connection(connection)
            except psycopg.Error:
                self._pool.drain()
                raise


@contextmanager
def connect_once(url: str, setting: str) -> Iterator[Connection]:
    """A connection for set-up, whose failures say which `setting` to look at."""
    try:
        connection = psycopg.connect(url, autocommit=True, connect_timeout=WAIT_SECONDS)
    except psycopg.OperationalError as error:
        raise SetupError(f"cannot connect to {setting}: {error}") from None
    except psycopg.Error:
        raise SetupError(f"{setting} is not a postgresql:// URL") from None
    with connection:
        try:
            yield connection
        except psycopg.Error as error:
            raise SetupError(f"{setting}: {error.diag.message_primary}") from None


def lock(connection: Connection, kind: Lock, key: int = 0) -> None:
    """Wait, however long it takes, for a lock that is held until the transaction ends."""
    connection.execute("set local lock_timeout = 0")
    connection.execute("select pg_advisory_xact_lock(%s::int, %s::int)", [int(kind), key])


def one(cursor: psycopg.Cursor[tuple[Any, ...]]) -> tuple[Any, ...]:
    """The row of a statement that always returns exactly one."""
    (row,) = cursor.fetchall()
    return row
