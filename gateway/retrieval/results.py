"""Results as they are served. A trace's digest covers exactly these fields."""

from collections.abc import Iterable
from datetime import date
from typing import Any

import msgspec
from pgvector import HalfVector

from gateway.core.database import Connection
from gateway.retrieval.dense import DECIMALS, Vector, array_literal
from gateway.retrieval.scope import Scope


class Result(msgspec.Struct, frozen=True):
    chunk_id: int
    score: float
    """Orders this reply only."""
    similarity: float
    """The cosine with the query alone, comparable across queries."""
    document_id: str
    version: str
    title: str | None
    text: str
    effective_from: date
    effective_to: date | None
    """The first day not in force, as far as this revision knows."""
    metadata: dict[str, Any]
    section: str | None
    page: int | None
    source: str | None


def read_results(
    connection: Connection, scope: Scope, query: Vector, ranked: Iterable[tuple[int, float]]
) -> list[Result]:
    """Those of the ranked chunks that are in scope, in order."""
    scores = dict(ranked)
    tests, parameters = scope.sql()
    rows = connection.execute(
        f"""select c.id, -(x.vector <#> %(vector)s), d.name, v.label, v.title, c.text,
            s.valid_from, s.valid_to, v.metadata, c.section, c.page, v.source
        from chunks c
        join vectors x on x.embedding_id = {scope.collection.embedding_id} and x.chunk_id = c.id
        join spans s on s.version_id = c.version_id
        join versions v on v.id = c.version_id
        join documents d on d.id = v.document_id
        where c.collection_id = %(collection)s and c.id = any(%(ids)s::int[]) and {tests}""",
        parameters | {"vector": HalfVector(query), "ids": array_literal(scores)},
        binary=True,
    )
    found = {
        id_: Result(id_, scores[id_], round(cosine, DECIMALS), *columns)
        for id_, cosine, *columns in rows.fetchall()
    }
    return [found[id_] for id_ in scores if id_ in found]
