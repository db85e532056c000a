"""Loading, withdrawing and purging documents."""

import re
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from litestar import Router, delete, post
from litestar.openapi.spec import (
    OpenAPIFormat,
    OpenAPIMediaType,
    OpenAPIType,
    Operation,
    RequestBody,
    Schema,
)
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter

from gateway.access.callers import Role
from gateway.api import catalogue, sync
from gateway.api.access import Call, allow
from gateway.core.decoding import Note
from gateway.core.errors import InvalidInput, NotFound
from gateway.corpus.changes import MAX_LOAD_DOCUMENTS, Outcome
from gateway.corpus.documents import Document
from gateway.corpus.purge import Purged, purge
from gateway.corpus.sync.messages import MAX_BODY_BYTES
from gateway.corpus.sync.service import Sync, Uploaded, upload_options

MAX_UPLOAD_BYTES = 32 * 2**20

_ID_IN_PATH = re.compile(r"/collections/+[^/]+/+documents/(.+)", re.DOTALL)


class Load(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    documents: Annotated[list[Document], msgspec.Meta(min_length=1, max_length=MAX_LOAD_DOCUMENTS)]


class Purge(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    document: str
    reason: Note
    """It goes in the log, so it should not name the document."""


class _TakesAFile(Operation):
    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        content = OpenAPIMediaType(Schema(type=OpenAPIType.STRING, format=OpenAPIFormat.BINARY))
        self.request_body = RequestBody({"application/octet-stream": content}, required=True)


@post(
    "/documents",
    opt=allow(Role.EDITOR),
    status_code=200,
    request_max_body_size=MAX_BODY_BYTES,
)
async def load_documents(request: Call, name: FromPath[str], data: JSONBody[Load]) -> Outcome:
    """Add versions or correct them, all in one revision. They are searchable on return."""
    corpus = request.services.corpus
    return await corpus.in_turn(lambda: corpus.load(request.caller, name, data.documents))


@post(
    "/files",
    opt=allow(Role.EDITOR),
    status_code=200,
    request_max_body_size=MAX_UPLOAD_BYTES,
    operation_class=_TakesAFile,
)
async def upload_file(
    request: Call,
    name: FromPath[str],
    file: Annotated[str, QueryParameter(min_length=1, max_length=512)],
) -> Uploaded:
    """Load the body as a file of this name. Further parameters are a manifest's columns."""
    options = upload_options(request.query_params.multi_items())
    if request.content_type[0].startswith("multipart/"):
        raise InvalidInput("send the file itself as the body, as `curl --data-binary @FILE` does")
    data, corpus = await request.body(), request.services.corpus
    return await corpus.in_turn(
        lambda: Sync(corpus, request.caller, name).upload(data, file, options)
    )


@delete("/documents/{document:path}", opt=allow(Role.EDITOR), status_code=200)
async def withdraw_document(
    request: Call, name: FromPath[str], version: FromQuery[str | None] = None
) -> Outcome:
    """Withdraw a document at every date or, with `version`, only that version of it."""
    # The router drops repeated, leading and trailing slashes, which would name another document.
    found = _ID_IN_PATH.search(unquote(request.scope["raw_path"].partition(b"?")[0]))
    if found is None:
        raise NotFound("the collection has no document with that id")
    return await _withdraw(request, name, found[1], version)


@delete("/documents", opt=allow(Role.EDITOR), status_code=200)
async def withdraw_document_by_query(
    request: Call,
    name: FromPath[str],
    document: FromQuery[str],
    version: FromQuery[str | None] = None,
) -> Outcome:
    """The same, for an id such as `..` or `a//b` that a client or proxy would alter in a path."""
    return await _withdraw(request, name, document, version)


async def _withdraw(request: Call, name: str, id_: str, version: str | None) -> Outcome:
    # With `version` misspelt, the whole document would go.
    if not set(request.query_params) <= {"document", "version"}:
        raise InvalidInput("unknown parameter; to withdraw one version, pass `version`")
    corpus = request.services.corpus
    return await corpus.in_turn(lambda: corpus.withdraw(request.caller, name, id_, version))


@post("/purges", opt=allow(Role.ADMIN), status_code=200)
async def purge_document(request: Call, name: FromPath[str], data: JSONBody[Purge]) -> Purged:
    """Delete every version of a document for good. Traces that need it replay as `erased`."""
    corpus = request.services.corpus
    return await corpus.in_turn(
        lambda: purge(corpus.log, request.caller, name, data.document, data.reason)
    )


router = Router(
    "/v1/collections/{name:str}",
    route_handlers=[
        load_documents,
        upload_file,
        withdraw_document,
        withdraw_document_by_query,
        purge_document,
        *catalogue.handlers,
        sync.router,
    ],
    tags=["Documents"],
)
