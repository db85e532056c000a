"""The dense leg: cosines between a vector and the chunks in scope.

Vectors are stored, searched and recorded in half precision, so a replay computes from the very
numbers that the search used.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pgvector import HalfVector

from gateway.core.database import Connection
from gateway.retrieval import memory
from gateway.retrieval.scope import Scope

Vector = NDArray[np.float32]
Scores = dict[int, float]

# Up to this many chunks, reading them all costs about as much as asking the index.
EXACT_UP_TO = 1500
# The same, where under a tenth of the chunks are in scope and the index would be asked widely.
FEW_IN_SCOPE = 10_000
# pgvector's limit for hnsw.ef_search.
WIDEST_PROBE = 1000
DECIMALS = 6


def pack_vector(vector: Vector) -> bytes:
    return vector.astype("<f2").tobytes()


def unpack_vector(packed: bytes) -> Vector:
    return np.frombuffer(packed, "<f2").astype(np.float32)


def nearest(connection: Connection, scope: Scope, vector: Vector, depth: int) -> Scores:
    """The `depth` nearest chunks in scope, or all of them if there are fewer.

    The index is asked without conditions and its answer is checked against the scope, so recall
    never depends on the filter. When too few pass, it is asked for more, and then not at all.
    """
    if scope.collection.chunk_count <= EXACT_UP_TO:
        return exact(connection, scope, vector, depth)
    known = known_in_scope(scope)
    few = max(EXACT_UP_TO, min(FEW_IN_SCOPE, scope.collection.chunk_count // 10))
    width = first_width(depth) if known is None or len(known) > few else None
    while width:
        found = probe(connection, scope, vector, width, depth)
        if len(found) == depth:
            return found
        width = next_width(width, len(found), depth)
    query = f"""select chunk_id, cosine from (
            select chunk_id, version_id, {_COSINE} as cosine {_among_ids(scope)}
            order by cosine desc, chunk_id limit {depth}
        ) v where {_IN_SCOPE} order by cosine desc, chunk_id"""
    ids = array_literal(chunks_in_scope(connection, scope).tolist())
    return _scores(connection, scope, vector, query, prepare=False, ids=ids)


def first_width(depth: int) -> int:
    """How many candidates to check against the scope, in the hope that `depth` pass."""
    return min(WIDEST_PROBE, depth + depth // 2)


def next_width(width: int, passed: int, depth: int) -> int | None:
    """How many to check after only `passed` of `width` did; None if the most would not do."""
    needed = depth * width // (passed + 1)
    if width == WIDEST_PROBE or needed > WIDEST_PROBE:
        return None
    # A power of two, so that there are few statements to prepare.
    return min(WIDEST_PROBE, 1 << (needed + needed // 4).bit_length())


def probe(connection: Connection, scope: Scope, vector: Vector, width: int, depth: int) -> Scores:
    """Up to `depth` chunks in scope among the `width` that the index finds nearest."""
    return _scores(connection, scope, vector, probe_sql(scope, width, depth))


def probe_sql(scope: Scope, width: int, depth: int) -> str:
    collection = scope.collection
    effort = min(WIDEST_PROBE, max(2 * width, _search_effort(collection.chunk_count)))
    cast = f"::halfvec({collection.embedder.dimension})"
    # The setting is made inside the statement, so it lasts no longer and costs no round trip.
    return f"""
        select chunk_id, -distance from (
            select chunk_id, version_id, vector{cast} <#> %(vector)s as distance from vectors
            where embedding_id = {collection.embedding_id}
                and (select set_config('hnsw.ef_search', '{effort}', true)) is not null
            order by distance limit {width}
        ) v where {_IN_SCOPE} order by distance, chunk_id limit {depth}"""


def exact(connection: Connection, scope: Scope, vector: Vector, depth: int) -> Scores:
    """The true nearest chunks in scope, without the vector index."""
    query = f"""select chunk_id, {_COSINE} as cosine {_all_in_scope(scope)}
        order by cosine desc, chunk_id limit {depth}"""
    # The best plan depends on how selective this scope is.
    return _scores(connection, scope, vector, query, prepare=False)


def cosines(connection: Connection, scope: Scope, vector: Vector, ids: Iterable[int]) -> Scores:
    """The cosine of each of these chunks that is in scope."""
    query = f"select chunk_id, {_COSINE} {_among_ids(scope)} and {_IN_SCOPE}"
    return _scores(connection, scope, vector, query, ids=array_literal(ids))


def chunks_in_scope(connection: Connection, scope: Scope) -> NDArray[np.int32]:
    if (known := known_in_scope(scope)) is not None:
        return known
    tests, parameters = scope.sql()
    query = f"select coalesce(string_agg(int4send(chunk_id), ''), '') {_all_in_scope(scope)}"
    rows = connection.execute(
        query.replace("{tests}", tests), parameters, binary=True, prepare=False
    )
    ids = np.frombuffer(rows.fetchall()[0][0], ">i4")
    memory.keep(scope.collection, scope.digest(), ids)
    return ids


def known_in_scope(scope: Scope) -> NDArray[np.int32] | None:
    """`chunks_in_scope`, if an earlier search needed them."""
    return memory.recall(scope.collection, scope.digest())


def array_literal(ids: Iterable[int]) -> str:
    """Far cheaper than having the driver adapt a list item by item."""
    return "{" + ",".join(map(str, ids)) + "}"


_COSINE = "-(vector <#> %(vector)s)"
# OFFSET keeps this a lookup for each candidate; as a join, it could be planned as a full scan.
_IN_SCOPE = "exists (select from spans s where s.version_id = v.version_id and {tests} offset 0)"


def _among_ids(scope: Scope) -> str:
    return f"""from vectors v
        where embedding_id = {scope.collection.embedding_id} and chunk_id = any(%(ids)s::int[])"""


def _all_in_scope(scope: Scope) -> str:
    return f"""from spans s join vectors using (version_id)
        where s.collection_id = %(collection)s and embedding_id = {scope.collection.embedding_id}
            and {{tests}}"""


def _search_effort(chunk_count: int) -> int:
    """A larger graph needs a wider search for the same recall."""
    return 100 if chunk_count < 20_000 else 200 if chunk_count < 300_000 else 600


def _scores(
    connection: Connection,
    scope: Scope,
    vector: Vector,
    query: str,
    prepare: bool | None = None,
    **extra: Any,
) -> Scores:
    tests, parameters = scope.sql()
    parameters |= {"vector": HalfVector(vector), **extra}
    rows = connection.execute(
        query.replace("{tests}", tests), parameters, binary=True, prepare=prepare
    )
    return {chunk_id: round(cosine, DECIMALS) for chunk_id, cosine in rows.fetchall()}
