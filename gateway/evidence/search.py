"""Finding traces, newest first. Each kind of criterion has an index that a page is read from."""

from typing import Annotated, Any
from uuid import UUID

import msgspec

from gateway.access.callers import Caller
from gateway.audit.secrets import Secrets
from gateway.core.database import Connection
from gateway.core.decoding import Label
from gateway.core.errors import InvalidInput, NotFound
from gateway.corpus.collections import list_collections, open_collection
from gateway.corpus.documents import MAX_ID_CHARS
from gateway.evidence.passages import readable_document
from gateway.evidence.periods import Period
from gateway.retrieval.dense import array_literal
from gateway.retrieval.pipeline import Query, Route
from gateway.retrieval.trace import RETRIEVAL

DocumentId = Annotated[
    str, msgspec.Meta(min_length=1, max_length=MAX_ID_CHARS, pattern=r"^[^\x00]*$")
]

# A document that one trace in this many returned fills a page sooner by reading the newest traces
# than by sorting all that the chunk index finds.
_COMMON_ONE_IN = 50

# A stream is the traces of one collection, key and route, which `entries_traces` holds in order of
# time. Hopping from each to the next lets that one index serve every combination of those.
_NEXT_STREAM = f"""
    select collection_id, key_id, route from entries where kind = '{RETRIEVAL}' and {{}}
    order by collection_id, key_id, route limit 1
"""
_STREAMS = f"""
    with recursive streams as (
        ({_NEXT_STREAM.format("true")})
        union all
        select following.* from streams s, lateral ({
    _NEXT_STREAM.format("(collection_id, key_id, route) > (s.collection_id, s.key_id, s.route)")
}) following
    )
"""


class Criteria(Period, frozen=True, kw_only=True):
    """A trace must meet all that are given."""

    app: Label | None = None
    """A key's id or name."""
    user: Label | None = None
    collection: Label | None = None
    route: Route | None = None
    document_id: DocumentId | None = None
    """It returned a passage of this document. Needs `collection`."""
    version: Label | None = None
    """Of that document."""
    question: Query | None = None
    """Exactly as it was asked, before scrubbing. It is matched by keyed hash and never stored."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.version and not self.document_id:
            raise ValueError("version needs document_id")
        if self.document_id and not self.collection:
            raise ValueError("document_id needs collection")


class Finder:
    """One caller's criteria, resolved once so that any number of pages can be read."""

    def __init__(
        self, connection: Connection, secrets: Secrets, caller: Caller, criteria: Criteria
    ) -> None:
        self._criteria = criteria
        self._values: dict[str, Any] = {"since": criteria.since, "until": criteria.until}
        self._stream_tests = ["true"]
        self._hash_tests: list[str] = []
        self.collection_id: int | None = None
        self.document: int | None = None

        if criteria.collection:
            self.collection_id = open_collection(connection, caller, criteria.collection).id
            self._narrow("collection_id", [self.collection_id])
        elif caller.collections is not None:
            self._narrow("collection_id", [c.id for c in list_collections(connection, caller)])
        if criteria.app:
            named = connection.execute("select id from keys where name = %s", [criteria.app])
            self._narrow("key_id", [criteria.app, *(key_id for (key_id,) in named)])
        if criteria.route:
            self._narrow("route", [criteria.route])
        for purpose, text in (("user", criteria.user), ("query", criteria.question)):
            if text is not None:
                self._hash_tests.append(f"{purpose}_hash = %({purpose})s")
                self._values[purpose] = secrets.keyed_hash(purpose, text)
        if criteria.document_id and self.collection_id:
            self._resolve_document(connection, caller, self.collection_id, criteria.document_id)

    def page(self, connection: Connection, limit: int, after: UUID | None) -> list[UUID]:
        """Up to `limit` trace ids that follow the trace `after`."""
        values = self._values | {"limit": limit, "after": after}
        if self._hash_tests:
            values["first"], values["last"] = self._criteria.id_bounds()
            return _ids(connection, self._by_hash(after), values)
        times = self._criteria.sql("time")
        if after:
            values["time"] = entry_time(connection, after)
            times.append("(time, id) < (%(time)s, %(after)s)")
        if self.document is None:
            return _ids(connection, self._newest(times, limit), values)
        newest = self._newest(times, limit * _COMMON_ONE_IN)
        recent = f"""select id from ({newest}) newest
            where (select chunk_ids from entries where id = newest.id) && %(chunks)s::int[]
            order by time desc, id desc limit %(limit)s"""
        found = _ids(connection, recent, values)
        # If the other criteria leave fewer traces than were read, all of them have been.
        more = f"select id from ({newest}) newest offset {limit * _COMMON_ONE_IN - 1}"
        if len(found) == limit or not _ids(connection, more, values):
            return found
        return _ids(connection, self._by_chunk(times), values)

    def _narrow(self, column: str, allowed: list[Any]) -> None:
        self._stream_tests.append(f"{column} = any(%({column})s)")
        self._values[column] = allowed

    def _resolve_document(
        self, connection: Connection, caller: Caller, collection_id: int, name: str
    ) -> None:
        self.document = readable_document(connection, caller.reader(), collection_id, name)
        rows = connection.execute(
            """select c.id from versions v join chunks c on c.version_id = v.id
            where v.document_id = %s and v.label = coalesce(%s, v.label)""",
            [self.document, self._criteria.version],
        ).fetchall()
        if not rows:
            raise NotFound("the document has no version of that name")
        self._values |= {"chunks": array_literal(id_ for (id_,) in rows), "owner": collection_id}

    def _newest(self, times: list[str], count: int) -> str:
        """The newest `count` lie in the `count` streams whose own newest traces are newest."""
        of_stream = f"""from entries where kind = '{RETRIEVAL}' and {_all(times)}
            and collection_id = s.collection_id and key_id = s.key_id and route = s.route"""
        return f"""{_STREAMS} select id, time from (
                select s.* from streams s,
                    lateral (select time, id {of_stream} order by time desc, id desc limit 1) head
                where {_all(self._stream_tests)} order by time desc, id desc limit {count}
            ) s, lateral (select id, time {of_stream} order by time desc, id desc limit {count}) e
            order by time desc, id desc limit {count}"""

    def _by_hash(self, after: UUID | None) -> str:
        tests = [*self._stream_tests, *self._criteria.sql("time")]
        if self.document is not None:
            tests.append("chunk_ids && %(chunks)s::int[]")
        return f"""select entry_id from payloads
            where {_all(self._hash_tests)} and entry_id between %(first)s and %(last)s
                {"and entry_id < %(after)s" if after else ""} and exists (
                    select from entries where id = entry_id and kind = '{RETRIEVAL}'
                        and {_all(tests)} offset 0
                )
            order by entry_id desc limit %(limit)s"""

    def _by_chunk(self, times: list[str]) -> str:
        # OFFSET keeps the other tests from tempting the planner away from the chunk index.
        return f"""select id from (
                select id, time, kind, collection_id, key_id, route from entries
                where chunk_ids is not null and chunk_keys(collection_id, chunk_ids)
                    && chunk_keys(%(owner)s::int, %(chunks)s::int[]) offset 0
            ) found where kind = '{RETRIEVAL}' and {_all([*self._stream_tests, *times])}
            order by time desc, id desc limit %(limit)s"""


def entry_time(connection: Connection, cursor: UUID) -> object:
    row = connection.execute("select time from entries where id = %s", [cursor]).fetchone()
    if row is None:
        raise InvalidInput("`after` must be the `next` of the page before")
    return row[0]


def _all(tests: list[str]) -> str:
    return " and ".join(tests) or "true"


def _ids(connection: Connection, query: str, values: dict[str, Any]) -> list[UUID]:
    # The best plan depends on the values, so none is kept.
    return [row[0] for row in connection.execute(query, values, prepare=False)]
