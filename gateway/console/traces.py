"""An auditor's pages. Searches are POSTs, which keeps questions and end users out of URLs."""

from typing import TypeVar
from uuid import UUID

import msgspec
from litestar import Response, Router, get, post
from litestar.params import FromPath
from litestar.response import Stream

from gateway.api.access import Call
from gateway.api.traces import auditor
from gateway.console import forms
from gateway.console.moves import find_moves
from gateway.console.navigation import TRACES
from gateway.console.pages import Html, attachment, on_error, page, redirect
from gateway.evidence import bundles, comparison, explanation, listing
from gateway.evidence.replay import Depth
from gateway.evidence.search import Criteria
from gateway.evidence.spreadsheet import as_csv

PAGE = 25

C = TypeVar("C", bound=Criteria)


class _Wanted(msgspec.Struct, frozen=True):
    trace_id: UUID


@get("/", sync_to_thread=True)
def newest(request: Call) -> Html:
    return _found(request, listing.TraceSearch(limit=PAGE))


@post("/", status_code=200, sync_to_thread=True)
def search(request: Call) -> Html:
    return _found(request, _criteria(request, listing.TraceSearch, limit=PAGE))


@post("/csv", status_code=200, sync_to_thread=True)
def download_csv(request: Call) -> Stream:
    pages = listing.export_traces(auditor(request), _criteria(request, Criteria))
    return Stream(as_csv(pages), media_type="text/csv", headers=attachment("traces.csv"))


@post("/bundle", status_code=200, sync_to_thread=True)
def download_bundle(request: Call) -> Response[bytes]:
    trace_ids = forms.typed(request).get("trace_ids", "").split()
    selection = forms.read(request, bundles.Selection, trace_ids=trace_ids)
    export_id, archive = bundles.export_bundle(auditor(request), selection)
    headers = attachment(f"bundle-{export_id}.zip")
    return Response(archive, media_type="application/zip", headers=headers)


@post("/open", sync_to_thread=True)
def open_by_id(request: Call) -> Html:
    on_error(request, "traces.html", found=None)
    pasted = forms.typed(request).get("trace_id", "").strip()
    return redirect(f"{TRACES.url()}/{forms.read(request, _Wanted, trace_id=pasted).trace_id}")


@get("/{trace_id:uuid}", sync_to_thread=True)
def show(request: Call, trace_id: FromPath[UUID]) -> Html:
    trace = auditor(request).read(trace_id)
    first, final = find_moves(trace)
    return page(
        request, "trace.html", collection=trace.collection, trace=trace, first=first, final=final
    )


@post("/{trace_id:uuid}/replay", status_code=200, sync_to_thread=True)
def replay(request: Call, trace_id: FromPath[UUID]) -> Html:
    return page(request, "replay.html", replay=auditor(request).replay(trace_id, Depth()))


@post("/{trace_id:uuid}/compare", status_code=200, sync_to_thread=True)
def compare(request: Call, trace_id: FromPath[UUID]) -> Html:
    on_error(request, "compare.html", trace_id=trace_id, found=None)
    found = comparison.compare(auditor(request), trace_id, forms.read(request, comparison.Today))
    return page(request, "compare.html", trace_id=trace_id, found=found)


@post("/{trace_id:uuid}/why-not", status_code=200, sync_to_thread=True)
def why_not(request: Call, trace_id: FromPath[UUID]) -> Html:
    on_error(request, "why_not.html", trace_id=trace_id, found=None)
    question = forms.read(request, explanation.Question)
    found = explanation.explain(auditor(request), trace_id, question)
    return page(request, "why_not.html", trace_id=trace_id, found=found)


def _criteria(request: Call, kind: type[C], **more: object) -> C:
    """The form's dates are whole days in UTC, and both are included."""
    on_error(request, "traces.html", found=None)
    since, until = (forms.typed(request).get(name) for name in ("since", "until"))
    since, until = since and f"{since}T00:00:00Z", until and f"{until}T23:59:59.999999Z"
    return forms.read(request, kind, since=since, until=until, **more)


def _found(request: Call, wanted: listing.TraceSearch) -> Html:
    found = listing.search_traces(auditor(request), wanted)
    return page(request, "traces.html", collection=wanted.collection, found=found)


router = Router(
    **TRACES.route,
    route_handlers=[
        newest, search, download_csv, download_bundle, open_by_id, show, replay, compare, why_not
    ],
)  # fmt: skip
