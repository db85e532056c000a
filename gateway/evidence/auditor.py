"""An auditor's access to traces. Each read is logged before its answer is given."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from uuid import UUID

from gateway.access.callers import Caller
from gateway.audit.log import AuditLog
from gateway.audit.tree import Tree
from gateway.core.database import Connection
from gateway.core.errors import NotFound
from gateway.evidence.checks import Check
from gateway.evidence.examination import Evidence, Examiner
from gateway.evidence.records import Record, read_records
from gateway.evidence.replay import Depth, Replay, check_vectors, replay
from gateway.evidence.views import TraceView, view_trace
from gateway.inference.embedders import Embedders
from gateway.retrieval.trace import RETRIEVAL


class Auditor:
    """Made for one caller, whose role has been checked. Its collections and groups apply here."""

    def __init__(self, log: AuditLog, tree: Tree, embedders: Embedders, caller: Caller) -> None:
        self.log = log
        self.tree = tree
        self.embedders = embedders
        self.caller = caller
        self.reader = caller.reader()

    def read(self, trace_id: UUID) -> TraceView:
        with self.examining([trace_id]) as (connection, (found,)):
            view = view_trace(connection, self.caller, found)
        self.note("trace.read", found, status=view.status)
        return view

    def replay(self, trace_id: UUID, depth: Depth) -> Replay:
        found, outcome = self.replay_unlogged(trace_id, depth)
        self.note("trace.replayed", found, verdict=outcome.verdict)
        return outcome

    def replay_unlogged(self, trace_id: UUID, depth: Depth) -> tuple[Evidence, Replay]:
        with self.examining([trace_id]) as (connection, (found,)):
            outcome = replay(connection, self.reader, found, depth.exact_search)
        if depth.check_vectors and found.trace and found.policy:
            outcome = outcome.with_checks(check_vectors(self.embedders, found.trace, found.policy))
        return found, outcome

    @contextmanager
    def examining(self, trace_ids: Sequence[UUID]) -> Iterator[tuple[Connection, list[Evidence]]]:
        """The evidence for these traces, and the snapshot in which it was gathered."""
        proofs = self.tree.prove(trace_ids)
        with self.log.database.snapshot() as connection:
            records = read_records(connection, trace_ids)
            examiner = Examiner(connection, self.log.secrets.trusted)
            evidence = [
                examiner.examine(self._admitted(records[id_]), proofs.get(id_))
                if id_ in records
                else _vanished(connection, id_)
                for id_ in trace_ids
            ]
            yield connection, evidence

    def note(self, kind: str, found: Evidence, **record: object) -> None:
        """Log a read. Its payload goes with the trace's, unless that has already been erased."""
        trace_id = found.record.id
        self.log.record(
            self.caller,
            kind,
            {"trace_id": trace_id, **record},
            about=None if found.erasure else trace_id,
            collection=found.header and found.header.collection,
        )

    def _admitted(self, record: Record) -> Record:
        if record.kind != RETRIEVAL:
            raise NotFound("that entry is not a retrieval, so it has no trace")
        self.caller.require_collection(record.collection or "")
        return record


def _vanished(connection: Connection, trace_id: UUID) -> Evidence:
    """An id that the tree holds but `entries` doesn't is a finding, and not just unknown."""
    row = connection.execute(
        """select (select entry_id from losses where position between first_position
            and last_position limit 1) from leaves where entry_id = %s""",
        [trace_id],
    ).fetchone()
    if row is None:
        raise NotFound("no trace has that id")
    if row[0]:
        raise NotFound(f"that entry was lost in a restore, as recovery {row[0]} states")
    gone = Check("signature", "tampered", "the tree includes the entry, but its row is gone")
    return Evidence(Record(trace_id, b"", b"", RETRIEVAL, None, None, None), [gone])
