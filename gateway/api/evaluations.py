"""Comparing strategies, tuning, and reading the reports."""

from collections.abc import AsyncIterator
from typing import Any
from uuid import UUID

import msgspec
from litestar import MediaType, Response, Router, get, post
from litestar.params import FromPath, JSONBody
from litestar.response import Stream

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.api.problems import describe
from gateway.tuning.evaluations import Calibrated, Comparison, Sweep, Target
from gateway.tuning.page import PAGE_POLICY, render_report
from gateway.tuning.reports import Event, Listed, Report

MAX_STUDY_BYTES = 32 * 2**20
JSON_LINES = "application/x-ndjson"

_OPERATOR: dict[str, Any] = {"opt": allow(Role.OPERATOR), "sync_to_thread": True}
_RUN: dict[str, Any] = _OPERATOR | {
    "status_code": 200,
    "media_type": JSON_LINES,
    "request_max_body_size": MAX_STUDY_BYTES,
}


class ReportList(msgspec.Struct, frozen=True):
    reports: list[Listed]


@post("/evaluations", **_RUN)
def compare_strategies(request: Call, name: FromPath[str], data: JSONBody[Comparison]) -> Stream:
    """Compare strategies on labelled queries.

    The reply is JSON Lines: `done` and `total`, and in the last line `report` or `error`.
    Disconnecting stops the run; sending it again reuses the passages written so far.
    """
    services = request.services
    events = services.evaluations.compare(request.caller, name, data, services.settings)
    return Stream(_lines(request, events), media_type=JSON_LINES)


@post("/tunings", **_RUN)
def tune_policy(request: Call, name: FromPath[str], data: JSONBody[Sweep]) -> Stream:
    """Choose a policy by cross-validation, without applying it. The reply is as an evaluation's."""
    services = request.services
    events = services.evaluations.tune(request.caller, name, data, services.settings)
    return Stream(_lines(request, events), media_type=JSON_LINES)


@post("/calibrations", status_code=200, **_OPERATOR)
def calibrate_gate(request: Call, name: FromPath[str], data: JSONBody[Target]) -> Calibrated:
    """The active policy with a gate that expands this share of logged traffic. Not applied."""
    return request.services.evaluations.calibrate(request.caller, name, data)


@get("/evaluations", **_OPERATOR)
def list_reports(request: Call, name: FromPath[str]) -> ReportList:
    """The newest reports of evaluations and tunings."""
    return ReportList(request.services.evaluations.list(request.caller, name))


@get("/evaluations/{report:uuid}", **_OPERATOR)
def get_report(request: Call, name: FromPath[str], report: FromPath[UUID]) -> Report:
    return request.services.evaluations.get(request.caller, name, report)


@get("/evaluations/{report:uuid}/report.html", media_type=MediaType.HTML, **_OPERATOR)
def get_report_page(request: Call, name: FromPath[str], report: FromPath[UUID]) -> Response[str]:
    """The report as one self-contained page with plots."""
    page = render_report(request.services.evaluations.get(request.caller, name, report))
    headers = {"Content-Security-Policy": PAGE_POLICY}
    return Response(page, media_type=MediaType.HTML, headers=headers)


async def _lines(request: Call, events: AsyncIterator[Event]) -> AsyncIterator[bytes]:
    try:
        async for event in events:
            yield msgspec.json.encode(event) + b"\n"
    # The status has been sent by now, so a failure can only be told in the body.
    except Exception as error:
        yield msgspec.json.encode(Event(error=describe(request, error).detail)) + b"\n"


router = Router(
    "/v1/collections/{name:str}",
    route_handlers=[
        compare_strategies,
        tune_policy,
        calibrate_gate,
        list_reports,
        get_report,
        get_report_page,
    ],
    tags=["Evaluation"],
)
