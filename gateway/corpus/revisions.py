"""Reading documents' timelines, and writing changed ones as a collection's next revision."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any
from uuid import UUID

import msgspec
from msgspec.structs import replace
from psycopg.types.json import Jsonb

from gateway.audit.facts import Fact
from gateway.audit.log import Actor, AuditLog
from gateway.core.database import Connection
from gateway.corpus.collections import Collection
from gateway.corpus.postings import append_postings
from gateway.corpus.preparation import PreparedChunk
from gateway.corpus.timeline import Timeline, Version


class Stored(msgspec.Struct, frozen=True):
    id: int
    timeline: Timeline


def read_timelines(
    connection: Connection, collection: Collection, names: Iterable[str]
) -> dict[str, Stored]:
    """The present state of those documents that the collection has ever held."""
    # OFFSET keeps each step a lookup: scanning a table for every batch would make a load quadratic.
    rows = connection.execute(
        """select d.name, d.id,
            (select groups from spans where document_id = d.id order by id desc limit 1),
            v.effective_from, v.effective_to, v.label, v.digest, s.withdrawn, v.id
        from unnest(%s::text[]) wanted
        cross join lateral (
            select id, name from documents where collection_id = %s and name = wanted offset 0
        ) d
        left join lateral (
            select version_id, withdrawn from spans
            where document_id = d.id and ended is null offset 0
        ) s on true
        left join lateral (select * from versions where id = s.version_id offset 0) v on true
        order by d.id, v.effective_from""",
        [list(set(names)), collection.id],
        prepare=False,
    )
    return {
        name: Stored(
            document_id,
            Timeline(
                tuple(Version(*row[3:]) for row in group if row[-1] is not None),
                None if groups is None else tuple(groups),
            ),
        )
        for (name, document_id, groups), group in groupby(rows, key=lambda row: row[:3])
    }


class RevisionWriter:
    """Writes the revision after `collection`'s. The caller holds the collection's lock."""

    def __init__(self, connection: Connection, collection: Collection, entry_id: UUID) -> None:
        self.revision = collection.revision + 1
        self._connection = connection
        self._collection = collection
        self._entry_id = entry_id

    def write(
        self,
        stored: Mapping[str, Stored],
        changed: Mapping[str, Timeline],
        chunks_of: Callable[[Version], Sequence[PreparedChunk]],
    ) -> None:
        ids = {name: document.id for name, document in stored.items()}
        ids |= self._add_documents([name for name in changed if name not in stored])
        timelines = {ids[name]: timeline for name, timeline in changed.items()}

        new = [
            (id_, v) for id_, timeline in timelines.items() for v in timeline.versions if not v.id
        ]
        version_ids = self._add_versions(new)
        self._replace_spans(timelines, version_ids)
        chunks = [
            (version_ids[id_, version.digest, version.effective_from], chunk)
            for id_, version in new
            for chunk in chunks_of(version)
        ]
        self._add_chunks(chunks)
        added_terms = sum(len(chunk.terms) for _, chunk in chunks)
        self.close(
            replace(
                self._collection,
                chunk_count=self._collection.chunk_count + len(chunks),
                term_count=self._collection.term_count + added_terms,
            )
        )

    def close(self, state: Collection) -> None:
        """Record the new revision, with `state`'s embedding and counts."""
        counts = [state.embedding_id, state.chunk_count, state.term_count]
        self._connection.execute(
            "insert into revisions values (%s, %s, %s, %s, %s, %s)",
            [state.id, self.revision, *counts, self._entry_id],
        )

    def log(
        self, log: AuditLog, actor: Actor, kind: str, record: object, facts: Iterable[Fact]
    ) -> None:
        """Append the entry that vouches for this revision's rows."""
        log.append(
            self._connection,
            actor,
            kind,
            record,
            entry_id=self._entry_id,
            facts=facts,
            collection=self._collection.id,
            revision=self.revision,
        )

    def _add_documents(self, names: list[str]) -> dict[str, int]:
        rows = self._connection.execute(
            """insert into documents (collection_id, name, entry_id)
            select %s, unnest(%s::text[]), %s returning name, id""",
            [self._collection.id, names, self._entry_id],
        )
        return dict(rows.fetchall())

    def _add_versions(self, new: list[tuple[int, Version]]) -> dict[tuple[Any, ...], int]:
        self._copy(
            "versions (document_id, label, title, source, metadata, effective_from, effective_to, "
            "digest, entry_id)",
            (
                (
                    id_,
                    v.label,
                    d.title,
                    d.source,
                    Jsonb(d.metadata),
                    v.effective_from,
                    v.effective_to,
                    v.digest,
                )
                for id_, v in new
                if (d := v.document)
            ),
        )
        rows = self._connection.execute(
            "select document_id, digest, effective_from, id from versions where entry_id = %s",
            [self._entry_id],
        )
        return {row[:3]: row[3] for row in rows}

    def _replace_spans(
        self, timelines: Mapping[int, Timeline], version_ids: Mapping[tuple[Any, ...], int]
    ) -> None:
        """End the spans that no longer hold, and begin those that hold from now."""
        wanted = dict.fromkeys(
            (
                id_,
                version.id or version_ids[id_, version.digest, version.effective_from],
                version.effective_from,
                until,
                version.withdrawn,
                timeline.groups,
            )
            for id_, timeline in timelines.items()
            for version, until in timeline.periods()
        )
        rows = self._connection.execute(
            """select id, document_id, version_id, valid_from, valid_to, withdrawn, groups
            from spans where document_id = any(%s) and ended is null""",
            [list(timelines)],
            prepare=False,
        )
        held = {(*row[1:-1], row[-1] and tuple(row[-1])): row[0] for row in rows}
        self._connection.execute(
            "update spans set ended = %s, ended_entry_id = %s where id = any(%s)",
            [
                self.revision,
                self._entry_id,
                [id_ for span, id_ in held.items() if span not in wanted],
            ],
        )
        self._copy(
            "spans (document_id, version_id, valid_from, valid_to, withdrawn, groups, "
            "collection_id, began, entry_id)",
            (
                (*span[:-1], span[-1] and list(span[-1]), self._collection.id, self.revision)
                for span in wanted
                if span not in held
            ),
        )

    def _add_chunks(self, chunks: list[tuple[int, PreparedChunk]]) -> None:
        collection = self._collection
        numbered = list(enumerate(chunks, start=collection.chunk_count + 1))
        self._copy(
            "chunks (collection_id, id, version_id, page, digest, section, text, terms, entry_id)",
            (
                (
                    collection.id,
                    id_,
                    version,
                    c.chunk.page,
                    c.digest,
                    c.chunk.section,
                    c.chunk.text,
                    " ".join(c.terms),
                )
                for id_, (version, c) in numbered
            ),
        )
        append_postings(self._connection, collection.id, ((i, c.terms) for i, (_, c) in numbered))
        add_vectors(
            self._connection,
            collection.embedding_id,
            ((id_, version, c.vector) for id_, (version, c) in numbered),
            self._entry_id,
        )

    def _copy(self, target: str, rows: Iterable[tuple[Any, ...]]) -> None:
        with self._connection.cursor().copy(f"copy {target} from stdin") as copy:
            for row in rows:
                copy.write_row((*row, self._entry_id))


def add_vectors(
    connection: Connection, embedding_id: int, rows: Iterable[tuple[int, int, Any]], entry_id: UUID
) -> None:
    """Store (chunk id, version id, vector) rows."""
    with connection.cursor().copy(
        "copy vectors (embedding_id, chunk_id, version_id, vector, entry_id) from stdin binary"
    ) as copy:
        copy.set_types(["int4", "int4", "int8", "halfvec", "uuid"])
        for row in rows:
            copy.write_row((embedding_id, *row, entry_id))
