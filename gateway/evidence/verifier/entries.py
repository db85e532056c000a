"""Checking each entry against its leaf, its signature, its payload and its lookup columns."""

from bisect import bisect_right
from uuid import UUID

import msgspec

from gateway.audit.log import lookup_columns
from gateway.audit.sequencer import verify_stored
from gateway.core.database import Connection
from gateway.evidence.verifier.history import History
from gateway.evidence.verifier.report import Findings
from gateway.evidence.verifier.rows import Row, stream
from gateway.evidence.verifier.tables import Tables
from gateway.proofs.entries import Header, digest_bytes, parse_header
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import VerifierKey
from gateway.proofs.merkle import HASH_BYTES, hash_leaf

_LOOKUPS = (
    *("kind", "time", "key_id", "collection_id", "route", "chunk_ids"),
    *("user_hash", "query_hash", "about"),
)
# A time outside Python's range is read as null, so that it is a finding and not a failure.
_ENTRY = """
    l.entry_id, header, signature, body, x.payload_id is not null,
    kind, case when time between '0002-01-01' and '9998-01-01' then time end, key_id,
    collection_id, route, chunk_ids, user_hash, query_hash, about
    from {} l
    left join entries e on e.id = l.entry_id
    left join payloads p on p.entry_id = l.entry_id
    left join erased_payloads x on x.payload_id = l.entry_id
"""
_SEQUENCED = f"""
    select position, hashes, {_ENTRY.format("leaves")} where position >= %s order by position
"""
_QUEUED = f"""
    select {_ENTRY.format("unsequenced")}
    where not exists (select from leaves where entry_id = l.entry_id) order by l.entry_id
"""
_UNLISTED = """
    select id from entries
    where not exists (select from leaves where entry_id = id)
        and not exists (select from unsequenced where entry_id = id)
"""
_OWNERLESS = """
    select entry_id, position from payloads left join leaves using (entry_id)
    where not exists (select from entries where id = entry_id)
"""


class _PayloadLookups(msgspec.Struct, frozen=True, gc=False):
    user_hash: bytes | None
    query_hash: bytes | None
    about: UUID | None


_read_lookups = msgspec.json.Decoder(_PayloadLookups).decode


class Entries:
    def __init__(
        self, connection: Connection, keys: list[VerifierKey], tables: Tables, findings: Findings
    ) -> None:
        self.count = self.uncovered = self.erased = self.lost = 0
        self._connection = connection
        self._keys = keys
        self._tables = tables
        self._findings = findings
        self._losses = connection.execute(
            "select first_position, last_position, entry_id from losses order by 1"
        ).fetchall()

    def check_sequenced(self, history: History, all_signatures: bool) -> None:
        for row in stream(self._connection, _SEQUENCED, [history.start]):
            position, hashes, entry_id, header = row[:4]
            history.add(position, entry_id, hashes)
            if header is None and self.recovery_that_lost(position):
                self.lost += 1
            elif header is not None and hash_leaf(header) != hashes[:HASH_BYTES]:
                detail = "the header is not the one that was given this position"
                self._findings.add("entry", entry_id, position, detail)
            else:
                covered = position < history.covered
                self.uncovered += not covered
                self._check(position, row[2:], all_signatures or not covered)

    def check_unsequenced(self) -> None:
        for row in stream(self._connection, _QUEUED):
            self.uncovered += 1
            self._check(None, row, True)

    def check_strays(self) -> None:
        for (entry_id,) in stream(self._connection, _UNLISTED):
            detail = "the entry has no position, and is not queued for one"
            self._findings.add("entry", entry_id, None, detail)
        for entry_id, position in stream(self._connection, _OWNERLESS):
            self._findings.add("payload", entry_id, position, "the payload has no entry")

    def recovery_that_lost(self, position: int) -> UUID | None:
        run = bisect_right(self._losses, position, key=lambda loss: int(loss[0])) - 1
        return self._losses[run][2] if run >= 0 and position <= self._losses[run][1] else None

    def _check(self, position: int | None, row: Row, signature_needed: bool) -> None:
        entry_id, encoded, signature, payload, erased = row[:5]
        if encoded is None:
            self._findings.add("entry", entry_id, position, "the entry is missing")
            return
        self.count += 1
        try:
            if signature_needed:
                header = verify_stored(entry_id, encoded, signature, self._keys)
            elif (header := parse_header(encoded)).id != entry_id:
                raise InvalidProof("the header is that of another entry")
        except InvalidProof as error:
            check = "signature" if signature_needed else "entry"
            self._findings.add(check, entry_id, position, str(error))
            return
        if header.facts:
            self._tables.expect(header, position)

        expected = lookup_columns(header)
        if fault := _payload_fault(header, payload, erased):
            self._findings.add("payload", entry_id, position, fault)
        elif erased:
            self.erased += 1
        else:
            expected += msgspec.structs.astuple(_read_lookups(payload))
        if row[5 : 5 + len(expected)] != expected:
            for name, stored, signed in zip(_LOOKUPS, row[5:], expected, strict=False):
                if stored != signed:
                    detail = f"the lookup column {name} is not what the entry says"
                    self._findings.add("lookup", entry_id, position, detail)


def _payload_fault(header: Header, payload: bytes | None, erased: bool) -> str | None:
    if payload is None:
        return None if erased else "the payload is missing, and no erasure took it"
    if erased:
        return "the payload was erased, but is there"
    if digest_bytes(payload) != header.payload:
        return "the payload does not match its header"
    return None
