"""Reading and replaying traces."""

from uuid import UUID

from litestar import Router, get, post
from litestar.params import FromPath, JSONBody

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.evidence.auditor import Auditor
from gateway.evidence.replay import Depth, Replay
from gateway.evidence.views import TraceView


def auditor(request: Call) -> Auditor:
    services = request.services
    return Auditor(services.log, services.tree, services.embedders, request.caller)


@get("/{trace_id:uuid}", sync_to_thread=True)
def read_trace(request: Call, trace_id: FromPath[UUID]) -> TraceView:
    """A trace, checked against its signature. Passages follow this key's groups."""
    return auditor(request).read(trace_id)


@post("/{trace_id:uuid}/replay", status_code=200, sync_to_thread=True)
def replay_trace(request: Call, trace_id: FromPath[UUID], data: JSONBody[Depth]) -> Replay:
    """Recompute a trace against the corpus at its revision, without the generator."""
    return auditor(request).replay(trace_id, data)


router = Router(
    "/v1/traces",
    route_handlers=[read_trace, replay_trace],
    opt=allow(Role.AUDITOR),
    tags=["Traces"],
)
