"""The lexical leg: BM25, summed here from packed postings."""

import math
from collections.abc import Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from gateway.core.database import Connection
from gateway.corpus.collections import Collection
from gateway.corpus.postings import Postings
from gateway.policy.schema import Ranking
from gateway.retrieval import dense
from gateway.retrieval.scope import Scope

Bm25 = NDArray[np.float32]
"""A score for each chunk id."""


class Term(msgspec.Struct, frozen=True, array_like=True):
    text: str
    weight: float
    chunks: int
    """How many chunks held it at that revision, whoever may see them."""


def idf(holding: int, chunk_count: int) -> float:
    return math.log(1 + (chunk_count - holding + 0.5) / (holding + 0.5))


def known_terms(weights: Mapping[str, float], postings: Mapping[str, Postings]) -> tuple[Term, ...]:
    return tuple(
        Term(text, round(weight, dense.DECIMALS), len(postings[text]))
        for text, weight in weights.items()
        if text in postings
    )


def bm25(
    terms: tuple[Term, ...],
    postings: Mapping[str, Postings],
    collection: Collection,
    ranking: Ranking,
) -> Bm25:
    scores = np.zeros(collection.chunk_count + 1, np.float32)
    if not terms:
        return scores
    k1, b = ranking.k1, ranking.b
    per_length = np.float32(k1 * b * collection.chunk_count / collection.term_count)
    for term in terms:
        records = postings[term.text]
        frequency = records["frequency"].astype(np.float32)
        saturation = frequency / (frequency + k1 * (1 - b) + per_length * records["length"])
        weight = term.weight * idf(term.chunks, collection.chunk_count) * (k1 + 1)
        np.add.at(scores, records["chunk"], weight * saturation)
    return scores


def best(
    connection: Connection, scope: Scope, scores: Bm25, vector: dense.Vector, depth: int
) -> dense.Scores:
    """The `depth` chunks in scope that score highest, each with its cosine with `vector`."""
    width = dense.first_width(depth) if dense.known_in_scope(scope) is None else None
    while width:
        ranked = top(scores, width)
        found = dense.cosines(connection, scope, vector, ranked) if ranked else {}
        if len(found) >= depth or len(ranked) < width:
            return {id_: found[id_] for id_ in [i for i in ranked if i in found][:depth]}
        width = dense.next_width(width, len(found), depth)
    return dense.cosines(connection, scope, vector, top(within(connection, scope, scores), depth))


def within(connection: Connection, scope: Scope, scores: Bm25) -> Bm25:
    """The scores with every chunk outside the scope set to zero."""
    ids = dense.chunks_in_scope(connection, scope)
    kept = np.zeros_like(scores)
    kept[ids] = scores[ids]
    return kept


def top(scores: Bm25, count: int) -> list[int]:
    """Up to `count` ids with a positive score: best first, ties by id."""
    # The count-th best of a sample is a floor that leaves few scores to sort.
    sample = scores[:: max(1, len(scores) // (64 * count))]
    floor = np.partition(sample, -count)[-count] if len(sample) > count else 0
    ids = np.flatnonzero(scores >= floor if floor > 0 else scores > 0)
    if len(ids) > count:
        ids = ids[scores[ids] >= np.partition(scores[ids], -count)[-count]]
    ranked: list[int] = ids[np.argsort(-scores[ids], kind="stable")[:count]].tolist()
    return ranked
