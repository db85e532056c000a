"""What a trace's request returns today, and what changed. It never calls the generator."""

from collections.abc import Sequence
from datetime import date
from typing import Literal
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from gateway.core.database import Connection
from gateway.core.telemetry import Stages
from gateway.corpus.collections import collection_at
from gateway.evidence.auditor import Auditor
from gateway.evidence.exclusions import read_standings
from gateway.evidence.passages import Shown, readable_sources, show, shown_results
from gateway.retrieval.dense import array_literal
from gateway.retrieval.gate import Decision
from gateway.retrieval.results import Result
from gateway.retrieval.scope import Scope
from gateway.retrieval.search import Search
from gateway.retrieval.trace import Trace


class Today(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    as_of: date | None = None
    """Left out, it is today; or the trace's own date, if the request had asked for another day."""


class Side(msgspec.Struct, frozen=True):
    revision: int
    as_of: date
    policy: str
    embedder: str
    gate: Decision
    route: str | None
    results: list[Shown]


class Difference(msgspec.Struct, frozen=True):
    chunk_id: int
    change: Literal["added", "removed", "moved"]
    place_then: int | None
    place_now: int | None
    document_id: str | None = None
    """None, like `version` and `reason`, if the reading key may not see the document."""
    version: str | None = None
    reason: str | None = None
    """Why the search that lacks the passage doesn't have it."""


class Comparison(msgspec.Struct, frozen=True):
    trace_id: UUID
    changed: list[str]
    """Of `corpus`, `date`, `policy` and `embedder`."""
    then: Side
    now: Side
    """If the gate opens but the trace has no hypotheticals to reuse, its route is `fallback`."""
    differences: list[Difference]


def compare(auditor: Auditor, trace_id: UUID, today: Today) -> Comparison:
    """Search as the recorded reader, with the recorded scrubbed query and hypotheticals."""
    with auditor.examining([trace_id]) as (connection, (found,)):
        header, trace, past = found.require_search()
        collection = collection_at(connection, past.collection.id)
    asked_for_today = trace.as_of == header.time.astimezone(ZoneInfo(collection.timezone)).date()
    as_of = today.as_of or (collection.today() if asked_for_today else trace.as_of)
    present = replace(past, collection=collection, as_of=as_of)
    decision, route, results = _search(auditor, trace_id, trace, present)

    before, after = list(dict(header.results)), [result.chunk_id for result in results]
    with auditor.log.database.connection() as connection:
        readable = readable_sources(connection, auditor.reader, collection.id, {*before, *after})
        reasons = _reasons(connection, present, before) | _reasons(connection, past, after)
    differences = []
    for difference in _differences(before, after):
        id_ = difference.chunk_id
        if source := readable.get(id_):
            reason = None if difference.change == "moved" else reasons.get(id_, "outranked")
            difference = replace(
                difference, document_id=source.document_id, version=source.version, reason=reason
            )
        differences.append(
            replace(difference, reason="purged") if id_ in found.purged else difference
        )
    auditor.note("trace.compared", found, revision=collection.revision, chunk_ids=after)
    return Comparison(
        trace_id,
        _changed(past, present),
        _side(past, trace.gate, header.route, shown_results(found, readable)),
        _side(present, decision, route, [show(result, readable) for result in results]),
        differences,
    )


def _search(
    auditor: Auditor, trace_id: UUID, trace: Trace, scope: Scope
) -> tuple[Decision, str, list[Result]]:
    policy, embedder = scope.collection.policy, scope.collection.load_embedder(auditor.embedders)
    search = Search(
        auditor.log.database, embedder, scope, trace.searched, trace.k, Stages(trace_id)
    )
    first = search.first_pass(policy)
    decision, results = search.decide(first, policy, trace.expand)
    route = "fallback" if decision.open else "first_pass"
    if decision.open and (texts := [h.searched for h in trace.hypotheticals if not h.dropped]):
        second = search.second_pass(texts, search.embed_hypotheticals(texts, policy), policy)
        route, results = "expanded", search.results([first, second], policy)
    floor = trace.min_similarity
    return decision, route, [r for r in results if floor is None or r.similarity >= floor]


def _reasons(connection: Connection, scope: Scope, chunk_ids: Sequence[int]) -> dict[int, str]:
    """For each of these chunks that is out of `scope`, the first reason."""
    versions: dict[int, int] = dict(
        connection.execute(
            "select id, version_id from chunks where collection_id = %s and id = any(%s::int[])",
            [scope.collection.id, array_literal(chunk_ids)],
        ).fetchall()
    )
    standings = read_standings(connection, scope, set(versions.values()))
    return {
        chunk_id: standings[version].reasons[0]
        for chunk_id, version in versions.items()
        if version in standings and standings[version].reasons
    }


def _differences(before: Sequence[int], after: Sequence[int]) -> list[Difference]:
    then, now = ({id_: place for place, id_ in enumerate(ids, start=1)} for ids in (before, after))
    return [
        Difference(
            id_,
            "added" if id_ not in then else "removed" if id_ not in now else "moved",
            then.get(id_),
            now.get(id_),
        )
        for id_ in then | now
        if then.get(id_) != now.get(id_)
    ]


def _changed(past: Scope, present: Scope) -> list[str]:
    then, now = past.collection, present.collection
    differs = {
        "corpus": then.revision != now.revision,
        "date": past.as_of != present.as_of,
        "policy": then.policy.digest != now.policy.digest,
        "embedder": then.embedder != now.embedder,
    }
    return [name for name, changed in differs.items() if changed]


def _side(scope: Scope, gate: Decision, route: str | None, results: list[Shown]) -> Side:
    collection = scope.collection
    model = collection.embedder.spec.model
    return Side(
        collection.revision, scope.as_of, collection.policy.digest, model, gate, route, results
    )
