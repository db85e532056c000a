"""An auditor's calls. Criteria go in a body, never a URL: they can name a person or a question."""

from typing import Annotated
from uuid import UUID

from litestar import Response, Router, get, post
from litestar.params import FromPath, JSONBody, QueryParameter
from litestar.response import Stream

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.evidence import bundles, comparison, entries, explanation, feed, listing
from gateway.evidence.auditor import Auditor
from gateway.evidence.replay import Depth, Replay
from gateway.evidence.search import Criteria
from gateway.evidence.spreadsheet import as_csv
from gateway.evidence.views import TraceView


def auditor(request: Call) -> Auditor:
    services = request.services
    return Auditor(services.log, services.tree, services.embedders, request.caller)


@get("/traces/{trace_id:uuid}", sync_to_thread=True)
def read_trace(request: Call, trace_id: FromPath[UUID]) -> TraceView:
    """A trace, checked against its signature. Passages follow this key's groups."""
    return auditor(request).read(trace_id)


@post("/traces/{trace_id:uuid}/replay", status_code=200, sync_to_thread=True)
def replay_trace(request: Call, trace_id: FromPath[UUID], data: JSONBody[Depth]) -> Replay:
    """Recompute a trace against the corpus at its revision, without the generator."""
    return auditor(request).replay(trace_id, data)


@post("/traces/{trace_id:uuid}/why", status_code=200, sync_to_thread=True)
def explain_trace(
    request: Call, trace_id: FromPath[UUID], data: JSONBody[explanation.Question]
) -> explanation.Explanation:
    """Say why each version of a document was or wasn't returned."""
    return explanation.explain(auditor(request), trace_id, data)


@post("/traces/{trace_id:uuid}/compare", status_code=200, sync_to_thread=True)
def compare_trace(
    request: Call, trace_id: FromPath[UUID], data: JSONBody[comparison.Today]
) -> comparison.Comparison:
    """Show what the same request returns today, and what changed."""
    return comparison.compare(auditor(request), trace_id, data)


@post("/traces/search", status_code=200, sync_to_thread=True)
def search_traces(request: Call, data: JSONBody[listing.TraceSearch]) -> listing.TracePage:
    """A page of traces, newest first."""
    return listing.search_traces(auditor(request), data)


@post("/traces/replay", status_code=200, sync_to_thread=True)
def replay_traces(request: Call, data: JSONBody[listing.RangeReplay]) -> listing.ReplayPage:
    """Replay a page of the traces that a search finds."""
    return listing.replay_range(auditor(request), data)


@post("/traces/csv", status_code=200, media_type="text/csv", sync_to_thread=True)
def export_traces(request: Call, data: JSONBody[Criteria]) -> Stream:
    """Every trace that a search finds, as CSV that is safe to open in a spreadsheet."""
    pages = listing.export_traces(auditor(request), data)
    return Stream(as_csv(pages), media_type="text/csv", headers=attachment("traces.csv"))


@post("/bundles", status_code=200, media_type="application/zip", sync_to_thread=True)
def export_bundle(request: Call, data: JSONBody[bundles.Selection]) -> Response[bytes]:
    """Traces with their passages, policies, proofs and a report, to verify offline."""
    export_id, archive = bundles.export_bundle(auditor(request), data)
    return Response(archive, headers=attachment(f"evidence-{export_id}.zip"))


@post("/entries/search", status_code=200, sync_to_thread=True)
def search_entries(request: Call, data: JSONBody[entries.EntrySearch]) -> entries.EntryPage:
    """A page of the entries that are not retrievals, newest first."""
    return entries.list_entries(auditor(request), data)


@get("/feed", media_type="application/jsonl", sync_to_thread=True)
def read_feed(
    request: Call,
    start: Annotated[int, QueryParameter(ge=0, le=10**15)] = 0,
    limit: Annotated[int, QueryParameter(ge=1, le=feed.MAX_LINES)] = 1000,
) -> bytes:
    """Signed headers from position `start` on, one a line and without payloads."""
    return feed.read_feed(auditor(request), start, limit)


def attachment(name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{name}"'}


router = Router(
    "/v1",
    route_handlers=[
        read_trace,
        replay_trace,
        explain_trace,
        compare_trace,
        search_traces,
        replay_traces,
        export_traces,
        export_bundle,
        search_entries,
        read_feed,
    ],
    opt=allow(Role.AUDITOR),
    tags=["Traces"],
)
