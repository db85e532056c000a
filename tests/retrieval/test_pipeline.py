"""What the pipeline searches for, decides and records."""

import math
from collections import Counter

import msgspec
import numpy as np
import pytest

from gateway.corpus.chunking import searched_text
from gateway.corpus.terms import analyse
from gateway.inference.embedders import EmbedderSpec
from gateway.policy.files import shipped_policy
from gateway.retrieval.dense import unpack_vector
from gateway.retrieval.trace import Trace
from tests.support.sample import DOCUMENTS

PASSAGES = [
    "Interest and a monthly fee apply to an unarranged overdraft.",
    "Customers who exceed their balance are charged for the borrowing.",
]
VAGUE = "what happens when someone goes into the red"
POLICY = shipped_policy("default")


@pytest.fixture
def docs(gateway, generator):
    generator.reply = lambda _: PASSAGES
    gateway.load(DOCUMENTS)
    return gateway


def stored_trace(gateway, reply):
    [(body,)] = gateway.sql("select body from payloads where entry_id = %s", [reply["trace_id"]])
    return msgspec.convert(msgspec.json.decode(body)["record"], Trace)


def test_the_searched_vector_is_the_formula(docs):
    reply = docs.retrieve(VAGUE, expand="always")
    embedder = docs.services.embedders.get(EmbedderSpec())
    query = embedder.embed([VAGUE], "query")[0]
    share = POLICY.expansion.query_share
    mean = share * query + (1 - share) * embedder.embed(PASSAGES, "document").mean(axis=0)
    mean /= np.linalg.norm(mean)

    first, second = stored_trace(docs, reply).passes
    assert unpack_vector(first.vector) == pytest.approx(query, abs=2e-4)
    assert unpack_vector(second.vector) == pytest.approx(mean, abs=2e-4)

    # The database searched with that vector, while `similarity` stays the query's own.
    top = reply["results"][0]
    chunk = embedder.embed([searched_text(top["title"], None, top["text"])], "document")[0]
    searched = second.dense[second.chunk_ids.index(top["chunk_id"])]
    assert top["document_id"] == "overdrafts"
    assert searched == pytest.approx(chunk @ mean, abs=1e-3)
    assert top["similarity"] == pytest.approx(chunk @ query, abs=1e-3)
    assert searched > top["similarity"] + 0.1


def test_lexical_scores_are_bm25(docs):
    query = "overdraft fees and annual days"
    reply = docs.retrieve(query, expand="never")
    texts = [analyse(searched_text(d["title"], None, d["text"]), "english") for d in DOCUMENTS]
    mean_length = sum(map(len, texts)) / len(texts)
    k1, b = POLICY.ranking.k1, POLICY.ranking.b

    def bm25(terms):
        score = 0
        for term in analyse(query, "english"):
            holding, count = sum(term in text for text in texts), Counter(terms)[term]
            idf = math.log(1 + (len(texts) - holding + 0.5) / (holding + 0.5))
            score += idf * count * (k1 + 1) / (count + k1 * (1 - b + b * len(terms) / mean_length))
        return score

    [first] = stored_trace(docs, reply).passes
    recorded = dict(zip(first.chunk_ids, first.lexical, strict=True))
    assert sum(score > 0 for score in recorded.values()) == 3
    for result in reply["results"]:
        terms = analyse(searched_text(result["title"], None, result["text"]), "english")
        assert recorded[result["chunk_id"]] == pytest.approx(bm25(terms), abs=1e-3)


def test_the_gate_opens_only_on_a_weak_first_pass(docs, generator):
    def decision(query, **options):
        reply = docs.retrieve(query, **options)
        return reply["route"], stored_trace(docs, reply).gate.reason

    assert decision("when must expense claims be submitted") == ("first_pass", "strong_first_pass")
    assert decision("ticket says pay-4012, no idea why") == ("first_pass", "exact_hit")
    assert decision('a lunch with "paid annual leave" cake', k=1) == ("first_pass", "exact_hit")
    assert decision(VAGUE, expand="never") == ("first_pass", "never")
    assert decision(VAGUE, as_of="1999-01-01") == ("first_pass", "nothing_in_scope")
    assert generator.requests == []
    assert decision(VAGUE) == ("expanded", "low_similarity")
    assert decision("the weather on 25 days, ref ZZ-9981") == ("expanded", "low_similarity")


def test_a_repeated_query_is_not_generated_again_but_its_trace_is_whole(docs, generator):
    replies = [docs.retrieve(VAGUE) for _ in range(2)]
    first, again = (stored_trace(docs, reply) for reply in replies)
    assert len(generator.requests) == 1
    assert replies[0]["results"] == replies[1]["results"]
    assert (first.generation.cached, again.generation.cached) == (False, True)
    assert [passage.text for passage in again.hypotheticals] == PASSAGES


def test_a_babbling_generator_is_cut_at_the_cap(docs, generator):
    generator.reply = lambda _: ["overdraft fees apply " * 500]
    trace = stored_trace(docs, docs.retrieve(VAGUE))
    assert generator.requests[0]["max_tokens"] == POLICY.expansion.max_tokens
    for passage in trace.hypotheticals:
        assert passage.truncated
        assert 0 < len(passage.text.split()) <= POLICY.expansion.max_tokens


def test_a_similarity_floor_lets_an_off_topic_question_come_back_empty(docs):
    options = {"min_similarity": 0.4, "expand": "never"}
    assert docs.retrieve("recipe for lemon cake", **options)["results"] == []
    kept = docs.retrieve("deadline for expense claims", **options)["results"]
    assert [result["document_id"] for result in kept] == ["expenses"]


def test_filters(docs, subtests):
    def test(kind, key, value=None):
        return {"type": kind, "key": key, **({} if value is None else {"value": value})}

    finance, unlabelled = test("eq", "department", "finance"), {"errors", "leave"}
    for condition, expected in [
        (finance, {"expenses"}),
        (test("ne", "department", "finance"), {"overdrafts"} | unlabelled),
        (test("eq", "pages", 3.0), {"expenses"}),
        (test("eq", "pages", "3"), set()),
        (test("gt", "pages", 3), {"overdrafts"}),
        (test("lte", "pages", 3), {"expenses"}),
        (test("lt", "department", 5), set()),
        (test("gte", "department", "r"), {"overdrafts"}),
        (test("in", "tags", ["fees", "x"]), {"overdrafts"}),
        (test("in", "tags", []), set()),
        (test("nin", "pages", [3, 12]), unlabelled),
        (test("contains", "department", "%"), set()),
        (test("contains", "tags", "fees"), {"overdrafts"}),
        (test("starts_with", "department", "fin"), {"expenses"}),
        (test("ends_with", "department", "ail"), {"overdrafts"}),
        (test("empty", "department"), unlabelled),
        (test("eq", "x') or true --", "{tests} %s"), set()),
        ({"type": "or", "filters": [finance, test("gt", "pages", 5)]}, {"expenses", "overdrafts"}),
        ({"type": "and", "filters": [finance, test("gt", "pages", 5)]}, set()),
        ({"type": "not", "filters": [test("gt", "pages", 0)]}, unlabelled),
    ]:
        with subtests.test(str(condition)):
            results = docs.retrieve("rules", filter=condition, expand="never")["results"]
            assert {result["document_id"] for result in results} == expected
