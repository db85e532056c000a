"""An operator's view of traffic: the overview, and the gate's threshold. No page holds a query."""

import msgspec
import numpy as np
from litestar import Router, get
from litestar.params import FromPath

from gateway.api.access import Call
from gateway.console import forms
from gateway.console.navigation import GATE, OVERVIEW
from gateway.console.pages import Html, page
from gateway.tuning.reports import Report
from gateway.tuning.statistics import Summary
from gateway.tuning.tallies import Period

# Few reports lack a curve, and each one that is opened costs a query.
_REPORTS_TRIED = 3


class _Choice(msgspec.Struct, frozen=True):
    period: Period = "24h"


@get("/", sync_to_thread=True)
def overview(request: Call, name: FromPath[str]) -> Html:
    return page(request, "overview.html", summary=_summary(request, name))


@get("/", sync_to_thread=True)
def gate(request: Call, name: FromPath[str]) -> Html:
    summary, report = _summary(request, name), _newest_curve(request, name)
    steps = [threshold.open_below for threshold in summary.thresholds]
    quality = None
    if report:
        measured = sorted((point.open_below, point.ndcg) for point in report.curve)
        quality = np.interp(steps, *np.transpose(measured)).tolist()
    active = min(range(len(steps)), key=lambda step: abs(steps[step] - summary.gate.open_below))
    return page(
        request, "gate.html", summary=summary, report=report, quality=quality, active=active
    )


def _summary(request: Call, name: str) -> Summary:
    period = forms.read(request, _Choice).period
    return request.services.statistics.summary(request.caller, name, period)


def _newest_curve(request: Call, name: str) -> Report | None:
    evaluations = request.services.evaluations
    newest = evaluations.list(request.caller, name)[:_REPORTS_TRIED]
    reports = (evaluations.get(request.caller, name, listed.id) for listed in newest)
    return next((report for report in reports if report.curve), None)


router = Router(
    "/",
    route_handlers=[
        Router(**OVERVIEW.route, route_handlers=[overview]),
        Router(**GATE.route, route_handlers=[gate]),
    ],
)
