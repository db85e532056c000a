"""Stretches of time, as callers give them and as the log's time-ordered ids bound them."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

import msgspec

Moment = Annotated[datetime, msgspec.Meta(tz=True)]

# An id is made when a request begins, and the entry's time is read when it ends.
_SLACK_MS = 24 * 3600 * 1000
_LAST_MS = 2**48 - 1


class Period(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    since: Moment | None = None
    """Inclusive."""
    until: Moment | None = None
    """Exclusive."""

    def __post_init__(self) -> None:
        if any(moment and not 1970 < moment.year < 9000 for moment in (self.since, self.until)):
            raise ValueError("since and until must be after the year 1970, and before 9000")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("since must be before until")

    def id_bounds(self) -> tuple[UUID, UUID]:
        """Ids between which every entry of the period lies, among others."""
        first = int(self.since.timestamp() * 1000) - _SLACK_MS if self.since else 0
        last = int(self.until.timestamp() * 1000) + _SLACK_MS if self.until else _LAST_MS
        return UUID(int=max(first, 0) << 80), UUID(int=last << 80)

    def sql(self, column: str) -> list[str]:
        """Tests of a timestamp, with the parameters `since` and `until`."""
        tests = {f"{column} >= %(since)s": self.since, f"{column} < %(until)s": self.until}
        return [test for test, moment in tests.items() if moment]
