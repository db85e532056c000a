"""Measures relevance through the real pipeline, and exits with 1 if a target is missed.

    python -m ops.relevance [COLLECTION ...] [--only CHECK]

Passages are the recorded ones in ../shared/data. SmolLM2-360M is the embedded generator's model.
stard-zh needs the sentence-transformers extra.
"""

import copy
import time
from unittest.mock import patch

import click
import numpy as np
from msgspec.structs import replace

from gateway.cli.output import print_table
from gateway.core.settings import Settings
from gateway.core.telemetry import configure_logging
from gateway.policy.files import parse_policy, shipped_policy
from gateway.privacy.rules import Scrubbing
from gateway.tuning import sweep
from gateway.tuning.comparison import NDCG
from gateway.tuning.metrics import estimate, score
from ops.relevance_sets import kept_bed
from ops.vector_cache import remembered_vectors

GPT, QWEN, SMALL = "gpt-4.1", "qwen2.5-7b-instruct", "smollm2-360m"
GENERATORS = {"scifact": (GPT, QWEN, SMALL), "obliqa": (SMALL,), "stard-zh": (QWEN,)}
# The generator, the budget, the least out-of-fold score, and the recommendation that is expected.
TUNINGS = {
    "scifact": [(GPT, 1, 75.0, None), (QWEN, 0.35, 74.0, None)],
    "obliqa": [(SMALL, 1, None, False)],
    "stard-zh": [(QWEN, 1, 62.0, True)],
}
FIRST_PASS = {"scifact": 72.5, "obliqa": 69.0}
PUBLISHED_DENSE = 64.5
# The recorded SciFact passages were written under a cap of 128 tokens.
ADMITTING_CAP = 160
RESAMPLES, RESAMPLED_QUERIES = 20, 100

DEFAULT = shipped_policy("default")
UNSCRUBBED = replace(DEFAULT, scrubbing=Scrubbing(enabled=False))


def check_rest(bed):
    """The retrieve call itself, with scrubbing on and the stand-in serving Qwen's passages."""
    queries = bed.queries(QWEN)
    bed.activate(replace(DEFAULT, expansion=replace(DEFAULT.expansion, max_tokens=ADMITTING_CAP)))
    first, _ = retrieved(bed, queries, "never")
    yield f"REST, never: {estimate(first)}", at_least(first.mean(), FIRST_PASS[bed.name])
    for expand in ("always", "auto"):
        scores, share = retrieved(bed, queries, expand)
        gain = estimate(scores - first)
        line = f"REST, {QWEN}, {expand}: {scores.mean():.2f}, {gain.signed}, {share:.0%} expanded"
        yield line, at_least(gain.mean, 0.5)
    bed.activate(DEFAULT)


def check_default(bed):
    report = bed.run("evaluations", bed.queries(SMALL), arms=["policy"], seeds=1)
    first, policy = (arm.ndcg for arm in report.arms)
    yield f"first pass: {first.score}", at_least(first.score.mean, FIRST_PASS[bed.name])
    yield f"default policy, {SMALL}: {describe(report.arms[1])}", at_least(policy.gain.mean, -0.5)


def check_tuned(bed):
    """The tuner starts from the shipped policy for the collection's language."""
    bed.activate(shipped_policy("chinese") if bed.name == "stard-zh" else DEFAULT)
    for generator, budget, target, expected in TUNINGS[bed.name]:
        report = bed.run("tunings", bed.queries(generator), budget={"expanded": budget})
        arm, chosen = report.arms[-1], parse_policy(report.tuning.policy)
        name = f"tuned, {generator}, at most {budget:.0%}"
        yield f"{name}: {describe(arm)}", target and at_least(arm.ndcg.score.mean, target)
        wanted = None if expected is None else ("", report.tuning.expand == expected)
        yield f"{name}: {report.verdict}", wanted
        settings = replace(chosen.expansion, prompt="{query}")
        yield f"{name}: {chosen.ranking} {chosen.gate} {settings}", None
    bed.activate(DEFAULT)


def check_speed(bed):
    queries = bed.queries(GPT)
    bed.run("tunings", queries, fresh=False)
    started, cpu = time.perf_counter(), time.process_time()
    bed.run("tunings", queries, fresh=False)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    line = f"sweep of {len(queries)} queries: {seconds:.0f} s ({cpu:.0f} s of the gateway's CPU)"
    yield line, ("under 60 s", seconds < 60)


def check_noise(bed):
    """Two generators with no real effect, each tuned on resampled queries.

    One answers another query. The other moves each query as far as GPT-4.1 does, but up or down
    at random, which is harder to see through because it does no harm on average.
    """
    queries, random = bed.queries(GPT), np.random.default_rng(0)
    others = zip(queries, np.roll(np.arange(len(queries)), len(queries) // 2), strict=True)
    misplaced = [replace(query, passages=queries[other].passages) for query, other in others]
    for name, given, flip in (("another query's", misplaced, False), ("coin-flip", queries, True)):
        with patch.object(sweep, "tune", wraps=sweep.tune) as tune:
            bed.run("tunings", given)
        base, trials, budget = tune.call_args.args
        recommended = 0
        for _ in range(RESAMPLES):
            chosen = random.permutation(len(queries))[:RESAMPLED_QUERIES]
            signs = random.choice([-1, 1] if flip else [1], len(chosen))
            sample = [resampled(trial, chosen, signs) for trial in trials]
            recommended += sweep.tune(base, sample, budget).tuning.expand
        line = f"{name} passages: expansion recommended in {recommended} of {RESAMPLES} runs"
        yield line, ("at most 1", recommended <= 1)


def check_scrubbing(bed):
    def first_pass(policy):
        bed.activate(policy)
        return np.array(
            bed.run("evaluations", bed.queries(), arms=["hybrid"]).arms[0].ndcg_by_query
        )

    unscrubbed = first_pass(UNSCRUBBED)
    change = estimate(first_pass(DEFAULT) - unscrubbed)
    yield f"scrubbing changes the first pass by {change.signed}", at_least(change.mean, -0.5)


def check_strategies(bed):
    for generator in GENERATORS[bed.name]:
        report = bed.run("evaluations", bed.queries(generator), seeds=1)
        click.echo(f"{bed.name}, {generator}")
        print_table(*report.table())
        yield f"strategies, {generator}: {report.verdict}", None


def check_published(bed):
    bed.activate(UNSCRUBBED)
    dense = bed.run("evaluations", bed.queries(), arms=["dense"]).arms[1].ndcg.score
    close = abs(dense.mean - PUBLISHED_DENSE) <= 0.5
    yield f"dense, whole abstracts: {dense}", (f"within 0.5 of {PUBLISHED_DENSE}", close)


def check_demo(bed):
    queries = bed.queries()
    replies = (bed.gateway.retrieve(query.query, bed.name) for query in queries)
    share = 100 * np.mean([reply["route"] == "expanded" for reply in replies])
    yield f"the default gate expands {share:.0f}% of {len(queries)} questions", at_least(share, 15)


CHECKS = {
    "scifact": [check_rest, check_default, check_tuned, check_speed, check_noise],
    "obliqa": [check_default, check_tuned],
    "stard-zh": [check_tuned],
    "demo": [check_demo],
    "scifact-published": [check_published],
}
for labelled in GENERATORS:
    CHECKS[labelled] += [check_scrubbing, check_strategies]
NAMES = {check: check.__name__.removeprefix("check_") for c in CHECKS.values() for check in c}


def retrieved(bed, queries, expand):
    """Each query's nDCG@10 by document, and the share that was expanded."""
    scores, expanded = [], 0
    for query in queries:
        bed.generator.reply = lambda _prompt, passages=query.passages: passages
        # Enough chunks to hold ten documents, and no more than a leg's depth.
        reply = bed.gateway.retrieve(query.query, bed.name, k=30, expand=expand)
        ranking = tuple(dict.fromkeys(result["document_id"] for result in reply["results"]))
        scores.append(score([ranking], query.relevant, 10)[ranking][NDCG])
        expanded += reply["route"] == "expanded"
    return np.array(scores), expanded / len(queries)


def resampled(trial, chosen, signs):
    sample = copy.copy(trial)
    sample.signals = [trial.signals[index] for index in chosen]
    sample.first, sample.expanded = trial.first[chosen], trial.expanded[chosen]
    sample.expanded[:, 0, NDCG] = sample.first[:, 0, NDCG] + signs * trial.gains[chosen]
    return sample


def at_least(value, target):
    return f"{value:.2f} against at least {target}", value >= target


def describe(arm):
    return f"{arm.ndcg.score}, gain {arm.ndcg.gain.signed}, {arm.expanded:.0%} expanded"


def run_checks(bed, checks):
    """Print each finding; return how many targets were missed."""
    missed = 0
    for check in checks:
        for line, target in check(bed):
            wanted, met = target or (None, True)
            outcome = f"  [{'met' if met else 'MISSED'} {wanted}]" if target else ""
            click.echo(f"{bed.name}: {line}{outcome}")
            missed += not met
    return missed


@click.command(help=__doc__)
@click.argument("collections", nargs=-1, type=click.Choice(list(CHECKS)))
@click.option("--only", multiple=True, type=click.Choice(list(NAMES.values())))
def main(collections, only):
    configure_logging(Settings(), quiet=True)
    missed = 0
    for name in collections or CHECKS:
        if checks := [check for check in CHECKS[name] if not only or NAMES[check] in only]:
            with remembered_vectors(), kept_bed(name) as bed:
                missed += run_checks(bed, checks)
    raise SystemExit(missed > 0)


if __name__ == "__main__":
    main()
