"""Collections large enough to use the vector index: small versions of `ops.scale`."""

from functools import partial

import numpy as np
from pgvector import HalfVector

from gateway.access.callers import Reader
from gateway.corpus.collections import collection_at
from gateway.demo import QUESTIONS
from gateway.retrieval import dense, search
from gateway.retrieval.scope import Scope
from gateway.tuning.labels import read_labels
from ops import scale
from ops.grown import grown, material_of, write_collection
from ops.timing import Target, side_by_side

QUERIES = ["overdraft fees", "holiday allowance", "closed account error", "expense deadline"]


def test_filters_cost_neither_recall_nor_results(gateway):
    material = grown(material_of(gateway, [query.query for query in read_labels(QUESTIONS)]), 2500)
    collection_id, _ = write_collection(gateway, "docs", material)
    assert min(scale.filtered_recall(gateway, collection_id, material, QUERIES).values()) >= 0.99

    for passed, expected in [(1, 2), (10, 20), (100, 20)]:
        condition = {"type": "lt", "key": "bucket", "value": passed}
        results = gateway.retrieve(QUERIES[0], k=20, filter=condition, expand="never")["results"]
        assert len(results) == expected
        assert all(result["metadata"]["bucket"] < passed for result in results)

    # A sequential scan would pass any recall test, and pgvector's default stops at 40 rows.
    vector = material.vectors[0]
    with gateway.services.database.transaction() as connection:
        collection = collection_at(connection, collection_id)
        scope = Scope(collection, collection.today(), Reader())
        tests, parameters = scope.sql()
        connection.execute("set local enable_seqscan = off")
        plan = connection.execute(
            "explain " + dense.probe_sql(scope, 75, 75).replace("{tests}", tests),
            parameters | {"vector": HalfVector(vector)},
        )
        assert "_hnsw" in str(plan.fetchall())
        assert len(dense.probe(connection, scope, vector, 75, 75)) == 75

    target = Target(gateway.url, "/v1/collections/docs/retrieve", gateway.key, expand="never")
    assert np.shape(side_by_side([target, target.clone()], QUERIES, block=3)) == (2, 4)
    target.throughput(QUERIES, clients=3)
    assert gateway.sql("select count(*) from entries where kind = 'retrieval'") == [(3 + 12,)]


def test_far_eligible_chunks_are_found_in_a_crowd_of_near_ineligible_ones(gateway, monkeypatch):
    assert scale.found_in_a_crowd(gateway, 1600) == 10

    ask = partial(gateway.retrieve, "unrelated deadline", "crowded", expand="never")
    in_turn = ask()["results"]
    monkeypatch.setattr(search, "SIDE_BY_SIDE_FROM", 0)
    assert ask()["results"] == in_turn


def test_what_a_search_remembers_serves_no_other_reader_filter_or_revision(gateway, monkeypatch):
    monkeypatch.setattr(dense, "EXACT_UP_TO", 0)

    def found(groups=(), **options):
        asker = {"user": "u", "groups": groups}
        replies = [
            gateway.retrieve("zeppelin", on_behalf_of=asker, expand="never", **options)
            for _ in range(2)
        ]
        assert replies[0]["results"] == replies[1]["results"]
        trace = gateway.call("GET", f"/v1/traces/{replies[1]['trace_id']}")
        [term] = trace["passes"][0]["terms"]
        return sorted(result["document_id"] for result in replies[1]["results"]), term["chunks"]

    def document(id_, **fields):
        return {"id": id_, "text": f"Zeppelin rule {id_}.", "metadata": {"id": id_}, **fields}

    gateway.load([document("a"), document("b", groups=["hr"])])
    assert found() == (["a"], 2)
    assert found(["hr"]) == (["a", "b"], 2)
    for id_ in "ab":
        assert found(["hr"], filter={"type": "eq", "key": "id", "value": id_}) == ([id_], 2)
    gateway.load([document("c"), document("a", groups=["hr"])])
    assert found() == (["c"], 3)


def test_widening_ends_and_allows_for_the_share_that_passed():
    assert [dense.next_width(45, passed, 30) for passed in (0, 1, 10, 29)] == [None, 1000, 256, 64]
    assert dense.next_width(1000, 29, 30) is None
