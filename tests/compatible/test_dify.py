"""Dify's external knowledge contract. Dify has no SDK for it, so requests are as it sends them."""

from typing import get_args

import pytest

from gateway.api.compatible.dify_conditions import Condition
from tests.compatible.library import HR, OFF_TOPIC, QUESTION, UNRESTRICTED, logged, on_behalf_of

PATH = "/v1/dify/retrieval"
SECRET = "zq-canary-7731"

CONDITIONS = [
    ("owner", "contains", "ple te", {"leave"}),
    ("tags", "contains", "b", {"leave"}),
    ("owner", "not contains", "ple te", {"travel", "cards"}),
    ("owner", "start with", "fin", {"travel"}),
    ("owner", "end with", "team", {"leave"}),
    ("owner", "is", "finance", {"travel"}),
    ("owner", "is not", "finance", {"leave", "cards"}),
    ("owner", "in", ["finance", "legal"], {"travel"}),
    ("owner", "in", "finance, people team", {"travel", "leave"}),
    ("owner", "not in", ["finance"], {"leave", "cards"}),
    ("owner", "empty", None, {"cards"}),
    ("owner", "not empty", "", {"leave", "travel"}),
    ("rank", "=", "1", {"leave"}),
    ("rank", "≠", 1, {"travel", "cards"}),
    ("rank", ">", 1, {"travel"}),
    ("rank", "<", "10", {"leave", "travel"}),
    ("rank", "≥", 2.5, {"travel"}),
    ("rank", "≤", 1.0, {"leave"}),
    ("seen", "before", "2024-03-01", set()),
    ("seen", "before", "2024-03-01T00:00:01Z", {"leave"}),
    ("seen", "before", 1_717_200_001, {"leave", "travel"}),
    ("seen", "after", "2024-02-29", {"leave", "travel"}),
    ("seen", "after", "2024-03-01", {"travel"}),
    ("seen", "after", "1717200000", set()),
]


def ask(library, query=QUESTION, *, threshold=0.0, headers=None, **fields):
    body = {
        "knowledge_id": "docs",
        "query": query,
        "retrieval_setting": {"top_k": 5, "score_threshold": threshold},
        "metadata_condition": None,
    }
    return library.http.post(PATH, json=body | fields, headers=headers)


def ids(reply):
    assert reply.status_code == 200, reply.text
    return {record["metadata"]["gateway_document_id"] for record in reply.json()["records"]}


def conditions(*given, joined="and"):
    listed = [{"name": n, "comparison_operator": o, "value": v} for n, o, v in given]
    return {"logical_operator": joined, "conditions": listed}


def test_records_carry_their_trace(library):
    reply = ask(library)
    best = reply.json()["records"][0]
    assert set(best) == {"content", "score", "title", "metadata"}
    assert (best["title"], best["content"]) == (
        "Annual leave",
        "Staff get 28 days of annual leave.",
    )
    assert best["metadata"]["tags"] == ["a", "b"]
    trace_ids = {record["metadata"]["gateway_trace_id"] for record in reply.json()["records"]}
    assert trace_ids == {reply.headers["x-request-id"]}
    assert logged(library, reply.headers["x-request-id"])[1]["interface"] == "dify"


def test_access_and_the_threshold(library):
    assert ids(ask(library)) == UNRESTRICTED
    assert "pay" in ids(ask(library, headers=on_behalf_of("u", HR)))
    assert ids(ask(library, threshold=0.5)) == {"leave"}
    assert ids(ask(library, OFF_TOPIC, threshold=0.3)) == set()


def test_registration_probes_pass_with_a_good_key_only(library):
    for probe in (library.http.post(PATH), ask(library, "", knowledge_id="")):
        assert (probe.status_code, probe.json()) == (200, {"records": []})
    refused = library.client("wrong").post(PATH)
    assert (refused.status_code, refused.json()["error_code"]) == (401, 1002)
    unknown = ask(library, knowledge_id="missing")
    assert (unknown.status_code, unknown.json()["error_code"]) == (404, 2001)


def test_every_operator_filters(library, subtests):
    operators = get_args(Condition.__annotations__["comparison_operator"])
    assert {operator for _, operator, _, _ in CONDITIONS} == set(operators)
    for *condition, expected in CONDITIONS:
        with subtests.test(str(condition)):
            assert ids(ask(library, metadata_condition=conditions(condition))) == expected


def test_conditions_combine(library):
    both = ("owner", "is", "finance"), ("rank", "=", 1)
    assert ids(ask(library, metadata_condition=conditions(*both))) == set()
    assert len(ids(ask(library, metadata_condition=conditions(*both, joined="or")))) == 2
    assert ids(ask(library, metadata_condition=conditions())) == UNRESTRICTED


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        (("a", SECRET, 1), "unknown choice"),
        (("a", ">", SECRET), "take a number"),
        (("a", "=", None), "take a number"),
        (("a", "=", "nan"), "finite"),
        (("a", "before", SECRET), "Unix seconds"),
        (("a", "after", 1e300), "Unix seconds"),
        (("a", "is", None), "takes a string"),
        (("a", "contains", [SECRET]), "takes a string"),
        (("gateway_version", "is not", SECRET), "be filtered"),
    ],
)
def test_a_condition_that_cannot_be_honoured_is_an_error(library, condition, cause):
    reply = ask(library, metadata_condition=conditions(condition))
    assert (reply.status_code, set(reply.json())) == (400, {"error_code", "error_msg"})
    assert cause in reply.json()["error_msg"]
    assert SECRET not in reply.text
