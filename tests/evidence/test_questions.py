"""Why a document was or wasn't returned, and what the same request returns today."""

from gateway.policy.schema import Policy, Ranking
from ops.replay import activate
from tests.support.sample import DOCUMENTS

PATH = "/v1/collections/docs/documents"


def reasons(desk, trace_id, document, client=None):
    answer = desk.post(f"traces/{trace_id}/why", client, document_id=document)
    return [fate["reason"] for fate in answer["versions"]]


def test_why_this_user_got_the_old_policy_and_what_they_would_get_now(desk):
    gateway = desk.gateway
    trace_id = desk.ask(k=2)
    assert desk.post(f"traces/{trace_id}/compare")["differences"] == []
    late = {"version": "2b", "effective_from": "2025-03-01", "text": "Expense claims: 21 days."}
    gateway.load([DOCUMENTS[1] | late])

    expected = ["superseded", "returned", "not_yet_loaded", "not_yet_in_force"]
    assert reasons(desk, trace_id, "expenses") == expected
    assert "not loaded until revision 2" in desk.run("why", trace_id, "expenses", "--version", "2b")

    today = desk.run("compare", trace_id, "--json")
    assert (today["changed"], today["then"]["results"]) == (["corpus"], desk.reply["results"])
    assert (
        today["now"]["results"]
        == gateway.retrieve("deadline for expense claims", k=2, expand="never")["results"]
    )
    assert [(d["change"], d["version"], d["reason"]) for d in today["differences"]] == [
        ("removed", "2", "superseded"),
        ("added", "2b", "not_yet_loaded"),
    ]
    assert "superseded" in desk.run("compare", trace_id)
    dated = desk.post(f"traces/{desk.ask(as_of='2021-01-01')}/compare")
    assert (dated["now"]["as_of"], dated["differences"]) == ("2021-01-01", [])


def test_each_reason_for_leaving_a_document_out(desk):
    gateway, insider = desk.gateway, desk.auditor(all_documents=True)
    ended = {"effective_from": "2020-01-01", "effective_to": "2021-01-01"}
    gateway.load([{"id": "offer", "text": "A summer offer.", **ended}])
    gateway.load([DOCUMENTS[5] | {"text": "Employees accrue 27 days of leave."}])
    gateway.call("DELETE", f"{PATH}/errors")
    gateway.call("DELETE", f"{PATH}/expenses", version="1")

    plain = desk.ask(k=1)
    assert reasons(desk, plain, "offer") == ["expired"]
    assert reasons(desk, plain, "leave") == ["corrected", "outranked"]
    assert reasons(desk, plain, "errors") == ["withdrawn"]
    assert reasons(desk, plain, "expenses")[0] == "withdrawn"
    assert reasons(desk, plain, "monitoring", insider) == ["no_access"]
    filtered = desk.ask(filter={"type": "eq", "key": "department", "value": "finance"})
    assert reasons(desk, filtered, "overdrafts") == ["filtered"]
    assert reasons(desk, desk.ask(version="3"), "overdrafts") == ["other_version"]
    assert reasons(desk, desk.ask(min_similarity=0.5), "overdrafts") == ["below_min_similarity"]

    restricted, unknown = (
        desk.http.post(f"/v1/traces/{plain}/why", json={"document_id": name})
        for name in ("monitoring", "no-such-document")
    )
    assert (restricted.status_code, restricted.text) == (404, unknown.text)

    gateway.load([{"id": f"claim-{n}", "text": f"Expense claim deadline {n}"} for n in range(10)])
    activate(gateway, Policy(ranking=Ranking(depth=10)))
    assert reasons(desk, desk.ask(k=1), "overdrafts") == ["too_distant"]


def test_how_far_the_hypotheticals_moved_a_document(desk, generator):
    generator.reply = lambda _: ["An unarranged overdraft incurs interest and a monthly fee."]
    first = [r["document_id"] for r in desk.gateway.retrieve("days off", expand="never")["results"]]
    trace_id = desk.ask("days off", expand="always")
    second = [result["document_id"] for result in desk.reply["results"]]
    generator.stop()

    (fate,) = desk.post(f"traces/{trace_id}/why", document_id="overdrafts")["versions"]
    before, after = first.index("overdrafts") + 1, second.index("overdrafts") + 1
    assert [placing["rank"] for placing in fate["passes"]] == [before, after]
    assert fate["moved"] == before - after > 0

    desk.gateway.load([DOCUMENTS[3] | {"groups": ["retail"]}])
    today = desk.post(f"traces/{trace_id}/compare")
    assert today["now"]["route"] == "expanded"
    assert "overdraft" not in str(today).lower()
    seen = desk.post(f"traces/{trace_id}/compare", desk.auditor(groups=("retail",)))["differences"]
    assert [d["reason"] for d in seen if d["change"] == "removed"] == ["no_access"]
