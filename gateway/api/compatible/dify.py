"""Dify's external knowledge API. A knowledge id is a collection's name."""

from typing import Annotated, Any

import msgspec
from litestar import Response, post
from litestar.params import JSONBody

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.api.compatible import common
from gateway.api.compatible.dify_conditions import MetadataCondition, as_filter
from gateway.api.problems import Problem
from gateway.retrieval.pipeline import MAX_K

# Dify's numbers for a failed authorization and an unknown knowledge base.
_ERROR_CODES = {401: 1002, 403: 1002, 404: 2001}


class RetrievalSetting(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    top_k: Annotated[int, msgspec.Meta(ge=1, le=MAX_K)] | None = None
    score_threshold: common.Threshold | None = None
    """Applies to the similarity."""


class KnowledgeSearch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    knowledge_id: str = ""
    query: str = ""
    retrieval_setting: RetrievalSetting = RetrievalSetting()
    metadata_condition: MetadataCondition | None = None


class KnowledgeRecord(msgspec.Struct, frozen=True):
    content: str
    score: float
    title: str
    metadata: dict[str, Any]


class KnowledgeRecords(msgspec.Struct, frozen=True):
    records: list[KnowledgeRecord]


class KnowledgeError(msgspec.Struct, frozen=True):
    error_code: int
    error_msg: str


def _error(_request: Call, problem: Problem) -> KnowledgeError:
    return KnowledgeError(_ERROR_CODES.get(problem.status, problem.status), problem.detail)


@post(
    "/v1/dify/retrieval",
    opt=allow(Role.APP) | {"error": KnowledgeError},
    exception_handlers=common.errors_as(_error),
    status_code=200,
    summary="Dify external knowledge",
)
async def retrieve_for_dify(
    request: Call, data: JSONBody[KnowledgeSearch | None] = None
) -> Response[KnowledgeRecords]:
    """Search a collection from Dify. Its probe, which names no knowledge id, gets no records."""
    if data is None or not data.knowledge_id:
        return Response(KnowledgeRecords([]))
    reply = await common.retrieve(
        request,
        data.knowledge_id,
        "dify",
        query=data.query,
        k=data.retrieval_setting.top_k,
        filter=as_filter(data.metadata_condition),
        min_similarity=common.min_similarity(data.retrieval_setting.score_threshold),
    )
    records = [
        KnowledgeRecord(
            result.text,
            common.unit_score(result),
            result.title or result.document_id,
            result.metadata | common.citation(reply, result),
        )
        for result in reply.results
    ]
    return Response(KnowledgeRecords(records), headers={common.TRACE_HEADER: str(reply.trace_id)})
