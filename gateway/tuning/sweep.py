"""The tuner: which settings it tries, and how it chooses without trusting luck. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from numpy.typing import NDArray

from gateway.policy.files import policy_yaml
from gateway.policy.schema import Gate, Policy, Share
from gateway.tuning.comparison import NDCG, TOKENS, Trial, summarise, with_curve
from gateway.tuning.metrics import Numbers, chance_of_best, estimate
from gateway.tuning.reports import Arm, Findings, Tuning
from gateway.tuning.strategies import BASELINE, apply_strategy, with_weight
from gateway.tuning.whatif import with_threshold

MIN_QUERIES = 20
MOST_PASSAGES = 4
FOLDS = 5
# Averaging over several splits keeps the verdict from depending on one of them.
SPLITS = 10
SIGNIFICANCE = 0.05

# The grid is small on purpose: each further setting is another chance to fit noise.
_WEIGHTS = (0.3, 0.5, 0.7)
_BLENDS: tuple[dict[str, Any], ...] = (
    {"query_share": 0.7, "lexical": "terms", "terms": 24, "terms_weight": 0.25},
    {"query_share": 0.5, "lexical": "terms", "terms": 24, "terms_weight": 0.5},
    {"query_share": 0.5, "lexical": "terms", "terms": 96, "terms_weight": 1.0},
    {"query_share": 0.3, "lexical": "terms", "terms": 96, "terms_weight": 2.0},
)
_SHORT_QUERY_WORDS = (0, 3, 6)
_THRESHOLD_STEPS = 5
_LEAST_CAP = 32

Queries = NDArray[np.intp]


class Budget(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    expanded: Share = 1
    """The largest share of queries that may be expanded."""
    tokens: Annotated[float, Meta(ge=0)] | None = None
    """The most generated tokens for the average query."""


def grid(base: Policy, passages: int) -> list[Policy]:
    """The policies to measure, `base` first, when each query has so many passages."""
    most, cap = min(passages, MOST_PASSAGES), base.expansion.max_tokens
    sizes = [(1, cap), (most, cap), (most, min(cap, max(cap // 2, _LEAST_CAP)))]
    expansions = [base.expansion] + [
        replace(base.expansion, n=n, max_tokens=max_tokens, first_pass_weight=0, **blend)
        for n, max_tokens in sizes
        for blend in _BLENDS
    ]
    always = apply_strategy("hyde-hybrid", base)
    return [
        replace(with_weight(always, weight), expansion=expansion)
        for weight in dict.fromkeys((base.ranking.dense_weight, *_WEIGHTS))
        for expansion in dict.fromkeys(expansions)
    ]


def tune(base: Policy, trials: Sequence[Trial], budget: Budget) -> Findings:
    """`trials` are those of `grid`. The `tuned` arm is scored only on queries it wasn't chosen on.

    Expansion is recommended if that arm's interval lies above the first pass, and the best
    setting also passes a test that allows for how many were tried.
    """
    by_weight: dict[float, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_weight[trial.policy.ranking.dense_weight].append(trial)
    families = [_Family(members, base.gate, budget) for members in by_weight.values()]
    count = len(trials[0].signals)
    first, tuned = _out_of_fold(families, count)

    everything = np.arange(count)
    family = _choose_weight(families, everything)
    trial, gate, _ = family.choose(everything)
    arm = summarise("tuned", tuned, first)
    tried = family.gated_gains()
    chance = chance_of_best(tried)
    expand = arm.ndcg.gain.low > 0 and chance <= SIGNIFICANCE
    chosen = replace(trial.policy, gate=gate)
    if not expand:
        chosen = replace(chosen, gate=replace(base.gate, expand="never"), expansion=base.expansion)
    chosen = replace(chosen, gate=replace(chosen.gate, calibrated=True))

    present = summarise("policy", trials[0].under(trials[0].opened(base.gate)), first)
    findings = Findings(
        verdict=_verdict(expand, arm, chance),
        arms=[summarise(BASELINE, first, first), present, arm],
        tuning=Tuning(expand, policy_yaml(chosen), len(tried), round(chance, 4)),
    )
    return with_curve(findings, trial, gate)


class _Family:
    """The trials that share a fusion weight, and so a first pass and the gate's signals."""

    def __init__(self, trials: list[Trial], gate: Gate, budget: Budget) -> None:
        self.first = trials[0].first
        self._trials = trials
        self._gains = np.array([trial.gains for trial in trials])
        gates = _gates(trials[0], gate, budget)
        self._gates = list(gates)
        self._opened = np.array(list(gates.values()))
        tokens = np.array([trial.expanded[:, :, TOKENS].mean(axis=1) for trial in trials])
        # By trial and gate. A cost needs no label, so it is taken over all queries.
        self._tokens = tokens @ self._opened.T / tokens.shape[1]
        self._affordable = self._tokens <= (np.inf if budget.tokens is None else budget.tokens)

    def choose(self, queries: Queries) -> tuple[Trial, Gate, Numbers]:
        """The best expansion and gate on these queries; of equals, the cheapest."""
        gains = self._gains[:, queries] @ self._opened[:, queries].T
        merit = np.where(self._affordable, gains - 1e-9 * self._tokens, -np.inf)
        # Only the first gate stays shut. Any other is preferred, so that a loss is reported too.
        if self._affordable[:, 1:].any():
            merit[:, 0] = -np.inf
        trial, gate = np.unravel_index(merit.argmax(), merit.shape)
        return self._trials[trial], self._gates[gate], self._opened[gate]

    def gated_gains(self) -> Numbers:
        """For each setting within the budget, its gain on each query."""
        trials, gates = np.nonzero(self._affordable)
        gains: Numbers = self._gains[trials] * self._opened[gates]
        return gains


def _gates(trial: Trial, base: Gate, budget: Budget) -> dict[Gate, Numbers]:
    """Each distinct gate within the budget, and the queries that it opens for."""
    shares = [budget.expanded * step / _THRESHOLD_STEPS for step in range(1, _THRESHOLD_STEPS + 1)]
    gates = [replace(base, expand="never")] + [
        replace(with_threshold(base, threshold), short_query_words=words)
        for threshold in trial.thresholds(shares)
        for words in _SHORT_QUERY_WORDS
    ]
    # No threshold overrides an exact hit, yet codes such as a gene's name don't settle a query.
    # This comes last, so that it stands only where the labelled queries tell it from the others.
    gates.append(replace(base, expand="always"))
    distinct: dict[bytes, tuple[Gate, Numbers]] = {}
    for gate in gates:
        opened = trial.opened(gate)
        if opened.mean() <= budget.expanded:
            distinct.setdefault(opened.tobytes(), (gate, opened))
    return dict(distinct.values())


def _choose_weight(families: list[_Family], queries: Queries) -> _Family:
    """The policy's own weight, unless another gives a first pass that is better beyond noise."""
    own = families[0].first[queries, 0, NDCG]
    best = max(families, key=lambda family: family.first[queries, 0, NDCG].sum())
    return best if estimate(best.first[queries, 0, NDCG] - own).low > 0 else families[0]


def _out_of_fold(families: list[_Family], count: int) -> tuple[Numbers, Numbers]:
    """Each query's outcomes, without and with expansion, under what the other folds chose."""
    first, tuned = np.zeros((2, *families[0].first.shape))
    random = np.random.default_rng(0)
    for _ in range(SPLITS):
        for held_out in np.array_split(random.permutation(count), FOLDS):
            training = np.setdiff1d(np.arange(count), held_out)
            family = _choose_weight(families, training)
            trial, _gate, opened = family.choose(training)
            first[held_out] += family.first[held_out] / SPLITS
            tuned[held_out] += trial.under(opened)[held_out] / SPLITS
    return first, tuned


def _verdict(expand: bool, arm: Arm, chance: float) -> str:
    gain = f"Out of fold, expanding {arm.expanded:.0%} of queries changes nDCG@10 by "
    gain += arm.ndcg.gain.signed
    if expand:
        return f"Expansion is recommended. {gain}."
    if not arm.expanded:
        return "No expansion is recommended: no gate that opens fits the budget."
    if arm.ndcg.gain.high < 0:
        return f"No expansion is recommended: it hurts. {gain}."
    return (
        f"No expansion is recommended: the gain can't be told from noise. {gain}, and luck alone "
        f"would give a setting as good as the best {chance:.0%} of the time."
    )
