"""Purging a document: every version's name, text, vectors and postings, with the log intact."""

import time
from contextlib import suppress
from uuid import UUID

import msgspec

from gateway.access.callers import Caller
from gateway.audit.facts import Fact, digest_row
from gateway.audit.log import AuditLog, new_entry_id
from gateway.core.database import Connection, Database, Lock, lock, one
from gateway.core.errors import Conflict, Unavailable
from gateway.corpus import facts
from gateway.corpus.changes import find_document, locked
from gateway.corpus.collections import open_collection
from gateway.corpus.postings import remove_postings
from gateway.corpus.purged_access import keep_groups
from gateway.corpus.revisions import RevisionWriter

# A larger collection's index is rebuilt in the background, once for any number of purges.
REBUILD_AT_ONCE_UP_TO = 20_000

_OF_VERSIONS = "version_id = any(array(select id from versions where document_id = %s))"
_ROWS: dict[Fact, str] = {
    facts.DOCUMENTS: "id = %s",
    facts.VERSIONS: "document_id = %s",
    facts.SPANS: "document_id = %s",
    facts.SPAN_ENDS: "document_id = %s",
    facts.CHUNKS: _OF_VERSIONS,
    facts.VECTORS: _OF_VERSIONS,
}
_WRITTEN = (facts.REVISIONS, facts.PURGED_ROWS, facts.PURGED_CHUNKS, facts.PURGED_ACCESS)


class Purged(msgspec.Struct, frozen=True):
    revision: int
    entry_id: UUID
    index_rebuilt: bool
    """If false, no search can reach the vectors, but the index holds them until its rebuild."""


def purge(log: AuditLog, caller: Caller, name: str, id_: str, reason: str) -> Purged:
    database, entry_id = log.database, new_entry_id()
    with database.connection() as connection:
        collection_id = open_collection(connection, caller, name).id
    with locked(database, collection_id) as (connection, collection):
        document = find_document(connection, collection, id_)
        keep_groups(connection, collection, log.secrets, id_, document.timeline.groups, entry_id)
        _record_rows(connection, document.id, entry_id)
        chunks = connection.execute(
            f"select id, terms from chunks where {_OF_VERSIONS}", [document.id]
        ).fetchall()
        ids = [chunk_id for chunk_id, _ in chunks]
        _refuse_if_held(connection, collection_id, ids)
        connection.execute(
            "insert into purged_chunks select %s, unnest(%s::int[]), %s",
            [collection_id, ids, entry_id],
        )
        remove_postings(connection, collection_id, ((i, terms.split()) for i, terms in chunks))
        writer = RevisionWriter(connection, collection, entry_id)
        writer.close(collection)
        writer.log(log, caller, "corpus.purged", {"reason": reason}, _WRITTEN)
        connection.execute("select purge_document(%s, %s)", [entry_id, document.id])
    at_once = collection.chunk_count <= REBUILD_AT_ONCE_UP_TO
    return Purged(writer.revision, entry_id, at_once and _rebuild_soon(database, collection_id))


def _rebuild_soon(database: Database, collection_id: int) -> bool:
    """Outwait queries that began before the purge. If that fails, the purge still stands."""
    with suppress(Unavailable):
        for _ in range(10):
            if rebuild_indexes(database, collection_id):
                return True
            time.sleep(0.1)
    return False


def rebuild_indexes(database: Database, collection_id: int | None = None) -> bool:
    """Rebuild the vector indexes that hold purged vectors, and say whether none is left.

    Vacuuming would do, but pgvector before 0.8.4 can corrupt an HNSW index that way.
    """
    with database.connection() as connection:
        stale = connection.execute(
            """select distinct e.collection_id, e.id
            from stale_indexes s join embeddings e on e.id = s.embedding_id
            where e.collection_id = coalesce(%s, e.collection_id)""",
            [collection_id],
        ).fetchall()
    rebuilt: list[bool] = []
    for owner, embedding_id in stale:
        with locked(database, owner) as (connection, _):
            connection.execute("set local statement_timeout = 0")
            rebuilt += one(connection.execute("select rebuild_vector_index(%s)", [embedding_id]))
    return all(rebuilt)


def _refuse_if_held(connection: Connection, collection_id: int, chunk_ids: list[int]) -> None:
    lock(connection, Lock.ERASURE)
    # A replay needs every candidate, and only the payload lists those that weren't returned.
    if connection.execute(
        """select 1 from entries e join payloads p on p.entry_id = e.id
        where exists (select from holds) and kind = 'retrieval' and collection_id = %s
            and case when is_held(p) then jsonb_path_query_array(
                convert_from(body, 'utf8')::jsonb, '$.record.passes[*].chunk_ids[*]'
            ) @> any(%s::text[]::jsonb[]) end
        limit 1""",
        [collection_id, list(map(str, chunk_ids))],
        prepare=False,
    ).fetchone():
        raise Conflict(
            "a trace under legal hold needs this document to replay; withdraw the document, "
            "or release the hold"
        )


def _record_rows(connection: Connection, document_id: int, entry_id: UUID) -> None:
    digests = [
        (fact.name, row[0], digest_row(row), entry_id)
        for fact, condition in _ROWS.items()
        for row in connection.execute(f"{fact.query} and {condition}", [document_id], binary=True)
    ]
    with connection.cursor().copy("copy purged_rows from stdin") as copy:
        for row in digests:
            copy.write_row(row)
