"""Running counts of traffic, so that statistics cost the same however long the log is.

Entries are counted in the order of their positions in the tree, so each is counted exactly once,
whichever gateway wrote it and however late it committed.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec

from gateway.core.database import Connection, Database
from gateway.policy.schema import Expand
from gateway.retrieval.gate import Signals
from gateway.retrieval.trace import RETRIEVAL
from gateway.tuning.traffic import Measures, read_measures, token_use, total_ms

Period = Literal["1h", "24h", "7d", "30d", "90d"]

_HOUR, _DAY = 3600, 86400
# Each period's step in seconds and its number of steps. Every step is a multiple of the first.
STEPS: dict[Period, tuple[int, int]] = {
    "1h": (300, 12),
    "24h": (_HOUR, 24),
    "7d": (6 * _HOUR, 28),
    "30d": (_DAY, 30),
    "90d": (3 * _DAY, 30),
}
BINS = 100
"""Similarities are counted in bins of 1/BINS."""

# Each latency bucket is this much wider than the last, so a quantile is within 5%.
_GROWTH = 1.1
# No policy tells longer queries apart: see `Gate.short_query_words`.
_MAX_WORDS = 51
_EXPANDS: tuple[Expand, ...] = ("auto", "always", "never")
# Stands for a first pass that found nothing; it is below any cosine's bin.
_NO_BIN = -2 * BINS


class Tally(msgspec.Struct):
    totals: dict[str, int] = {}
    """Retrievals by route; `refused`, `masked`, `cached`; and tokens."""
    reasons: dict[str, int] = {}
    failures: dict[str, int] = {}
    entities: dict[str, int] = {}
    cells: dict[int, int] = {}
    """By all that a gate decides on, packed into one number because those add up fastest."""
    latency: dict[str, dict[int, int]] = {}

    def add(self, other: "Tally") -> None:
        for name in ("totals", "reasons", "failures", "entities", "cells"):
            _add(getattr(self, name), getattr(other, name))
        for stage, buckets in other.latency.items():
            _add(self.latency.setdefault(stage, {}), buckets)


_decoder = msgspec.msgpack.Decoder(Tally)


def count_entries(database: Database, limit: int) -> bool:
    """Count up to `limit` more entries, unless another gateway is at it. True if more may wait."""
    with database.transaction() as connection:
        row = connection.execute(
            """select position, (select max(position) + 1 from leaves) from tallied
            where position <= (select max(position) from leaves) for update skip locked"""
        ).fetchone()
        if row is None:
            return False
        start, size = row
        end = min(start + limit, size)
        _store(connection, _tally_entries(connection, start, end))
        connection.execute("update tallied set position = %s", [end])
    return bool(end < size)


def read_tallies(connection: Connection, collection_id: int, period: Period) -> dict[int, Tally]:
    """Each step's tally by its start, oldest first. The last step is still running."""
    seconds, steps = STEPS[period]
    first = _first_step(seconds, steps)
    rows = connection.execute(
        "select start, counts from tallies where collection_id = %s and seconds = %s",
        [collection_id, seconds],
        binary=True,
    )
    stored: dict[int, bytes] = dict(rows.fetchall())
    return {
        start: _decoder.decode(stored[start]) if start in stored else Tally()
        for start in range(first, first + steps * seconds, seconds)
    }


def oldest_uncounted(connection: Connection) -> datetime | None:
    row = connection.execute(
        """select time from entries where id =
        (select entry_id from leaves where position = (select position from tallied))"""
    ).fetchone()
    return row[0] if row else None


def read_cell(cell: int) -> tuple[int, Signals, Expand]:
    """A cell's similarity bin, signals from the middle of it, and the request's `expand`."""
    bin_, words, exact_hit, expand = cell >> 9, cell >> 3 & 63, cell >> 2 & 1, cell & 3
    top = None if bin_ == _NO_BIN else (bin_ + 0.5) / BINS
    return bin_, Signals(top, words, bool(exact_hit)), _EXPANDS[expand]


def quantile_ms(buckets: Mapping[int, int], share: float) -> float:
    left = share * sum(buckets.values())
    for bucket in sorted(buckets):
        left -= buckets[bucket]
        if left <= 0:
            break
    return round(_GROWTH**bucket, 2)


def _first_step(seconds: int, steps: int) -> int:
    return (int(time.time()) // seconds - steps + 1) * seconds


def _tally_entries(connection: Connection, start: int, end: int) -> dict[tuple[int, int], Tally]:
    """By collection and shortest step."""
    # The lateral join keeps the planner to index lookups, whatever it knows of these tables.
    rows = connection.execute(
        f"""select e.collection_id, e.time, e.route,
            (select body from payloads where entry_id = e.id and e.kind = '{RETRIEVAL}')
        from leaves l
        cross join lateral (select * from entries where id = l.entry_id limit 1) e
        where l.position >= %s and l.position < %s
            and e.kind in ('{RETRIEVAL}', 'refusal') and e.collection_id is not null""",
        [start, end],
        binary=True,
    )
    shortest = STEPS["1h"][0]
    grouped = defaultdict(list)
    for collection_id, logged, route, body in rows:
        step = int(logged.timestamp()) // shortest * shortest
        grouped[collection_id, step].append((route or "refused", body and read_measures(body)))
    return {key: _tally(entries) for key, entries in grouped.items()}


def _tally(entries: list[tuple[str, Measures | None]]) -> Tally:
    """Of a trace that was erased before it was counted, only the route is known."""
    traces = [measures for _, measures in entries if measures]
    spendings = [trace.generation for trace in traces if trace.generation]
    written, allowed = token_use(spendings)
    latency: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for trace in traces:
        for stage, ms in (*trace.timings.items(), ("total", total_ms(trace.timings))):
            latency[stage][round(math.log(max(ms, 0.01), _GROWTH))] += 1
    return Tally(
        totals={
            **Counter(route for route, _ in entries),
            "masked": sum(bool(trace.masked) for trace in traces),
            "cached": sum(spent.cached for spent in spendings),
            "prompt_tokens": sum(spent.prompt_tokens for spent in spendings),
            "completion_tokens": sum(spent.completion_tokens for spent in spendings),
            "written": written,
            "allowed": allowed,
        },
        reasons=Counter(trace.gate.reason for trace in traces),
        failures=Counter(
            trace.generation.failure
            for route, trace in entries
            if route == "fallback" and trace and trace.generation and trace.generation.failure
        ),
        entities=Counter(entity for trace in traces for entity in trace.masked),
        cells=Counter(map(_cell, traces)),
        latency=dict(latency),
    )


def _cell(trace: Measures) -> int:
    signals = trace.gate.signals
    top = signals.top_similarity
    # Rounded first, because 0.29 × 100 is 28.999….
    bin_ = _NO_BIN if top is None else math.floor(round(top * BINS, 7))
    words = min(signals.query_words, _MAX_WORDS)
    return bin_ << 9 | words << 3 | signals.exact_hit << 2 | _EXPANDS.index(trace.expand)


def _store(connection: Connection, counted: Mapping[tuple[int, int], Tally]) -> None:
    for key, tally in _spread(counted):
        row = connection.execute(
            "select counts from tallies where (collection_id, seconds, start) = (%s, %s, %s)",
            key,
            binary=True,
        ).fetchone()
        if row:
            tally.add(_decoder.decode(row[0]))
        else:
            oldest = _first_step(key[1], dict(STEPS.values())[key[1]])
            connection.execute(
                "delete from tallies where (collection_id, seconds) = (%s, %s) and start < %s",
                [*key[:2], oldest],
            )
        connection.execute(
            """insert into tallies values (%s, %s, %s, %s)
            on conflict (collection_id, seconds, start) do update set counts = excluded.counts""",
            [*key, msgspec.msgpack.encode(tally)],
        )


def _spread(
    counted: Mapping[tuple[int, int], Tally],
) -> Iterator[tuple[tuple[int, int, int], Tally]]:
    """Sum the shortest steps into those of each period that still shows them."""
    for seconds, steps in STEPS.values():
        first = _first_step(seconds, steps)
        sums: defaultdict[tuple[int, int, int], Tally] = defaultdict(Tally)
        for (collection_id, start), tally in counted.items():
            if start >= first:
                sums[collection_id, seconds, start // seconds * seconds].add(tally)
        yield from sums.items()


def _add(counts: dict[Any, int], more: Mapping[Any, int]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count
