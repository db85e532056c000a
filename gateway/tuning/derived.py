"""Reading a trace in order to build on it, and logging what was built so that it goes with it."""

import re
from collections.abc import Iterable
from typing import Any
from uuid import UUID

import msgspec

from gateway.audit.log import Actor, AuditLog
from gateway.core.database import Connection, Lock
from gateway.core.errors import NotFound
from gateway.corpus.collections import Collection
from gateway.evidence.records import parse_payload
from gateway.privacy.rules import STAND_INS
from gateway.proofs.entries import Header, Receipt, parse_header
from gateway.retrieval.scope import Scope
from gateway.retrieval.trace import RETRIEVAL, Trace


class Served(msgspec.Struct, frozen=True):
    """A logged retrieval. It holds text, so it stays on the server."""

    header: Header
    actor: str
    trace: Trace

    @property
    def chunk_ids(self) -> list[int]:
        return [chunk_id for chunk_id, _ in self.header.results]

    @property
    def prompt_text(self) -> str:
        """The query as a generator reads it, with words in place of its masks."""

        def in_words(mask: re.Match[str]) -> str:
            return STAND_INS.get(mask[1], "something") if mask[1] in self.trace.masked else mask[0]

        return re.sub(r"<([A-Z0-9_]+)>", in_words, self.trace.query)

    def scope(self, collection: Collection) -> Scope:
        trace = self.trace
        return Scope(collection, trace.as_of, trace.reader, trace.filter, trace.version)


def read_served(connection: Connection, trace_ids: Iterable[UUID]) -> dict[UUID, Served]:
    """Those of the traces that exist and are not erased."""
    rows = connection.execute(
        """select e.id, e.header, p.body from entries e join payloads p on p.entry_id = e.id
        where e.id = any(%s) and e.kind = %s""",
        [list(trace_ids), RETRIEVAL],
        binary=True,
    )
    found = {}
    for trace_id, header, body in rows:
        payload = parse_payload(body)
        trace = msgspec.json.decode(payload.record, type=Trace)
        found[trace_id] = Served(parse_header(header), payload.actor, trace)
    return found


def record_about(
    log: AuditLog, actor: Actor, kind: str, record: object, served: Served, **fields: Any
) -> Receipt:
    """Append an entry that is erased with the trace; raise `NotFound` if that already is."""
    header = served.header
    with log.database.transaction() as connection:
        # An erasure either sees this entry or has finished before the check below.
        connection.execute("select pg_advisory_xact_lock_shared(%s::int, 0)", [int(Lock.ERASURE)])
        if not connection.execute("select from payloads where entry_id = %s", [header.id]).rowcount:
            raise NotFound("the trace has been erased")
        return log.append(
            connection, actor, kind, record, about=header.id, collection=header.collection, **fields
        )
