import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from gateway.audit.facts import digest_rows, read_row_digests
from gateway.cli import main
from gateway.policy import store
from gateway.proofs.entries import parse_header
from tests.support.gateways import running_gateway
from tests.support.rollout import POLICY, apply, asking, load, roll_back

SHADOW = "/v1/collections/docs/shadow"


@pytest.fixture
def overrides(generator):
    return {"embedder_url": generator.url}


@pytest.fixture(autouse=True)
def docs(gateway, generator):
    load(gateway, generator)


def test_changes_are_logged_reach_every_replica_and_roll_back_step_by_step(gateway):
    operator = gateway.client(gateway.new_key("operator", name="olive"))
    original = operator.get(POLICY).json()
    assert apply(operator, original["yaml"]).json()["changes"] == []

    with running_gateway(gateway.settings, gateway.superuser_url) as replica:
        assert replica.retrieve(asking(80))["route"] == "expanded"
        applied = apply(operator, "gate: {expand: never}", "the GPU is away").json()
        reply = replica.retrieve(asking(80))
    assert reply["route"] == "first_pass"
    assert parse_header(reply["receipt"]["header"]).policy == applied["digest"]
    assert applied["changes"] == [
        {"setting": "gate.expand", "before": "auto", "after": "never", "needs": ["operator"]}
    ]

    assert apply(operator, "expansion: {n: 5}").json()["version"] == 3
    assert roll_back(operator).json()["digest"] == applied["digest"]
    assert roll_back(operator).json()["digest"] == original["digest"]
    assert roll_back(operator).status_code == 409
    assert roll_back(operator, to=99).status_code == 404
    assert roll_back(operator, to=3).json()["version"] == 6
    assert apply(operator, "name: x", reason=" ").status_code == 400

    versions = operator.get(f"{POLICY}/history").json()["versions"]
    assert [(v["version"], v["restored"]) for v in versions] == [
        (6, 3), (5, 1), (4, 2), (3, None), (2, None), (1, None),
    ]  # fmt: skip
    assert (versions[4]["actor"], versions[4]["reason"]) == ("olive", "the GPU is away")
    assert versions[5]["changes"] == []
    page = operator.get(f"{POLICY}/history", params={"before": 3, "limit": 1}).json()["versions"]
    assert page == [versions[4]]
    assert page[0]["changes"] == applied["changes"]

    with gateway.services.database.connection() as connection:
        for entry_id, header in gateway.sql("select id, header from entries where kind ~ 'policy'"):
            rows = read_row_digests(connection, store.ACTIVATIONS, entry_id)
            assert len(rows) == 1
            assert parse_header(header).facts["activations"] == digest_rows(rows)


def test_of_racing_operators_one_wins(gateway, monkeypatch):
    # Every caller has seen version 1 as active before any of them writes.
    barrier = threading.Barrier(3, timeout=30)
    monkeypatch.setattr(gateway.services.scrubber, "prepare", lambda _: barrier.wait())
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda n: apply(gateway.http, f"name: p{n}", replaces=1), range(3)))
    assert sorted(reply.status_code for reply in replies) == [200, 409, 409]
    winner = next(reply for reply in replies if reply.is_success).json()
    assert gateway.call("GET", POLICY)["digest"] == winner["digest"]
    assert apply(gateway.http, "name: late", replaces=1).status_code == 409
    assert roll_back(gateway.http, replaces=1).status_code == 409


def test_only_an_admin_changes_or_reads_what_protects_queries(gateway):
    operator, admin, auditor = (
        gateway.client(gateway.new_key(role)) for role in ("operator", "admin", "auditor")
    )
    assert apply(operator, "gate: {open_below: 0.2}").is_success
    strict = "require_end_user: true\nscrubbing: {deny: [Bluebird]}\n"
    assert apply(admin, strict).status_code == 403, "it would also reset the gate"
    assert apply(admin, strict + "gate: {open_below: 0.2}").is_success

    for weaker in (
        "scrubbing: {enabled: false}",
        "scrubbing: {deny: []}",
        "require_end_user: false",
    ):
        assert "needs the role admin" in apply(operator, weaker).json()["detail"]
        assert operator.put(SHADOW, json={"policy": weaker, "reason": "try"}).status_code == 403
    assert roll_back(operator).status_code == 403
    assert roll_back(operator, to=1).status_code == 403
    assert roll_back(admin, to=1).status_code == 403

    silent = apply(operator, "gate: {open_below: 0.3}").json()
    assert [change["setting"] for change in silent["changes"]] == ["gate.open_below"]
    assert roll_back(operator, to=1, keep_scrubbing=True).is_success
    scrubbed = gateway.call("POST", "/v1/collections/docs/scrub", {"text": "about bluebird"})
    assert scrubbed["text"] == "about <DENIED_TERM>"
    assert "require_end_user: true" in operator.get(POLICY).json()["yaml"]

    checked = operator.post(f"{POLICY}/check", json={"policy": "scrubbing: {deny: []}"})
    assert checked.json()["permitted"] is False
    assert checked.json()["changes"][0]["before"] == "(1 hidden)"
    for path in (POLICY, f"{POLICY}?version=3", f"{POLICY}/history"):
        assert "Bluebird" in admin.get(path).text
        for reader in (operator, auditor):
            assert "Bluebird" not in reader.get(path).raise_for_status().text
    assert not [body for (body,) in gateway.sql("select body from payloads") if b"Bluebird" in body]

    elsewhere = gateway.client(gateway.new_key("operator", collections=("other",)))
    for path in (POLICY, f"{POLICY}/history", SHADOW, "/v1/collections/docs/statistics"):
        assert elsewhere.get(path).status_code == 403
    assert apply(elsewhere, "name: x", replaces=5).status_code == 403
    assert apply(auditor, "name: x").status_code == 403


def test_a_policy_whose_scrubber_does_not_load_is_refused(gateway, monkeypatch):
    def missing_lexicon(_rules):
        raise FileNotFoundError

    monkeypatch.setattr("gateway.privacy.analyzer.Analyzer", missing_lexicon)
    refused = apply(gateway.http, "scrubbing: {deny: [never loaded before]}")
    assert (refused.status_code, gateway.call("GET", POLICY)["version"]) == (400, 1)
    assert "scrubber does not load" in refused.json()["detail"]


def test_the_commands_from_show_to_roll_back(gateway, tmp_path):
    def run(*arguments, code=0):
        done = CliRunner(env=gateway.environment()).invoke(main, ["policy", *map(str, arguments)])
        assert done.exit_code == code, (done.output, done.exception)
        return done.output

    mine, theirs = tmp_path / "mine.yaml", tmp_path / "theirs.yaml"
    shown = run("show", "docs")
    mine.write_text(shown.replace("expand: auto", "expand: always"), encoding="utf-8-sig")
    theirs.write_text(shown.replace("expand: auto", "expand: never"))
    gateway.retrieve(asking(5))

    assert "default" in run("list")
    assert "valid" in run("check", mine)
    assert "shipped policies" in run("check", tmp_path / "absent.yaml", code=1)
    assert "same as version 1" in run("diff", "docs", "default")
    assert '"always"' in run("diff", "docs", mine, code=1)
    assert "1 open, 0 close" in run("what-if", "docs", mine)
    assert "running" in run("shadow", "start", "docs", mine, "--reason", "try", "--sample", 0.5)
    assert "stopped" in run("shadow", "stop", "docs")
    assert "Version 2 is active" in run("apply", "docs", theirs, "--reason", "first")
    assert "version 2 is active" in run("apply", "docs", mine, "--reason", "stale", code=1)
    assert "Version 3" in run("apply", "docs", mine, "--reason", "seen it", "--replaces", 2)
    assert json.loads(run("rollback", "docs", "--reason", "undo", "--json"))["version"] == 4
    assert "back to 2: gate.expand" in run("history", "docs")
    gateway.services.tree.catch_up()
    gateway.services.statistics.catch_up()
    assert "open_below" in run("stats", "docs", "--period", "7d")
