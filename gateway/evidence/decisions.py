"""Recomputing a trace's decisions from its own recorded numbers. Pure, so bundles check it too."""

import numpy as np

from gateway.evidence.checks import Check, Diverged, checking
from gateway.policy.schema import Policy
from gateway.proofs.entries import Header
from gateway.retrieval import gate
from gateway.retrieval.dense import unpack_vector
from gateway.retrieval.expansion import mean_vector
from gateway.retrieval.fusion import RANKING_VERSION, rank
from gateway.retrieval.trace import Trace

# The mean was taken before its inputs were rounded to half precision.
MEAN_TOLERANCE = 2e-3


def check_decisions(header: Header, trace: Trace, policy: Policy) -> list[Check]:
    checks: list[Check] = []
    with checking(checks, "gate", "the recorded signals give the recorded decision and route"):
        _check_gate(header, trace, policy)
    if len(trace.passes) > 1:
        with checking(checks, "mean", "the second pass searched the mean of the recorded vectors"):
            _check_mean(trace, policy)
    with checking(checks, "order", "the recorded scores give the signed results, in order"):
        _check_order(header, trace, policy)
    return checks


def _check_gate(header: Header, trace: Trace, policy: Policy) -> None:
    signals = trace.gate.signals
    if signals.top_similarity != max(trace.passes[0].dense, default=None):
        raise Diverged("the gate's top similarity is not the first pass's")
    decision = gate.decide(signals, policy.gate, trace.expand)
    if decision != trace.gate:
        raise Diverged(f"the gate now says {decision.reason}, and it said {trace.gate.reason}")
    opened = "expanded" if len(trace.passes) > 1 else "fallback"
    if header.route != (opened if decision.open else "first_pass"):
        raise Diverged(f"the route {header.route} does not follow from the gate and the passes")


def _check_mean(trace: Trace, policy: Policy) -> None:
    query, searched = (unpack_vector(each.vector) for each in trace.passes)
    used = [unpack_vector(passage.vector) for passage in trace.hypotheticals if passage.vector]
    mean = mean_vector(query, np.array(used), policy.expansion.query_share)
    if np.linalg.norm(mean - searched) > MEAN_TOLERANCE:
        raise Diverged("the searched vector is not the mean of the query and the hypotheticals")


def _check_order(header: Header, trace: Trace, policy: Policy) -> None:
    if trace.ranking_version > RANKING_VERSION:
        raise Diverged(f"ranking version {trace.ranking_version} is newer than this gateway's")
    ranked, floor = rank(trace.passes, policy)[: trace.k], trace.min_similarity
    kept = tuple(
        result
        for result, similarity in zip(ranked, trace.similarities, strict=False)
        if floor is None or similarity >= floor
    )
    if len(ranked) != len(trace.similarities) or kept != header.results:
        raise Diverged("the recorded scores give other results, or another order")
