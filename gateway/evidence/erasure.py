"""Erasing payloads: on request, when retention ends, and again after a restore.

Whatever decides that a payload may go is read under `Lock.ERASURE`, which placing a hold, changing
retention and deriving from a trace also take.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Self
from uuid import UUID

import msgspec
import structlog

from gateway.access.callers import Caller
from gateway.audit.log import GATEWAY, Actor, AuditLog, new_entry_id
from gateway.core.database import Connection, Lock, lock, one
from gateway.core.decoding import Label
from gateway.core.errors import Conflict
from gateway.core.jobs import Job
from gateway.core.settings import Settings
from gateway.evidence import holds, retention
from gateway.evidence.notices import Notices
from gateway.evidence.periods import Period
from gateway.evidence.records import ERASED_PAYLOADS, ERASURE
from gateway.proofs.errors import InvalidProof
from gateway.retrieval.hypotheticals import Writer

FACTS = (ERASED_PAYLOADS, holds.HOLDS, holds.RELEASES, retention.SETTINGS)

WATCH_SECONDS = 2.0
NOTICE_SECONDS = 10.0
EXPIRY_SECONDS = 900.0
BATCH = 500

_EXPIRED = f"""
    select p.entry_id from payloads p join entries e on e.id = p.entry_id
    where p.entry_id > %(after)s and p.entry_id < %(last)s and p.about is null and is_erasable(p)
        and e.time >= %(since)s and e.time < %(until)s and not is_held(p)
    order by p.entry_id limit {BATCH}
"""
_ORPHANED = f"""
    select p.entry_id from payloads p join erased_payloads x on x.payload_id = p.about
    where not is_held(p) limit {BATCH}
"""

logger = structlog.get_logger()


class Subject(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What to erase: one trace, or everything about one end user."""

    trace_id: UUID | None = None
    user: Label | None = None
    reference: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_./#-]{1,64}$")] | None = None
    """A ticket number. It stays in the log for good."""
    skip_held: bool = False
    """Erase the rest if a hold covers some of it, rather than refuse."""

    def __post_init__(self) -> None:
        if (self.trace_id is None) == (self.user is None):
            raise ValueError("give exactly one of trace_id and user")
        if self.user and self.reference and self.user.casefold() in self.reference.casefold():
            raise ValueError("the reference is kept for good, so it must not hold the user's id")


class Erased(msgspec.Struct, frozen=True):
    """Counts of payloads: traces, and the entries that derive from them."""

    erased: int = 0
    held: int = 0
    entry_ids: tuple[UUID, ...] = ()
    """The erasure's own entries."""

    def __add__(self, other: Self) -> "Erased":
        return Erased(
            self.erased + other.erased, self.held + other.held, self.entry_ids + other.entry_ids
        )


class Erasure:
    def __init__(self, log: AuditLog, settings: Settings, writer: Writer) -> None:
        self.jobs = [
            Job("erasure_watch", WATCH_SECONDS, self.watch),
            Job("erasure_notices", NOTICE_SECONDS, self.finish, serving_only=True),
            Job("retention", EXPIRY_SECONDS, self.expire, serving_only=True),
        ]
        self._log = log
        self._database = log.database
        self._writer = writer
        self._notices = Notices(settings.checkpoints, log.secrets)
        self._settled: set[str] = set()
        self._erasures_seen = 0

    def erase(self, caller: Caller, subject: Subject) -> Erased:
        caller.require_all_collections()
        with self._database.transaction() as connection:
            lock(connection, Lock.ERASURE)
            free, held = _with_derived(connection, self._payloads_of(connection, subject))
            if held and not subject.skip_held:
                raise Conflict(
                    f"a legal hold covers {held} of the {held + len(free)} payloads, so none was "
                    "erased; release the hold, or erase the rest with skip_held (--skip-held)"
                )
            cause = "request_by_user" if subject.user else "request_by_trace"
            entry_ids = self._delete(connection, caller, free, cause, reference=subject.reference)
            # Before the commit: after a crash between the two, `finish` completes the erasure.
            for entry_id in entry_ids:
                self._notices.write(entry_id, free)
        self._writer.forget()
        return Erased(len(free), held, entry_ids)

    def reapply(self, actor: Actor) -> Erased:
        """Erase again what a restore brought back. What a hold covers waits for its release."""
        self._settled = set()
        return self.finish(actor) + self.expire(actor=actor)

    def finish(self, actor: Actor = GATEWAY) -> Erased:
        """Carry out every notice whose payloads are still there."""
        total = Erased()
        if self._log.halted:
            self._settled = set()
            return total
        for name in sorted(self._notices.names() - self._settled):
            try:
                notice = self._notices.read(name)
            except InvalidProof as error:
                logger.error("erasure_notice_invalid", notice=name, cause=str(error))
                self._settled.add(name)
                continue
            with self._database.transaction() as connection:
                lock(connection, Lock.ERASURE)
                done = self._take(
                    connection, actor, notice.payloads, "notice", notice=notice.erasure
                )
            total += done
            if not done.held:
                self._settled.add(name)
        return total

    def expire(self, now: datetime | None = None, actor: Actor = GATEWAY) -> Erased:
        """Erase what has outlived retention, and what derives from a trace that is gone.

        Neither needs a notice: a restored database gives the same answer again.
        """
        total, now = Erased(), now or datetime.now(UTC)
        with self._database.connection() as connection:
            plan = retention.read_retention(connection)
        for period in retention.expired_periods(plan, now):
            total += self._expire_period(actor, plan, period)
        while orphans := self._select(_ORPHANED, {}):
            with self._database.transaction() as connection:
                lock(connection, Lock.ERASURE)
                total += self._take(connection, actor, orphans, "derived")
        return total

    def watch(self) -> None:
        """Empty this process's passage cache after any process's erasure."""
        with self._database.connection() as connection:
            query = f"select count(*) from entries where kind = '{ERASURE}'"
            (erasures,) = one(connection.execute(query))
        if erasures != self._erasures_seen:
            self._writer.forget()
            self._erasures_seen = erasures

    def _payloads_of(self, connection: Connection, subject: Subject) -> list[UUID]:
        if subject.trace_id:
            holds.holds_payload(connection, subject.trace_id)
            return [subject.trace_id]
        user_hash = self._log.secrets.keyed_hash("user", subject.user or "")
        rows = connection.execute("select entry_id from payloads where user_hash = %s", [user_hash])
        return [entry_id for (entry_id,) in rows]

    def _expire_period(self, actor: Actor, plan: retention.Retention, period: Period) -> Erased:
        total, (after, last) = Erased(), period.id_bounds()
        bounds = {"since": period.since, "until": period.until, "last": last}
        while due := self._select(_EXPIRED, bounds | {"after": after}):
            with self._database.transaction() as connection:
                lock(connection, Lock.ERASURE)
                if retention.read_retention(connection) != plan:
                    break
                total += self._take(connection, actor, due, "retention")
            after = due[-1]
        return total

    def _select(self, query: str, parameters: dict[str, Any]) -> list[UUID]:
        with self._database.connection() as connection:
            return [id_ for (id_,) in connection.execute(query, parameters, prepare=False)]

    def _take(
        self, connection: Connection, actor: Actor, ids: Sequence[UUID], cause: str, **more: object
    ) -> Erased:
        free, held = _with_derived(connection, ids)
        return Erased(len(free), held, self._delete(connection, actor, free, cause, **more))

    def _delete(
        self, connection: Connection, actor: Actor, ids: list[UUID], cause: str, **more: object
    ) -> tuple[UUID, ...]:
        """Delete payloads and log that. The entry says why and how many, never whose."""
        if not ids:
            return ()
        entry_id, record = new_entry_id(), {"cause": cause, "payloads": len(ids), **more}
        connection.execute("select erase_payloads(%s, %b::uuid[])", [entry_id, ids])
        self._log.append(
            connection, actor, ERASURE, record, entry_id=entry_id, facts=[ERASED_PAYLOADS]
        )
        return (entry_id,)


def _with_derived(connection: Connection, ids: Sequence[UUID]) -> tuple[list[UUID], int]:
    """Of these payloads and those about them: which may go, and how many are held."""
    rows = connection.execute(
        """select entry_id, is_held(p) from payloads p
        where entry_id = any(%(ids)b::uuid[]) or about = any(%(ids)b::uuid[]) order by entry_id""",
        {"ids": list(ids)},
        prepare=False,
    ).fetchall()
    free = [entry_id for entry_id, held in rows if not held]
    return free, len(rows) - len(free)
