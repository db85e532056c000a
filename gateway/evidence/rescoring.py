"""Scoring chunks again with a recorded pass's own vector, terms and statistics."""

from collections.abc import Collection, Iterable

import numpy as np

from gateway.core.database import Connection
from gateway.corpus import postings
from gateway.retrieval import dense, lexical
from gateway.retrieval.fusion import Pass
from gateway.retrieval.scope import Scope

Rescored = dict[int, tuple[float, float]]
"""By chunk id, its cosine and its BM25 score."""


def rescore(
    connection: Connection, scope: Scope, searched: Pass, chunk_ids: Iterable[int]
) -> Rescored:
    """Both scores of each of these chunks that is in scope."""
    cosines = dense.cosines(connection, scope, dense.unpack_vector(searched.vector), chunk_ids)
    scores = _bm25(connection, scope, searched, cosines)
    return {id_: (cosine, round(float(scores[id_]), 4)) for id_, cosine in cosines.items()}


def with_candidates(searched: Pass, added: Rescored) -> Pass:
    """The pass as it would stand had it found these chunks too."""
    return Pass(
        searched.vector,
        searched.terms,
        (*searched.chunk_ids, *added),
        (*searched.dense, *(cosine for cosine, _ in added.values())),
        (*searched.lexical, *(score for _, score in added.values())),
    )


def depth_of(scope: Scope, k: int) -> int:
    """How many candidates each leg took."""
    return max(scope.collection.policy.ranking.depth, k)


def missed_by_index(connection: Connection, scope: Scope, searched: Pass, k: int) -> Rescored:
    """The chunks that an exact search puts among the nearest, but that were no candidates."""
    vector = dense.unpack_vector(searched.vector)
    nearest = dense.exact(connection, scope, vector, depth_of(scope, k))
    missed = nearest.keys() - searched.chunk_ids
    return rescore(connection, scope, searched, missed) if missed else {}


def _bm25(
    connection: Connection, scope: Scope, searched: Pass, chunk_ids: Collection[int]
) -> lexical.Bm25:
    """From each chunk's own terms: the shared postings change with every load and purge."""
    records = {term.text: b"" for term in searched.terms}
    rows = connection.execute(
        """select id, terms from chunks
        where collection_id = %s and id = any(%s::int[]) and id between 1 and %s order by id""",
        [scope.collection.id, dense.array_literal(chunk_ids), scope.collection.chunk_count],
    )
    # Terms that were not searched count only towards a chunk's length, so they are packed as one.
    chunks = [(id_, [t if t in records else "" for t in terms.split()]) for id_, terms in rows]
    for (term, _), packed in postings.pack(chunks).items():
        if term:
            records[term] += packed
    unpacked = {term: np.frombuffer(packed, postings.RECORD) for term, packed in records.items()}
    collection = scope.collection
    return lexical.bm25(searched.terms, unpacked, collection, collection.policy.ranking)
