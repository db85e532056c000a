"""From each pass's scores to one order. Pure, so that a replay arrives at the same order."""

from collections.abc import Mapping, Sequence

import msgspec

from gateway.policy.schema import Policy
from gateway.retrieval.dense import DECIMALS
from gateway.retrieval.lexical import Term

# Recorded in every trace. A change to scoring, gating or ordering takes a new number, and the
# old rules stay for the traces that name them.
RANKING_VERSION = 1

Ranked = list[tuple[int, float]]


class Pass(msgspec.Struct, frozen=True):
    """One search: what it looked for, and both scores of every candidate from either leg."""

    vector: bytes
    """Little-endian half-precision floats."""
    terms: tuple[Term, ...]
    chunk_ids: tuple[int, ...]
    dense: tuple[float, ...]
    lexical: tuple[float, ...]


def fuse(candidates: Pass, dense_weight: float) -> dict[int, float]:
    """A weighted sum of min-max scores."""
    legs = zip(_min_max(candidates.dense), _min_max(candidates.lexical), strict=True)
    return {
        chunk_id: dense_weight * dense + (1 - dense_weight) * lexical
        for chunk_id, (dense, lexical) in zip(candidates.chunk_ids, legs, strict=True)
    }


def rank(passes: Sequence[Pass], policy: Policy) -> Ranked:
    """Every candidate with its score, best first."""
    scores = fuse(passes[-1], policy.ranking.dense_weight)
    if len(passes) > 1 and (share := policy.expansion.first_pass_weight):
        first = fuse(passes[0], policy.ranking.dense_weight)
        scores = {
            id_: share * first.get(id_, 0) + (1 - share) * scores.get(id_, 0)
            for id_ in first.keys() | scores.keys()
        }
    return order(scores)


def order(scores: Mapping[int, float]) -> Ranked:
    rounded = ((chunk_id, round(score, DECIMALS)) for chunk_id, score in scores.items())
    return sorted(rounded, key=lambda pair: (-pair[1], pair[0]))


def _min_max(scores: Sequence[float]) -> list[float]:
    low, high = min(scores, default=0), max(scores, default=0)
    if low == high:
        return [float(high > 0)] * len(scores)
    return [(score - low) / (high - low) for score in scores]
