"""Evaluation and tuning against a real gateway, whose stand-in generator serves fixed passages."""

import json

import pytest
from click.testing import CliRunner

from gateway.cli import main
from gateway.policy.files import parse_policy, shipped_policy
from gateway.tuning import drafts
from gateway.tuning.metrics import score
from gateway.tuning.strategies import apply_strategy
from ops import relevance
from ops.relevance_sets import Bed
from tests.support.sample import COMPLIANCE, DOCUMENTS

PATH = "/v1/collections/docs"
EMAIL = "ann.lee@example.com"
ANSWERS = {
    "in the red": f"An unarranged overdraft incurs interest and a fee. Write to {EMAIL} today.",
    "the blue form": "Employees accrue paid annual leave each year.",
    "PAY-4012": "Expense claims must be submitted after a trip.",
}
QUERIES = [
    {"id": "<i>a", "query": f"{EMAIL} is in the red", "relevant": {"overdrafts": 1}},
    {"id": "b", "query": "payment for the blue form", "relevant": {"leave": 2, "expenses": 1}},
    {"id": "c", "query": "PAY-4012", "relevant": {"errors": 1}},
]


@pytest.fixture
def loaded(gateway, generator):
    generator.reply = lambda prompt: [text for cue, text in ANSWERS.items() if cue in prompt]
    gateway.load(DOCUMENTS)
    return gateway


def last_event(http, route="evaluations", **body):
    reply = http.post(f"{PATH}/{route}", json={"queries": QUERIES, **body})
    assert reply.is_success, reply.text
    return json.loads(reply.text.splitlines()[-1])


def command(gateway, *arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), env=gateway.environment())


def test_each_arm_scores_what_serving_its_policy_would(loaded, generator):
    report = last_event(loaded.http)["report"]
    assert not loaded.sql("select from entries where kind = 'retrieval'")
    assert sorted(request["seed"] for request in generator.requests) == [0] * 3 + [2] * 3 + [4] * 3
    assert len({tuple(arm["ndcg_by_query"]) for arm in report["arms"]}) > 2
    for arm in report["arms"]:
        Bed(loaded, generator, "docs").activate(
            apply_strategy(arm["name"], shipped_policy("default"))
        )
        replies = [loaded.retrieve(query["query"]) for query in QUERIES]
        for query, reply, ndcg in zip(QUERIES, replies, arm["ndcg_by_query"], strict=True):
            ranking = tuple(result["document_id"] for result in reply["results"])
            served = score([ranking], query["relevant"], 10)[ranking][0]
            assert served == pytest.approx(ndcg, abs=0.01), arm["name"]
        expanded = sum(reply["route"] == "expanded" for reply in replies)
        assert arm["expanded"] == pytest.approx(expanded / 3, abs=0.001)
        assert (arm["tokens"] > 0) == (expanded > 0)


def test_a_run_resumes_and_keeps_only_scrubbed_erasable_text(loaded, generator, monkeypatch):
    monkeypatch.setattr(drafts, "_PAUSES", (0,))
    study = {"arms": ["hyde-hybrid"], "seeds": 1}
    generator.fault = lambda body: 400 if "PAY-4012" in str(body) else None
    assert "the generator failed (rejected)" in last_event(loaded.http, **study)["error"]

    generator.fault, before = None, len(generator.requests)
    report = last_event(loaded.http, **study)["report"]
    assert len(generator.requests) == before + 1
    supplied = [query | {"passages": [f"Ask {EMAIL} about zebras."]} for query in QUERIES]
    assert last_event(loaded.http, **study, queries=supplied)["report"]
    assert (
        last_event(loaded.http, **study)["report"]["arms"][1]["ndcg"] == report["arms"][1]["ndcg"]
    )
    assert len(generator.requests) == before + 1

    stored = b"".join(body for (body,) in loaded.sql("select body from payloads")).decode()
    assert "zebras" in stored
    assert EMAIL not in stored + str(generator.requests)
    page = loaded.http.get(f"{PATH}/evaluations/{report['id']}/report.html").text
    assert "&lt;i&gt;a" in page
    assert page.count("<svg") == 3
    for text in ("in the red", "unarranged", "<i>", "<script", "://"):
        assert text not in page + json.dumps(report["arms"])

    last_event(loaded.http, **study, fresh=True)
    assert len(generator.requests) == before + 4
    loaded.call("POST", "/v1/erasures", {"user": "evaluation:docs"})
    assert not loaded.sql(
        "select from payloads join entries on id = entry_id where kind like 'evaluation.%'"
    )
    last_event(loaded.http, **study)
    assert len(generator.requests) == before + 7


def test_a_run_reveals_nothing_beyond_the_callers_reach(loaded):
    operator = loaded.client(loaded.new_key("operator"))

    def study(document):
        hidden = {"id": "m", "query": "cash deposits", "relevant": {document: 1}}
        listed = {"id": "l", "query": "leave or errors", "relevant": {"leave; errors": 1}}
        masked = {"id": "e", "query": EMAIL, "relevant": {"leave": 1}}
        return {"queries": [hidden, listed, masked], "arms": ["hybrid"]}

    restricted, absent = (
        last_event(operator, **study(name))["report"] for name in ("monitoring", "nowhere")
    )
    assert (
        restricted["arms"][0]["ndcg_by_query"] == absent["arms"][0]["ndcg_by_query"] == [0, 100, 0]
    )
    assert restricted["notes"] == absent["notes"]
    assert [note[:22] for note in absent["notes"]] == [
        "1 of 4 relevant docume",
        "The policy refuses 1 q",
    ]

    wider = last_event(loaded.http, **study("monitoring"), on_behalf_of=COMPLIANCE)["report"]
    assert wider["arms"][0]["ndcg_by_query"][0] == 100
    assert loaded.call("GET", f"{PATH}/evaluations/{wider['id']}") == wider
    assert operator.get(f"{PATH}/evaluations/{wider['id']}").status_code == 404
    listed = operator.get(f"{PATH}/evaluations").json()["reports"]
    assert [each["id"] for each in listed] == [absent["id"], restricted["id"]]

    unscrubbed = last_event(operator, **study("leave"), policy="scrubbing: {enabled: false}")
    assert parse_policy(unscrubbed["report"]["policy"]).scrubbing.enabled

    elsewhere = loaded.client(loaded.new_key("operator", collections=("other",)))
    unknown = [query | {"relevant": {"nowhere": 1}} for query in QUERIES]
    for http, body, status in (
        (loaded.client(loaded.new_key("app")), {}, 403),
        (elsewhere, {}, 403),
        (operator, {"on_behalf_of": COMPLIANCE}, 403),
        (operator, {"queries": QUERIES[:1]}, 400),
        (operator, {"queries": unknown}, 400),
        (operator, {"queries": [QUERIES[0] | {"passages": ["x"]}, QUERIES[1]]}, 400),
    ):
        reply = http.post(f"{PATH}/evaluations", json={"queries": QUERIES} | body)
        assert reply.status_code == status


def test_the_commands_with_labels_feedback_and_plain_traffic(loaded, generator, tmp_path):
    labels, policy = tmp_path / "labels.csv", tmp_path / "tuned.yaml"
    questions = [f"payment for the blue form, part {number}" for number in range(20)]
    labels.write_text("Question;Document\n" + "".join(f"{text};leave\n" for text in questions))
    tune = ["tune", "docs", "--reports", tmp_path, "-o", policy]

    done = command(loaded, *tune, labels, "--max-expanded", "60%")
    assert "Expansion is recommended" in done.stdout, done.output
    assert "10 of 20 queries" in done.stderr
    assert parse_policy(policy.read_text()).gate.calibrated
    (written,) = tmp_path.glob("docs-tuning-*.json")
    assert 0 < json.loads(written.read_text())["arms"][-1]["expanded"] <= 0.6
    assert ">oracle<" in written.with_suffix(".html").read_text()

    replies = [loaded.retrieve(question, expand="auto") for question in questions]
    done = command(loaded, *tune, "--max-expanded", "0.25", "--json")
    assert json.loads(done.stdout)["expanded"] == 0.25, done.output

    for reply in replies[:2]:
        useful = [r["chunk_id"] for r in reply["results"] if r["document_id"] == "leave"]
        loaded.call("POST", f"/v1/traces/{reply['trace_id']}/feedback", {"useful": useful})
    evaluate = ["eval", "docs", "--reports", tmp_path, "--json", "--arm", "policy"]
    done = command(loaded, *evaluate, "--feedback", "--fresh")
    traces = {reply["trace_id"] for reply in replies[:2]}
    assert set(json.loads(done.stdout)["query_ids"]) == traces, done.output
    assert "blue" not in done.output
    derived = loaded.sql(
        """select about::text from payloads join entries on id = entry_id
        where kind = 'evaluation.passages' and about is not null"""
    )
    assert {about for (about,) in derived} == traces

    labels.write_text("query,doc\nerror code meaning,errors\nbeneficiary closed,errors\n")
    generator.reply = lambda _: ["Employees accrue paid annual leave each year."]
    policy.write_text("gate: {expand: always}\nexpansion: {query_share: 0, terms_weight: 10}")
    done = command(loaded, *evaluate, labels, "--policy", policy, "-k", 1)
    report = json.loads(done.stdout)
    assert report["arms"][1]["losses"] == 2
    assert done.exit_code == (report["arms"][1]["ndcg"]["gain"]["high"] < 0)


def test_the_relevance_check_at_small_size(gateway, generator, shared_data, capsys):
    bed = Bed(gateway, generator, "obliqa", limit=4)
    bed.load(small=True)
    checks = [relevance.check_default, relevance.check_scrubbing]
    missed = relevance.run_checks(bed, checks)
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("obliqa:")]
    first_pass, default, scrubbing = lines
    # Among so few documents the first pass is easy, and one query's loss can miss the target.
    assert "[met" in first_pass
    assert "[met" in scrubbing
    assert missed == ("[MISSED" in default)
    scores, share = relevance.retrieved(bed, bed.queries(relevance.SMALL), "always")
    assert (len(scores), share) == (4, 1)
