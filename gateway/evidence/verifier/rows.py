"""Reading results of any size in bounded memory."""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from gateway.core.database import Connection

Row = tuple[Any, ...]


def stream(
    connection: Connection, query: str, parameters: Sequence[Any] | None = None, size: int = 500
) -> Iterator[Row]:
    """Rows from a cursor on the server. Other statements may run between them."""
    with connection.cursor(f"rows_{secrets.token_hex(4)}", binary=True) as cursor:
        cursor.execute(query, parameters)
        while rows := cursor.fetchmany(size):
            yield from rows
