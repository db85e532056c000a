"""The tuner's statistics, on made-up outcomes whose truth is known."""

import math
from collections import Counter

import numpy as np
import pytest

from gateway.policy.files import parse_policy, shipped_names, shipped_policy
from gateway.policy.schema import Example, Expansion, Policy
from gateway.retrieval.expansion import expanded_terms, texts_to_embed, write_prompt
from gateway.retrieval.gate import Signals, decide
from gateway.tuning.comparison import Trial
from gateway.tuning.drafts import Draft, draws
from gateway.tuning.measuring import Measured, Outcome
from gateway.tuning.metrics import chance_of_best, estimate, score
from gateway.tuning.strategies import apply_strategy
from gateway.tuning.sweep import Budget, grid, tune

BASE = Policy()


def trials(seed, effect, count=100):
    """Every setting gains `effect(similarity)` and noise, part shared and part its own."""
    random = np.random.default_rng(seed)
    similarities = random.uniform(0.2, 0.8, count)
    signals = [Signals(s, int(random.integers(2, 15)), False) for s in similarities]
    firsts = [Outcome(ndcg) for ndcg in random.uniform(30, 70, count)]
    shared = random.normal(0, 6, count) + effect(similarities)

    def trial(policy):
        tokens = policy.expansion.n * policy.expansion.max_tokens
        gains = shared + random.normal(0, 6, count)
        measured = [
            Measured(seen, first, (Outcome(first.ndcg + gain, expanded=1, tokens=tokens),))
            for seen, first, gain in zip(signals, firsts, gains, strict=True)
        ]
        return Trial(policy, measured)

    weight = BASE.ranking.dense_weight
    return [trial(policy) for policy in grid(BASE, 4) if policy.ranking.dense_weight == weight]


def test_noise_is_seldom_recommended_although_its_best_setting_looks_good():
    runs = [tune(BASE, trials(seed, lambda _: 0), Budget()) for seed in range(40)]
    assert sum(run.tuning.expand for run in runs) <= 2
    assert sum(max(p.ndcg for p in run.curve) > run.never.ndcg for run in runs) >= 36
    refusal = next(run for run in runs if "noise" in run.verdict)
    assert parse_policy(refusal.tuning.policy).gate.expand == "never"


def test_the_threshold_lands_where_expansion_stops_helping():
    found = tune(BASE, trials(1, lambda s: np.where(s < 0.44, 12, -12), 300), Budget())
    gate = parse_policy(found.tuning.policy).gate
    assert found.tuning.expand
    assert gate.calibrated
    assert gate.open_below == pytest.approx(0.44, abs=0.07)
    assert found.always.ndcg < found.never.ndcg < found.arms[-1].ndcg.score.mean < found.oracle.ndcg


def test_exact_hits_are_expanded_only_if_the_labels_show_that_it_helps():
    measured = trials(3, lambda _: 15)
    assert parse_policy(tune(BASE, measured, Budget()).tuning.policy).gate.expand == "auto"
    for trial in measured:
        trial.signals[:20] = [Signals(0.5, 8, True)] * 20
    assert parse_policy(tune(BASE, measured, Budget()).tuning.policy).gate.expand == "always"


@pytest.mark.parametrize("budget", [Budget(0.3), Budget(tokens=40), Budget(0)])
def test_the_budget_binds_the_written_policy(budget):
    measured = trials(2, lambda _: 15)
    found = tune(BASE, measured, budget)
    policy = parse_policy(found.tuning.policy)
    share = np.mean([decide(s, policy.gate, "auto").open for s in measured[0].signals])
    assert found.tuning.expand == (budget.expanded > 0) == (share > 0)
    assert max(share, found.arms[-1].expanded) <= budget.expanded
    assert share * policy.expansion.n * policy.expansion.max_tokens <= (budget.tokens or math.inf)


def test_the_same_gain_counts_for_less_when_more_was_tried():
    random = np.random.default_rng(0)
    gains = random.normal(0, 1, (200, 100))
    gains -= gains.mean(axis=1, keepdims=True)
    gains[0] += 0.25 * gains[0].std()
    assert chance_of_best(gains[:1]) < 0.02 < 0.5 < chance_of_best(gains)


def test_scores_and_intervals_match_their_definitions():
    ranking = ("x", "b", "名 称")
    scores = score([ranking, ()], {"名 称": 2, "b": 1, "x": 0, "lost": 1}, 2)
    ndcg = (1 / math.log2(3) + 1) / (2 + 1 / math.log2(3) + 0.5)
    assert scores[ranking] == pytest.approx((100 * ndcg, 100 / 3, 50))
    assert scores[()] == (0, 0, 0)
    assert str(estimate(np.array([10.0, 20, 30]))) == "20.0 (-4.8 to 44.8)"


def test_seeds_get_their_own_passages_and_a_lower_cap_cuts_them():
    pool = [Draft(f"{letter} one two three four five six seven", 16) for letter in "abcdef"]

    def letters(drafts, n):
        return ["".join(d.text[0] for d in draw) for draw in draws(drafts, Expansion(n=n), 64, 3)]

    assert letters(pool, 2) == ["ab", "cd", "ef"]
    assert letters(pool[:3], 2) == ["ab", "bc", "ac"]
    assert letters(pool[:1], 2) == ["a", "a", "a"]
    assert draws(pool, Expansion(n=1, max_tokens=8), 16, 1) == [(Draft("a one two three", 8),)]


def test_query2doc_repeats_the_query_and_may_show_examples():
    lexical, dense = (
        apply_strategy(f"query2doc-{leg}", BASE).expansion for leg in ("bm25", "dense")
    )
    assert expanded_terms({"fee": 1}, Counter(fee=1, charg=2), {}, lexical) == {
        "fee": 6,
        "charg": 2,
    }
    assert texts_to_embed("fee?", ["A charge."], dense) == ["fee? A charge."]
    few_shot = Expansion("Q: {query}\nA:", (Example("why {query}", "Because."),))
    assert write_prompt("how", few_shot) == "Q: why {query}\nA: Because.\n\nQ: how\nA:"


def test_each_shipped_policy_has_its_own_name_and_prompt():
    policies = [shipped_policy(name) for name in shipped_names()]
    assert [policy.name for policy in policies] == shipped_names()
    assert len({policy.expansion.prompt for policy in policies}) == len(policies) == 7
    assert "FACILITY" in shipped_policy("healthcare").scrubbing.entities
