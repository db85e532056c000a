"""Reports of evaluations and tunings."""

from uuid import UUID

from litestar import MediaType, Response, Router, get
from litestar.params import FromPath

from gateway.api.access import Call
from gateway.console.navigation import EVALUATIONS
from gateway.console.pages import Html, attachment, page
from gateway.tuning.page import render_report


@get("/", sync_to_thread=True)
def list_reports(request: Call, name: FromPath[str]) -> Html:
    reports = request.services.evaluations.list(request.caller, name)
    return page(request, "evaluations.html", reports=reports)


@get("/{report:uuid}", sync_to_thread=True)
def show(request: Call, name: FromPath[str], report: FromPath[UUID]) -> Html:
    found = request.services.evaluations.get(request.caller, name, report)
    return page(request, "evaluation.html", report=found)


@get("/{report:uuid}/download", sync_to_thread=True)
def download(request: Call, name: FromPath[str], report: FromPath[UUID]) -> Html:
    html = render_report(request.services.evaluations.get(request.caller, name, report))
    return Response(html, media_type=MediaType.HTML, headers=attachment(f"report-{report}.html"))


router = Router(**EVALUATIONS.route, route_handlers=[list_reports, show, download])
