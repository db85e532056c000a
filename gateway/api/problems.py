"""Errors as RFC 9457 problem details. None repeats anything that the caller sent."""

import asyncio
from http import HTTPStatus
from typing import Any

import msgspec
import structlog
from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from litestar.types import Scope

from gateway.core.decoding import explain
from gateway.core.errors import Forbidden, GatewayError
from gateway.core.telemetry import describe_failure

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"


class Problem(msgspec.Struct, frozen=True):
    type: str
    title: str
    status: int
    detail: str


def describe(request: Request[Any, Any, Any], error: Exception) -> Problem:
    """The safe account of any exception."""
    if isinstance(error, GatewayError):
        status, code, detail = error.status, error.code, str(error)
    elif fault := _input_fault(request, error):
        status, code, detail = 400, "invalid_input", fault
    elif isinstance(error, HTTPException) and error.status_code < 500:
        known = HTTPStatus(error.status_code)
        status, code, detail = known.value, known.name.lower(), known.description
        if status == 413:
            limit = request.route_handler.resolve_request_max_body_size()
            code, detail = "too_large", f"the body is larger than this call's {limit:,} bytes"
    else:
        log.error("request_failed", **describe_failure(error))
        status, code, detail = 500, "internal", "the gateway failed; its log says where"
    return Problem(f"urn:hyde-gateway:{code}", HTTPStatus(status).phrase, status, detail)


def problem_headers(problem: Problem) -> dict[str, str]:
    if problem.status == 401:
        return {"WWW-Authenticate": "Bearer"}
    return {"Retry-After": "1"} if problem.status in (429, 503) else {}


def respond(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    problem = describe(request, error)
    headers = problem_headers(problem) | (getattr(error, "headers", None) or {})
    return Response(problem, status_code=problem.status, media_type=MEDIA_TYPE, headers=headers)


async def record_refusal(error: Exception, scope: Scope) -> None:
    """Log a known key's attempt at something it may not do."""
    if isinstance(error, Forbidden) and (caller := scope.get("user")):
        record = {"cause": str(error), "call": f"{scope.get('method')} {scope['path_template']}"}
        audit = scope["litestar_app"].state.services.log
        try:
            await asyncio.to_thread(audit.record, caller, "refusal", record)
        except GatewayError:
            log.error("refusal_not_logged", key_id=caller.key_id)


def _input_fault(request: Request[Any, Any, Any], error: BaseException) -> str | None:
    """Find the decoder's own error under the framework's, whose message quotes the input."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, msgspec.ValidationError) and isinstance(error, HTTPException):
            fault = explain(cause, request.route_handler.signature_model)
            if fault == "Object missing required field `data`":
                return "the body is empty; send a JSON object"
            return fault.removeprefix("data.").removeprefix("data: ")
        if isinstance(cause, msgspec.DecodeError) and isinstance(error, HTTPException):
            # The decoder reports half a surrogate pair as the input ending early.
            fault = str(cause).replace("truncated", "truncated, or holds a lone surrogate")
            return f"the body is not valid JSON: {fault}"
        cause = cause.__cause__
    if isinstance(error, ValidationException):
        # Only the message for a missing parameter gets here; its tail is the request's URL.
        return error.detail.partition(" for ")[0]
    if "user" in request.scope and _while_decoding(error):
        return "the body is not UTF-8, or is nested too deeply"
    return None


def _while_decoding(error: BaseException) -> bool:
    stack = describe_failure(error)["stack"]
    return isinstance(error, UnicodeError | RecursionError) and "msgspec_hooks" in str(stack)
