import json
from uuid import UUID, uuid4

import pytest
from click.testing import CliRunner

from gateway.audit.log import GATEWAY
from gateway.cli import main
from gateway.core.errors import NotFound
from gateway.corpus.collections import collection_at
from gateway.proofs.entries import digest_bytes
from gateway.tuning.derived import read_served, record_about
from gateway.tuning.feedback import labelled_queries
from tests.support.rollout import load, wait_until

EXPORT = "/v1/collections/docs/feedback/export"
AML = {"user": "ursula", "groups": ["aml"]}


@pytest.fixture
def overrides(generator):
    return {"embedder_url": generator.url}


@pytest.fixture(autouse=True)
def docs(gateway, generator):
    load(gateway, generator)


def judge(gateway, reply, useful=(), not_useful=(), client=None):
    chunks = {result["document_id"]: result["chunk_id"] for result in reply["results"]}
    body = {"useful": [chunks[d] for d in useful], "not_useful": [chunks[d] for d in not_useful]}
    return (client or gateway.http).post(f"/v1/traces/{reply['trace_id']}/feedback", json=body)


def labelled(gateway):
    with gateway.services.database.connection() as connection:
        collection = collection_at(connection, 1)
    return labelled_queries(gateway.services.database, collection)


def test_only_the_traces_app_labels_its_results_and_the_last_word_counts(gateway):
    earlier = gateway.retrieve("Leave for al@example.com")
    reply = gateway.retrieve("leave for jo@example.com", on_behalf_of=AML)
    path = f"/v1/traces/{reply['trace_id']}/feedback"
    stranger = gateway.client(gateway.new_key("app"))
    assert judge(gateway, reply, ["leave"], client=stranger).status_code == 404
    assert judge(gateway, reply | {"trace_id": uuid4()}, ["leave"]).status_code == 404
    for body in ({}, {"useful": [99]}, {"useful": [1], "not_useful": [1]}, {"comment": "good"}):
        assert gateway.http.post(path, json=body).status_code == 400
    judge(gateway, gateway.retrieve("nothing helped"), not_useful=["leave"]).raise_for_status()
    assert labelled(gateway) == []

    judge(gateway, earlier, ["overdrafts"]).raise_for_status()
    judge(gateway, reply, ["expenses", "alerts"]).raise_for_status()
    judge(gateway, reply, ["leave"], ["expenses"]).raise_for_status()
    (query,) = labelled(gateway)
    assert query.relevance == {"leave": 1, "alerts": 1, "expenses": 0}
    assert (query.search_text, query.prompt_text) == ("leave for", "leave for an email address")
    assert query.scope.reader.groups == ("aml",)


def test_an_export_follows_the_auditors_groups_and_is_logged(gateway, tmp_path):
    first = gateway.retrieve("weekly alerts", on_behalf_of=AML)
    judge(gateway, first, ["alerts"], ["leave"]).raise_for_status()
    second = gateway.retrieve("annual leave", on_behalf_of=AML)
    judge(gateway, second, ["leave"], ["alerts"]).raise_for_status()

    cleared = gateway.client(gateway.new_key("auditor", groups=("aml",)))
    pages, body = [], {"limit": 1, "reason": "training"}
    while body.get("before", True):
        pages.append(cleared.post(EXPORT, json=body).raise_for_status())
        body["before"] = pages[-1].headers.get("x-next-before")
    triples = [json.loads(line) for page in pages for line in page.text.splitlines()]
    assert [(t["query"], t["negative_reported"]) for t in triples] == [
        (query, reported)
        for query in ("annual leave", "weekly alerts")
        for reported in (True, False, False)
    ]
    assert triples[0]["positive"].startswith("Annual leave")
    assert triples[0]["negative"].startswith("Structuring")
    logged = gateway.sql(
        """select body from payloads join entries on id = entry_id
        where kind = 'feedback.exported' order by time"""
    )
    digests = [json.loads(body)["record"]["digest"] for (body,) in logged]
    assert digests == [digest_bytes(page.content) for page in pages]

    file = tmp_path / "triples.jsonl"
    env = gateway.environment() | {"GATEWAY_API_KEY": gateway.new_key("auditor")}
    done = CliRunner(env=env).invoke(main, ["feedback", "export", "docs", "-o", str(file)])
    assert "Exported 2 triples" in done.output
    assert "Structuring" not in file.read_text()
    env["GATEWAY_API_KEY"] = gateway.new_key("operator")
    done = CliRunner(env=env).invoke(main, ["feedback", "export", "docs", "-o", str(file)])
    assert (done.exit_code, len(file.read_text().splitlines())) == (1, 2)


def test_nothing_is_logged_about_a_trace_that_was_erased_meanwhile(gateway):
    trace_id = UUID(gateway.retrieve("annual leave")["trace_id"])
    with gateway.services.database.connection() as connection:
        served = read_served(connection, [trace_id])[trace_id]
    gateway.sql("delete from payloads where entry_id = %s", [trace_id])
    with pytest.raises(NotFound, match="erased"):
        record_about(gateway.services.log, GATEWAY, "feedback", {}, served)


def test_erasing_an_end_user_takes_feedback_and_shadow_runs_and_the_log_verifies(gateway):
    shadow = "/v1/collections/docs/shadow"
    gateway.call("PUT", shadow, {"policy": "gate: {expand: always}", "reason": "try", "sample": 1})
    reply = gateway.retrieve("annual leave", on_behalf_of=AML)
    judge(gateway, reply, ["leave"]).raise_for_status()
    wait_until(lambda: gateway.call("GET", shadow)["comparison"])
    assert gateway.http.post(EXPORT, json={}).text

    assert gateway.call("POST", "/v1/erasures", {"user": AML["user"]})["erased"] == 3
    assert (labelled(gateway), gateway.http.post(EXPORT, json={}).text) == ([], "")
    assert gateway.call("DELETE", shadow)["comparison"] is None
    assert judge(gateway, reply, ["leave"]).status_code == 404

    verify = CliRunner(env=gateway.environment()).invoke
    done = verify(main, ["audit", "verify"])
    assert done.exit_code == 0, done.output
    gateway.sql("update trials set sample = 0.5 where digest is not null")
    assert "trials" in verify(main, ["audit", "verify"]).output
