"""No result without a record, no hypothetical or forbidden version, no outage by generator."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import psycopg
import pytest

from gateway.proofs.entries import Receipt, verify_receipt
from gateway.proofs.errors import InvalidProof
from tests.support.sample import COMPLIANCE, DOCUMENTS, STAFF

RETRIEVE = "/v1/collections/docs/retrieve"
EXPENSES = "how long do I have to submit expense claims"
VAGUE = "stuck paying for my own taxi"


@pytest.fixture
def overrides():
    return {"generator_deadline": 1.0, "threads": 2}


@pytest.fixture
def docs(gateway):
    gateway.load(DOCUMENTS)
    return gateway


def found(reply):
    return {(result["document_id"], result["version"]) for result in reply["results"]}


def test_a_reply_has_a_committed_entry_and_a_receipt_for_its_results(docs):
    reply = docs.retrieve(EXPENSES)
    stored = docs.sql("select header from entries where id = %s", [reply["trace_id"]])
    assert stored == [(reply["receipt"]["header"].encode(),)]

    receipt, keys = msgspec.convert(reply["receipt"], Receipt), docs.services.log.secrets.trusted
    assert str(verify_receipt(receipt, keys, reply["results"]).id) == reply["trace_id"]
    reply["results"][0]["text"] = "Claims may be late."
    with pytest.raises(InvalidProof):
        verify_receipt(receipt, keys, reply["results"])


def test_no_result_leaves_when_the_commit_fails(docs):
    # Deferred, so the insert succeeds and only the commit fails.
    docs.sql(
        """create constraint trigger broken after insert on payloads deferrable initially deferred
        for each row execute function refuse_change()"""
    )
    for expand in ("never", "always"):
        reply = docs.http.post(RETRIEVE, json={"query": EXPENSES, "expand": expand})
        assert reply.status_code == 503
        assert reply.headers["retry-after"] == "1"
        assert "Expense" not in reply.text
    docs.sql("drop trigger broken on payloads")
    assert docs.retrieve(EXPENSES)["results"]


def test_a_reply_waits_for_its_commit(docs):
    waiting = "select count(*) from pg_locks where not granted and relation = 'payloads'::regclass"
    with psycopg.connect(docs.superuser_url) as blocker, ThreadPoolExecutor() as pool:
        blocker.execute("lock payloads in share mode")
        pending = pool.submit(docs.retrieve, EXPENSES)
        while not pending.done() and docs.sql(waiting) == [(0,)]:
            pass
        assert not pending.done()
        blocker.rollback()
        assert pending.result()["results"]


def test_only_auditors_read_a_hypothetical(docs, generator):
    generator.reply = lambda _: ["Taxi fares are reimbursed under the zymurgy schedule."]
    app = docs.client(docs.new_key("app"))
    reply = app.post(RETRIEVE, json={"query": VAGUE, "expand": "always"})
    assert reply.json()["route"] == "expanded"
    assert "zymurgy" not in reply.text + str(reply.headers)

    path = f"/v1/traces/{reply.json()['trace_id']}"
    others = docs.client(docs.new_key("app", "editor", "operator", "admin"))
    assert others.get(path).status_code == 403
    assert "zymurgy" in docs.call("GET", path)["hypotheticals"][0]["text"]


@pytest.mark.parametrize("expand", ["never", "always"])
def test_only_what_is_in_force_and_permitted_comes_back_and_all_of_it(docs, expand):
    others = {(name, "2020-01-01") for name in ("overdrafts", "errors", "leave")}
    restricted = {("monitoring", "2020-01-01")}

    def ask(query=EXPENSES, **options):
        return found(docs.retrieve(query, expand=expand, **options))

    assert ask() == others | {("expenses", "2")}
    assert ask(as_of="2023-12-31") == others | {("expenses", "1")}
    assert ask(as_of="2024-01-01") == others | {("expenses", "2")}
    assert ask(as_of="2999-01-01") == others | {("expenses", "3")}
    assert ask(as_of="2019-12-31") == set()
    assert ask(version="1") == {("expenses", "1")}
    assert ask("structuring alert", on_behalf_of=STAFF) == others | {("expenses", "2")}
    assert ask(on_behalf_of=COMPLIANCE) == others | restricted | {("expenses", "2")}
    retail = {"type": "eq", "key": "department", "value": "retail"}
    assert ask(filter=retail, k=1) == {("overdrafts", "2020-01-01")}


@pytest.mark.parametrize("overrides", [{"generator_deadline": 60.0}])
def test_a_restriction_made_during_generation_applies_to_the_reply(docs, generator):
    [overdrafts] = (document for document in DOCUMENTS if document["id"] == "overdrafts")

    def restrict_then_answer(_prompt):
        docs.load([overdrafts | {"groups": ["compliance"]}])
        return ["Overdraft fees apply."]

    generator.reply = restrict_then_answer
    reply = docs.retrieve("overdraft fees", expand="always")
    assert (reply["revision"], len(reply["results"])) == (2, 3)
    assert "overdrafts" not in dict(found(reply))
    replayed = docs.call("POST", f"/v1/traces/{reply['trace_id']}/replay", {})
    assert replayed["verdict"] == "reproduced"


def test_a_failing_generator_costs_the_expansion_and_nothing_else(docs, generator):
    first_pass = docs.retrieve(VAGUE, expand="never")["results"]

    def falls_back():
        reply = docs.retrieve(VAGUE, expand="always")
        assert (reply["route"], reply["results"]) == ("fallback", first_pass)
        return docs.call("GET", f"/v1/traces/{reply['trace_id']}")

    generator.reply = lambda _: ["", "I'm sorry, but I can't help with that."]
    trace = falls_back()
    assert trace["generation"]["failure"] == "unusable"
    assert [passage["dropped"] for passage in trace["hypotheticals"]] == ["empty", "refusal"]

    generator.fault = "stall"
    assert falls_back()["generation"]["failure"] == "deadline"
    generator.wait_for(lambda: generator.disconnects)

    for generator.fault in ("garbage", "endless", 500):
        assert falls_back()["generation"]["failure"]

    generator.stop()
    assert {falls_back()["generation"]["failure"] for _ in range(6)} >= {"circuit_open"}


@pytest.mark.parametrize("overrides", [{"generator_deadline": 300.0, "threads": 1}])
def test_requests_waiting_on_the_generator_hold_up_no_other(docs, generator):
    generator.fault = "stall"
    with ThreadPoolExecutor(6) as pool:
        waiting = [pool.submit(docs.retrieve, f"{VAGUE} {n}", expand="always") for n in range(6)]
        generator.wait_for(lambda: generator.stalled == 6, timeout=120)
        assert docs.retrieve(EXPENSES)["route"] == "first_pass"
        assert not any(request.done() for request in waiting)
        generator.fault = None
    assert {request.result()["route"] for request in waiting} == {"expanded"}
