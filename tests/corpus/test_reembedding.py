import json
import random

import numpy as np
import pytest

from gateway.access.callers import Caller, Role
from gateway.corpus import reembedding
from gateway.corpus.reembedding import Reembedding
from gateway.inference.embedders import EmbedderSpec
from tests.corpus.test_purge import assert_the_log_vouches_for_every_row, purge

EDITOR = Caller("key", "editor", frozenset([Role.EDITOR]))
SECOND = EmbedderSpec("openai", "second", document_prefix="passage: ")


@pytest.fixture
def replica(docs):
    """Makes another replica's service, whose steps the test takes by hand."""
    services = docs.gateway.services
    return lambda: Reembedding(services.log, services.embedders)


def model_of(docs):
    return docs.call("GET", "")["embedder"]["spec"]["model"]


def test_replicas_loads_and_purges_interleave_and_the_switch_is_one_revision(
    docs, replica, monkeypatch
):
    monkeypatch.setattr(reembedding, "STEP_CHUNKS", 2)
    docs.load([{"id": f"d{n}", "text": f"Rule {n}"} for n in range(6)])
    before = docs.search()
    one, two = replica(), replica()
    one.start(EDITOR, "docs", SECOND)
    other = {"embedder": {"kind": "openai", "model": "third"}}
    assert docs.http.post(f"{docs.path}/reembedding", json=other).status_code == 409

    def while_embedding(text, action):
        def once(body):
            if text in body.get("input", ()):
                docs.embedder.fault = None
                action()

        docs.embedder.fault = once

    while_embedding("passage: Rule 0", lambda: two.step(1))
    assert one.step(1) == "overtaken"
    assert docs.call("GET", "/reembedding")["percent"] == 33
    while_embedding("passage: Rule 2", lambda: purge(docs, "d2"))
    assert one.step(1) == "advanced"
    while_embedding("passage: Rule 4", lambda: docs.load([{"id": "late", "text": "Late"}]))
    assert (two.step(1), model_of(docs)) == ("advanced", "stand-in")
    during = docs.search()

    # This load embeds for the old model, and finds the new one in place when it comes to write.
    while_embedding("Racing", lambda: replica().step(1))
    revision = docs.load([{"id": "racing", "text": "Racing"}])["revision"]
    assert (revision, model_of(docs), one.step(1)) == (during["revision"] + 2, "second", "finished")
    assert docs.embedder.requests[-1]["input"] == ["passage: Racing"]
    assert docs.texts().keys() == {"d0", "d1", "d3", "d4", "d5", "late", "racing"}
    assert docs.sql("select count(*) from vectors_2") == [(7,)]
    assert_the_log_vouches_for_every_row(docs)
    verdicts = [
        docs.gateway.call("POST", f"/v1/traces/{reply['trace_id']}/replay", {})["verdict"]
        for reply in (before, during)
    ]
    assert verdicts == ["erased", "reproduced"]


def test_a_failure_shows_and_the_work_can_be_resumed_or_cancelled(docs):
    docs.load([{"id": "a", "text": "Rule"}])
    command = ["collections", "reembed", "docs", "--kind", "openai", "--embedder"]
    docs.embedder.fault = lambda body: 500 if body.get("input") == ["Rule"] else None
    assert "answered 500" in docs.run(*command, "second", status=1).output
    assert "cancelled" in docs.run("collections", "reembed", "docs", "--cancel").output
    docs.run(*command, "third", status=1)
    assert (model_of(docs), docs.texts()) == ("stand-in", {"a": "Rule"})
    docs.embedder.fault = None
    assert "done, 100%" in docs.run(*command, "third").output
    assert (model_of(docs), docs.texts()) == ("third", {"a": "Rule"})
    assert "third" in docs.run("collections", "list").output


def test_a_restarted_gateway_picks_the_work_up(docs, replica):
    docs.load([{"id": "a", "text": "Rule"}])
    replica().start(EDITOR, "docs", SECOND)
    restarted = replica()
    jobs = {job.name: job for job in restarted.jobs}
    jobs["reembedding_pickup"].run()
    jobs["reembedding"].run()
    assert model_of(docs) == "second"


def test_a_chunk_longer_than_the_new_window_is_embedded_whole_in_pieces(docs):
    words = [f"w{n}" for n in range(60)]
    docs.load([{"id": "long", "text": " ".join(words)}, {"id": "short", "text": "Rule"}])
    docs.embedder.requests.clear()
    flags = ["--kind", "openai", "--embedder", "small", "--max-tokens", "32", "--json"]
    state = json.loads(docs.run("collections", "reembed", "docs", *flags).stdout)
    assert (state["state"], state["split_percent"]) == ("done", 50)
    assert " ".join(docs.embedder.requests[-1]["input"]).split() == [*words, "Rule"]
    assert docs.texts()["long"] == " ".join(words)


def test_up_to_4000_dimensions_work(docs):
    def serve(dimension):
        seeds = lambda text: random.Random(text).getrandbits(32)  # noqa: E731
        docs.embedder.embed = lambda text: np.random.default_rng(seeds(text)).normal(size=dimension)

    docs.load([{"id": f"d{n}", "text": f"rule {n}"} for n in range(5)])
    command = ["collections", "reembed", "docs", "--kind", "openai", "--embedder"]
    serve(4001)
    assert "the limit is 4000" in docs.run(*command, "wider", status=1).output
    serve(4000)
    docs.run(*command, "wide")
    docs.load([{"id": "new", "text": "a later rule"}])
    assert purge(docs, "d0")["revision"] == 4
    for text in ("rule 3", "a later rule"):
        best = docs.search(text)["results"][0]
        assert (best["text"], best["similarity"]) == (text, pytest.approx(1, abs=0.01))
