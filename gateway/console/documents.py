"""Browsing documents, their versions, and what changed between two."""

from datetime import date
from typing import Annotated

import msgspec
from litestar import Router, get, post
from litestar.params import FromPath

from gateway.api.access import Call
from gateway.console import forms
from gateway.console.differences import compare_texts
from gateway.console.navigation import DOCUMENTS
from gateway.console.pages import Html, page
from gateway.corpus.catalogue import Catalogue

PAGE = 50

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Listing(msgspec.Struct, frozen=True):
    containing: str | None = None
    after: str | None = None
    withdrawn: bool = False


class _Place(msgspec.Struct, frozen=True):
    """A document, one of its versions, and the version to compare that with."""

    id: str
    offset: Count = 0
    start: date | None = None
    revision: Count | None = None
    old_start: date | None = None
    old_revision: Count | None = None


@get("/", sync_to_thread=True)
def list_documents(request: Call, name: FromPath[str]) -> Html:
    return _listing(request, name)


@post("/", status_code=200, sync_to_thread=True)
def find_documents(request: Call, name: FromPath[str]) -> Html:
    """A POST, because what is looked for may be a person's name."""
    return _listing(request, name)


@get("/versions", sync_to_thread=True)
def show(request: Call, name: FromPath[str]) -> Html:
    place = forms.read(request, _Place)
    catalogue = Catalogue(request.services.log, request.caller, name)
    history = catalogue.history(place.id, offset=place.offset, limit=PAGE)
    start, revision = place.start, place.revision
    if start is None and history.versions:
        in_force = (version for version in history.versions if version.state == "in_force")
        chosen = next(in_force, history.versions[0])
        start, revision = chosen.effective_from, chosen.revision
    shown = catalogue.text(place.id, start, revision)
    old = place.old_start and catalogue.text(place.id, place.old_start, place.old_revision)
    return page(
        request,
        "document.html",
        history=history,
        offset=place.offset,
        shown=shown,
        old=old,
        runs=compare_texts(old.text, shown.text) if old else None,
    )


def _listing(request: Call, name: str) -> Html:
    wanted = msgspec.structs.asdict(forms.read(request, _Listing))
    found = Catalogue(request.services.log, request.caller, name).documents(limit=PAGE, **wanted)
    return page(request, "documents.html", found=found)


router = Router(**DOCUMENTS.route, route_handlers=[list_documents, find_documents, show])
