"""Facts: table rows that steer the gateway, each bound to the log entry that wrote it.

A change's header holds one digest for each kind of fact that it wrote. Reading those rows again
must give the same digest, and no row may name an entry that doesn't vouch for it. So an edited,
added or deleted row shows, and points at one entry.
"""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import msgspec

from gateway.core.database import Connection
from gateway.proofs.entries import canonical_json, digest_bytes


class Fact(msgspec.Struct, frozen=True):
    """One kind of row. Its name and columns are part of the log's format."""

    name: str
    columns: str
    table: str | None = None
    entry_column: str = "entry_id"
    condition: str = "true"

    @property
    def query(self) -> str:
        """Selects every such row, with its entry's id first."""
        table = self.table or self.name
        return f"select {self.entry_column}, {self.columns} from {table} where {self.condition}"


def digest_row(row: Sequence[Any]) -> bytes:
    """Hash a row of `Fact.query`, independently of the session's time zone."""
    values = [value.astimezone(UTC) if isinstance(value, datetime) else value for value in row]
    return hashlib.sha256(canonical_json(values)).digest()


def digest_rows(row_digests: Iterable[bytes]) -> str:
    return digest_bytes(b"".join(sorted(row_digests)))


def read_row_digests(connection: Connection, fact: Fact, entry_id: UUID) -> list[bytes]:
    """The digests of the rows of this kind that name `entry_id`."""
    query = f"{fact.query} and {fact.entry_column} = %s"
    return [digest_row(row) for row in connection.execute(query, [entry_id], binary=True)]
