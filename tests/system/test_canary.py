"""Personal data planted on every path appears nowhere, and nor does an API key."""

import json
import logging
from http.server import HTTPServer
from types import SimpleNamespace

import pytest
from oteltest import sink

from gateway.privacy.scrubber import Scrubber
from tests.support.gateways import environment, free_port, gateway_process, local_client
from tests.support.model_server import ModelServer
from tests.support.sample import DOCUMENTS

QUERY = (
    "overdraft fee for Marlene Okafor, m.okafor@zorbex.corp, SSN 987-65-4321, "
    "card 4929 7351 8846 2210"
)
PASSAGE = (
    "Overdraft fees are waived by Priya Raghunathan (priya.r@quillon.example, +44 7700 900461)."
)
PLANTED = [
    "marlen",
    "okafor",
    "zorbex",
    "987-65",
    "7351 8846",
    "priya",
    "raghunath",
    "quillon",
    "7700 900461",
]
RETRIEVE = "/v1/collections/docs/retrieve"


@pytest.fixture
def collector(monkeypatch):
    """A third party's OTLP receiver, kept to loopback, and the exports that it has decoded."""
    monkeypatch.setattr(sink, "HTTPServer", lambda at, how: HTTPServer(("127.0.0.1", at[1]), how))
    port, exports = free_port(), []
    listener = SimpleNamespace(handle_trace=lambda export, _headers: exports.append(export))
    receiver = sink.HttpSink(listener, logging.getLogger(), port)
    receiver.start()
    yield SimpleNamespace(url=f"http://127.0.0.1:{port}", exports=exports)
    receiver.stop()


def whole_database(gateway):
    """Every value of every table as text, with `bytea` shown as the characters that it holds."""
    [(database,)] = gateway.sql("select current_database()")
    gateway.sql(f"alter database {database} set bytea_output = 'escape'")
    tables = gateway.sql("select tablename from pg_tables where schemaname = 'public'")
    return str([gateway.sql(f"select t::text from {table} t") for (table,) in tables])


def plant(http, gateway, generator, embedder):
    """Send the canaries down each path, and return the replies."""

    def ask(suffix, **options):
        return http.post(
            RETRIEVE, json={"query": f"{QUERY} {suffix}", "expand": "always", **options}
        )

    replies = [ask("", expand="never"), ask("once"), ask("once")]
    assert [reply.json()["route"] for reply in replies] == ["first_pass", "expanded", "expanded"]
    for generator.fault in ("stall", "garbage", 400, 500):
        replies.append(ask(f"after a fault {generator.fault}"))
        assert replies[-1].json()["route"] == "fallback"
    generator.fault = None

    failures = [
        http.post(RETRIEVE, json={"query": "Marlene Okafor"}),
        http.post(RETRIEVE, json={"query": QUERY * 100}),
        http.post(RETRIEVE, json={"query": "a", QUERY: QUERY}),
        http.post(RETRIEVE, json={"query": QUERY + "\x00", "expand": QUERY}),
        http.post(RETRIEVE, content=json.dumps({"query": QUERY})[:-1]),
        http.post(RETRIEVE, params={"query": QUERY}),
        http.post(f"/v1/collections/{QUERY}/retrieve", json={"query": QUERY}),
        http.post(RETRIEVE, json={"query": QUERY}, headers={"authorization": f"Bearer {QUERY}"}),
        http.post(RETRIEVE, json={"query": QUERY}, headers={"x-end-user-token": QUERY}),
        http.request("BREW", f"/{QUERY}"),
        http.post("/v1/vector_stores/docs/search", json={"query": [QUERY], "filters": QUERY}),
    ]
    embedder.fault = 500
    failures.append(ask("with a broken embedder"))
    embedder.fault = None
    gateway.sql("alter table payloads add constraint broken check (false) not valid")
    failures.append(ask("with a broken log"))
    gateway.sql("alter table payloads drop constraint broken")
    assert all(reply.is_error for reply in failures)
    return replies + failures


def test_planted_data_appears_nowhere(gateway, generator, collector, tmp_path, tmp_path_factory):
    generator.reply = lambda _: [
        PASSAGE,
        f"<think>{PASSAGE}</think>",
        f"Sorry, I can't help. {PASSAGE}",
    ]
    with ModelServer() as embedder:
        env = environment(
            gateway.settings,
            GATEWAY_EMBEDDER_URL=embedder.url,
            GATEWAY_OTLP_URL=collector.url,
            GATEWAY_GENERATOR_DEADLINE="2",
            GATEWAY_LOG_LEVEL="debug",
        )
        with (
            gateway_process(env, tmp_path / "log") as (_, url),
            local_client(url, headers={"authorization": f"Bearer {gateway.key}"}) as http,
        ):
            http.put("/v1/collections/docs", json={"embedder": {"kind": "openai", "model": "e"}})
            http.post("/v1/collections/docs/documents", json={"documents": DOCUMENTS})
            replies = plant(http, gateway, generator, embedder)
            metrics = http.get("/metrics").text

    [postgres_log] = tmp_path_factory.getbasetemp().glob("clustercurrent/stack/postgres/log")
    trace_id = replies[1].json()["trace_id"]
    # Each place, with something that proves we are looking at the real thing.
    places = {
        "the database": (whole_database(gateway), "overdraft fee for <PERSON>"),
        "PostgreSQL's log": (postgres_log.read_text(), "ready to accept"),
        "the gateway's log": ((tmp_path / "log").read_text(), trace_id),
        "spans": (str(collector.exports), trace_id),
        "metrics": (metrics, "gateway_append_failures_total 1"),
        "replies": (str([(reply.text, reply.headers) for reply in replies]), trace_id),
        "the generator": (str((generator.requests, generator.headers)), "overdraft fee for"),
        "the embedder": (str((embedder.requests, embedder.headers)), "Overdraft fees are waived"),
    }
    for place, (text, expected) in places.items():
        assert expected in text, place
        assert [word for word in (*PLANTED, gateway.key[-64:]) if word in text.lower()] == [], place
    for place in ("PostgreSQL's log", "the gateway's log", "spans", "metrics"):
        assert "overdraft" not in places[place][0].lower(), place

    stages = {
        span.name
        for export in collector.exports
        for resource in export.resource_spans
        for span in resource.scope_spans[0].spans
        if span.attributes[0].value.string_value == trace_id
    }
    assert stages >= {
        "retrieval",
        "scrub",
        "embed",
        "first_pass",
        "gate",
        "generate",
        "second_pass",
        "append",
    }


def test_a_crash_in_the_scrubber_returns_nothing_and_repeats_nothing(
    gateway, generator, monkeypatch, capfd
):
    def crash(_self, text, _rules):
        raise RuntimeError(text)

    gateway.load(DOCUMENTS)
    monkeypatch.setattr(Scrubber, "scrub", crash)
    reply = gateway.http.post(RETRIEVE, json={"query": QUERY, "expand": "always"})
    seen = reply.text + "".join(capfd.readouterr()) + whole_database(gateway)
    assert (reply.status_code, generator.requests) == (500, [])
    assert "RuntimeError" in seen
    assert "Okafor" not in seen
