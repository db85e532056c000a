"""The log through REST and the command line, and the server's own verifications."""

import json
import time
from uuid import uuid4

import msgspec
import psycopg
import pytest
from prometheus_client import REGISTRY
from psycopg.conninfo import conninfo_to_dict

from gateway.audit.log import GATEWAY
from gateway.evidence.verification import Verification
from gateway.evidence.verifier.apart import VERIFYING
from gateway.proofs.inclusion import Consistency, Inclusion, verify_entry, verify_growth
from gateway.proofs.keys import parse_verifier_keys
from tests.audit.logs import audit, id_of, unguarded
from tests.support.sample import DOCUMENTS


def test_an_app_proves_its_own_receipts_and_no_others(gateway):
    gateway.load(DOCUMENTS[:1])
    app, stranger = (gateway.client(gateway.new_key("app")) for _ in range(2))
    auditor = gateway.client(gateway.new_key("auditor"))
    elsewhere = gateway.client(gateway.new_key("auditor", collections=("other",)))
    keys = parse_verifier_keys("\n".join(app.get("/v1/log/keys").json()["keys"]))

    # Nobody asks for it: the background job publishes by itself.
    deadline = time.monotonic() + 60
    while not gateway.services.tree.store.has(0):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    kept = app.get("/v1/log/checkpoint").text

    reply = app.post("/v1/collections/docs/retrieve", json={"query": "claims", "expand": "never"})
    path = f"/v1/log/entries/{reply.json()['trace_id']}/proof"
    inclusion = msgspec.json.decode(app.get(path).content, type=Inclusion)
    checkpoint = verify_entry(reply.json()["receipt"]["header"].encode(), inclusion, keys)
    growth = app.get("/v1/log/consistency", params={"size": kept.split("\n")[1]})
    consistency = msgspec.json.decode(growth.content, type=Consistency)
    assert verify_growth(kept, consistency, keys) == checkpoint

    assert [c.get(path).status_code for c in (auditor, stranger, elsewhere)] == [200, 404, 404]
    assert auditor.get(f"/v1/log/entries/{uuid4()}/proof").status_code == 404
    assert auditor.get("/v1/log/verifications/latest").status_code == 404
    for size in (0, 10**9, 10**30):
        assert app.get("/v1/log/consistency", params={"size": size}).status_code == 400
    assert app.get("/v1/log").status_code == 403
    assert auditor.post("/v1/log/keys", json={}).status_code == 403
    assert auditor.post("/v1/log/verifications", json={"since": "\0"}).status_code == 400


def test_an_auditor_verifies_with_a_read_only_role_and_public_keys(gateway, cluster, tmp_path):
    gateway.load(DOCUMENTS[:1])
    remote = gateway.environment()
    new_key = audit("rotate-key", env=remote).stdout
    reply = gateway.retrieve("expense claims", expand="never")
    assert "position" in json.loads(audit("prove", reply["trace_id"], env=remote).stdout)
    for name in ("public-keys", "checkpoint"):
        (tmp_path / name).write_bytes(audit(name, env=remote).stdout_bytes)
    assert (tmp_path / "public-keys").read_text().endswith(new_key)
    (tmp_path / "receipts").write_text(json.dumps(reply, indent=1) + json.dumps(reply["receipt"]))

    url = cluster.url(conninfo_to_dict(gateway.superuser_url)["dbname"], "auditing")
    direct = ["--database-url", url, "--keys", tmp_path / "public-keys"]
    kept = ["--checkpoint", tmp_path / "checkpoint", "--receipts", tmp_path / "receipts"]
    nowhere, local = {"GATEWAY_HOME": str(tmp_path / "none")}, gateway.settings.as_environment()
    report = json.loads(audit("verify", *direct, *kept, "--json", env=nowhere).stdout)
    assert (report["ok"], report["receipts"], report["checkpoints"]) == (True, 2, 1)
    assert audit("verify", env=local).exit_code == 0
    for arguments, complaint in (
        ([], "set GATEWAY_HOME"),
        (direct, "--store or a --checkpoint"),
        ([*direct, "--checkpoint", tmp_path / "receipts"], "not one of this log's"),
        ([*direct, "--receipts", tmp_path / "checkpoint"], "does not hold receipts"),
    ):
        refused = audit("verify", *arguments, env=nowhere)
        assert refused.exit_code != 0
        assert complaint in refused.output

    gateway.sql("delete from payloads where entry_id = %s", [reply["trace_id"]])
    failed = audit("verify", *direct, *kept, env=nowhere)
    assert failed.exit_code == 1
    assert f"The first bad entry is {reply['trace_id']}" in failed.stdout


def test_chunk_text_that_was_edited_served_and_put_back_shows_in_replay(gateway):
    gateway.load(DOCUMENTS[:1])
    gateway.sql("update chunks set text = replace(text, '60 days', '90 days')")
    reply = gateway.retrieve("expense claims", expand="never")
    gateway.sql("update chunks set text = replace(text, '90 days', '60 days')")
    assert "90 days" in reply["results"][0]["text"]
    replay = gateway.call("POST", f"/v1/traces/{reply['trace_id']}/replay", {})
    assert replay["verdict"] == "tampered"


def test_the_server_verifies_when_due_and_one_replica_at_a_time(gateway):
    def gauges():
        names = ("gateway_log_verification_ok", "gateway_log_verified_timestamp_seconds")
        return tuple(map(REGISTRY.get_sample_value, names))

    log, resting = gateway.services.log, gateway.services.verification
    due = Verification(log, gateway.settings.model_copy(update={"verify_interval": 1e-6}))
    assert [job.serving_only for job in due.jobs] == [True]
    resting.run_if_due()
    with psycopg.connect(gateway.superuser_url) as another_replica:
        another_replica.execute("select pg_advisory_xact_lock(%s::int, %s::int)", VERIFYING)
        due.run_if_due()
    assert due.latest() is None

    due.run_if_due()
    assert resting.latest() == due.latest()
    assert gauges() == (1, pytest.approx(due.latest().finished.timestamp()))

    entry_id = id_of(log.record(GATEWAY, "test", {}))
    with unguarded(gateway.superuser_url) as connection:
        connection.execute("update entries set key_id = 'x' where id = %s", [entry_id])
    due.run_if_due()
    assert gauges()[0] == 0
    latest = gateway.call("GET", "/v1/log/verifications/latest")
    assert latest["findings"][0]["entry_id"] == str(entry_id)
