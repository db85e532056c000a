"""Inserting entries. Those that arrive during one commit share the next."""

import threading
from collections import deque
from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
from psycopg import RawCursor

from gateway.core.database import Connection, Database
from gateway.core.errors import Unavailable

Row = tuple[Sequence[Any], Sequence[Any]]
"""An entry's values for `entries`, and for `payloads`."""

MAX_BATCH = 16


def insert(connection: Connection, rows: Sequence[Row]) -> None:
    values = [value for table in zip(*rows, strict=True) for row in table for value in row]
    RawCursor(connection).execute(_statement(len(rows)), values)


@cache
def _statement(rows: int) -> str:
    entries = ", ".join(["(${}, ${}, ${}, ${}, ${}, ${}, ${}::int, ${}, ${}::int[])"] * rows)
    payloads = ", ".join(["(${}, ${}, ${}, ${}, ${})"] * rows)
    statement = f"""with entry as (
            insert into entries
                (id, header, signature, kind, time, key_id, collection_id, route, chunk_ids)
            values {entries}
        )
        insert into payloads (entry_id, body, user_hash, query_hash, about) values {payloads}"""
    return statement.format(*range(1, statement.count("$") + 1))


class _Waiting(msgspec.Struct):
    row: Row
    taken: bool = False
    failure: str | None = "the entry could not be written"
    """Cleared only by a commit."""


class Committer:
    """Whichever thread has the turn writes for all that are waiting."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: deque[_Waiting] = deque()
        self._turn = threading.Lock()

    def commit(self, row: Row) -> None:
        """Return once `row` is durable, or raise `Unavailable`."""
        mine = _Waiting(row)
        self._queue.append(mine)
        with self._turn:
            while not mine.taken:
                self._write_batch()
        if mine.failure:
            raise Unavailable(mine.failure)

    def _write_batch(self) -> None:
        batch = [self._queue.popleft() for _ in range(min(MAX_BATCH, len(self._queue)))]
        for waiting in batch:
            waiting.taken = True
        failure = None
        try:
            with self._database.connection() as connection:
                insert(connection, [waiting.row for waiting in batch])
        except Unavailable as error:
            failure = str(error)
        for waiting in batch:
            waiting.failure = failure
