"""From each query's outcomes to a comparison of arms. Pure."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import astuple, replace

from gateway.policy.schema import Gate, Policy
from gateway.retrieval.gate import decide
from gateway.tuning.measuring import Measured, Outcome
from gateway.tuning.metrics import Numbers, estimate
from gateway.tuning.reports import Arm, Findings, GatePoint, Metric, Point
from gateway.tuning.strategies import BASELINE, Strategy
from gateway.tuning.whatif import with_threshold

NDCG, RECALL, MRR, EXPANDED, TOKENS, MS = range(len(Outcome.__struct_fields__))

_CURVE_STEPS = 20
_TIE = 1e-6


class Trial:
    """One policy over all queries. Outcomes are arrays by query, seed and `Outcome` field."""

    def __init__(self, policy: Policy, measured: Sequence[Measured]) -> None:
        self.policy = policy
        self.signals = [each.signals for each in measured]
        self.expanded: Numbers = np.array(
            [[astuple(outcome) for outcome in each.expanded] for each in measured], np.float64
        )
        first = np.array([[astuple(each.first)] for each in measured], np.float64)
        self.first: Numbers = np.broadcast_to(first, self.expanded.shape)

    def opened(self, gate: Gate) -> Numbers:
        """1 for each query that `gate` would expand, and 0 for the rest."""
        return np.array([decide(signals, gate, "auto").open for signals in self.signals], float)

    def under(self, opened: Numbers) -> Numbers:
        return np.where(opened[:, None, None] > 0, self.expanded, self.first)

    @property
    def gains(self) -> Numbers:
        gains: Numbers = (self.expanded - self.first)[:, :, NDCG].mean(axis=1)
        return gains

    def thresholds(self, shares: Sequence[float]) -> list[float]:
        """For each share, the highest threshold with at most that share of queries below it."""
        found = sorted(s.top_similarity for s in self.signals if s.top_similarity is not None)
        ladder = [*np.floor(np.clip(found, -1, 1) * 10_000) / 10_000, 1.0]
        return sorted({float(ladder[int(share * len(found) + _TIE)]) for share in shares})


def compare(trials: Mapping[Strategy, Trial]) -> Findings:
    first = trials[BASELINE].first
    arms = [
        summarise(name, trial.under(trial.opened(trial.policy.gate)), first)
        for name, trial in trials.items()
    ]
    better = [arm.name for arm in arms if arm.ndcg.gain.low > 0]
    worse = [arm.name for arm in arms if arm.ndcg.gain.high < 0]
    verdict = (
        f"Better than the first pass beyond noise: {', '.join(better) or 'none'}. "
        f"Worse: {', '.join(worse) or 'none'}."
    )
    findings = Findings(verdict=verdict, arms=arms)
    trial = trials.get("hyde-hybrid")
    return with_curve(findings, trial, trial.policy.gate) if trial else findings


def summarise(name: str, outcomes: Numbers, first: Numbers) -> Arm:
    """Seeds are averaged within each query, because only queries are independent."""
    by_query = outcomes.mean(axis=1)
    gains = by_query - first.mean(axis=1)
    ndcg, recall, mrr = (
        Metric(estimate(by_query[:, field]), estimate(gains[:, field]))
        for field in (NDCG, RECALL, MRR)
    )
    point = _point(outcomes)
    median_ms, p95_ms = np.percentile(by_query[:, MS], [50, 95]).round(1).tolist()
    return Arm(
        name=name,
        ndcg=ndcg,
        recall=recall,
        mrr=mrr,
        wins=int((gains[:, NDCG] > _TIE).sum()),
        losses=int((gains[:, NDCG] < -_TIE).sum()),
        expanded=point.expanded,
        tokens=point.tokens,
        median_ms=median_ms,
        p95_ms=p95_ms,
        ndcg_by_seed=outcomes[:, :, NDCG].mean(axis=0).round(2).tolist(),
        ndcg_by_query=by_query[:, NDCG].round(2).tolist(),
    )


def with_curve(findings: Findings, trial: Trial, gate: Gate) -> Findings:
    shares = [step / _CURVE_STEPS for step in range(_CURVE_STEPS + 1)]
    curve = []
    for threshold in trial.thresholds(shares):
        point = _point(trial.under(trial.opened(with_threshold(gate, threshold))))
        curve.append(GatePoint(point.expanded, point.tokens, point.ndcg, threshold))
    return replace(
        findings,
        curve=curve,
        never=_point(trial.first),
        always=_point(trial.expanded),
        oracle=_point(trial.under(trial.gains)),
    )


def _point(outcomes: Numbers) -> Point:
    mean = outcomes.mean(axis=(0, 1)).tolist()
    return Point(round(mean[EXPANDED], 4), round(mean[TOKENS], 1), round(mean[NDCG], 2))
