"""Every route of the app, whoever added it, against every role and no key."""

import re
from contextlib import ExitStack, closing

import pytest
from litestar import get

from gateway import server
from gateway.access.callers import Role
from tests.compatible.routes import endpoints
from tests.support.console import Visitor, signed_in

# Written apart from the routes, so that widening one of these takes two edits.
PUBLIC = (
    r"GET (/|/\{path\}|/docs|/openapi\.json|/health/(live|ready)|/console/static/.*)"
    r"|\w+ /console/(sign-in(/provider|/callback)?|sign-out)"
)
ONLY = {
    r"\w+ /(v1|console)/(traces|bundles|entries|feed)(?!.*/feedback).*": {Role.AUDITOR},
    r"\w+ /v1/keys.*": {Role.ADMIN},
    r"POST .*/(retrieve|retrieval|mcp|vector_stores/.*)": {Role.APP},
    r"(POST|DELETE) /v1/collections/\{name\}/documents(/\{document\})?": {Role.EDITOR},
}
FOR_APPS = (
    r"POST .*/(retrieve|retrieval|mcp|vector_stores/.*|scrub|feedback)"
    r"|GET /v1/collections(/\{name\}(/chunks/.*)?)?"
    r"|GET /v1/log/(checkpoint|keys|consistency|entries/.*/proof)"
    r"|\w+ /console(/collections/\{name\}/playground)?"
)


def undeclared(app):
    return [endpoint for endpoint in endpoints(app) if "roles" not in endpoint.opt]


def outcome(client, endpoint, trace_id):
    url = endpoint.url(trace_id)
    if isinstance(client, Visitor):
        reply = client.submit(url) if endpoint.method == "POST" else client.get(url)
    else:
        # No route takes a number for its body, so those that need one change nothing.
        reply = client.request(endpoint.method, url, content=b"0")
    if reply.status_code == 401 or reply.headers.get("location", "").startswith("/console/sign-in"):
        return "unknown"
    assert reply.status_code < 500, reply.text
    return "refused" if reply.status_code == 403 else "admitted"


def test_each_route_admits_exactly_the_roles_it_declares(gateway, subtests):
    gateway.load([{"id": "first", "text": "Some text."}])
    trace_id = gateway.retrieve("text", expand="never")["trace_id"]
    app = server.create_app(gateway.services)
    assert undeclared(app) == []
    keys = {role: gateway.new_key(role) for role in Role}
    callers = {role: gateway.client(key) for role, key in keys.items()}
    strangers = [gateway.client(), gateway.client(f"hgw_{'0' * 12}_{'0' * 64}")]
    matched = set()

    with ExitStack() as stack:
        visitors = {role: stack.enter_context(signed_in(gateway, keys[role])) for role in Role}
        passer_by = stack.enter_context(closing(Visitor(gateway.url)))
        for endpoint in endpoints(app):
            call, roles = f"{endpoint.method} {endpoint.path}", endpoint.opt["roles"]
            with subtests.test(call):
                assert (roles is None) == bool(re.fullmatch(PUBLIC, call))
                if roles is None:
                    if not endpoint.in_console:
                        assert outcome(strangers[0], endpoint, trace_id) == "admitted"
                    continue
                for pattern in filter(lambda p, call=call: re.fullmatch(p, call), ONLY):
                    matched.add(pattern)
                    assert roles == ONLY[pattern]
                assert Role.APP not in roles or re.fullmatch(FOR_APPS, call)

                # A key opens no console page, and a session no call of the API.
                known, unknown = (
                    (visitors, [passer_by, gateway.http])
                    if endpoint.in_console
                    else (callers, [*strangers, *(visitors.values() if "GET" in call else ())])
                )
                assert {outcome(client, endpoint, trace_id) for client in unknown} == {"unknown"}
                assert {role: outcome(known[role], endpoint, trace_id) for role in Role} == {
                    role: "admitted" if role in roles else "refused" for role in Role
                }
    assert matched == set(ONLY)


@get("/forgotten")
async def forgotten() -> str:
    return "open"


@pytest.fixture
def with_forgotten_route(monkeypatch):
    monkeypatch.setattr(server, "ROUTERS", [forgotten])


def test_a_route_with_no_declared_role_is_found_and_shut(with_forgotten_route, gateway):
    assert [found.path for found in undeclared(server.create_app(gateway.services))] == [
        "/forgotten"
    ]
    assert not gateway.http.get("/forgotten").is_success
