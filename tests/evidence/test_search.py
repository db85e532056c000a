"""Finding traces and entries, and taking them away as CSV or as a feed."""

import csv
import json
from base64 import b64decode

from gateway.evidence import listing, search
from gateway.proofs.entries import verify_header
from ops import log_fill, trace_search
from tests.support.sample import COMPLIANCE, DOCUMENTS

QUESTION = "can jo@example.com claim expenses"


def test_each_criterion_narrows_a_search_within_what_the_key_may_see(desk):
    gateway = desk.gateway
    gateway.load(DOCUMENTS[:2], "other")
    old = desk.ask(QUESTION, as_of="2021-01-01", k=1)
    cash = desk.ask("cash deposits", COMPLIANCE, "always", k=1)
    teller = gateway.client(gateway.new_key("app", name="teller"))
    other = desk.post("collections/other/retrieve", teller, query=QUESTION, as_of="2021-01-01")
    other, middle = other["trace_id"], desk.read(cash)["time"]
    gateway.call("DELETE", "/v1/collections/docs/documents/expenses", version="1")

    assert desk.find() == [other, cash, old]
    assert (desk.find(since=middle), desk.find(until=middle)) == ([other, cash], [old])
    assert desk.find(app="teller") == desk.find(collection="other") == [other]
    assert desk.find(user="u-2") == desk.find(route="expanded", collection="docs") == [cash]
    assert desk.find(question=QUESTION) == [other, old]
    assert desk.find(question=QUESTION.replace("jo@", "al@")) == []
    assert desk.find(collection="docs", document_id="expenses", version="1") == [old]
    assert desk.find(collection="docs", document_id="expenses", version="2") == []

    limited = desk.auditor(collections=("other",))
    assert desk.find(limited) == desk.find(limited, question=QUESTION) == [other]
    assert limited.post("/v1/traces/search", json={"collection": "docs"}).status_code == 403
    assert {e["collection"] for e in desk.post("entries/search", limited)["entries"]} == {"other"}
    assert limited.get("/v1/feed").status_code == 403
    restricted = {"collection": "docs", "document_id": "monitoring"}
    assert desk.find(desk.auditor(groups=("compliance",)), **restricted) == [cash]
    assert desk.http.post("/v1/traces/search", json=restricted).status_code == 404
    assert "monitoring" not in str(desk.post("traces/search"))

    gateway.call("GET", "/v1/collections/docs/chunks/6")
    fetches = [
        desk.post("entries/search", collection="docs", document_id=name)["entries"]
        for name in ("leave", "errors")
    ]
    assert [[entry["kind"] for entry in found] for found in fetches] == [["document.read"], []]

    assert old in desk.run("search", "--question", "-", "--user", "u-1", input=QUESTION + "\n")
    assert len(desk.run("search", "--on", middle[:10], "--json")["traces"]) >= 1
    assert not desk.sql("select from payloads where position('@example' in body) > 0")
    loads = desk.run("entries", "--kind", "corpus.loaded", "--limit", 1, "--json")
    rest = desk.post("entries/search", kind="corpus.loaded", after=loads["next"])
    assert [e["collection"] for e in loads["entries"] + rest["entries"]] == ["other", "docs"]
    for bad in ({"since": "0001-01-01T00:00:00+23:00"}, {"version": "1"}, {"user": "\x00"}):
        assert desk.http.post("/v1/traces/search", json=bad).status_code == 400


def test_pages_from_the_indexes_agree_with_a_plain_scan(gateway, monkeypatch):
    monkeypatch.setattr(search, "_COMMON_ONE_IN", 3)
    log_fill.make_patterns(gateway, documents=40, questions=6)
    log_fill.fill_log(gateway, 600, users=600)
    matches = [count for _, count, *_ in trace_search.measure(gateway, repeats=1, limit=4)]
    assert sum(count > 8 for count in matches) >= 10


def test_csv_holds_every_match_and_no_formula(desk, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_PAGE", 2)
    users = ["=1+1", " @SUM(A1)", 'a;"-2\n+3', "-", "张三"]
    traces = [desk.ask("+fees", {"user": user}) for user in users]
    desk.run("search", "--csv", tmp_path / "traces.csv")
    with (tmp_path / "traces.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))[::-1]
    assert [row["trace_id"] for row in rows] == traces
    assert [row["user"] for row in rows] == ["'=1+1", "' @SUM(A1)", "a;'\"-2\n'+3", "'-", "张三"]
    assert rows[0]["query"] == "'+fees"
    assert "overdrafts (version 2020-01-01, chunk 4)" in rows[0]["results"]
    assert "exists" in desk.run("search", "--csv", tmp_path / "traces.csv", status=1)


def test_the_feed_resumes_without_gap_or_repeat_and_holds_no_payload(desk, tmp_path):
    path, first = tmp_path / "feed.jsonl", desk.ask()
    desk.run("feed", "-o", path)
    path.write_bytes(path.read_bytes()[:-40])
    second = desk.ask()
    for _ in range(4):
        desk.run("feed", "-o", path)

    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [line["position"] for line in lines] == list(range(len(lines)))
    assert [(len(lines),)] == desk.sql("select count(*) from entries")
    assert [line["id"] for line in lines if line["entry"]["kind"] == "retrieval"] == [first, second]
    for line in lines:
        keys = desk.gateway.services.log.secrets.trusted
        header = verify_header(line["header"].encode(), b64decode(line["signature"]), keys)
        assert (str(header.id), json.loads(line["header"])) == (line["id"], line["entry"])
    assert not any(text in path.read_text() for text in ("u-1", "expense"))

    desk.tamper("delete from entries where id = %s", [first])
    assert "the entry is missing" in desk.run("feed", status=1)
    (tmp_path / "notes").write_text("Not a feed")
    desk.run("feed", "-o", tmp_path / "notes", status=1)
    assert (tmp_path / "notes").read_text() == "Not a feed"
