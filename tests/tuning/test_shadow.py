import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.tuning import shadow
from tests.support.rollout import apply, asking, load, wait_until

SHADOW = "/v1/collections/docs/shadow"
ALWAYS = "gate: {expand: always}"


@pytest.fixture
def overrides(generator, monkeypatch):
    # The tests take the job's turns themselves.
    monkeypatch.setattr(shadow, "POLL_SECONDS", 3600)
    return {"embedder_url": generator.url}


@pytest.fixture(autouse=True)
def docs(gateway, generator):
    load(gateway, generator)


def start(gateway, policy, sample=1):
    return gateway.call("PUT", SHADOW, {"policy": policy, "reason": "try it", "sample": sample})


def take_turns(gateway, turns):
    """Three replicas contend for each turn, and the rest between turns is cut short."""
    services = gateway.services
    services.tree.catch_up()
    replicas = [shadow.Shadow(services.log, services.embedders, services.writer) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        for _ in range(turns):
            gateway.sql("update shadow_turn set next_at = now()")
            list(pool.map(shadow.Shadow.run_next, replicas))
    return gateway.call("GET", SHADOW)


def runs(gateway):
    rows = gateway.sql(
        """select about::text, body from payloads join entries on id = entry_id
        where kind = 'shadow.run' order by time"""
    )
    return [(about, json.loads(body)["record"]) for about, body in rows]


def test_new_traces_are_run_once_at_their_own_revision_and_reader(gateway, generator):
    assert gateway.http.get(SHADOW).status_code == 404
    gateway.retrieve(asking(1))
    start(gateway, ALWAYS)
    served = [
        gateway.retrieve("ask jo@example.com the rule at angle 5"),
        gateway.retrieve(asking(3), on_behalf_of={"user": "ursula", "groups": ["aml"]}),
        gateway.retrieve(asking(80)),
    ]
    gateway.call("DELETE", "/v1/collections/docs/documents/leave")
    assert len(generator.prompts) == 1
    generator.reply = lambda _: ["Write to sam@example.com about overdraft fees."]
    report = take_turns(gateway, 4)

    logged = runs(gateway)
    assert [about for about, _ in logged] == [reply["trace_id"] for reply in served]
    assert [len(run["candidate"]["chunk_ids"]) for _, run in logged] == [3, 4, 3]
    assert len(generator.prompts) == 3, "the expanded trace's own hypotheticals are used again"
    assert "ask an email address the rule" in generator.prompts[1]
    assert "example.com" not in str(logged)

    found = report["comparison"]
    assert (report["state"], found["runs"], found["overlap"]) == ("running", 3, 1)
    assert (found["served"]["share_expanded"], found["candidate"]["share_expanded"]) == (1 / 3, 1)
    assert found["candidate"]["tokens_per_query"] == pytest.approx((12 + 12 + 26) / 3, 0.01)
    assert {flip["trace_id"] for flip in found["flips"]} == {r["trace_id"] for r in served[:2]}
    assert not any(word in str(report) for word in ("angle", "ursula", "overdraft"))

    assert gateway.call("DELETE", SHADOW)["state"] == "stopped"
    gateway.retrieve(asking(2))
    assert take_turns(gateway, 1)["comparison"]["runs"] == 3


def test_the_report_shows_a_changed_ranking_on_a_sample(gateway):
    start(gateway, "ranking: {dense_weight: 0}", sample=0.5)
    apply(gateway.http, "ranking: {dense_weight: 1}").raise_for_status()
    ids = []
    while len({int(id_[-7:], 16) < 2**27 for id_ in ids}) < 2:
        ids.append(gateway.retrieve("annual leave days", k=1, expand="never")["trace_id"])
    found = take_turns(gateway, len(ids))["comparison"]
    assert 0 < found["runs"] < len(ids)
    assert (found["overlap"], found["same_first"], found["flips"]) == (0, 0, [])
    assert found["least_alike"][0]["trace_id"] in ids

    other_scrubbing = {"policy": "scrubbing: {enabled: false}", "reason": "try it"}
    assert "can't try other scrubbing" in gateway.http.put(SHADOW, json=other_scrubbing).text


def test_the_generator_is_left_to_production(gateway, generator):
    start(gateway, ALWAYS)
    for degrees in range(6):
        gateway.retrieve(asking(degrees))
    gateway.services.tree.catch_up()

    generator.fault = lambda body: "stall" if "messages" in body else None
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(gateway.services.shadow.run_next)
        wait_until(lambda: generator.stalled)
        gateway.services.shadow.run_next()
        assert len(generator.prompts) == 1, "one run at a time"
        generator.fault = None
        stalled.result()

    generator.fault = lambda body: 500 if "messages" in body else None
    report = take_turns(gateway, 5)
    assert (report["state"], report["comparison"]["runs"]) == ("generator_failed", 4)
    assert sum(report["comparison"]["fallbacks"].values()) == shadow.MAX_FAILURES
    generator.fault = None
    assert gateway.retrieve(asking(80))["route"] == "expanded", "the circuit is still closed"

    start(gateway, ALWAYS)
    generator.fault = lambda body: 500 if "messages" in body else None
    assert gateway.retrieve(asking(70))["route"] == "fallback"
    asked = len(generator.prompts)
    report = take_turns(gateway, 1)
    assert (report["yielded"], report["comparison"], len(generator.prompts)) == (1, None, asked)
