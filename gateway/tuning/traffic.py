"""Logged retrievals as operators may know them: signals, counts and times, and never text."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

import msgspec

from gateway.core.database import Connection
from gateway.policy.schema import Expand, Expansion
from gateway.retrieval.gate import Decision
from gateway.retrieval.trace import RETRIEVAL


class Spending(msgspec.Struct, frozen=True):
    """The numbers of a trace's `Generation`."""

    failure: str | None = None
    cached: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0
    sampling: dict[str, float | None] = {}

    @property
    def allowed_tokens(self) -> int:
        n, cap = (int(self.sampling.get(name) or 0) for name in ("n", "max_tokens"))
        return _allowance(n, cap, self.sampling.get("temperature"))


class Measures(msgspec.Struct, frozen=True):
    """The fields of a `Trace` that hold no text. Decoding skips the rest, which is most of it."""

    expand: Expand
    gate: Decision
    masked: dict[str, int]
    timings: dict[str, float]
    generation: Spending | None = None


class _Payload(msgspec.Struct, frozen=True):
    record: Measures


class Logged(msgspec.Struct, frozen=True):
    trace_id: UUID
    time: datetime
    has_end_user: bool
    measures: Measures


_decoder = msgspec.json.Decoder(_Payload)


def read_measures(payload: bytes) -> Measures | None:
    """None for a damaged payload, which is for verification to report."""
    try:
        return _decoder.decode(payload).record
    except (msgspec.DecodeError, UnicodeError):
        return None


def newest_traces(connection: Connection, collection_id: int, limit: int) -> list[Logged]:
    """Those of the collection's newest `limit` traces that are not erased, newest first."""
    rows = connection.execute(
        f"""select e.id, e.time, p.user_hash is not null, p.body
        from (
            select id, time from entries where kind = '{RETRIEVAL}' and collection_id = %s
            order by time desc limit %s
        ) e join payloads p on p.entry_id = e.id order by e.time desc""",
        [collection_id, limit],
        binary=True,
        prepare=False,
    )
    return [
        Logged(trace_id, time, has_user, measures)
        for trace_id, time, has_user, body in rows
        if (measures := read_measures(body))
    ]


def token_use(spendings: Iterable[Spending | None]) -> tuple[int, int]:
    """The tokens that finished generations wrote, and those that they were allowed."""
    finished = [spent for spent in spendings if spent and spent.failure is None]
    return sum(s.completion_tokens for s in finished), sum(s.allowed_tokens for s in finished)


def tokens_per_expansion(expansion: Expansion, written: int, allowed: int) -> float:
    """An estimate: the cap, times the share of theirs that logged generations used, if any."""
    cap = _allowance(expansion.n, expansion.max_tokens, expansion.temperature)
    return cap * written / allowed if allowed else cap


def total_ms(timings: dict[str, float]) -> float:
    """A trace is written before it is appended, so this leaves the append out."""
    return sum(timings.values())


def _allowance(n: int, max_tokens: int, temperature: float | None) -> int:
    return max_tokens * (1 if temperature == 0 else n)
