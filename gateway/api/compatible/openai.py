"""OpenAI's vector store search. A vector store's id is a collection's name."""

from datetime import date
from itertools import islice
from typing import Annotated, Literal

import msgspec
from litestar import Response, post
from litestar.params import FromPath, JSONBody

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.api.compatible import common
from gateway.api.problems import Problem
from gateway.retrieval.filters import Filter, Scalar
from gateway.retrieval.pipeline import Reply
from gateway.retrieval.results import Result

MAX_ATTRIBUTES = 16
MAX_KEY_CHARS = 64
MAX_VALUE_CHARS = 512

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class RankingOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    ranker: Literal["none", "auto", "default-2024-11-15"] | None = None
    """Changes nothing: the collection's policy ranks, and there is no second ranker."""
    score_threshold: common.Threshold | None = None
    """Applies to the similarity."""


class StoreSearch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    query: str | list[str]
    """A list is searched as one query, with one trace."""
    max_num_results: Annotated[int, msgspec.Meta(ge=1, le=50)] | None = None
    filters: Filter | None = None
    ranking_options: RankingOptions | None = None
    rewrite_query: bool | None = None
    """False keeps the gate closed; otherwise the policy decides."""
    as_of: date | None = None
    """The gateway's own addition: search the versions in force on this day."""


class StoreText(msgspec.Struct, frozen=True):
    type: Literal["text"]
    text: str


class StoreResult(msgspec.Struct, frozen=True):
    file_id: str
    filename: str
    score: float
    attributes: dict[str, Scalar]
    content: list[StoreText]


class StorePage(msgspec.Struct, frozen=True):
    object: Literal["vector_store.search_results.page"]
    search_query: list[str]
    data: list[StoreResult]
    has_more: bool
    next_page: str | None


class StoreFault(msgspec.Struct, frozen=True):
    message: str
    type: str
    param: str | None
    code: str


class StoreError(msgspec.Struct, frozen=True):
    error: StoreFault


def _error(_request: Call, problem: Problem) -> StoreError:
    kind = "server_error" if problem.status >= 500 else "invalid_request_error"
    code = problem.type.rpartition(":")[2]
    return StoreError(
        StoreFault(problem.detail, _ERROR_TYPES.get(problem.status, kind), None, code)
    )


@post(
    "/v1/vector_stores/{name:str}/search",
    opt=allow(Role.APP) | {"error": StoreError},
    exception_handlers=common.errors_as(_error),
    status_code=200,
    summary="OpenAI vector store search",
)
async def search_vector_store(
    request: Call, name: FromPath[str], data: JSONBody[StoreSearch]
) -> Response[StorePage]:
    """Search a collection with OpenAI's SDK. The trace id is in the `x-request-id` header."""
    queries = [data.query] if isinstance(data.query, str) else data.query
    options = data.ranking_options or RankingOptions()
    reply = await common.retrieve(
        request,
        name,
        "openai",
        query="\n".join(queries),
        k=data.max_num_results,
        as_of=data.as_of,
        filter=data.filters,
        min_similarity=common.min_similarity(options.score_threshold),
        expand="never" if data.rewrite_query is False else "auto",
    )
    results = [
        StoreResult(
            result.document_id,
            result.title or result.document_id,
            common.unit_score(result),
            _attributes(reply, result),
            [StoreText("text", result.text)],
        )
        for result in reply.results
    ]
    page = StorePage("vector_store.search_results.page", queries, results, False, None)
    return Response(page, headers={common.TRACE_HEADER: str(reply.trace_id)})


def _attributes(reply: Reply, result: Result) -> dict[str, Scalar]:
    """The citation, then as much metadata as the protocol holds. Nothing is shortened to fit."""
    own = common.citation(reply, result)
    fields = [*own.items(), *sorted(item for item in result.metadata.items() if item[0] not in own)]
    fitting = (
        (key, value)
        for key, value in fields
        if isinstance(value, Scalar)
        and len(key) <= MAX_KEY_CHARS
        and len(str(value)) <= MAX_VALUE_CHARS
    )
    return dict(islice(fitting, MAX_ATTRIBUTES))
