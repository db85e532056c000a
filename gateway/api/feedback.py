"""Reporting which results were useful, and exporting that as training data."""

from uuid import UUID

from litestar import Response, Router, post
from litestar.params import FromPath, JSONBody

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.tuning import feedback
from gateway.tuning.feedback import Export, Feedback, Recorded

JSON_LINES = "application/x-ndjson"


@post("/v1/traces/{trace_id:uuid}/feedback", opt=allow(Role.APP), sync_to_thread=True)
def give_feedback(request: Call, trace_id: FromPath[UUID], data: JSONBody[Feedback]) -> Recorded:
    """Say which of a trace's results were useful. Only the key that made the trace may."""
    return feedback.give_feedback(request.services.log, request.caller, trace_id, data)


@post(
    "/v1/collections/{name:str}/feedback/export",
    opt=allow(Role.AUDITOR),
    status_code=200,
    media_type=JSON_LINES,
    sync_to_thread=True,
)
def export_feedback(request: Call, name: FromPath[str], data: JSONBody[Export]) -> Response[bytes]:
    """Query, positive and hard-negative triples, newest first, as JSON Lines.

    While the reply has an `X-Next-Before` header, send its value as `before` for the next page.
    """
    page = feedback.export_triples(request.services.log, request.caller, name, data)
    headers = {"x-next-before": str(page.next)} if page.next else {}
    return Response(page.lines, media_type=JSON_LINES, headers=headers)


router = Router("/", route_handlers=[give_feedback, export_feedback], tags=["Feedback"])
