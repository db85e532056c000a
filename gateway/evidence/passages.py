"""What of the corpus an auditor is shown. Access is as it stands now, not as it stood then."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from gateway.access.callers import Reader
from gateway.core.database import Connection
from gateway.core.errors import NotFound
from gateway.evidence.examination import Evidence
from gateway.retrieval.dense import array_literal
from gateway.retrieval.results import Result

# An inner join, so that a document without spans is shown to nobody.
_ACCESS = """cross join lateral (
    select groups from spans where document_id = d.id order by id desc limit 1
) access"""


class Shown(msgspec.Struct, frozen=True):
    """A result exactly as served; or, with `withheld`, only what the signed header says of it."""

    chunk_id: int
    score: float
    similarity: float | None = None
    document_id: str | None = None
    version: str | None = None
    title: str | None = None
    text: str | None = None
    effective_from: date | None = None
    effective_to: date | None = None
    metadata: dict[str, Any] | None = None
    section: str | None = None
    page: int | None = None
    source: str | None = None
    withheld: Literal["restricted", "erased", "tampered"] | UnsetType = UNSET


class Source(msgspec.Struct, frozen=True):
    """Where a chunk comes from."""

    document_id: str
    version: str
    title: str | None
    section: str | None


def readable_sources(
    connection: Connection, reader: Reader, collection_id: int, chunk_ids: Iterable[int]
) -> dict[int, Source]:
    """The sources of those chunks that `reader` may see."""
    rows = connection.execute(
        f"""select c.id, access.groups, d.name, v.label, v.title, c.section from chunks c
        join versions v on v.id = c.version_id join documents d on d.id = v.document_id {_ACCESS}
        where c.collection_id = %s and c.id = any(%s::int[])""",
        [collection_id, array_literal(chunk_ids)],
    )
    return {id_: Source(*source) for id_, groups, *source in rows if reader.may_read(groups)}


def readable_document(connection: Connection, reader: Reader, collection_id: int, name: str) -> int:
    """A document's id. One that `reader` may not see is answered like one that never existed."""
    row = connection.execute(
        f"""select d.id, access.groups from documents d {_ACCESS}
        where d.collection_id = %s and d.name = %s""",
        [collection_id, name],
    ).fetchone()
    if row is None or not reader.may_read(row[1]):
        raise NotFound("the collection has no document with that id that this key may see")
    return int(row[0])


def show(result: Result, readable: Mapping[int, Source]) -> Shown:
    if result.chunk_id in readable:
        return Shown(**msgspec.structs.asdict(result))
    return Shown(result.chunk_id, result.score, withheld="restricted")


def shown_results(found: Evidence, readable: Mapping[int, Source]) -> list[Shown]:
    def shown(chunk_id: int, score: float) -> Shown:
        if chunk_id in found.results:
            return show(found.results[chunk_id], readable)
        gone = found.erasure is not None or chunk_id in found.purged
        return Shown(chunk_id, score, withheld="erased" if gone else "tampered")

    return [shown(*result) for result in found.header.results] if found.header else []
