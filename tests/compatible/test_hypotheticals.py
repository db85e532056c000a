"""A hypothetical is never evidence: only an auditor is shown one."""

from gateway import server
from gateway.access.callers import Role
from tests.compatible.library import INVENTED, logged
from tests.compatible.routes import endpoints
from tests.support.console import signed_in

QUERY = "holiday"
SEARCH = {"name": "search", "arguments": {"query": QUERY}}
INTERFACES = {
    "rest": ("/v1/collections/docs/retrieve", {"query": QUERY}),
    "openai": ("/v1/vector_stores/docs/search", {"query": QUERY, "rewrite_query": True}),
    "dify": ("/v1/dify/retrieval", {"knowledge_id": "docs", "query": QUERY}),
    "mcp": (
        "/v1/collections/docs/mcp",
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": SEARCH},
    ),
}


def shows_one(reply):
    return INVENTED.lower() in f"{reply.headers} {reply.text}".lower()


def test_no_interface_serves_one(library):
    app = library.client(library.app_key)
    for interface, (path, body) in INTERFACES.items():
        reply = app.post(path, json=body)
        assert "28 days" in reply.text
        assert not shows_one(reply)
        [(trace_id,)] = library.sql(
            "select id from entries where kind = 'retrieval' order by time desc limit 1"
        )
        header, trace = logged(library, trace_id)
        assert (header["route"], trace["interface"]) == ("expanded", interface)
        assert INVENTED in trace["hypotheticals"][0]["text"]


def test_no_route_shows_one_to_any_role_but_the_auditor(library):
    trace_id = library.retrieve(QUERY)["trace_id"]
    assert shows_one(library.client(library.new_key("auditor")).get(f"/v1/traces/{trace_id}"))
    key = library.new_key(*set(Role) - {Role.AUDITOR})
    caller = library.client(key)
    with signed_in(library, key) as visitor:
        tried = visitor.submit("/console/collections/docs/playground", query=QUERY, expand="always")
        assert "28 days" in tried.text
        assert not shows_one(tried)
        for endpoint in endpoints(server.create_app(library.services)):
            url = endpoint.url(trace_id)
            if endpoint.opt["roles"] is None or endpoint.method not in ("GET", "POST"):
                continue
            if endpoint.in_console:
                reply = visitor.open(url, {} if endpoint.method == "POST" else None)
            else:
                reply = caller.request(endpoint.method, url, json={})
            assert not shows_one(reply), endpoint
