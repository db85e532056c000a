"""Loading and withdrawing documents."""

from typing import Annotated

import msgspec
from litestar import Router, delete, post
from litestar.params import FromPath, FromQuery, JSONBody

from gateway.access.callers import Role
from gateway.api.access import Call, allow
from gateway.core.errors import NotFound
from gateway.corpus.changes import Outcome
from gateway.corpus.documents import Document

MAX_LOAD_BYTES = 64 * 2**20
MAX_LOAD_DOCUMENTS = 50_000


class Load(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    documents: Annotated[list[Document], msgspec.Meta(min_length=1, max_length=MAX_LOAD_DOCUMENTS)]


@post(
    "/",
    opt=allow(Role.EDITOR),
    status_code=200,
    request_max_body_size=MAX_LOAD_BYTES,
    sync_to_thread=True,
)
def load_documents(request: Call, name: FromPath[str], data: JSONBody[Load]) -> Outcome:
    """Add versions or correct them, all in one revision. They are searchable on return."""
    return request.services.corpus.load(request.caller, name, data.documents)


@delete("/{document:path}", opt=allow(Role.EDITOR), status_code=200, sync_to_thread=True)
def withdraw_document(
    request: Call,
    name: FromPath[str],
    document: FromPath[str],
    version: FromQuery[str | None] = None,
) -> Outcome:
    """Withdraw a document at every date or, with `version`, only that version of it."""
    corpus, document_id = request.services.corpus, document.removeprefix("/")
    if "\x00" in document_id:
        raise NotFound("the collection has no document with that id")
    if version is None:
        return corpus.withdraw(request.caller, name, [document_id])
    return corpus.withdraw_version(request.caller, name, document_id, version)


router = Router(
    "/v1/collections/{name:str}/documents",
    route_handlers=[load_documents, withdraw_document],
    tags=["Documents"],
)
