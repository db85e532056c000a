"""What a run reports. No field holds a query, a hypothetical or anything from a document."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from msgspec import Struct

Kind = Literal["comparison", "tuning"]


class Estimate(Struct, frozen=True):
    """A mean over queries and its 95% interval, in points from 0 to 100."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.1f} ({self.low:.1f} to {self.high:.1f})"

    @property
    def signed(self) -> str:
        return f"{self.mean:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


class Metric(Struct, frozen=True):
    score: Estimate
    gain: Estimate
    """Over the first pass, paired by query."""


class Arm(Struct, frozen=True):
    name: str
    ndcg: Metric
    recall: Metric
    mrr: Metric
    wins: int
    losses: int
    expanded: float
    """The share of queries, from 0 to 1."""
    tokens: float
    """Generated, for the average query."""
    median_ms: float
    p95_ms: float
    ndcg_by_seed: list[float]
    ndcg_by_query: list[float]


class Point(Struct, frozen=True):
    expanded: float
    tokens: float
    ndcg: float


class GatePoint(Point, frozen=True):
    open_below: float


class Tuning(Struct, frozen=True):
    expand: bool
    """Whether expansion is recommended."""
    policy: str
    """The policy file to apply."""
    settings_tried: int
    chance: float
    """How often the best of those settings would look as good by luck."""


class Findings(Struct, frozen=True, kw_only=True):
    verdict: str
    arms: list[Arm]
    """The first is the first pass."""
    curve: list[GatePoint] = []
    """Quality as the gate's threshold rises, on these very queries."""
    never: Point | None = None
    always: Point | None = None
    oracle: Point | None = None
    """Expanding only the queries that it helps, which no gate can know."""
    tuning: Tuning | None = None


class Report(Findings, frozen=True, kw_only=True):
    id: UUID
    time: datetime
    kind: Kind
    collection: str
    revision: int
    policy: str
    """The policy that the arms vary, as a file."""
    dataset: str
    generator: str | None
    k: int
    query_ids: list[str]
    notes: list[str]

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Column names and a row for each arm, as the terminal and the page show them."""
        columns = ["Arm", "nDCG@10", "Gain (95% interval)", "Wins", "Losses", f"Recall@{self.k}"]
        return [*columns, "MRR", "Expanded", "Tokens", "Median ms"], [
            [
                arm.name,
                f"{arm.ndcg.score.mean:.1f}",
                "" if arm is self.arms[0] else arm.ndcg.gain.signed,
                str(arm.wins),
                str(arm.losses),
                f"{arm.recall.score.mean:.1f}",
                f"{arm.mrr.score.mean:.1f}",
                f"{arm.expanded:.0%}",
                f"{arm.tokens:.0f}",
                f"{arm.median_ms:.0f}",
            ]
            for arm in self.arms
        ]


class Listed(Struct, frozen=True):
    id: UUID
    time: datetime
    kind: Kind
    dataset: str
    queries: int
    verdict: str


class Event(Struct, frozen=True, omit_defaults=True):
    """A line of a run's reply. The last holds the report, or says why there is none."""

    done: int | None = None
    total: int | None = None
    report: Report | None = None
    error: str | None = None
