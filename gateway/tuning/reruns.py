"""One shadow run: a logged retrieval searched again under a candidate, and many runs' summary."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal
from uuid import UUID

import msgspec
import numpy as np
from msgspec.structs import asdict

from gateway.core.telemetry import Stages
from gateway.policy.schema import Policy
from gateway.retrieval.expansion import write_prompt
from gateway.retrieval.gate import Decision
from gateway.retrieval.hypotheticals import Written
from gateway.retrieval.search import Search
from gateway.retrieval.trace import Generation, Hypothetical
from gateway.tuning.derived import Served
from gateway.tuning.traffic import total_ms
from gateway.tuning.whatif import Flip

LEAST_ALIKE = 10

Route = Literal["first_pass", "expanded", "fallback", "yielded"]


class Side(msgspec.Struct, frozen=True):
    gate: Decision
    chunk_ids: tuple[int, ...]
    completion_tokens: int
    milliseconds: float


class Run(msgspec.Struct, frozen=True):
    """The payload of a shadow run's entry."""

    trial: int
    route: Route
    """The candidate's. `yielded`: it would have generated, but production was falling back."""
    served: Side
    candidate: Side
    generation: Generation | None = None
    """Set, like `hypotheticals`, only if this run called the generator."""
    hypotheticals: tuple[Hypothetical, ...] = ()

    @property
    def overlap(self) -> float:
        served, candidate = set(self.served.chunk_ids), set(self.candidate.chunk_ids)
        most = max(len(served), len(candidate))
        return len(served & candidate) / most if most else 1.0


class Cost(msgspec.Struct, frozen=True):
    share_expanded: float
    tokens_per_query: float
    median_ms: float
    p95_ms: float
    """From embedding the query to the results: without scrubbing it or appending the trace."""


class Overlap(msgspec.Struct, frozen=True):
    trace_id: UUID
    overlap: float


class Comparison(msgspec.Struct, frozen=True):
    runs: int
    overlap: float
    """The mean share of results that both returned."""
    same_first: float
    """The share of runs with the same first result."""
    served: Cost
    candidate: Cost
    fallbacks: dict[str, int]
    """The candidate's, by cause."""
    flips: list[Flip]
    least_alike: list[Overlap]


def rerun(
    trial: int,
    served: Served,
    search: Search,
    stages: Stages,
    policy: Policy,
    write: Callable[[], Written | None],
) -> Run:
    """`write` gives new hypotheticals, or None if the generator can't be spared."""
    trace = served.trace
    first = search.first_pass(policy)
    decision, results = search.decide(first, policy, trace.expand)
    route: Route = "first_pass"
    written = fresh = None
    if decision.open:
        if written := _reusable(served, policy):
            stages.timings["generate"] = trace.timings["generate"]
        else:
            with stages("generate"):
                written = fresh = write()
        route = "yielded" if written is None else "fallback"
    if written and written.usable:
        vectors = search.embed_hypotheticals(written.usable, policy)
        second = search.second_pass(written.usable, vectors, policy)
        route, results = "expanded", search.results([first, second], policy)
    floor = trace.min_similarity
    return Run(
        trial=trial,
        route=route,
        served=Side(
            trace.gate,
            tuple(served.chunk_ids),
            trace.generation.completion_tokens if trace.generation else 0,
            total_ms(trace.timings) - trace.timings["scrub"],
        ),
        candidate=Side(
            decision,
            tuple(r.chunk_id for r in results if floor is None or r.similarity >= floor),
            written.generation.completion_tokens if written else 0,
            total_ms(stages.timings),
        ),
        generation=fresh.generation if fresh else None,
        hypotheticals=fresh.hypotheticals if fresh else (),
    )


def compare(runs: dict[UUID, Run]) -> Comparison | None:
    """Summarise the runs, by their traces' ids, that did not yield."""
    runs = {trace_id: run for trace_id, run in runs.items() if run.route != "yielded"}
    if not runs:
        return None
    each = runs.values()
    unlike = [Overlap(trace_id, run.overlap) for trace_id, run in runs.items() if run.overlap < 1]
    return Comparison(
        runs=len(runs),
        overlap=sum(run.overlap for run in each) / len(runs),
        same_first=sum(r.served.chunk_ids[:1] == r.candidate.chunk_ids[:1] for r in each)
        / len(runs),
        served=_cost([run.served for run in each]),
        candidate=_cost([run.candidate for run in each]),
        fallbacks=dict(
            Counter(
                run.generation.failure
                for run in each
                if run.route == "fallback" and run.generation and run.generation.failure
            )
        ),
        flips=[
            Flip(id_, run.candidate.gate.open, run.served.gate.reason, run.candidate.gate.reason)
            for id_, run in runs.items()
            if run.served.gate.open != run.candidate.gate.open
        ],
        least_alike=sorted(unlike, key=lambda one: one.overlap)[:LEAST_ALIKE],
    )


def _reusable(served: Served, policy: Policy) -> Written | None:
    """The trace's own hypotheticals, if the candidate asks the generator the same.

    They cost nothing, and the comparison is then free of sampling noise.
    """
    trace, asked = served.trace, asdict(policy.expansion)
    generation = trace.generation
    if generation is None or generation.failure is not None:
        return None
    same_sampling = all(asked[name] == value for name, value in generation.sampling.items())
    if not same_sampling or generation.prompt != write_prompt(served.prompt_text, policy.expansion):
        return None
    return Written(generation, trace.hypotheticals)


def _cost(sides: Sequence[Side]) -> Cost:
    median, p95 = np.quantile([side.milliseconds for side in sides], [0.5, 0.95]).round(2).tolist()
    return Cost(
        share_expanded=sum(side.gate.open for side in sides) / len(sides),
        tokens_per_query=round(sum(side.completion_tokens for side in sides) / len(sides), 2),
        median_ms=median,
        p95_ms=p95,
    )
