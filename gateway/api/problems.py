"""Errors as RFC 9457 problem details. None repeats anything that the caller sent."""

import asyncio
import math
from http import HTTPStatus
from typing import Any

import msgspec
import structlog
from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from litestar.types import Scope

from gateway.core import metrics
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
    metrics.ERRORS.labels(status).inc()
    return Problem(f"urn:hyde-gateway:{code}", HTTPStatus(status).phrase, status, detail)


def problem_headers(problem: Problem, error: Exception | None = None) -> dict[str, str]:
    if problem.status == 401:
        return {"WWW-Authenticate": "Bearer"}
    wait = math.ceil(error.retry_after) if isinstance(error, GatewayError) else 1
    return {"Retry-After": str(wait)} if problem.status in (429, 503) else {}


def respond(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    problem = describe(request, error)
    headers = problem_headers(problem, error) | (getattr(error, "headers", None) or {})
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


def _input_fault(request: Request[Any, Any, Any], error: Exception) -> str | None:
    """Explain a request that didn't fit its route. The framework's message quotes the input."""
    if isinstance(error, RecursionError):
        return "the body is nested too deeply"
    if not isinstance(error, ValidationException):
        return None
    if not isinstance(error.__cause__, msgspec.ValidationError):
        # The message for a missing parameter ends in the request's URL.
        return error.detail.partition(" for ")[0]
    fault = explain(error.__cause__, request.route_handler.signature_model)
    if fault == "Object missing required field `data`":
        return "the body is empty; send a JSON object"
    return fault.removeprefix("data.").removeprefix("data: ")
