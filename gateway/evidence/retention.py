"""How long payloads are kept. A setting can lengthen that for past traces, but never shorten it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec

from gateway.access.callers import Caller
from gateway.audit.facts import Fact
from gateway.audit.log import AuditLog, new_entry_id
from gateway.core.database import Connection, Lock, lock
from gateway.evidence.periods import Period

SETTINGS = Fact("retention_settings", "id, days, since")


class Setting(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    days: Annotated[int, msgspec.Meta(ge=1, le=36_600)] | None
    """None keeps everything."""


class Stretch(msgspec.Struct, frozen=True):
    """Payloads written from `since` until `until` are kept for `days`, or with None for ever."""

    since: datetime | None
    until: datetime | None
    days: int | None


class Retention(msgspec.Struct, frozen=True):
    days: int | None
    """For what is written from now on."""
    schedule: list[Stretch]


def plan_retention(settings: Sequence[tuple[datetime, int | None]]) -> Retention:
    """Each stretch gets the longest of its own setting and all later ones. Pure."""
    schedule: list[Stretch] = []
    until, longest = None, settings[-1][1] if settings else None
    for since, days in reversed([(None, None), *settings]):
        longest = days and longest and max(days, longest)
        if schedule and schedule[0].days == longest:
            until = schedule.pop(0).until
        schedule.insert(0, Stretch(since, until, longest))
        until = since
    return Retention(schedule[-1].days, schedule)


def expired_periods(retention: Retention, now: datetime) -> list[Period]:
    periods = []
    for stretch in retention.schedule:
        if stretch.days and stretch.since:
            until = min(stretch.until or now, now - timedelta(days=stretch.days))
            if stretch.since < until:
                periods.append(Period(since=stretch.since, until=until))
    return periods


def read_retention(connection: Connection) -> Retention:
    rows = connection.execute("select since, days from retention_settings order by id")
    return plan_retention(rows.fetchall())


def set_retention(log: AuditLog, caller: Caller, setting: Setting) -> Retention:
    caller.require_all_collections()
    entry_id = new_entry_id()
    with log.database.transaction() as connection:
        lock(connection, Lock.ERASURE)
        if setting.days != read_retention(connection).days:
            connection.execute(
                "insert into retention_settings (days, since, entry_id) values (%s, %s, %s)",
                [setting.days, datetime.now(UTC), entry_id],
            )
            log.append(
                connection, caller, "retention.set", setting, entry_id=entry_id, facts=[SETTINGS]
            )
        return read_retention(connection)
