"""The Merkle tree over the log: keeping it published, and proving things from it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from uuid import UUID

import msgspec
from prometheus_client import Gauge

from gateway.audit.leaves import read_roots, read_size
from gateway.audit.log import AuditLog
from gateway.audit.sequencer import Sequencer
from gateway.audit.store import CheckpointStore, Published
from gateway.core.database import Connection, one
from gateway.core.errors import InvalidInput, NotFound, Unavailable
from gateway.core.jobs import Job
from gateway.core.settings import Settings
from gateway.proofs.errors import InvalidProof
from gateway.proofs.inclusion import Consistency, Inclusion
from gateway.proofs.merkle import consistency_path, inclusion_path

POLL_SECONDS = 0.5
LAG_SECONDS = 5.0

HALTED = Gauge("gateway_log_halted", "1 while appends are refused.", multiprocess_mode="livemax")
LAG = Gauge(
    "gateway_checkpoint_lag_seconds",
    "Age of the oldest entry that no checkpoint covers.",
    multiprocess_mode="livemax",
)
REJECTED = Gauge(
    "gateway_log_rejected_entries",
    "Entries that get no position, because no trusted key signed them.",
    multiprocess_mode="livemax",
)

_LAG = """
    select extract(epoch from %s - min(time)) from entries where id in (
        (select entry_id from unsequenced where entry_id <> all(%b::uuid[]) order by 1 limit 1),
        (select entry_id from leaves where position = %s)
    )
"""


class LogStatus(msgspec.Struct, frozen=True):
    origin: str
    size: int
    """Entries that have a position."""
    checkpoint: str | None
    """The newest, as a signed note."""
    checkpoint_size: int
    checkpoint_age: float | None
    """Seconds since it was published. An idle log needs no new one."""
    lag: float
    """Seconds for which the oldest entry that it doesn't cover has waited."""
    unsequenced: int
    rejected: int
    """Of the unsequenced entries, those that no trusted key signed."""
    lost: int
    """Entries that logged recoveries stated as lost."""
    halted: str | None


class Tree:
    def __init__(self, log: AuditLog, settings: Settings) -> None:
        self.store = CheckpointStore(settings.checkpoints)
        self.sequencer = Sequencer(log, self.store)
        self.jobs = [
            Job("sequencer", POLL_SECONDS, self.sequencer.poll, on_exit=True),
            Job("log_metrics", LAG_SECONDS, self.measure, serving_only=True),
        ]
        self._log = log
        self._database = log.database
        self.store.require_writable()
        self.sequencer.check()
        HALTED.set(bool(log.halted))

    def catch_up(self) -> None:
        """Give every committed entry its position, and publish a checkpoint over them."""
        self.sequencer.catch_up()
        if self._log.halted:
            raise Unavailable(self._log.halted)

    def checkpoint(self) -> Published:
        """The newest checkpoint, which a halted log still has."""
        with self.sequencer.turn, _unless_damaged():
            newest = self.sequencer.newest()
        if newest is None:
            raise NotFound("the log has no checkpoint yet; one follows its first entry")
        return newest

    def prove(self, entry_ids: Iterable[UUID]) -> dict[UUID, Inclusion]:
        """Proofs against one checkpoint, the newest. An entry that has no position is left out."""
        ids = list(entry_ids)
        with self._database.connection() as connection:
            positions = _read_positions(connection, ids)
        head = self._newest_agreed(max(positions.values(), default=0) + 1)
        if len(positions) < len(set(ids)):
            self.sequencer.poll()
            head = self._newest_agreed(1)
        if head is None:
            return {}
        size = head.checkpoint.size
        with self._database.connection() as connection, _unless_damaged():
            positions = {e: p for e, p in _read_positions(connection, ids).items() if p < size}
            paths = {entry: inclusion_path(position, size) for entry, position in positions.items()}
            roots = read_roots(connection, {part for path in paths.values() for part in path})
        return {
            entry: Inclusion(positions[entry], tuple(roots[part] for part in path), head.note)
            for entry, path in paths.items()
        }

    def prove_growth(self, old_size: int) -> Consistency:
        """A proof that the newest checkpoint extends the tree of `old_size` entries."""
        head = self._newest_agreed(1)
        if head is None or not 0 < old_size <= head.checkpoint.size:
            raise InvalidInput("no checkpoint of that size has been published here")
        path = consistency_path(old_size, head.checkpoint.size)
        with self._database.connection() as connection, _unless_damaged():
            roots = read_roots(connection, path)
        return Consistency(tuple(roots[part] for part in path), head.note)

    def status(self) -> LogStatus:
        self.sequencer.poll()
        try:
            newest = self.checkpoint()
        except (NotFound, Unavailable):
            newest = None
        with self._database.connection() as connection:
            size = read_size(connection)
            unsequenced, lost = one(
                connection.execute(
                    """select (select count(*) from unsequenced),
                    (select coalesce(sum(last_position - first_position + 1), 0) from losses)"""
                )
            )
        return LogStatus(
            self._log.secrets.origin,
            size,
            newest.note if newest else None,
            newest.checkpoint.size if newest else 0,
            (datetime.now(UTC) - newest.time).total_seconds() if newest else None,
            self._lag(),
            unsequenced,
            len(self.sequencer.rejected),
            int(lost),
            self._log.halted,
        )

    def measure(self) -> None:
        HALTED.set(bool(self._log.halted))
        REJECTED.set(len(self.sequencer.rejected))
        LAG.set(self._lag())

    def _lag(self) -> float:
        head = self.sequencer.head
        known = [list(self.sequencer.rejected), head.checkpoint.size if head else 0]
        with self._database.connection() as connection:
            (seconds,) = one(connection.execute(_LAG, [datetime.now(UTC), *known]))
        return max(float(seconds or 0), 0.0)

    def _newest_agreed(self, size: int) -> Published | None:
        """The newest checkpoint, after catching up if it covers fewer than `size` entries."""
        head = self.sequencer.head
        stale = head is None or head.checkpoint.size < size or self.store.has(head.checkpoint.size)
        if stale or self._log.halted:
            self.catch_up()
        return self.sequencer.head


def _read_positions(connection: Connection, ids: list[UUID]) -> dict[UUID, int]:
    query = "select entry_id, position from leaves where entry_id = any(%b::uuid[])"
    return dict(connection.execute(query, [ids], prepare=False).fetchall())


@contextmanager
def _unless_damaged() -> Iterator[None]:
    try:
        yield
    except InvalidProof as error:
        raise Unavailable(f"{error}: run `gateway audit verify`") from None
