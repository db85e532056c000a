"""Reading and replaying traces."""

from contextlib import contextmanager
from uuid import uuid4

import numpy as np
import pytest
from msgspec.structs import replace

from gateway.evidence import decisions
from gateway.inference.embedders import Embedder
from gateway.policy.schema import Policy
from gateway.privacy.rules import Scrubbing
from gateway.retrieval import dense, gate, search
from ops import replay as mixed
from tests.support.model_server import PASSAGE, ModelServer
from tests.support.sample import COMPLIANCE, DOCUMENTS


@pytest.fixture
def embedding_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def overrides(embedding_server):
    return {"embedder_url": embedding_server.url}


def outcomes(replay):
    return {check["name"]: check["outcome"] for check in replay["checks"]}


def test_promise_5_mixed_traces_reproduce_after_corpus_and_policy_change(gateway, generator):
    report = mixed.run(gateway, generator, traces=30, documents=24)
    assert report["routes"].keys() == {"first_pass", "expanded", "fallback"}
    assert (report["verdicts"], report["checks_not_passed"]) == ({"reproduced": 30}, {})


def test_promise_5_traces_outlive_their_embedder_until_a_purge(desk, generator, embedding_server):
    gateway, served = desk.gateway, {"embedder": {"kind": "openai", "model": "stand-in"}}
    local = desk.ask(expand="always")
    desk.post("collections/docs/reembedding", **served)
    while gateway.services.reembedding.step(1) != "finished":
        pass
    remote = desk.ask(expand="always", filter={"type": "eq", "key": "pages", "value": 3})
    assert desk.read(remote)["embedder"]["spec"]["model"] == "stand-in"
    assert desk.post(f"traces/{local}/compare")["changed"] == ["corpus", "embedder"]
    generator.stop()
    assert [outcomes(desk.replay(id_))["vectors"] for id_ in (local, remote)] == ["passed"] * 2

    embedding_server.embed = lambda text: [1.0] * 16
    assert outcomes(desk.replay(remote))["vectors"] == "skipped"
    embedding_server.stop()
    assert desk.verdicts(local, remote) == ["reproduced"] * 2

    desk.post("collections/docs/purges", document="leave", reason="court order")
    assert desk.verdicts(local, remote) == ["erased", "reproduced"]
    assert [r["withheld"] for r in desk.read(local)["results"] if not r["text"]] == ["erased"]
    desk.tamper("delete from chunks where id = 2")
    desk.tamper("insert into purged_chunks select 1, 2, entry_id from purged_chunks limit 1")
    assert desk.verdicts(local, remote) == ["tampered"] * 2


def test_a_trace_shows_what_was_served_to_those_who_may_see_it_now(desk):
    gateway = desk.gateway
    mixed.activate(gateway, Policy(scrubbing=Scrubbing(deny=("Project Falcon",))))
    trace_id = desk.ask("cash deposits, asks jo@example.com", COMPLIANCE, "always", k=3)
    served = desk.reply["results"]
    insider, outsider = desk.auditor(groups=("compliance",)), desk.auditor()

    trace = desk.read(trace_id, insider)
    assert (trace["status"], trace["results"]) == ("intact", served)
    assert (trace["user"], trace["app"]["name"], trace["route"]) == ("u-2", "test", "expanded")
    assert trace["query"] == "cash deposits, asks <EMAIL_ADDRESS>"
    assert [passage["text"] for passage in trace["hypotheticals"]] == [PASSAGE] * 2
    assert (len(trace["passes"]), trace["receipt"]) == (2, desk.reply["receipt"])
    assert "Falcon" not in str(trace)
    assert desk.read(trace_id)["policy"]["settings"]["scrubbing"]["deny"] == ["Project Falcon"]

    hidden = desk.read(trace_id, outsider)
    assert [r.get("withheld") for r in hidden["results"]].count("restricted") == 1
    assert not any(word in str(hidden) for word in ("monitoring", "structuring"))
    assert desk.replay(trace_id, outsider) == desk.replay(trace_id, insider)

    gateway.load([DOCUMENTS[-1] | {"groups": ["board"]}])
    assert "structuring" not in str(desk.read(trace_id, insider))
    assert desk.read(trace_id, desk.auditor(all_documents=True))["results"] == served
    elsewhere = desk.auditor(collections=("other",))
    assert elsewhere.get(f"/v1/traces/{trace_id}").status_code == 403
    assert desk.http.get(f"/v1/traces/{uuid4()}").status_code == 404

    reads = desk.post("entries/search", about=trace_id)["entries"]
    assert sorted(e["kind"] for e in reads) == ["trace.read"] * 5 + ["trace.replayed"] * 2
    assert desk.http.get(f"/v1/traces/{reads[0]['id']}").status_code == 404
    assert "Withheld: restricted" in desk.run("show", trace_id)
    assert "Verdict: reproduced" in desk.run("replay", trace_id)


def edit(column, old, new):
    text = f"convert_from({column}, 'utf8')"
    return f"{column} = convert_to(replace({text}, '{old}', '{new}'), 'utf8')"


TAMPERING = [
    ("entries", f"update entries set {edit('header', '[2,1]', '[2,0]')}", "signature"),
    ("entries", "delete from entries where kind = 'retrieval'", "signature"),
    ("payloads", f"update payloads set {edit('body', 'thirty', 'ninety')}", "payload"),
    ("payloads", "delete from payloads where query_hash is not null", "payload"),
    ("policies", "update policies set body = replace(body, 'Passage:', 'Answer:')", "policy"),
    ("revisions", "update revisions set term_count = term_count + 1", "corpus"),
    ("chunks", "update chunks set text = replace(text, '30', '90')", "served"),
    ("spans", "update spans set valid_from = valid_from - 1", "served"),
    ("chunks", "update chunks set text = replace(text, '25 days', '2 days')", "chunks"),
    ("chunks", "update chunks set terms = terms || ' claim' where id = 6", "scores"),
    (
        "vectors",
        "update vectors set vector = (select vector from vectors where chunk_id = 1) "
        "where chunk_id = 6",
        "scores",
    ),
]  # fmt: skip


@contextmanager
def restoring(desk, table):
    """Afterwards, put back the rows that the table had, and keep those added since."""
    key = {"entries": "id", "payloads": "entry_id"}.get(table)
    changed = f"where {key} in (select {key} from kept)" if key else ""
    quietly = "set session_replication_role = replica; alter table entries disable trigger queue"
    desk.sql(f"create table kept as select * from {table}")
    try:
        yield
    finally:
        desk.tamper(
            f"""{quietly}; delete from {table} {changed};
            insert into {table} overriding system value select * from kept; drop table kept;
            alter table entries enable always trigger queue"""
        )


def test_whatever_contradicts_the_signed_record_is_tampered(desk, subtests):
    trace_id = desk.ask(expand="always", k=1)
    assert desk.verdicts(trace_id) == ["reproduced"]
    for table, statement, check in TAMPERING:
        with subtests.test(statement), restoring(desk, table):
            desk.tamper(statement)
            replay = desk.replay(trace_id)
            assert (replay["verdict"], outcomes(replay)[check]) == ("tampered", "tampered")
            assert not any(word in str(desk.read(trace_id)) for word in ("ninety", "90 days"))
    assert desk.verdicts(trace_id) == ["reproduced"]

    with restoring(desk, "chunks"):
        desk.tamper("update chunks set text = replace(text, '30', '90')")
        misled = desk.ask()
        assert desk.verdicts(misled) == ["tampered"]
    assert desk.run("replay", misled, "--json", status=1)["verdict"] == "tampered"
    assert f"{misled} tampered" in desk.run("replay", "--all", status=1)
    assert desk.http.post("/v1/bundles", json={"trace_ids": [misled]}).status_code == 409

    # An erasure that no entry vouches for.
    desk.tamper(
        f"""set session_replication_role = replica;
        delete from payloads where entry_id = '{trace_id}';
        insert into erased_payloads select '{trace_id}', entry_id from collections"""
    )
    assert desk.verdicts(trace_id) == ["tampered"]
    desk.tamper("update leaves set entry_id = %s where entry_id = %s", [uuid4(), trace_id])
    assert outcomes(desk.replay(trace_id))["proof"] == "tampered"


def test_a_faithful_record_of_a_wrong_computation_has_diverged(desk, monkeypatch, subtests):
    embed, decide = Embedder.embed, gate.decide
    faults = {
        "mean": (search, "mean_vector", lambda query, *_: query),
        "order": (search, "rank", lambda *given: decisions.rank(*given)[::-1]),
        "gate": (gate, "decide", lambda *given: replace(decide(*given), reason="short_query")),
        "signals": (
            gate,
            "read_signals",
            lambda _, cosines, __: gate.Signals(max(cosines), 0, True),
        ),
        "vectors": (Embedder, "embed", lambda *given: np.roll(embed(*given), 1, axis=1)),
    }
    for check, fault in faults.items():
        with subtests.test(check):
            with monkeypatch.context() as patch:
                patch.setattr(*fault)
                trace_id = desk.ask(expand="always")
            replay = desk.replay(trace_id)
            assert (replay["verdict"], outcomes(replay)[check]) == ("diverged", "diverged")


def test_what_the_index_missed_is_reported_beside_the_verdict(desk, monkeypatch):
    exact = dense.exact
    with monkeypatch.context() as patch:
        patch.setattr(dense, "nearest", lambda *given: dict(list(exact(*given).items())[1:]))
        trace_id = desk.ask("holiday allowance", k=1)
    replay = desk.replay(trace_id)
    assert (replay["verdict"], replay["exact_search"]["changes_results"]) == ("reproduced", True)
    assert [miss["document_id"] for miss in replay["exact_search"]["missed"]] == ["leave"]
    (fate,) = desk.post(f"traces/{trace_id}/why", document_id="leave")["versions"]
    assert (fate["reason"], fate["passes"][0]["cosine_rank"]) == ("missed_by_index", 1)
    complete = desk.replay(desk.ask("holiday allowance", k=1))["exact_search"]
    assert complete == {"missed": [], "changes_results": False}
