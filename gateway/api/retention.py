"""Erasure, retention and legal holds."""

from uuid import UUID

import msgspec
from litestar import Router, delete, get, post, put
from litestar.params import FromPath, JSONBody

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.evidence import holds, retention
from gateway.evidence.erasure import Erased, Subject

_CHANGING = allow(Role.ADMIN)
_READING = allow(Role.ADMIN, Role.AUDITOR)


class HoldList(msgspec.Struct, frozen=True):
    holds: list[holds.Hold]


@post("/erasures", opt=_CHANGING, status_code=200, sync_to_thread=True)
def erase(request: Call, data: JSONBody[Subject]) -> Erased:
    """Erase a trace or an end user, with all that derives from them. It can't be undone."""
    return request.services.erasure.erase(request.caller, data)


@get("/retention", opt=_READING, sync_to_thread=True)
def read_retention(request: Call) -> retention.Retention:
    """How long payloads are kept, by when they were written."""
    with request.services.database.connection() as connection:
        return retention.read_retention(connection)


@put("/retention", opt=_CHANGING, sync_to_thread=True)
def set_retention(request: Call, data: JSONBody[retention.Setting]) -> retention.Retention:
    """Set how long new payloads are kept. For those already written it can only lengthen."""
    return retention.set_retention(request.services.log, request.caller, data)


@post("/holds", opt=_CHANGING, sync_to_thread=True)
def place_hold(request: Call, data: JSONBody[holds.Terms]) -> holds.Hold:
    """Keep traces from erasure and retention until the hold is released."""
    return holds.place_hold(request.services.log, request.caller, data)


@get("/holds", opt=_READING, sync_to_thread=True)
def list_holds(request: Call) -> HoldList:
    """Every hold, released or not."""
    return HoldList(holds.list_holds(request.services.log, request.caller))


@delete("/holds/{hold_id:uuid}", opt=_CHANGING, status_code=200, sync_to_thread=True)
def release_hold(request: Call, hold_id: FromPath[UUID]) -> holds.Hold:
    """Release a hold. What is past its retention then goes."""
    return holds.release_hold(request.services.log, request.caller, hold_id)


router = Router(
    "/v1",
    route_handlers=[erase, read_retention, set_retention, place_hold, list_holds, release_hold],
    tags=["Erasure"],
)
