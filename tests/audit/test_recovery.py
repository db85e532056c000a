"""A database that is restored to an earlier point."""

import json
from functools import partial

import pytest

from gateway.audit.log import GATEWAY
from gateway.audit.recovery import recover
from gateway.core.errors import Conflict, Unavailable
from gateway.proofs.inclusion import verify_entry, verify_growth
from tests.audit import logs
from tests.audit.logs import id_of, replica, unguarded, verify
from tests.support.sample import DOCUMENTS


def test_a_recovery_states_the_loss_and_continues_the_same_tree(cluster, tmp_path, databases):
    original = databases()
    with replica(cluster, tmp_path, original) as before:
        kept = before.append(3)
        before.tree.catch_up()
        kept += before.append(2)
    backup, older = databases(original), databases(original)
    with replica(cluster, tmp_path, original) as before:
        lost = before.append(2)
        before.tree.catch_up()
        lost += before.append(1, "key.revoked")
        before.tree.catch_up()
        note = before.tree.checkpoint().note

    with replica(cluster, tmp_path, backup) as after, replica(cluster, tmp_path, backup) as other:
        settings, keys = after.settings, after.log.secrets.trusted
        assert "holds 3 of the 8 entries" in after.log.halted
        with pytest.raises(Unavailable, match="gateway audit recover"):
            after.append()
        assert verify(cluster, backup, settings).findings[0].position == 3

        preview = recover(after.log, after.tree, GATEWAY, "test", dry_run=True)
        assert after.tree.status().halted
        loss = recover(after.log, after.tree, GATEWAY, "disk failure", dry_run=False).loss
        assert loss == preview.loss
        assert (loss.entries, loss.kinds) == (3, {"test": 2, "key.revoked": 1})
        assert (loss.restored_size, loss.checkpoint) == (3, note)
        assert loss.earliest <= loss.latest
        with pytest.raises(Conflict, match="nothing to recover"):
            recover(after.log, after.tree, GATEWAY, "again", dry_run=False)

        other.tree.sequencer.poll()
        kept += other.append()
        proofs = after.tree.prove(map(id_of, kept + lost))
        for receipt in kept + lost:
            verify_entry(receipt.header.encode(), proofs[id_of(receipt)], keys)
        assert verify_growth(note, after.tree.prove_growth(8), keys).size == 10
        assert after.tree.status().lost == 3

    report = verify(cluster, backup, settings, checkpoints=[note], receipts=kept)
    assert (report.findings, report.lost, report.entries) == ([], 3, 7)
    (finding,) = verify(cluster, backup, settings, receipts=lost[:1]).findings
    assert "stated it as lost" in finding.detail

    # An older backup loses the first recovery too, and a tampered one is not accepted.
    tampered = databases(older)
    with replica(cluster, tmp_path, older) as again:
        loss = recover(again.log, again.tree, GATEWAY, "again", dry_run=False).loss
        assert loss.kinds == {"test": 3, "key.revoked": 1, "log.recovered": 1}
    assert verify(cluster, older, settings, checkpoints=[note]).findings == []
    with unguarded(cluster.url(tampered)) as connection:
        connection.execute("update leaves set hashes = sha256('x') where position = 2")
    with replica(cluster, tmp_path, tampered) as refused:
        with pytest.raises(Conflict, match="not the beginning of the published"):
            recover(refused.log, refused.tree, GATEWAY, "test", dry_run=False)
        assert refused.tree.status().size == 3


def test_a_running_gateway_halts_until_an_admin_recovers(gateway):
    audit = partial(logs.audit, env=gateway.environment())
    gateway.load(DOCUMENTS[:1])
    auditor, tree = gateway.client(gateway.new_key("auditor")), gateway.services.tree
    tree.catch_up()
    size = tree.status().size
    trace_id = gateway.retrieve("expense claims", expand="never")["trace_id"]
    tree.catch_up()
    with unguarded(gateway.superuser_url) as connection:
        connection.execute(
            """delete from leaves where position >= %(size)s;
            delete from entries where id = %(id)s; delete from payloads where entry_id = %(id)s""",
            {"size": size, "id": trace_id},
        )

    assert audit("status").exit_code == 1
    refused = gateway.http.post("/v1/collections/docs/retrieve", json={"query": "expense claims"})
    assert (refused.status_code, "results" in refused.json()) == (503, False)
    assert "restored" in refused.json()["detail"]
    assert json.loads(audit("verify", "--json").stdout)["findings"][0]["entry_id"] == trace_id
    assert auditor.post("/v1/log/recoveries", json={"reason": "x"}).status_code == 403

    preview = audit("recover")
    assert preview.exit_code == 1
    assert "lost 1 published entries" in preview.stdout
    assert tree.status().halted
    assert audit("recover", "--reason", "restored from Monday's backup").exit_code == 0
    assert gateway.retrieve("expense claims", expand="never")["results"]
    verified = audit("verify")
    assert verified.exit_code == 0, verified.output
    assert "1 entries were lost" in verified.stdout
