"""Sequencing, checkpoints and rotation."""

import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import psycopg
import pytest
from psycopg.errors import InsufficientPrivilege
from structlog.testing import capture_logs

from gateway.audit import sequencer
from gateway.audit.leaves import Leaf, append_leaves, read_frontier
from gateway.audit.log import GATEWAY, AuditLog
from gateway.audit.rotation import rotate_key
from gateway.audit.secrets import Secrets, create_secrets
from gateway.audit.store import CheckpointStore
from gateway.audit.tree import Tree
from gateway.core.errors import SetupError, Unavailable
from gateway.proofs.checkpoints import Checkpoint, sign_checkpoint
from gateway.proofs.entries import verify_receipt
from gateway.proofs.errors import InvalidProof
from gateway.proofs.inclusion import verify_entry, verify_growth
from gateway.proofs.keys import SigningKey
from gateway.proofs.merkle import hash_leaf
from tests.audit.logs import id_of, replica, unguarded, verify


@pytest.fixture
def database(databases):
    return databases()


@pytest.fixture
def one(cluster, tmp_path, database):
    with replica(cluster, tmp_path, database) as opened:
        yield opened


@pytest.fixture
def other(cluster, tmp_path, database, one):
    with replica(cluster, tmp_path, database) as opened:
        yield opened


@pytest.fixture
def forger(one, tmp_path):
    """Appends to the same database, with keys that nobody trusts."""
    create_secrets(tmp_path / "forged")
    return AuditLog(one.log.database, Secrets(tmp_path / "forged"))


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_entry_and_checkpoint_is_proved_and_no_file_changes(one, monkeypatch):
    monkeypatch.setattr(sequencer, "BATCH", 4)
    keys, receipts, notes, files = one.log.secrets.trusted, [], [], {}
    for count in (1, 2, 9, 1):
        receipts += one.append(count)
        one.tree.sequencer.poll()
        notes.append(one.tree.checkpoint().note)
        assert files.items() < (files := files_of(one.settings.checkpoints)).items()
    one.tree.sequencer.poll()
    assert files_of(one.settings.checkpoints) == files

    receipts += one.append()
    proofs = one.tree.prove([*map(id_of, receipts), uuid4()])
    assert sorted(proof.position for proof in proofs.values()) == list(range(14))
    for receipt in receipts:
        assert verify_entry(receipt.header.encode(), proofs[id_of(receipt)], keys).size == 14
    with pytest.raises(InvalidProof):
        verify_entry(receipts[0].header.encode(), proofs[id_of(receipts[1])], keys)
    for note, size in zip(notes, (1, 3, 12, 13), strict=True):
        assert verify_growth(note, one.tree.prove_growth(size), keys).size == 14


def test_replicas_share_one_log_which_verifies_while_it_is_busy(cluster, database, one, other):
    one.append()
    one.tree.catch_up()
    stop = threading.Event()

    def work(writer):
        receipts = []
        while not stop.wait(0.01):
            receipts += writer.append(3)
            writer.tree.sequencer.poll()
        return receipts

    with ThreadPoolExecutor() as pool:
        work_done = [pool.submit(work, writer) for writer in (one, other, one, other)]
        try:
            reports = [verify(cluster, database, one.settings) for _ in range(3)]
            rotate_key(other.log, GATEWAY)
            reports += [verify(cluster, database, one.settings) for _ in range(3)]
        finally:
            stop.set()
    receipts = [receipt for done in work_done for receipt in done.result()]
    one.tree.catch_up()
    last = verify(cluster, database, one.settings, receipts=receipts, all_signatures=True)
    assert [report.findings for report in (*reports, last)] == [[]] * 7
    assert reports[0].size < reports[-1].size
    assert (last.size, last.uncovered) == (len(receipts) + 2, 0)
    assert one.log.halted is other.log.halted is None


def test_a_forged_entry_is_reported_and_blocks_nothing(cluster, database, one, forger):
    forged = id_of(forger.record(GATEWAY, "test", {}))
    genuine = [id_of(receipt) for receipt in one.append(2)]
    with capture_logs() as events:
        assert set(one.tree.prove([forged, *genuine])) == set(genuine)
        one.tree.sequencer.poll()
    assert [(e["event"], e["entry_id"]) for e in events] == [("entry_rejected", str(forged))]
    status = one.tree.status()
    assert (status.size, status.unsequenced, status.rejected, status.lag) == (2, 1, 1, 0)
    (finding,) = verify(cluster, database, one.settings).findings
    assert (finding.check, finding.entry_id) == ("signature", forged)


def test_a_forged_leaf_is_never_signed(cluster, database, one, forger):
    one.append()
    one.tree.catch_up()
    forged = forger.record(GATEWAY, "test", {})
    with one.log.database.connection() as connection:
        leaf = Leaf(id_of(forged), "test", hash_leaf(forged.header.encode()))
        append_leaves(connection, read_frontier(connection, 1), [leaf])
    status = one.tree.status()
    assert "position 1 is invalid" in status.halted
    assert status.checkpoint_size == 1
    assert verify(cluster, database, one.settings).findings[0].entry_id == id_of(forged)

    with unguarded(cluster.url(database)) as connection:
        connection.execute("delete from leaves where position = 1")
    assert one.tree.status().halted is None


def test_leaves_committed_but_not_published_are_published_by_another(one, other, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(one.tree.store, "publish", fail)
    one.append(3)
    with pytest.raises(Unavailable, match="No space left"):
        one.tree.catch_up()
    assert one.tree._lag() > 0
    other.append(2)
    other.tree.catch_up()
    assert list(other.tree.store.starts(range(10))) == [0, 3]
    assert one.tree.status().checkpoint_size == 5


def test_of_two_databases_on_one_store_only_one_goes_on(cluster, tmp_path, databases, monkeypatch):
    with (
        replica(cluster, tmp_path, databases()) as winner,
        replica(cluster, tmp_path, databases()) as loser,
    ):
        winner.append(2)
        loser.append(2)
        publish = loser.tree.store.publish
        monkeypatch.setattr(
            loser.tree.store, "publish", lambda *batch: (winner.tree.catch_up(), publish(*batch))
        )
        with pytest.raises(Unavailable, match="not the one published"):
            loser.tree.catch_up()
        assert len(list(tmp_path.rglob("*.checkpoint"))) == 1
        assert winner.tree.status().halted is None


def test_rotation_reaches_running_replicas_and_orphans_nothing(cluster, database, one, other):
    (old,) = one.log.secrets.trusted
    receipts = one.append()
    one.tree.catch_up()
    note = one.tree.checkpoint().note
    prepared = rotate_key(one.log, GATEWAY, prepare=True)
    assert one.log.secrets.signer.verifier.id == old.id
    rotation = rotate_key(one.log, GATEWAY)
    assert rotation.key == prepared.key
    assert verify_receipt(rotation.receipt, [old]).kind == "log.key_rotated"

    receipts += one.append() + other.append()
    other.tree.sequencer.poll()
    receipts += other.append()
    assert [r.signature[:4] == old.id for r in receipts] == [True, False, True, False]
    assert other.tree.status().unsequenced == 0
    kept = {"receipts": receipts, "checkpoints": [note], "all_signatures": True}
    assert verify(cluster, database, one.settings, **kept).findings == []


def test_a_gateway_does_not_start_without_a_store(one, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="GATEWAY_CHECKPOINTS_DIR"):
        Tree(one.log, one.settings.model_copy(update={"checkpoints_dir": tmp_path / "file/store"}))


def test_the_newest_checkpoint_is_found_across_shelves(tmp_path):
    key, store = SigningKey("log"), CheckpointStore(tmp_path / "store")
    assert store.newest([key.verifier]) is None
    starts = [0, 999, 1000, 1_000_005, 2_000_000_000]
    for start in starts:
        checkpoint = Checkpoint("log", start + 1, bytes(32))
        store.publish(sign_checkpoint(checkpoint, key), checkpoint, [Leaf(uuid4(), "x", bytes(32))])
    (tmp_path / "store/002/000/001").mkdir()
    assert store.newest([key.verifier]).start == starts[-1]
    assert store.last_start(1_000_004) == 1000
    assert list(store.starts(range(999, 1_000_006))) == starts[1:4]
    with pytest.raises(InvalidProof, match="not trusted"):
        store.newest([SigningKey("log").verifier])


CHANGES = [
    "update entries set route = 'x'",
    "delete from entries",
    "truncate entries",
    "update payloads set body = ''",
    "truncate payloads",
    "update leaves set position = position + 10",
    "delete from leaves",
    "truncate leaves",
    "delete from losses",
]
SERVING_ONLY = [
    "delete from payloads",
    "delete from unsequenced",
    "insert into leaves values (9, gen_random_uuid(), '')",
    "insert into erased_payloads values (gen_random_uuid(), gen_random_uuid())",
    "alter table entries disable trigger append_only",
    "set session_replication_role = replica",
    "drop table leaves",
]


def test_the_log_is_closed_to_changes(cluster, database, one, subtests):
    one.append(2)
    one.tree.catch_up()
    attempts = {
        "serving": CHANGES + SERVING_ONLY,
        "auditing": [
            *CHANGES,
            *SERVING_ONLY,
            "select append_leaves(2, '{}', '{}')",
            "insert into entries select * from entries",
        ],
        None: [f"set session_replication_role = replica; {change}" for change in CHANGES],
    }
    for role, statements in attempts.items():
        with psycopg.connect(cluster.url(database, role), autocommit=True) as connection:
            for statement in statements:
                with subtests.test(statement, role=role), pytest.raises(InsufficientPrivilege):
                    connection.execute(statement)
    with pytest.raises(Unavailable, match="CheckViolation"), one.log.database.connection() as c:
        c.execute("select append_leaves(1, '{}', '{}')")


@pytest.mark.parametrize(("configured", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_appends_never_commit_asynchronously(cluster, database, one, configured, used):
    with psycopg.connect(cluster.url(database, "serving"), autocommit=True) as connection:
        connection.execute(f"set synchronous_commit = {configured}")
        for write in (
            lambda: one.log.append(connection, GATEWAY, "test", {}),
            lambda: append_leaves(connection, read_frontier(connection, 0), []),
        ):
            with connection.transaction():
                write()
                assert connection.execute("show synchronous_commit").fetchone() == (used,)
