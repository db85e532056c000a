"""Entries as the database holds them, and the checks that one entry can be put to by itself."""

from collections.abc import Sequence
from typing import Literal
from uuid import UUID

import msgspec

from gateway.audit.facts import Fact, digest_rows, read_row_digests
from gateway.audit.sequencer import verify_stored
from gateway.core.database import Connection
from gateway.proofs.entries import Header, verify_payload
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import VerifierKey

ERASURE = "erasure"
ERASED_PAYLOADS = Fact("erased_payloads", "payload_id")


class Payload(msgspec.Struct, frozen=True):
    """What `AuditLog.append` wraps around a record."""

    salt: bytes
    actor: str
    about: UUID | None
    record: msgspec.Raw


class Record(msgspec.Struct, frozen=True):
    """An entry's rows. Nothing in them is to be trusted until it is checked."""

    id: UUID
    header: bytes
    signature: bytes
    kind: str
    collection: str | None
    payload: bytes | None
    erased_by: UUID | None

    def verified_header(self, keys: Sequence[VerifierKey]) -> Header:
        return verify_stored(self.id, self.header, self.signature, list(keys))


class Opened(msgspec.Struct, frozen=True):
    """An entry's header and payload, each None unless it is as it was signed."""

    record: Record
    status: Literal["signed", "erased", "tampered"]
    header: Header | None = None
    payload: Payload | None = None


def open_record(record: Record, keys: Sequence[VerifierKey]) -> Opened:
    """The checks that need no further query, for listings."""
    header = None
    try:
        header = record.verified_header(keys)
        if header.kind != record.kind:
            return Opened(record, "tampered")
        if record.payload is None:
            return Opened(record, "erased" if record.erased_by else "tampered", header)
        verify_payload(header, record.payload)
    except InvalidProof:
        return Opened(record, "tampered", header)
    return Opened(record, "signed", header, parse_payload(record.payload))


def parse_payload(payload: bytes) -> Payload:
    return msgspec.json.decode(payload, type=Payload)


def read_records(connection: Connection, ids: Sequence[UUID]) -> dict[UUID, Record]:
    rows = connection.execute(
        """select e.id, e.header, e.signature, e.kind, c.name, p.body, x.entry_id from entries e
        left join collections c on c.id = e.collection_id
        left join payloads p on p.entry_id = e.id
        left join erased_payloads x on x.payload_id = e.id
        where e.id = any(%s)""",
        [list(ids)],
        binary=True,
    )
    return {row[0]: Record(*row) for row in rows}


def vouching_header(
    connection: Connection, fact: Fact, entry_id: UUID, keys: Sequence[VerifierKey]
) -> Header:
    """The header of the entry that rows of `fact` name, if it is signed and vouches for them."""
    record = read_records(connection, [entry_id]).get(entry_id)
    if record is None:
        raise InvalidProof(f"{fact.name} names entry {entry_id}, which is not in the log")
    header = record.verified_header(keys)
    if header.facts.get(fact.name) != digest_rows(read_row_digests(connection, fact, entry_id)):
        raise InvalidProof(f"{fact.name} is not as entry {entry_id} wrote it")
    return header
