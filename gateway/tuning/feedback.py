"""What apps report about results, and the labelled queries and training triples made from it.

A report is a log entry about its trace and is kept nowhere else, so erasing the trace takes it.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated
from uuid import UUID

import msgspec
from msgspec import Meta

from gateway.access.callers import Caller
from gateway.audit.log import AuditLog, new_entry_id
from gateway.core.database import Connection, Database
from gateway.core.decoding import Note
from gateway.core.errors import InvalidInput, NotFound
from gateway.corpus.collections import Collection, open_collection
from gateway.evidence.passages import readable_sources
from gateway.evidence.records import parse_payload
from gateway.proofs.entries import digest_bytes
from gateway.retrieval.dense import array_literal
from gateway.retrieval.pipeline import MAX_K
from gateway.retrieval.scope import Scope
from gateway.tuning.derived import Served, read_served, record_about

FEEDBACK = "feedback"
EXPORTED = "feedback.exported"
NEGATIVES = 3
MAX_PAGE = 500

ChunkIds = Annotated[tuple[Annotated[int, Meta(ge=1, lt=2**31)], ...], Meta(max_length=MAX_K)]


class Feedback(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`chunk_id`s of the trace's results. A later report on a result replaces an earlier one."""

    useful: ChunkIds = ()
    not_useful: ChunkIds = ()

    def __post_init__(self) -> None:
        if not self.useful and not self.not_useful:
            raise ValueError("name at least one result's chunk_id in useful or not_useful")
        if not set(self.useful).isdisjoint(self.not_useful):
            raise ValueError("a result can't be in both useful and not_useful")


class Recorded(msgspec.Struct, frozen=True):
    entry_id: UUID


class LabelledQuery(msgspec.Struct, frozen=True):
    """Holds logged text: it is for evaluation on the server, never for a reply to an operator."""

    trace_id: UUID
    search_text: str
    prompt_text: str
    scope: Scope
    """The trace's date, reader and filter, on the collection as it is now."""
    relevance: dict[str, int]
    """By document id: 1 if one of its passages was useful, 0 if those judged were not."""


class Export(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    reason: Note | None = None
    before: UUID | None = None
    """Where the page before this one ended."""
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 200
    """How many traces a page covers."""


class Triple(msgspec.Struct, frozen=True):
    query: str
    positive: str
    negative: str
    negative_reported: bool
    """False if the app said nothing about it, so that it may be relevant after all."""
    trace_id: UUID
    positive_chunk_id: int
    negative_chunk_id: int


class Page(msgspec.Struct, frozen=True):
    lines: bytes
    next: UUID | None


class _Judged(msgspec.Struct, frozen=True):
    served: Served
    useful: dict[int, bool]


class _Passage(msgspec.Struct, frozen=True):
    document: str
    text: str


def give_feedback(log: AuditLog, caller: Caller, trace_id: UUID, feedback: Feedback) -> Recorded:
    with log.database.connection() as connection:
        served = read_served(connection, [trace_id]).get(trace_id)
    if served is None or not _made(caller, served):
        raise NotFound("this key made no trace with that id, or it has been erased")
    if not {*feedback.useful, *feedback.not_useful} <= set(served.chunk_ids):
        raise InvalidInput("name only the chunk_id of results that this trace returned")
    entry_id = new_entry_id()
    record_about(log, caller, FEEDBACK, feedback, served, entry_id=entry_id)
    return Recorded(entry_id)


def labelled_queries(
    database: Database, collection: Collection, limit: int = 2000
) -> list[LabelledQuery]:
    """From the newest `limit` traces with feedback, those with a useful result.

    A query asked again counts once, as it was last asked: its copies would otherwise stand on
    both sides of a cross-validation.
    """
    with database.connection() as connection:
        judged, _ = _read_judged(connection, collection, None, limit)
        ids = {chunk_id for one in judged for chunk_id in one.useful}
        passages = _read_passages(connection, collection, ids)
    queries: dict[str, LabelledQuery] = {}
    for one in judged:
        served = one.served
        relevance: dict[str, int] = {}
        for chunk_id, useful in one.useful.items():
            if passage := passages.get(chunk_id):
                relevance[passage.document] = max(relevance.get(passage.document, 0), int(useful))
        if any(relevance.values()):
            text, scope = served.trace.searched, served.scope(collection)
            labelled = LabelledQuery(served.header.id, text, served.prompt_text, scope, relevance)
            queries.setdefault(" ".join(text.casefold().split()), labelled)
    return list(queries.values())


def export_triples(log: AuditLog, caller: Caller, name: str, export: Export) -> Page:
    """A page of triples as JSON Lines, of passages that the caller may read. It is logged first."""
    with log.database.connection() as connection:
        collection = open_collection(connection, caller, name)
        judged, last = _read_judged(connection, collection, export.before, export.limit)
        returned = {chunk_id for one in judged for chunk_id in one.served.chunk_ids}
        readable = readable_sources(connection, caller.reader(), collection.id, returned)
        passages = _read_passages(connection, collection, set(readable))
    triples = [triple for one in judged for triple in _triples(one, passages)]
    lines = msgspec.json.Encoder().encode_lines(triples)
    record = {
        "reason": export.reason,
        "traces": sorted({triple.trace_id for triple in triples}),
        "triples": len(triples),
        "digest": digest_bytes(lines),
    }
    log.record(caller, EXPORTED, record, collection=collection.id)
    return Page(lines, last)


def _made(caller: Caller, served: Served) -> bool:
    same_person = caller.end_user is None or caller.end_user.user == served.trace.reader.user
    return same_person and (served.header.key, served.actor) == (caller.key_id, caller.name)


def _read_judged(
    connection: Connection, collection: Collection, before: UUID | None, limit: int
) -> tuple[list[_Judged], UUID | None]:
    """Traces with feedback, newest first; and the next page's `before`, if there may be one."""
    rows = connection.execute(
        f"""select p.about, array_agg(p.body order by e.time, e.id)
        from entries e join payloads p on p.entry_id = e.id
        where e.kind = '{FEEDBACK}' and e.collection_id = %s and p.about < %s
        group by p.about order by p.about desc limit %s""",
        [collection.id, before or UUID(int=2**128 - 1), limit],
        binary=True,
        prepare=False,
    ).fetchall()
    traces = read_served(connection, (trace_id for trace_id, _ in rows))
    judged = []
    for trace_id, reports in rows:
        useful: dict[int, bool] = {}
        for report in reports:
            said = msgspec.json.decode(parse_payload(report).record, type=Feedback)
            useful |= dict.fromkeys(said.useful, True) | dict.fromkeys(said.not_useful, False)
        if trace_id in traces:
            judged.append(_Judged(traces[trace_id], useful))
    return judged, rows[-1][0] if len(rows) == limit else None


def _read_passages(
    connection: Connection, collection: Collection, chunk_ids: set[int]
) -> dict[int, _Passage]:
    """A purged chunk is left out."""
    rows = connection.execute(
        """select c.id, d.name, c.text from chunks c
        join versions v on v.id = c.version_id join documents d on d.id = v.document_id
        where c.collection_id = %s and c.id = any(%s::int[])""",
        [collection.id, array_literal(chunk_ids)],
    )
    return {chunk_id: _Passage(document, text) for chunk_id, document, text in rows}


def _triples(judged: _Judged, passages: Mapping[int, _Passage]) -> Iterator[Triple]:
    """Negatives are the results reported as not useful, then the best of other documents."""
    served, useful = judged.served, judged.useful
    ranked = [chunk_id for chunk_id in served.chunk_ids if chunk_id in passages]
    positives = [chunk_id for chunk_id in ranked if useful.get(chunk_id)]
    documents = {passages[chunk_id].document for chunk_id in positives}
    texts = {passages[chunk_id].text for chunk_id in positives}
    rejected = [c for c in ranked if useful.get(c) is False]
    passed_over = [c for c in ranked if c not in useful and passages[c].document not in documents]
    negatives = [c for c in rejected + passed_over if passages[c].text not in texts]
    for positive, negative in product(positives, negatives[:NEGATIVES]):
        yield Triple(
            query=served.trace.searched,
            positive=passages[positive].text,
            negative=passages[negative].text,
            negative_reported=negative in useful,
            trace_id=served.header.id,
            positive_chunk_id=positive,
            negative_chunk_id=negative,
        )
