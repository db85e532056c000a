"""What of the corpus an auditor is shown. Access is as it stands now, not as it stood then."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Literal

import msgspec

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


class Withheld(msgspec.Struct, frozen=True):
    """A result of which only the signed header's part can be shown."""

    chunk_id: int
    score: float
    withheld: Literal["restricted", "erased", "tampered"]
    document_id: None = None
    version: None = None
    title: None = None
    text: None = None


class Source(msgspec.Struct, frozen=True):
    """The version that a chunk belongs to."""

    document_id: str
    version: str
    effective_from: date
    title: str | None


def readable_sources(
    connection: Connection, reader: Reader, collection_id: int, chunk_ids: Iterable[int]
) -> dict[int, Source]:
    """The sources of those chunks that `reader` may see."""
    rows = connection.execute(
        f"""select c.id, access.groups, d.name, v.label, v.effective_from, v.title from chunks c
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


def shown_results(found: Evidence, readable: Mapping[int, Source]) -> list[Result | Withheld]:
    """A trace's results in order: as served, or else withheld with the reason."""

    def shown(chunk_id: int, score: float) -> Result | Withheld:
        if chunk_id not in found.results:
            gone = found.erasure is not None or chunk_id in found.purged
            return Withheld(chunk_id, score, "erased" if gone else "tampered")
        if chunk_id not in readable:
            return Withheld(chunk_id, score, "restricted")
        return found.results[chunk_id]

    return [shown(*result) for result in found.header.results] if found.header else []
