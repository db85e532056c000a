"""The official MCP SDK against the gateway, with a handshake and without."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from gateway.api.compatible import mcp_tools
from tests.compatible.library import HR, OFF_TOPIC, QUESTION, UNRESTRICTED, logged, on_behalf_of

PATH = "/v1/collections/docs/mcp"
SECRET = "zq-canary-7731"
READS = "select id from entries where kind = 'document.read' order by time"


@asynccontextmanager
async def connected(library, mode):
    headers = {"authorization": f"Bearer {library.app_key}", **on_behalf_of("u-17", HR)}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=600, trust_env=False) as http,
        Client(streamable_http_client(library.url + PATH, http_client=http), mode=mode) as client,
    ):
        yield client


def rpc(library, method, params=None, *, path=PATH, headers=None):
    body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
    return library.http.post(path, json=body, headers=headers)


def call(library, tool, headers=None, collection="docs", **arguments):
    """A tool's output, or its error's text."""
    path, params = f"/v1/collections/{collection}/mcp", {"name": tool, "arguments": arguments}
    result = rpc(library, "tools/call", params, path=path, headers=headers).json()["result"]
    return result["content"][0]["text"] if result.get("isError") else result["structuredContent"]


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_sdk_searches_and_fetches(library, mode, version):
    async def use():
        async with connected(library, mode) as client:
            assert client.protocol_version == version
            assert [tool.name for tool in (await client.list_tools()).tools] == ["search", "fetch"]
            found = await client.call_tool("search", {"query": QUESTION, "as_of": "2021-01-01"})
            [old] = found.structured_content["results"]
            fetched = await client.call_tool("fetch", {"id": old["id"]})
            return found, fetched, await client.call_tool("search", {"query": " "})

    found, fetched, blank = asyncio.run(use())
    for result in (found, fetched):
        assert [json.loads(block.text) for block in result.content] == [result.structured_content]
    trace = logged(library, found.structured_content["trace_id"])[1]
    assert (trace["interface"], trace["reader"]["user"]) == ("mcp", "u-17")
    document = fetched.structured_content
    assert set(document) == {"id", "title", "text", "url", "metadata"}
    assert document["text"] == "Staff get 25 days of annual leave."
    assert document["metadata"]["gateway_state"] == "superseded"
    assert logged(library, library.sql(READS)[-1][0])[1]["reader"]["user"] == "u-17"
    assert blank.is_error
    assert "blank" in blank.content[0].text


def test_search_honours_access_filters_and_the_threshold(library):
    def ids(**arguments):
        return {r["document_id"] for r in call(library, "search", **arguments)["results"]}

    assert ids(query=QUESTION) == UNRESTRICTED
    assert ids(query=QUESTION, filter={"type": "gt", "key": "rank", "value": 2}) == {"travel"}
    assert ids(query=OFF_TOPIC, min_similarity=0.3) == set()
    for arguments in ({"filter": {SECRET: 1}}, {"filter": {}}, {"on_behalf_of": {"user": SECRET}}):
        error = call(library, "search", query=QUESTION, **arguments)
        assert "field" in error
        assert SECRET not in error


def test_a_citation_leads_to_its_passage(library):
    urls = {r["document_id"]: r["url"] for r in call(library, "search", query=QUESTION)["results"]}
    assert urls["travel"] == "https://intranet.example/travel"
    assert urls["leave"].startswith(library.url)
    assert "28 days" in library.client(library.app_key).get(urls["leave"]).text


def test_fetch_checks_access_as_it_stands_now(library):
    member, text = on_behalf_of("u", HR), "Bonuses are paid in March."
    library.load([{"id": "bonus", "text": text}], "changing")
    [found] = call(library, "search", collection="changing", query="bonus month")["results"]

    def fetch(headers=None, id_=found["id"]):
        return call(library, "fetch", headers, "changing", id=id_)

    assert fetch()["text"] == text
    library.load([{"id": "bonus", "text": text, "groups": [HR]}], "changing")
    reads = library.sql(READS)
    assert fetch() == fetch(on_behalf_of("u", "other")) == fetch(id_="999")
    assert library.sql(READS) == reads
    assert fetch(member)["text"] == text
    library.call("DELETE", "/v1/collections/changing/documents/bonus")
    assert fetch(member) == fetch(id_="999")
    for id_ in ("", "bonus", "9" * 10, "9" * 5000, "١"):
        assert isinstance(fetch(member, id_), str)


def test_a_long_document_is_fetched_in_linked_parts(library, monkeypatch):
    chunks = [f"Rule number {n}." for n in range(5)]
    library.load([{"id": "rules", "chunks": chunks}], "long")
    monkeypatch.setattr(mcp_tools, "MAX_FETCH_CHARS", 32)
    middle = call(library, "fetch", collection="long", id="4")
    before, after = (
        call(library, "fetch", collection="long", id=middle["metadata"][f"gateway_{way}_id"])
        for way in ("previous", "next")
    )
    assert "\n\n".join(part["text"] for part in (before, middle, after)) == "\n\n".join(chunks)
    assert "gateway_next_id" not in after["metadata"]


def test_nothing_is_fetched_that_cannot_be_logged(library):
    library.sql("alter table entries add constraint shut check (kind <> 'document.read') not valid")
    try:
        reply = rpc(library, "tools/call", {"name": "fetch", "arguments": {"id": "1"}})
    finally:
        library.sql("alter table entries drop constraint shut")
    assert (reply.status_code, reply.json()["id"]) == (503, 7)
    assert "annual leave" not in reply.text


def test_the_transport_follows_the_protocol(library):
    def fault(reply):
        assert SECRET not in reply.text
        return reply.status_code, reply.json()["error"]["code"]

    opened = rpc(library, "initialize", {"protocolVersion": "2025-06-18"})
    assert opened.json()["result"]["protocolVersion"] == "2025-06-18"
    assert "mcp-session-id" not in opened.headers
    noted = library.http.post(PATH, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (noted.status_code, noted.content) == (202, b"")
    assert library.http.get(PATH).status_code == 405

    assert fault(library.http.post(PATH, content=f"{{{SECRET}")) == (400, -32700)
    assert fault(library.http.post(PATH, json=[SECRET])) == (400, -32600)
    assert fault(library.client().post(PATH, json={})) == (401, -32600)
    assert fault(rpc(library, SECRET)) == (200, -32601)
    assert fault(rpc(library, "tools/call", {"name": SECRET})) == (200, -32602)
    assert fault(rpc(library, "initialize", path="/v1/collections/missing/mcp")) == (404, -32600)

    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    params = {"_meta": {f"io.modelcontextprotocol/{name}": v for name, v in meta.items()}}
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/list"}
    assert rpc(library, "tools/list", params, headers=headers).status_code == 200
    assert fault(rpc(library, "tools/list", headers=headers)) == (400, -32602)
    assert fault(rpc(library, "tools/call", params, headers=headers)) == (400, -32020)
    future = headers | {"mcp-protocol-version": "2099-01-01"}
    assert fault(rpc(library, "tools/list", params, headers=future)) == (400, -32022)
