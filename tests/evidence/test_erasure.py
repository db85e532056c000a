"""Erasure, retention and legal holds."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import server
from gateway.audit.log import GATEWAY
from gateway.core.errors import Unavailable
from gateway.evidence import holds
from gateway.evidence.erasure import Erasure
from gateway.evidence.notices import Notices
from gateway.evidence.retention import plan_retention
from gateway.hosting import listen, serving_in_thread
from gateway.policy.schema import Policy
from gateway.retrieval.hypotheticals import Writer
from gateway.services import Services
from tests.evidence.desk import Desk
from tests.support.gateways import local_client, running_gateway

ERIN = {"user": "erin-4711", "groups": ["erins-team"]}


def stored(gateway):
    """Every row of every table, and every file outside the database, as bytes."""
    tables = gateway.sql("select tablename from pg_tables where schemaname = 'public'")
    rows = [row for (table,) in tables for row in gateway.sql(f"select * from {table}")]
    files = [path.read_bytes() for path in gateway.settings.home.rglob("*") if path.is_file()]
    cells = [v if isinstance(v, bytes) else str(v).encode() for row in rows for v in row]
    return b"\n".join(cells + files)


def later(days):
    return datetime.now(UTC) + timedelta(days=days)


def test_erasing_a_user_leaves_no_copy_and_a_log_that_verifies(desk, generator):
    gateway, services = desk.gateway, desk.gateway.services
    generator.reply = lambda _: ["A sabbatical lasts up to six months."]
    other = desk.ask()
    trace_id = desk.ask("unpaid sabbatical", ERIN, "always")
    desk.post(f"traces/{trace_id}/feedback", useful=[desk.reply["results"][0]["chunk_id"]])
    desk.read(trace_id)
    assert desk.find(user=ERIN["user"], question="unpaid sabbatical") == [trace_id]
    desk.http.post("/v1/bundles", json={"trace_ids": [trace_id]}).raise_for_status()
    hold = desk.post("holds", user=ERIN["user"], reason="Erin's claim")
    gateway.call("DELETE", f"/v1/holds/{hold['id']}")
    keyed_hash = services.log.secrets.keyed_hash
    hashes = [keyed_hash("user", ERIN["user"]), keyed_hash("query", "unpaid sabbatical")]
    marks = [b"erin-4711", b"erins-team", b"Erin's", b"sabbatical", *hashes]
    assert all(mark in stored(gateway) for mark in marks)

    replica = Writer(services.generator, services.scrubber, services.workers, 5)
    replica._cache["tenant", Policy().digest, "unpaid sabbatical"] = "held"
    named = {"user": ERIN["user"], "reference": "case/Erin-4711"}
    assert desk.http.post("/v1/erasures", json=named).status_code == 400
    desk.run("erase", "--user", ERIN["user"], input="n\n", status=1)
    outcome = desk.run("erase", "--user", ERIN["user"], "--reference", "DSR-7", "--yes", "--json")
    assert (outcome["erased"], outcome["held"]) == (5, 0)

    everything = stored(gateway)
    assert [mark for mark in marks if mark in everything] == []
    Erasure(services.log, gateway.settings, replica).watch()
    assert not replica._cache
    assert not desk.read(desk.ask("unpaid sabbatical", expand="always"))["generation"]["cached"]
    assert desk.verdicts(trace_id, other) == ["erased", "reproduced"]
    trace = desk.read(trace_id)
    assert (trace["status"], trace["query"], trace["user"]) == ("erased", None, None)
    assert [trace["erasure"]["entry_id"]] == outcome["entry_ids"]
    assert desk.find(user=ERIN["user"]) == []
    assert desk.http.post(f"/v1/traces/{trace_id}/compare", json={}).status_code == 409
    assert desk.post("erasures", trace_id=trace_id)["erased"] == 0
    assert desk.http.post("/v1/erasures", json={"trace_id": str(uuid4())}).status_code == 404

    services.log.record(GATEWAY, "test", "a slow copy", about=UUID(trace_id))
    assert services.erasure.expire().erased == 1
    assert b"a slow copy" not in stored(gateway)
    assert desk.findings() == []


def test_retention_spares_older_traces_and_holds_block_it_and_erasure(desk):
    erasure = desk.gateway.services.erasure
    before = desk.ask()
    assert erasure.expire(later(50_000)).erased == 0
    desk.run("retention", "--days", 365)
    yearly = desk.ask()
    assert "365 days" in desk.run("retention", "--days", 30)
    monthly, erins, single = desk.ask(), desk.ask(reader=ERIN), desk.ask()
    placed = [
        desk.run("holds", "place", "--reason", "Dispute", *terms).strip()
        for terms in (("--user", ERIN["user"], "--collection", "docs"), ("--trace", single))
    ]
    desk.post("holds", reason="Another period", until="2020-01-01T00:00:00Z")
    desk.read(single)

    assert erasure.expire(later(29)).erased == 0
    erasure.expire(later(31))
    assert desk.verdicts(before, yearly, monthly) == ["reproduced", "reproduced", "erased"]
    for subject in ({"user": ERIN["user"]}, {"trace_id": single}, {"user": "u-1"}):
        assert desk.http.post("/v1/erasures", json=subject).status_code == 409
    erasure.expire(later(366))
    assert desk.verdicts(before, yearly) == ["reproduced", "erased"]
    desk.run("erase", "--user", "u-1", "--skip-held", "--yes", status=1)
    assert desk.verdicts(before, erins, single) == ["erased", "reproduced", "reproduced"]
    assert ERIN["user"] in desk.run("holds", "list")

    for hold_id in placed:
        desk.run("holds", "release", hold_id)
    erasure.expire(later(31))
    assert desk.verdicts(erins, single) == ["erased"] * 2
    assert ERIN["user"] not in desk.run("holds", "list")
    assert desk.post("entries/search", kind="retention.set")["entries"][0]["record"] == {"days": 30}
    assert desk.findings() == []


@given(st.lists(st.none() | st.integers(1, 5), max_size=6))
def test_no_setting_shortens_the_retention_of_what_is_already_written(settings):
    dated = [(datetime(2030 + year, 1, 1, tzinfo=UTC), days) for year, days in enumerate(settings)]

    def kept(known, year):
        written = datetime(2030 + year, 6, 1, tzinfo=UTC)
        (days,) = (
            stretch.days
            for stretch in plan_retention(dated[:known]).schedule
            if (stretch.since or written) <= written <= (stretch.until or written)
        )
        return days or float("inf")

    assert kept(len(dated), -1) == float("inf")
    for year in range(len(dated)):
        for known in range(year + 1, len(dated) + 1):
            assert kept(known, year) == max(days or float("inf") for days in settings[year:known])


def test_an_erasure_waits_for_a_hold_that_is_being_placed(desk, monkeypatch):
    trace_id, inside, finish = desk.ask(), threading.Event(), threading.Event()
    read_holds = holds._read_holds

    def before_the_commit(*given):
        inside.set()
        finish.wait(30)
        return read_holds(*given)

    monkeypatch.setattr(holds, "_read_holds", before_the_commit)
    waiting = "select from pg_locks where locktype = 'advisory' and not granted and classid = %s"
    with ThreadPoolExecutor() as pool:
        pool.submit(desk.post, "holds", reason="Everything")
        assert inside.wait(30)
        erasing = pool.submit(desk.http.post, "/v1/erasures", json={"trace_id": trace_id})
        while not erasing.done() and not desk.sql(waiting, [int(holds.Lock.ERASURE)]):
            finish.wait(0.05)
        finish.set()
    assert (erasing.result().status_code, desk.verdicts(trace_id)) == (409, ["reproduced"])


def test_the_serving_role_deletes_payloads_only_with_an_entry_and_never_held_ones(desk, subtests):
    free, held = desk.ask(), desk.ask()
    hold = desk.post("holds", trace_id=held, reason="Dispute")["id"]
    (logged,) = desk.post("erasures", trace_id=desk.ask())["entry_ids"]
    ((key_entry,),) = desk.sql("select entry_id from keys")
    erase = "select erase_payloads('{}', '{{{}}}')".format
    refused = {
        erase(uuid4(), free): "only with a logged erasure",
        erase(logged, free): "an entry of its own",
        erase(uuid4(), held): "held, or not erasable",
        erase(uuid4(), hold): "held, or not erasable",
        erase(uuid4(), key_entry): "held, or not erasable",
        "delete from payloads": "permission denied",
        f"insert into erased_payloads values ('{free}', '{logged}')": "permission denied",
        "delete from holds": "permission denied",
        "update retention_settings set days = 1": "permission denied",
    }
    url = desk.gateway.settings.database_url.get_secret_value()
    with psycopg.connect(url, autocommit=True) as connection:
        for statement, message in refused.items():
            with subtests.test(statement), pytest.raises(psycopg.Error, match=message):
                connection.execute(statement)
    assert desk.verdicts(free, held) == ["reproduced"] * 2


def test_a_crash_after_the_notice_still_erases_and_a_forged_notice_does_not(desk, monkeypatch):
    trace_id, other, write = desk.ask(), desk.ask(), Notices.write

    def write_and_fail(*given):
        write(*given)
        raise Unavailable("the process died here")

    monkeypatch.setattr(Notices, "write", write_and_fail)
    assert desk.http.post("/v1/erasures", json={"trace_id": trace_id}).status_code == 503
    (notice,) = (desk.gateway.settings.checkpoints / "erasures").iterdir()
    notice.with_name("forged.json").write_text(notice.read_text().replace(trace_id, other))
    desk.gateway.services.erasure.finish()
    assert desk.verdicts(trace_id, other) == ["erased", "reproduced"]
    assert desk.findings() == []


def test_a_recovery_from_a_backup_erases_again(cluster, shared_models, tmp_path):
    def serving(database):
        return running_gateway(cluster.install(tmp_path, database), cluster.url(database))

    live = cluster.create_database()
    with serving(live) as gateway:
        desk = Desk(gateway)
        erins, other = desk.ask("unpaid sabbatical", ERIN), desk.ask()
    backup = cluster.create_database(live)
    with serving(live) as gateway:
        lost = gateway.retrieve("later", expand="never")["trace_id"]
        gateway.call("POST", "/v1/erasures", {"user": ERIN["user"]})

    services = Services(cluster.install(tmp_path, backup))
    local = server.local_access()
    with (
        serving_in_thread(server.create_app(services, local), listen("127.0.0.1", 0)) as url,
        local_client(url, headers={"authorization": f"Bearer {local.token}"}) as http,
    ):
        http.post("/v1/log/recoveries", json={"reason": "Disk failure"}).raise_for_status()
    with serving(backup) as gateway:
        assert not any(mark in stored(gateway) for mark in (b"erin-4711", b"sabbatical"))
        desk = Desk(gateway)
        assert desk.verdicts(erins, other) == ["erased", "reproduced"]
        assert "lost in a restore" in desk.http.get(f"/v1/traces/{lost}").text
        assert f'"id":"{lost}","lost"' in desk.run("feed")
        assert desk.findings() == []
    for database in (live, backup):
        cluster.drop_database(database)
