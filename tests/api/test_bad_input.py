"""Bad input gets a 4xx problem that names the cause and repeats none of the text."""

import json

import pytest

SECRET = "zq-canary-7731"
RETRIEVE = "/v1/collections/docs/retrieve"
LOAD = "/v1/collections/docs/documents"


def nested(depth):
    condition = {"type": "eq", "key": SECRET, "value": 1}
    for _ in range(depth):
        condition = {"type": "and", "filters": [condition]}
    return condition


def document(**fields):
    return {"documents": [{"id": "a", "text": SECRET, **fields}]}


CASES = [
    (RETRIEVE, {"query": " \t\u200b"}, "blank"),
    (RETRIEVE, {"query": f"{SECRET}\x00"}, "NUL"),
    (RETRIEVE, {"query": f"{SECRET}\ud800"}, "surrogate"),
    (RETRIEVE, {"query": f"{SECRET}\udc00 x"}, "surrogate"),
    (RETRIEVE, b'{"query": "%s' % SECRET.encode(), "not valid JSON"),
    (RETRIEVE, b'{"query": "%s\xff"}' % SECRET.encode(), "UTF-8"),
    (RETRIEVE, b"[" * 100_000, "nested too deeply"),
    (RETRIEVE, b"", "empty"),
    (RETRIEVE, [SECRET], "Expected `object`"),
    (RETRIEVE, {"k": 3}, "missing required field `query`"),
    (RETRIEVE, {"query": "a", SECRET: 1}, "unknown field; the fields are query, k"),
    (RETRIEVE, {"query": "a", f"x` - at `$.{SECRET}": 1}, "unknown field"),
    (RETRIEVE, {"query": "a", "expand": SECRET}, "expand: unknown choice"),
    (RETRIEVE, {"query": SECRET, "as_of": "2026-02-30"}, "as_of: not a real date"),
    (RETRIEVE, {"query": SECRET, "as_of": SECRET}, "as_of: not a real date"),
    (RETRIEVE, {"query": SECRET, "k": 0}, "k: Expected `int` >= 1"),
    (RETRIEVE, {"query": SECRET, "k": 10**6}, "k: Expected `int` <= 200"),
    (RETRIEVE, {"query": SECRET, "k": SECRET}, "k: Expected `int`"),
    (RETRIEVE, {"query": SECRET * 200}, "query: Expected `str` of length <= 2000"),
    (RETRIEVE, {"query": SECRET * 100_000}, "larger than"),
    (RETRIEVE, {"query": "a", "filter": {"type": SECRET}}, "filter.type: unknown choice"),
    (RETRIEVE, {"query": "a", "filter": nested(9)}, "8 levels"),
    (RETRIEVE, {"query": "a", "filter": {"type": "in", "key": "a", "value": SECRET}}, "a list"),
    (RETRIEVE, {"query": "a", "filter": {"type": "eq", "key": "a", "value": "\x00"}}, "NUL"),
    (RETRIEVE, {"query": "a", "on_behalf_of": {"user": f"{SECRET}\x00"}}, "NUL"),
    (RETRIEVE, {"query": "a", "on_behalf_of": {"user": "a", SECRET: []}}, "are user, groups"),
    (LOAD, document(metadata={"x": [1e21]}), "beyond 2^53"),
    (LOAD, document(groups=[]), "groups is empty"),
    (LOAD, document(group=["hr"]), "documents[0]: unknown field"),
    (LOAD, document(text=f"{SECRET}\x00"), "NUL"),
    (LOAD, document(effective_from="2026-13-01"), "not a real date"),
    (LOAD, document(effective_to="2001-01-01"), "give effective_from"),
    (LOAD, {"documents": [{"id": "a", "text": SECRET}, {"id": "a", "text": "b"}]}, "same id"),
]


def test_bad_input_is_explained_without_being_echoed(gateway, subtests):
    gateway.load([{"id": "first", "text": "Some text."}])
    for path, body, cause in CASES:
        with subtests.test(cause):
            content = body if isinstance(body, bytes) else json.dumps(body)
            reply = gateway.http.post(f"{path}?note={SECRET}", content=content)
            assert reply.status_code in (400, 413), reply.text
            assert reply.headers["content-type"] == "application/problem+json"
            assert cause in reply.json()["detail"]
            assert SECRET not in reply.text
    assert gateway.call("GET", "/v1/collections/docs")["revision"] == 1


@pytest.mark.parametrize(
    "path", [f"/{SECRET}", f"/v1/collections/{SECRET}", "/v1/collections/a%00b"]
)
def test_an_unknown_path_is_not_echoed(gateway, path):
    reply = gateway.http.get(path)
    assert reply.status_code == 404
    assert SECRET not in reply.text
