"""The console's sections, who may enter each, and who is visiting."""

from typing import Any
from urllib.parse import quote

import msgspec

from gateway.access.callers import Caller, Role
from gateway.api.access import Call, allow
from gateway.console import cookies, sessions
from gateway.corpus.collections import Collection, list_collections, open_collection
from gateway.services import Services

ROOT = "/console"


class Section(msgspec.Struct, frozen=True):
    """Its roles are those of the REST routes whose services it calls."""

    slug: str
    title: str
    roles: tuple[Role, ...]
    of_collection: bool = True

    @property
    def route(self) -> dict[str, Any]:
        """The arguments of a router for this section."""
        path = f"/collections/{{name:str}}/{self.slug}" if self.of_collection else f"/{self.slug}"
        return {"path": path, "opt": allow(*self.roles) | {"section": self}}

    def url(self, collection: str | None = None) -> str:
        within = f"/collections/{quote(collection or '', safe='')}" if self.of_collection else ""
        return f"{ROOT}{within}/{self.slug}"


TRACES = Section("traces", "Traces", (Role.AUDITOR,), of_collection=False)
OVERVIEW = Section("overview", "Overview", (Role.OPERATOR,))
GATE = Section("gate", "Gate", (Role.OPERATOR,))
POLICY = Section("policy", "Policy", (Role.OPERATOR, Role.ADMIN, Role.AUDITOR))
EVALUATIONS = Section("evaluations", "Evaluations", (Role.OPERATOR,))
DOCUMENTS = Section("documents", "Documents", (Role.EDITOR, Role.AUDITOR, Role.OPERATOR))
PLAYGROUND = Section("playground", "Playground", (Role.APP,))
LOG = Section("log", "Log health", (Role.AUDITOR, Role.OPERATOR, Role.ADMIN), of_collection=False)

SECTIONS = (TRACES, OVERVIEW, GATE, POLICY, EVALUATIONS, DOCUMENTS, PLAYGROUND, LOG)


class Visit(msgspec.Struct, frozen=True):
    caller: Caller
    collections: list[str]

    @property
    def sections(self) -> list[Section]:
        """Those open to this visitor. The first is where a sign-in lands."""
        return [
            section
            for section in SECTIONS
            if self.has(*section.roles) and (self.collections or not section.of_collection)
        ]

    def has(self, *roles: str) -> bool:
        return not self.caller.roles.isdisjoint(roles)


def authenticate(browser: cookies.Browser) -> Caller:
    """Also reads what the menu needs, so that an error page can be drawn without the database."""
    services: Services = browser.app.state.services
    caller = sessions.resume(services, cookies.read(browser, cookies.SESSION))
    with services.database.connection() as connection:
        found = list_collections(connection, caller)
    browser.state.visit = Visit(caller, [collection.name for collection in found])
    return caller


def open_visited(request: Call, name: str) -> Collection:
    with request.services.database.connection() as connection:
        return open_collection(connection, request.caller, name)
