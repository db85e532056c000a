"""Legal holds. While one stands, neither an erasure nor retention removes what it covers."""

from datetime import datetime
from uuid import UUID

import msgspec

from gateway.access.callers import Caller
from gateway.audit.facts import Fact
from gateway.audit.log import AuditLog, new_entry_id
from gateway.core.database import Connection, Lock, lock
from gateway.core.decoding import Label, Note
from gateway.core.errors import Conflict, NotFound
from gateway.corpus.collections import open_collection
from gateway.evidence.periods import Period
from gateway.evidence.records import parse_payload, read_records
from gateway.retrieval.trace import RETRIEVAL

HOLDS = Fact("holds", "trace_id, by_user, collection_id, since, until")
RELEASES = Fact("hold_releases", "hold_id")


class Terms(Period, frozen=True, kw_only=True):
    """A hold covers the traces, past and future, that meet all that is given: with none, all."""

    reason: Note
    trace_id: UUID | None = None
    user: Label | None = None
    collection: Label | None = None


class Hold(msgspec.Struct, frozen=True):
    id: UUID
    placed: datetime
    released: datetime | None
    terms: Terms | None
    """None once they have been erased with their subject, which a release allows."""


def place_hold(log: AuditLog, caller: Caller, terms: Terms) -> Hold:
    """Once this returns, no erasure that is under way can still take what it covers."""
    caller.require_all_collections()
    entry_id = new_entry_id()
    with log.database.transaction() as connection:
        lock(connection, Lock.ERASURE)
        name = terms.collection
        collection_id = open_collection(connection, caller, name).id if name else None
        if terms.trace_id and not holds_payload(connection, terms.trace_id):
            raise Conflict("that trace has already been erased")
        connection.execute(
            "insert into holds values (%s, %s, %s, %s, %s, %s)",
            [entry_id, terms.trace_id, bool(terms.user), collection_id, terms.since, terms.until],
        )
        log.append(
            connection,
            caller,
            "hold.placed",
            terms,
            entry_id=entry_id,
            facts=[HOLDS],
            user=terms.user,
            about=terms.trace_id,
        )
        return _read_holds(connection, entry_id)[0]


def release_hold(log: AuditLog, caller: Caller, hold_id: UUID) -> Hold:
    caller.require_all_collections()
    entry_id = new_entry_id()
    with log.database.transaction() as connection:
        if not _read_holds(connection, hold_id):
            raise NotFound("no hold has that id; `gateway audit holds list` shows them")
        if connection.execute(
            "insert into hold_releases values (%s, %s) on conflict do nothing", [hold_id, entry_id]
        ).rowcount:
            record = {"hold_id": hold_id}
            log.append(
                connection, caller, "hold.released", record, entry_id=entry_id, facts=[RELEASES]
            )
        return _read_holds(connection, hold_id)[0]


def list_holds(log: AuditLog, caller: Caller) -> list[Hold]:
    caller.require_all_collections()
    with log.database.connection() as connection:
        return _read_holds(connection)


def holds_payload(connection: Connection, trace_id: UUID) -> bool:
    """Whether a trace still has its payload. An id that is no trace's is `NotFound`."""
    record = read_records(connection, [trace_id]).get(trace_id)
    if record is None or record.kind != RETRIEVAL:
        raise NotFound("no trace has that id")
    return record.payload is not None


def _read_holds(connection: Connection, only: UUID | None = None) -> list[Hold]:
    rows = connection.execute(
        """select h.entry_id, placed.time, released.time, p.body from holds h
        left join entries placed on placed.id = h.entry_id
        left join payloads p on p.entry_id = h.entry_id
        left join hold_releases r on r.hold_id = h.entry_id
        left join entries released on released.id = r.entry_id
        where h.entry_id = coalesce(%s, h.entry_id) order by h.entry_id""",
        [only],
    )
    return [
        Hold(
            id_,
            placed,
            released,
            body and msgspec.json.decode(parse_payload(body).record, type=Terms),
        )
        for id_, placed, released, body in rows
    ]
