"""What the protocols share: the end user, checking input, and how results and errors are told."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, TypeVar

import msgspec
from litestar import Response
from litestar.types import ExceptionHandlersMap

from gateway.access.callers import EndUser
from gateway.api.access import Call
from gateway.api.problems import Problem, describe, problem_headers
from gateway.core.decoding import explain
from gateway.core.errors import InvalidInput
from gateway.retrieval.filters import Filter
from gateway.retrieval.pipeline import Reply, Request
from gateway.retrieval.results import Result

T = TypeVar("T")

ON_BEHALF_OF = "X-On-Behalf-Of"
TRACE_HEADER = "x-request-id"
OWN_PREFIX = "gateway_"
"""Sets the gateway's own fields apart from a document's metadata, which they are served beside."""

Threshold = Annotated[float, msgspec.Meta(ge=0, le=1)]


def checked(value: object, expected: type[T]) -> T:
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        raise InvalidInput(explain(error, expected)) from None


def asserted_user(request: Call) -> EndUser | None:
    """The header holds JSON, because a group's name may hold any separator, as LDAP's do."""
    values = request.headers.getall(ON_BEHALF_OF, [])
    if not values:
        return None
    try:
        # Joined, a repeated header is invalid JSON, so neither copy is ever believed.
        return msgspec.json.decode(",".join(values).encode("latin-1"), type=EndUser)
    except (msgspec.DecodeError, UnicodeError):
        raise InvalidInput(
            f'send {ON_BEHALF_OF} once, as JSON like {{"user": "u-17", "groups": ["hr"]}}'
        ) from None


async def retrieve(request: Call, collection: str, interface: str, **fields: object) -> Reply:
    """Run the pipeline on `fields` of its `Request`, within its limits. None means the default."""
    fields["on_behalf_of"] = asserted_user(request)
    wanted = checked({name: value for name, value in fields.items() if value is not None}, Request)
    if wanted.filter and _names_own_field(wanted.filter):
        raise InvalidInput(
            f"a filter tests a document's metadata; fields named {OWN_PREFIX}* can't be filtered"
        )
    return await request.services.pipeline.retrieve(request.caller, collection, wanted, interface)


def min_similarity(threshold: float | None) -> float | None:
    """A threshold of 0 passes everything, since `unit_score` is never below it."""
    return threshold or None


def unit_score(result: Result) -> float:
    """The similarity, held to the 0 to 1 that the protocols require."""
    return min(max(result.similarity, 0.0), 1.0)


def citation(reply: Reply, result: Result) -> dict[str, str | int]:
    """Where a result came from, as flat fields."""
    return own_fields(
        trace_id=str(reply.trace_id),
        document_id=result.document_id,
        chunk_id=result.chunk_id,
        version=result.version,
        effective_from=result.effective_from,
        effective_to=result.effective_to,
        section=result.section,
        page=result.page,
        source=result.source,
    )


def own_fields(**fields: str | int | date | None) -> dict[str, str | int]:
    return {
        OWN_PREFIX + name: value.isoformat() if isinstance(value, date) else value
        for name, value in fields.items()
        if value is not None
    }


def errors_as(shape: Callable[[Call, Problem], object]) -> ExceptionHandlersMap:
    """A route's exception handlers: the REST API's status and message, in another shape."""

    def respond(request: Any, error: Exception) -> Response[object]:
        problem = describe(request, error)
        headers = problem_headers(problem, error) | (getattr(error, "headers", None) or {})
        return Response(shape(request, problem), status_code=problem.status, headers=headers)

    return {Exception: respond}


def _names_own_field(condition: Filter) -> bool:
    if condition.key is not None:
        return condition.key.startswith(OWN_PREFIX)
    return any(map(_names_own_field, condition.filters or ()))
