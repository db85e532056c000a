"""Appending to the log. No append waits for a position: those are given out later."""

import secrets
import time
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import msgspec

from gateway.audit.facts import Fact, digest_rows, read_row_digests
from gateway.audit.secrets import Secrets
from gateway.audit.writing import Committer, Row, insert
from gateway.core.database import Connection, Database
from gateway.core.errors import Unavailable
from gateway.proofs.entries import Header, Receipt, digest_bytes, sign_header
from gateway.proofs.merkle import hash_leaf


class Actor(msgspec.Struct, frozen=True):
    """Who an entry is about: the key's id goes in the header, the name in the payload."""

    key_id: str
    name: str


GATEWAY = Actor("gateway", "gateway")


def new_entry_id() -> UUID:
    return id_at(time.time())


def id_at(seconds: float) -> UUID:
    """A version 7 UUID (RFC 9562): ordered by time, so that the log's indexes grow at one end."""
    high, low = divmod(secrets.randbits(74), 2**62)
    return UUID(int=int(seconds * 1000) << 80 | 7 << 76 | high << 64 | 2 << 62 | low)


def time_of(entry_id: UUID) -> datetime:
    """When an id was made, to the millisecond."""
    return datetime.fromtimestamp((entry_id.int >> 80) / 1000, UTC)


def lookup_columns(header: Header) -> tuple[Any, ...]:
    """The values of `entries`' kind, time, key_id, collection_id, route and chunk_ids."""
    chunk_ids = [chunk_id for chunk_id, _ in header.results] or None
    return header.kind, header.time, header.key, header.collection, header.route, chunk_ids


def encode_payload(
    actor: Actor,
    record: object,
    user_hash: bytes | None,
    query_hash: bytes | None,
    about: UUID | None,
) -> bytes:
    return msgspec.json.encode(
        {
            "salt": secrets.token_bytes(16),
            "actor": actor.name,
            "user_hash": user_hash,
            "query_hash": query_hash,
            "about": about,
            "record": record,
        }
    )


class AuditLog:
    def __init__(self, database: Database, keys: Secrets, reserved: Database | None = None) -> None:
        """`record` writes through `reserved`, a pool that no long-running work can use up."""
        self.database = database
        self.secrets = keys
        self._committer = Committer(reserved or database)
        self.halted: str | None = None
        """Why appends are refused: the database disagrees with the published checkpoints."""
        self.signed: deque[tuple[bytes, bytes]] = deque(maxlen=4096)
        """Leaf hash and signature of the latest entries, which this process need not verify."""

    def record(self, actor: Actor, kind: str, record: object, **fields: Any) -> Receipt:
        """Append an entry by itself. It is durable on return. `_seal` describes the arguments."""
        receipt, row = self._seal(actor, kind, record, **fields)
        self._committer.commit(row)
        return receipt

    def append(
        self,
        connection: Connection,
        actor: Actor,
        kind: str,
        record: object,
        *,
        entry_id: UUID | None = None,
        facts: Iterable[Fact] = (),
        **fields: Any,
    ) -> Receipt:
        """Write an entry that commits when `connection` does.

        A change first writes its rows under a `new_entry_id`, then names their kinds in `facts`,
        in the same transaction.
        """
        entry_id = entry_id or new_entry_id()
        digests = _digest_facts(connection, facts, entry_id)
        receipt, row = self._seal(actor, kind, record, entry_id=entry_id, facts=digests, **fields)
        insert(connection, [row])
        return receipt

    def _seal(
        self,
        actor: Actor,
        kind: str,
        record: object,
        *,
        entry_id: UUID | None = None,
        user: str | None = None,
        query_hash: bytes | None = None,
        about: UUID | None = None,
        **fields: Any,
    ) -> tuple[Receipt, Row]:
        """`record` is the payload's content; `user` and `query_hash` make it findable, and `about`
        names the trace that it derives from and is erased with. `fields` are further `Header`
        fields.
        """
        if self.halted:
            raise Unavailable(self.halted)
        entry_id = entry_id or new_entry_id()
        user_hash = None if user is None else self.secrets.keyed_hash("user", user)
        payload = encode_payload(actor, record, user_hash, query_hash, about)
        header = Header(
            v=1,
            origin=self.secrets.origin,
            kind=kind,
            id=entry_id,
            time=datetime.now(UTC),
            key=actor.key_id,
            payload=digest_bytes(payload),
            **fields,
        )
        receipt = sign_header(header, self.secrets.signer)
        encoded = receipt.header.encode()
        self.signed.append((hash_leaf(encoded), receipt.signature))
        *columns, chunk_ids = lookup_columns(header)
        # psycopg takes longer to adapt a list than it takes to sign the header.
        chunks = chunk_ids and "{" + ",".join(map(str, chunk_ids)) + "}"
        entry = [entry_id, encoded, receipt.signature, *columns, chunks]
        return receipt, (entry, [entry_id, payload, user_hash, query_hash, about])


def _digest_facts(connection: Connection, facts: Iterable[Fact], entry_id: UUID) -> dict[str, str]:
    rows: Mapping[str, list[bytes]] = {
        fact.name: read_row_digests(connection, fact, entry_id) for fact in facts
    }
    return {name: digest_rows(digests) for name, digests in rows.items() if digests}
