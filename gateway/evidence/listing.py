"""What an auditor does with many traces at once: list them, and replay them, a page at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

import msgspec

from gateway.access.callers import Reader
from gateway.core.database import Connection
from gateway.evidence.auditor import Auditor
from gateway.evidence.passages import readable_sources
from gateway.evidence.records import Opened, open_record, read_records
from gateway.evidence.replay import Depth, Replay
from gateway.evidence.search import Criteria, Finder

MAX_PAGE = 500


class TraceSearch(Criteria, frozen=True, kw_only=True):
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE)] = 50
    after: UUID | None = None
    """The `next` of the page before."""


class RangeReplay(TraceSearch, frozen=True, kw_only=True):
    exact_search: bool = False
    check_vectors: bool = True


class Returned(msgspec.Struct, frozen=True):
    chunk_id: int
    document_id: str | None
    """None if the reading key may not see the document, or it was purged."""
    version: str | None


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    trace_id: UUID
    status: Literal["signed", "erased", "tampered"]
    """From the signature and the payload's hash alone. Reading or replaying checks the rest."""
    time: datetime | None = None
    key_id: str | None = None
    app: str | None = None
    user: str | None = None
    collection: str | None = None
    revision: int | None = None
    route: str | None = None
    query: str | None = None
    results: list[Returned] = []


class TracePage(msgspec.Struct, frozen=True):
    traces: list[Summary]
    next: UUID | None


class ReplayPage(msgspec.Struct, frozen=True):
    replays: list[Replay]
    next: UUID | None


class _Gist(msgspec.Struct, frozen=True):
    reader: Reader
    query: str


def search_traces(auditor: Auditor, search: TraceSearch) -> TracePage:
    finder = _finder(auditor, search)
    ids, following = _page(auditor, finder, search.limit, search.after)
    traces = _summarise(auditor, ids)
    _note(auditor, "traces.searched", search, finder, traces=len(traces))
    return TracePage(traces, following)


def export_traces(auditor: Auditor, criteria: Criteria) -> Iterator[list[Summary]]:
    """Every match, in pages. It is checked and logged at once, and holds no connection between."""
    finder = _finder(auditor, criteria)
    _note(auditor, "traces.exported", criteria, finder)

    def pages() -> Iterator[list[Summary]]:
        after = None
        while True:
            ids, after = _page(auditor, finder, MAX_PAGE, after)
            yield _summarise(auditor, ids)
            if after is None:
                return

    return pages()


def replay_range(auditor: Auditor, search: RangeReplay) -> ReplayPage:
    finder = _finder(auditor, search)
    ids, following = _page(auditor, finder, search.limit, search.after)
    depth = Depth(search.exact_search, search.check_vectors)
    replays = [auditor.replay_unlogged(trace_id, depth)[1] for trace_id in ids]
    verdicts = Counter(outcome.verdict for outcome in replays)
    _note(auditor, "traces.replayed", search, finder, verdicts=dict(verdicts))
    return ReplayPage(replays, following)


def _finder(auditor: Auditor, criteria: Criteria) -> Finder:
    with auditor.log.database.connection() as connection:
        return Finder(connection, auditor.log.secrets, auditor.caller, criteria)


def _page(
    auditor: Auditor, finder: Finder, limit: int, after: UUID | None
) -> tuple[list[UUID], UUID | None]:
    with auditor.log.database.connection() as connection:
        ids = finder.page(connection, limit + 1, after)
    return ids[:limit], ids[limit - 1] if len(ids) > limit else None


def _note(auditor: Auditor, kind: str, criteria: Criteria, finder: Finder, **more: object) -> None:
    """Log a search without the question or a document's name, which must stay removable.

    One that names an end user is erased with them. It lists no traces, which would tie the two.
    """
    record = {
        **{name: getattr(criteria, name) for name in ("since", "until", "app", "user", "route")},
        "document": finder.document,
        "by_version": criteria.version is not None,
        "by_question": criteria.question is not None,
        **more,
    }
    auditor.log.record(
        auditor.caller, kind, record, user=criteria.user, collection=finder.collection_id
    )


def _summarise(auditor: Auditor, ids: Sequence[UUID]) -> list[Summary]:
    with auditor.log.database.connection() as connection:
        records = read_records(connection, ids)
        opened = [open_record(records[id_], auditor.log.secrets.trusted) for id_ in ids]
        returned = _returned(connection, auditor.reader, opened)
    return [_summary(entry, returned) for entry in opened]


def _returned(
    connection: Connection, reader: Reader, entries: Sequence[Opened]
) -> dict[tuple[int | None, int], Returned]:
    chunks: dict[int, set[int]] = defaultdict(set)
    for entry in entries:
        if entry.header and entry.header.collection:
            chunks[entry.header.collection].update(dict(entry.header.results))
    return {
        (collection_id, id_): Returned(id_, source.document_id, source.version)
        for collection_id, ids in chunks.items()
        for id_, source in readable_sources(connection, reader, collection_id, ids).items()
    }


def _summary(entry: Opened, returned: dict[tuple[int | None, int], Returned]) -> Summary:
    header, payload = entry.header, entry.payload
    if header is None:
        return Summary(trace_id=entry.record.id, status=entry.status)
    gist = msgspec.json.decode(payload.record, type=_Gist) if payload else None
    return Summary(
        trace_id=header.id,
        status=entry.status,
        time=header.time,
        key_id=header.key,
        app=payload.actor if payload else None,
        user=gist.reader.user if gist else None,
        collection=entry.record.collection,
        revision=header.revision,
        route=header.route,
        query=gist.query if gist else None,
        results=[
            returned.get((header.collection, id_)) or Returned(id_, None, None)
            for id_, _ in header.results
        ],
    )
