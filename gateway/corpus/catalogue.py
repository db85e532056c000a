"""Listing documents and their versions, and reading one.

Everything here answers as if the documents that the reader may not see did not exist.
"""

from datetime import date, datetime
from typing import Any, Literal

import msgspec

from gateway.access.callers import Caller, EndUser
from gateway.audit.log import AuditLog
from gateway.core.errors import Forbidden, NotFound
from gateway.corpus.collections import open_collection

State = Literal["in_force", "future", "superseded", "expired", "withdrawn", "corrected"]

# Each version of document `d`, with its last span, which has the document's groups if it is live.
_VERSIONS = """
    select v.id as version_id, v.label, v.title, v.source, v.metadata, v.effective_from,
        case when s.ended is null then s.valid_to else v.effective_to end as effective_to,
        case
            when s.ended is not null and exists (
                select from spans where document_id = d.id and began = s.ended
                    and valid_from = s.valid_from
            ) then 'corrected'
            when s.ended is not null or s.withdrawn then 'withdrawn'
            when s.valid_from > %(today)s then 'future'
            when s.valid_to is null or s.valid_to > %(today)s then 'in_force'
            when exists (
                select from spans where document_id = d.id and ended is null
                    and valid_from > s.valid_from and valid_from <= %(today)s
            ) then 'superseded'
            else 'expired'
        end as state,
        (select min(began) from spans where version_id = v.id) as revision,
        (select time from entries where id = v.entry_id) as loaded
    from versions v,
        lateral (select * from spans where version_id = v.id order by id desc limit 1) s
    where v.document_id = d.id"""
_COLUMNS = """v.label, v.title, v.source, v.metadata, v.effective_from, v.effective_to, v.state,
    v.revision, v.loaded"""
_READABLE = """documents d
    join lateral (select groups from spans where document_id = d.id order by id desc limit 1) a
        on d.collection_id = %(collection)s
            and (%(all_documents)s or a.groups is null or a.groups && %(groups)s::text[])"""
_NO_DOCUMENT = "the collection has no such document, or none that this reader may see"


class VersionView(msgspec.Struct, frozen=True):
    """`effective_from` and `revision` identify a version; `version` is only its name."""

    version: str
    title: str | None
    source: str | None
    metadata: dict[str, Any]
    effective_from: date
    effective_to: date | None
    """The first day not in force."""
    state: State
    revision: int
    """The collection's revision that added it."""
    loaded: datetime


class DocumentView(msgspec.Struct, frozen=True):
    id: str
    groups: list[str] | None
    current: VersionView
    """The version in force or, failing that, the next to come or the last to have been."""


class DocumentPage(msgspec.Struct, frozen=True):
    documents: list[DocumentView]
    next: str | None
    """The next page's `after`."""


class History(msgspec.Struct, frozen=True):
    id: str
    groups: list[str] | None
    versions: list[VersionView]
    next: int | None
    """The next page's `offset`."""


class Passage(msgspec.Struct, frozen=True):
    chunk_id: int
    text: str
    section: str | None
    page: int | None


class Text(msgspec.Struct, frozen=True):
    document_id: str
    version: VersionView
    text: str
    """The chunks' text, with a blank line between them."""
    chunks: list[Passage]


class Catalogue:
    """One collection as one reader sees it. Reading text is logged before it is returned."""

    def __init__(
        self, log: AuditLog, caller: Caller, name: str, on_behalf_of: EndUser | None = None
    ) -> None:
        self._log = log
        self._caller = caller
        self._reader = caller.reader(on_behalf_of)
        with log.database.connection() as connection:
            self._collection = open_collection(connection, caller, name)

    def documents(
        self,
        *,
        after: str | None = None,
        limit: int = 100,
        containing: str | None = None,
        withdrawn: bool = False,
    ) -> DocumentPage:
        """In order of id. `containing` is looked for in ids and titles, whatever its case."""
        rows = self._rows(
            f"""select d.name, a.groups, {_COLUMNS} from {_READABLE}, lateral (
                select * from ({_VERSIONS}) v
                order by array_position('{{in_force,future,expired,superseded,withdrawn}}', state),
                    abs(effective_from - %(today)s), revision desc limit 1
            ) v
            where d.name > %(after)s and (%(withdrawn)s or v.state <> 'withdrawn')
                and strpos(lower(concat(d.name, ' ', v.title)), lower(%(containing)s)) > 0
            order by d.name limit %(limit)s""",
            after=after or "",
            limit=limit + 1,
            containing=containing or "",
            withdrawn=withdrawn,
        )
        page = [
            DocumentView(id_, groups, VersionView(*rest)) for id_, groups, *rest in rows[:limit]
        ]
        return DocumentPage(page, page[-1].id if len(rows) > limit else None)

    def history(self, id_: str, *, offset: int = 0, limit: int = 100) -> History:
        """Every version ever loaded, the latest date first and corrections before what they fix."""
        rows = self._rows(
            f"""select a.groups, {_COLUMNS} from {_READABLE} left join lateral (
                {_VERSIONS} order by effective_from desc, revision desc
                offset %(offset)s limit %(limit)s
            ) v on true where d.name = %(id)s order by v.effective_from desc, v.revision desc""",
            id=id_,
            offset=offset,
            limit=limit + 1,
        )
        if not rows:
            raise NotFound(_NO_DOCUMENT)
        versions = [VersionView(*row[1:]) for row in rows[:limit] if row[1] is not None]
        return History(id_, rows[0][0], versions, offset + limit if len(rows) > limit else None)

    def text(
        self, id_: str, effective_from: date | None = None, revision: int | None = None
    ) -> Text:
        """A version as `history` identifies it, even a withdrawn one; by default, today's."""
        return self._read(
            """d.name = %(id)s and v.revision = coalesce(%(revision)s, v.revision)
            and coalesce(v.effective_from = %(start)s, v.state = 'in_force')""",
            id=id_,
            start=effective_from,
            revision=revision,
        )

    def chunk(self, chunk_id: int, *, whole_version: bool = False) -> Text:
        """For apps: a chunk that a search at some date could return, or all of its version."""
        if self._collection.policy.require_end_user and self._reader.user is None:
            raise Forbidden("this collection's policy requires an end user")
        return self._read(
            """v.state not in ('withdrawn', 'corrected') and (d.id, v.version_id) = (
                select x.document_id, x.id from chunks c join versions x on x.id = c.version_id
                where c.collection_id = %(collection)s and c.id = %(chunk)s
            )""",
            None if whole_version else chunk_id,
            chunk=chunk_id,
        )

    def _read(self, condition: str, only: int | None = None, **parameters: object) -> Text:
        rows = self._rows(
            f"""select d.name, v.version_id, {_COLUMNS} from {_READABLE}, lateral ({_VERSIONS}) v
            where {condition} order by v.revision desc limit 1""",
            **parameters,
        )
        if not rows:
            raise NotFound(_NO_DOCUMENT)
        id_, version_id, *version = rows[0]
        chunks = [
            Passage(*row)
            for row in self._rows(
                """select id, text, section, page from chunks
                where version_id = %(version)s and id = coalesce(%(only)s, id) order by id""",
                version=version_id,
                only=only,
            )
        ]
        self._log.record(
            self._caller,
            "document.read",
            {"reader": self._reader},
            user=self._reader.user,
            collection=self._collection.id,
            revision=self._collection.revision,
            results=tuple((chunk.chunk_id, 0.0) for chunk in chunks),
        )
        return Text(id_, VersionView(*version), "\n\n".join(c.text for c in chunks), chunks)

    def _rows(self, query: str, **parameters: object) -> list[tuple[Any, ...]]:
        if any(isinstance(value, str) and "\x00" in value for value in parameters.values()):
            return []
        parameters |= {
            "collection": self._collection.id,
            "today": self._collection.today(),
            "groups": list(self._reader.groups),
            "all_documents": self._reader.all_documents,
        }
        with self._log.database.connection() as connection:
            return connection.execute(query, parameters, prepare=False).fetchall()
