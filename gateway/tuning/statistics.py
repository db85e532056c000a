"""Aggregates of a collection's traffic, for operators. They hold no logged text and no user."""

from collections import Counter
from datetime import UTC, datetime
from itertools import accumulate

import msgspec

from gateway.access.callers import Caller
from gateway.audit.log import AuditLog
from gateway.core.jobs import Job
from gateway.corpus.collections import open_collection
from gateway.policy.schema import Gate, Policy
from gateway.retrieval.gate import decide
from gateway.tuning import tallies
from gateway.tuning.tallies import BINS, Period, Tally
from gateway.tuning.traffic import tokens_per_expansion
from gateway.tuning.whatif import with_threshold

COUNT_SECONDS = 2.0
_JOB_BATCH = 2000
_READER_BATCH = 200
_ROUTES = ("first_pass", "expanded", "fallback")


class Step(msgspec.Struct, frozen=True):
    start: datetime
    retrievals: int
    expanded: int
    fallback: int
    masked: int
    refused: int
    completion_tokens: int


class Latency(msgspec.Struct, frozen=True):
    """Within 5%, over the retrievals that had this stage. `total` leaves out the append."""

    count: int
    median_ms: float
    p95_ms: float


class Threshold(msgspec.Struct, frozen=True):
    open_below: float
    queries: int
    """The histogram: retrievals whose best similarity is from here to the next threshold."""
    share_expanded: float
    """Under the active policy, with `with_threshold(gate, open_below)` as its gate."""
    tokens_per_query: float


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    period: Period
    step_seconds: int
    uncounted_since: datetime | None
    """Set while the counts lag the log: retrievals from then on are missing."""
    retrievals: int
    refused: int
    """Turned down by the policy; they are not among `retrievals`."""
    expansion_rate: float
    fallback_rate: float
    masking_rate: float
    """Like the other rates, a share of all retrievals."""
    fallbacks: dict[str, int]
    gate_reasons: dict[str, int]
    masked: dict[str, int]
    """Retrievals in which each entity was masked."""
    prompt_tokens: int
    completion_tokens: int
    cached_generations: int
    latency: dict[str, Latency]
    traffic: list[Step]
    gate: Gate
    """The active policy's."""
    thresholds: list[Threshold]


class Statistics:
    def __init__(self, log: AuditLog) -> None:
        self._database = log.database
        self.jobs = [Job("statistics", COUNT_SECONDS, self.catch_up)]

    def catch_up(self) -> None:
        while tallies.count_entries(self._database, _JOB_BATCH):
            pass

    def summary(self, caller: Caller, name: str, period: Period = "24h") -> Summary:
        """Counts of every retrieval in the period, not a sample. Steps are aligned to UTC."""
        with self._database.connection() as connection:
            collection = open_collection(connection, caller, name)
        tallies.count_entries(self._database, _READER_BATCH)
        with self._database.connection() as connection:
            uncounted_since = tallies.oldest_uncounted(connection)
            steps = tallies.read_tallies(connection, collection.id, period)
        whole = Tally()
        for tally in steps.values():
            whole.add(tally)
        totals = Counter(whole.totals)
        retrievals = sum(totals[route] for route in _ROUTES)
        return Summary(
            period=period,
            step_seconds=tallies.STEPS[period][0],
            uncounted_since=uncounted_since,
            retrievals=retrievals,
            refused=totals["refused"],
            expansion_rate=totals["expanded"] / (retrievals or 1),
            fallback_rate=totals["fallback"] / (retrievals or 1),
            masking_rate=totals["masked"] / (retrievals or 1),
            fallbacks=_commonest_first(whole.failures),
            gate_reasons=_commonest_first(whole.reasons),
            masked=_commonest_first(whole.entities),
            prompt_tokens=totals["prompt_tokens"],
            completion_tokens=totals["completion_tokens"],
            cached_generations=totals["cached"],
            latency={
                stage: _latency(whole.latency[stage])
                for stage in sorted(whole.latency, key=lambda stage: stage == "total")
            },
            traffic=[_step(start, tally) for start, tally in steps.items()],
            gate=collection.policy.gate,
            thresholds=_thresholds(whole, collection.policy),
        )


def _commonest_first(counts: dict[str, int]) -> dict[str, int]:
    return dict(Counter(counts).most_common())


def _latency(buckets: dict[int, int]) -> Latency:
    median, p95 = (tallies.quantile_ms(buckets, share) for share in (0.5, 0.95))
    return Latency(sum(buckets.values()), median, p95)


def _step(start: int, tally: Tally) -> Step:
    totals = Counter(tally.totals)
    return Step(
        start=datetime.fromtimestamp(start, UTC),
        retrievals=sum(totals[route] for route in _ROUTES),
        expanded=totals["expanded"],
        fallback=totals["fallback"],
        masked=totals["masked"],
        refused=totals["refused"],
        completion_tokens=totals["completion_tokens"],
    )


def _thresholds(tally: Tally, policy: Policy) -> list[Threshold]:
    """A cell's decision can change only where the threshold passes it, so two gates tell all."""
    lowest, highest = with_threshold(policy.gate, 0), with_threshold(policy.gate, 1)
    histogram, opening = [0] * (BINS + 1), [0] * (BINS + 1)
    for cell, count in tally.cells.items():
        bin_, signals, expand = tallies.read_cell(cell)
        if signals.top_similarity is None:
            continue
        histogram[min(max(bin_, 0), BINS)] += count
        if decide(signals, lowest, expand).open:
            opening[0] += count
        elif decide(signals, highest, expand).open:
            opening[bin_ + 1] += count
    total = sum(tally.cells.values()) or 1
    use = tally.totals.get("written", 0), tally.totals.get("allowed", 0)
    cost = tokens_per_expansion(policy.expansion, *use)
    return [
        Threshold(step / BINS, histogram[step], opened / total, round(opened / total * cost, 2))
        for step, opened in enumerate(accumulate(opening))
    ]
