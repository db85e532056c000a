"""Listing documents and their versions."""

from datetime import date
from typing import Annotated

import msgspec
from litestar import get
from litestar.params import FromPath, FromQuery, QueryParameter

from gateway.access.callers import EndUser, Role
from gateway.api.access import Call, allow
from gateway.api.compatible.common import ON_BEHALF_OF, asserted_user
from gateway.core.errors import InvalidInput
from gateway.corpus.catalogue import Catalogue, DocumentPage, History, Text

_READERS = allow(Role.EDITOR, Role.AUDITOR, Role.OPERATOR)

Limit = Annotated[int, QueryParameter(ge=1, le=1000)]
Offset = Annotated[int, QueryParameter(ge=0, lt=2**31)]
Revision = Annotated[int | None, QueryParameter(ge=0, lt=2**31)]
User = Annotated[str | None, QueryParameter(description="Read as this end user (--assert-users).")]
Groups = Annotated[list[str] | None, QueryParameter(description="A group of that user.")]


def _catalogue(request: Call, name: str, user: str | None, groups: list[str] | None) -> Catalogue:
    person = asserted_user(request)
    if user is not None or groups:
        if person:
            raise InvalidInput(f"send either on_behalf_of or {ON_BEHALF_OF}, not both")
        try:
            person = msgspec.convert({"user": user, "groups": groups or ()}, EndUser)
        except msgspec.ValidationError:
            raise InvalidInput(
                "on_behalf_of names a user and each group one of theirs, in 1 to 256 characters"
            ) from None
    return Catalogue(request.services.log, request.caller, name, person)


@get("/documents", opt=_READERS, sync_to_thread=True)
def list_documents(
    request: Call,
    name: FromPath[str],
    after: FromQuery[str | None] = None,
    limit: Limit = 100,
    containing: FromQuery[str | None] = None,
    withdrawn: FromQuery[bool] = False,
    on_behalf_of: User = None,
    group: Groups = None,
) -> DocumentPage:
    """The documents that the reader may see, by id. `withdrawn` adds those that were withdrawn."""
    return _catalogue(request, name, on_behalf_of, group).documents(
        after=after, limit=limit, containing=containing, withdrawn=withdrawn
    )


@get("/versions", opt=_READERS, sync_to_thread=True)
def list_versions(
    request: Call,
    name: FromPath[str],
    document: FromQuery[str],
    offset: Offset = 0,
    limit: Limit = 100,
    on_behalf_of: User = None,
    group: Groups = None,
) -> History:
    """Every version that a document has had, the latest first."""
    catalogue = _catalogue(request, name, on_behalf_of, group)
    return catalogue.history(document, offset=offset, limit=limit)


@get("/versions/text", opt=_READERS, sync_to_thread=True)
def read_version(
    request: Call,
    name: FromPath[str],
    document: FromQuery[str],
    effective_from: FromQuery[date | None] = None,
    revision: Revision = None,
    on_behalf_of: User = None,
    group: Groups = None,
) -> Text:
    """The text of the version in force, or of one that the history lists. The read is logged."""
    return _catalogue(request, name, on_behalf_of, group).text(document, effective_from, revision)


handlers = [list_documents, list_versions, read_version]
