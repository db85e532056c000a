"""A superuser changes a copy of one real log; `verify` must name the entry that was touched."""

import shutil
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID, uuid4

import msgspec
import psycopg
import pytest

from gateway.audit.log import GATEWAY, new_entry_id
from gateway.core.errors import InvalidInput
from gateway.evidence.erasure import Subject
from gateway.evidence.holds import HOLDS
from gateway.evidence.verifier.tables import FACTS
from gateway.proofs.checkpoints import parse_checkpoint, sign_checkpoint
from gateway.proofs.keys import SigningKey
from gateway.proofs.merkle import Frontier, hash_leaf
from gateway.server import local_access
from tests.audit.logs import id_of, replica, unguarded, verify
from tests.support.gateways import running_gateway
from tests.support.model_server import ModelServer
from tests.support.sample import DOCUMENTS, STAFF


def swap(column, old, new):
    edited = f"regexp_replace(convert_from({column}, 'UTF8'), '{old}', '{new}')"
    return f"{column} = convert_to({edited}, 'UTF8')"


EDIT_SCORE = "update entries set " + swap("header", r",[\d.]+\]", ",0.123]")
DELETE_ENTRY = """
    delete from entries where id = %({0})s; delete from payloads where entry_id = %({0})s;
"""
COPY_KEY = """
    insert into keys select 'aaaaaaaaaaaa', name, sha256('mine'), roles, collections, groups,
        assert_users, true, rate_limit, expires, %({})s from keys limit 1
"""

# What is done, then the entry and the check that the first finding must name.
TAMPERINGS = {
    "score in a header": (f"{EDIT_SCORE} where id = %(closed)s", "closed", "entry"),
    "score in a payload": (
        f"""update payloads set {swap("body", '"dense":.', '"dense":[0.9,')}
        where entry_id = %(closed)s""",
        "closed",
        "payload",
    ),
    "hypothetical": (
        f"update payloads set {swap('body', 'thirty', 'ninety')} where entry_id = %(expanded)s",
        "expanded",
        "payload",
    ),
    "chunk text": (
        "update chunks set text = text || '!' where entry_id = %(load)s",
        "load",
        "table",
    ),
    "vector": (
        """update vectors set vector = vector + vector where entry_id = %(load)s""",
        "load",
        "table",
    ),
    "effective date": (
        "update versions set effective_from = '2019-01-01' where entry_id = %(load)s",
        "load",
        "table",
    ),
    "date in force": (
        "update spans set valid_from = '-infinity' where entry_id = %(load)s",
        "load",
        "table",
    ),
    "groups": ("update spans set groups = null where entry_id = %(load)s", "load", "table"),
    "span ended by no entry": ("update spans set ended = 9 where ended is null", None, "table"),
    "withdrawal undone": (
        "update spans set ended = null where ended_entry_id = %(withdrawal)s",
        "withdrawal",
        "table",
    ),
    "deleted chunk": ("delete from chunks where entry_id = %(load)s", "load", "table"),
    "deleted postings": ("delete from postings where term = 'deposit'", "load", "table"),
    "term frequency": (
        "update postings set records = set_byte(records, 4, 9) where term = 'deposit'",
        "load",
        "table",
    ),
    "policy": ("update policies set body = replace(body, 'false', 'true')", "collection", "table"),
    **{
        f"lookup column {column}": (
            f"update {table} set {column} = {value} where {key} = %(closed)s",
            "closed",
            "lookup",
        )
        for table, key, values in (
            ("entries", "id", {"kind": "'x'", "time": "'infinity'", "key_id": "'x'"}),
            ("entries", "id", {"collection_id": "9", "route": "null", "chunk_ids": "'{99}'"}),
            (
                "payloads",
                "entry_id",
                {"user_hash": "null", "query_hash": "''", "about": "entry_id"},
            ),
        )
        for column, value in values.items()
    },
    "key under an invented entry": (COPY_KEY.format("invented"), "invented", "table"),
    "key under a trace": (COPY_KEY.format("closed"), "closed", "table"),
    "key under another key's entry": (COPY_KEY.format("key"), "key", "table"),
    "deleted hold": ("delete from holds", "hold", "table"),
    "erasure undone": ("delete from erased_payloads", "erased", "payload"),
    "purge undone": ("delete from purged_rows where fact = 'versions'", "purged", "table"),
    "deleted revocation": ("delete from key_revocations", "revocation", "table"),
    "deleted entry": (DELETE_ENTRY.format("closed"), "closed", "entry"),
    "deleted entry and leaf": (
        DELETE_ENTRY.format("closed") + "delete from leaves where entry_id = %(closed)s",
        "closed",
        "tree",
    ),
    "deleted payload": ("delete from payloads where entry_id = %(closed)s", "closed", "payload"),
    "deleted payload, called erased": (
        """delete from payloads where entry_id = %(closed)s;
        insert into erased_payloads values (%(closed)s, %(closed)s)""",
        "closed",
        "table",
    ),
    "deleted entry, called lost": (
        DELETE_ENTRY.format("closed")
        + "insert into losses select position, position, entry_id from leaves "
        "where entry_id = %(closed)s",
        "closed",
        "table",
    ),
    "cut-off tail": (
        DELETE_ENTRY.format("last") + "delete from leaves where entry_id = %(last)s",
        "last",
        "tree",
    ),
    "reordered entries": (
        """update leaves set position = -position where entry_id in (%(closed)s, %(expanded)s);
        update leaves
        set position = position - (select sum(position) from leaves where position < 0)
        where position < 0""",
        "closed",
        "tree",
    ),
    "stored subtree hash": (
        "update leaves set hashes = hashes || 'x' where entry_id = %(closed)s",
        "closed",
        "tree",
    ),
    "forged entry": (
        """insert into entries select %(invented)s, convert_to(
            replace(convert_from(header, 'UTF8'), id::text, %(invented)s::text), 'UTF8'
        ), signature, kind, time, key_id from entries where id = %(closed)s""",
        "invented",
        "signature",
    ),
    "genuine entry under a second id": (
        """insert into entries select %(invented)s, header, signature, kind, time, key_id
        from entries where id = %(closed)s""",
        "invented",
        "signature",
    ),
    "entry taken off the queue": ("delete from unsequenced", "waiting", "entry"),
    "queued entry deleted": (DELETE_ENTRY.format("waiting"), "waiting", "entry"),
}


@pytest.fixture(scope="module")
def original(cluster, shared_models, tmp_path_factory):
    """A stopped gateway's log, whose last entry still waits for its position."""
    database, home = cluster.create_database(), tmp_path_factory.mktemp("original")
    with ModelServer() as generator:
        settings = cluster.install(home, database, generator_url=(generator.url,))
        with running_gateway(settings, cluster.url(database)) as gateway:
            ids, early = _use(gateway)
    with replica(cluster, home, database) as log:
        ids["last"] = id_of(log.append()[0])
        log.tree.catch_up()
        note, (waiting,) = log.tree.checkpoint().note, log.append()
    ids |= {"waiting": id_of(waiting), "invented": uuid4(), None: None}
    yield SimpleNamespace(
        database=database, settings=settings, ids=ids, early=early, note=note, waiting=waiting
    )
    cluster.drop_database(database)


def _use(gateway):
    def newest(table, column="entry_id"):
        query = f"select {column} from {table} where {column} is not null order by 1 desc limit 1"
        return gateway.sql(query)[0][0]

    gateway.load(DOCUMENTS[:4])
    gateway.load(DOCUMENTS[-1:])
    ids = {"load": newest("chunks"), "collection": newest("collections")}
    gateway.call("DELETE", "/v1/collections/docs/documents/overdrafts")
    gateway.services.keys.revoke(GATEWAY, gateway.new_key("app").split("_")[1])
    ids["withdrawal"] = newest("spans", "ended_entry_id")
    ids |= {"key": newest("keys"), "revocation": newest("key_revocations")}

    gateway.load(DOCUMENTS[4:5])
    ids["purged"] = newest("chunks")
    gateway.call("POST", "/v1/collections/docs/purges", {"document": "errors", "reason": "test"})
    ids["erased"] = UUID(gateway.retrieve("cash", expand="never")["trace_id"])
    admin = local_access().caller
    gateway.services.erasure.erase(admin, Subject(trace_id=ids["erased"]))
    ids["hold"] = hold = new_entry_id()
    with gateway.services.database.transaction() as connection:
        connection.execute("insert into holds (entry_id, by_user) values (%s, false)", [hold])
        gateway.services.log.append(
            connection, admin, "hold.placed", {}, entry_id=hold, facts=[HOLDS]
        )
    gateway.services.tree.catch_up()
    early = gateway.services.tree.checkpoint().note
    for name, expand in (("closed", "never"), ("expanded", "always")):
        reply = gateway.retrieve("claiming expenses", expand=expand, on_behalf_of=STAFF)
        ids[name] = UUID(reply["trace_id"])
    return ids, early


@pytest.fixture
def tampered(cluster, databases, original):
    """Run statements on a copy of the log; returns a function that verifies that copy."""

    def tamper(statements, rebuild=False):
        database = databases(original.database)
        with unguarded(cluster.url(database)) as connection:
            connection.execute(statements, original.ids)
            if rebuild:
                _rebuild_tree(connection)
        return lambda **options: verify(cluster, database, original.settings, **options)

    return tamper


def _rebuild_tree(connection):
    query = "select id, header from leaves join entries on id = entry_id order by position"
    rows, frontier = connection.execute(query).fetchall(), Frontier()
    connection.execute("truncate leaves")
    for position, (entry_id, header) in enumerate(rows):
        row = [position, entry_id, frontier.append(hash_leaf(header))]
        connection.execute("insert into leaves values (%s, %s, %s)", row)


def test_the_untouched_log_verifies(cluster, original):
    kept = {"checkpoints": [original.early, original.note], "receipts": [original.waiting]}
    report = verify(cluster, original.database, original.settings, all_signatures=True, **kept)
    assert (report.ok, report.findings, report.checkpoint) == (True, [], original.note)
    assert (report.entries, report.uncovered) == (report.size + 1, 1)
    assert report.erased == 1


@pytest.mark.parametrize("name", TAMPERINGS)
def test_tampering_is_caught_at_its_entry(tampered, original, name):
    statements, entry, check = TAMPERINGS[name]
    report = tampered(statements)()
    assert not report.ok
    assert (report.findings[0].entry_id, report.findings[0].check) == (original.ids[entry], check)


@pytest.mark.parametrize(
    ("statements", "store"),
    [
        (f"{EDIT_SCORE} where id = %(closed)s", True),
        (f"{EDIT_SCORE} where id = %(closed)s", False),
        (DELETE_ENTRY.format("closed"), True),
    ],
    ids=["edited", "edited, without the store", "deleted"],
)
def test_a_consistently_rebuilt_tree_is_caught(tampered, original, statements, store):
    check = tampered(statements, rebuild=True)
    for since in (None, original.early, original.note):
        first = check(store=store, checkpoints=[original.note], since=since).findings[0]
        assert (first.entry_id, first.check) == (original.ids["closed"], "tree")


def test_a_kept_checkpoint_alone_shows_a_cut_off_tail(tampered, original):
    check = tampered(TAMPERINGS["cut-off tail"][0])
    assert check(store=False, checkpoints=[original.early]).ok
    (finding,) = check(store=False, checkpoints=[original.note]).findings
    assert finding.position == parse_checkpoint(original.note).size - 1


def test_only_its_receipt_shows_an_entry_removed_before_it_was_sequenced(tampered, original):
    check = tampered(DELETE_ENTRY.format("waiting") + "delete from unsequenced")
    assert check().ok
    (finding,) = check(receipts=[original.waiting]).findings
    assert (finding.check, finding.entry_id) == ("receipt", original.ids["waiting"])


def test_a_covered_signature_is_checked_on_request(tampered, original):
    check = tampered("update entries set signature = signature || 'x' where id = %(closed)s")
    (finding,) = check(all_signatures=True).findings
    assert finding.entry_id == original.ids["closed"]


def test_since_reads_only_the_later_entries(tampered, original):
    check = tampered("delete from payloads where entry_id in (%(key)s, %(expanded)s)")
    report = check(since=original.early)
    assert report.start == parse_checkpoint(original.early).size
    assert [finding.entry_id for finding in report.findings] == [original.ids["expanded"]]
    assert check(since=original.note, checkpoints=[original.early]).ok


@pytest.mark.parametrize("damage", ["edited", "deleted", "emptied"])
def test_a_damaged_store_is_a_finding(cluster, original, tmp_path, damage):
    store = shutil.copytree(original.settings.checkpoints, tmp_path / "store")
    paths = sorted(store.rglob("*.checkpoint"))
    if damage == "edited":
        paths[0].write_text(paths[0].read_text().replace("\n", "\n1", 1))
    for path in {"edited": [], "deleted": paths[:1], "emptied": paths}[damage]:
        path.unlink()
    settings = original.settings.model_copy(update={"checkpoints_dir": store})
    assert [f.check for f in verify(cluster, original.database, settings).findings] == [
        "checkpoint"
    ]


def test_what_the_auditor_kept_must_be_genuine(cluster, original):
    checkpoint = parse_checkpoint(original.note)
    forged = sign_checkpoint(checkpoint, SigningKey(checkpoint.origin))
    edited = msgspec.structs.replace(original.waiting, header="{}")
    for kept in ({"checkpoints": [forged]}, {"since": ""}, {"receipts": [edited]}):
        with pytest.raises(InvalidInput, match="not one of this log's"):
            verify(cluster, original.database, original.settings, **kept)


def test_every_table_that_names_entries_is_verified_and_specified(cluster, original):
    with psycopg.connect(cluster.url(original.database)) as connection:
        tables = connection.execute(
            """select relname from pg_class c join pg_attribute on attrelid = c.oid
            where attname = 'entry_id' and relkind in ('r', 'p') and not relispartition"""
        ).fetchall()
    assert {name for (name,) in tables} - set(FACTS) == {"payloads", "leaves", "unsequenced"}
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text()
    assert [f.name for f in FACTS.values() if f"| `{f.name}` | `{f.columns}`" not in manual] == []
