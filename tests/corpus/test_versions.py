"""Versions, revisions, filters and groups against a model that shares no code with them."""

import copy
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import msgspec

from gateway.access.callers import Reader
from gateway.corpus.collections import collection_at
from gateway.retrieval import dense
from gateway.retrieval.filters import Filter
from gateway.retrieval.scope import Scope
from tests.corpus.conftest import SERVED

GROUPS = ["hr", "legal", "risk"]
TODAY = datetime.now(UTC).date()
# The zone in which it is about noon, so that the day can't change during a test.
NOON = f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"
DAYS = [str(TODAY + timedelta(days)) for days in (-30, -20, -10, -1, 0, 1, 10)]
FILTERS = [
    (None, lambda level: True),
    ({"type": "eq", "key": "level", "value": 1}, lambda level: level == 1),
    ({"type": "nin", "key": "level", "value": [0, 1]}, lambda level: level == 2),
    (
        {
            "type": "or",
            "filters": [
                {"type": "lt", "key": "level", "value": 1},
                {"type": "gte", "key": "level", "value": 2},
            ],
        },
        lambda level: level != 1,
    ),
]


class Model:
    def __init__(self):
        self.versions, self.groups = {}, {}

    def load(self, id_, content, start, access):
        versions = self.versions.setdefault(id_, {})
        if access:
            self.groups[id_] = sorted(access.get("groups", ()))
        begun = [day for day in versions if day <= str(TODAY)]
        repeated = start or max(begun, default=min(versions, default=None))
        if versions.get(repeated) != content:
            versions[start or str(TODAY)] = content

    def withdraw_version(self, id_, label):
        for content in self.versions[id_].values():
            if content["version"] == label:
                content["withdrawn"] = True

    def found(self, day, label, groups, passes):
        for id_, versions in self.versions.items():
            if self.groups.get(id_) and not set(groups) & set(self.groups[id_]):
                continue
            if label:
                candidates = [v for v in versions.values() if v["version"] == label]
            else:
                latest = versions.get(max((s for s in versions if s <= day), default=None))
                candidates = [latest] if latest and day < (latest["effective_to"] or "9") else []
            for one in candidates:
                if "withdrawn" not in one and passes(one["metadata"]["level"]):
                    yield id_, one["text"]

    def state(self):
        return copy.deepcopy((self.versions, {i: g for i, g in self.groups.items() if g}))


def change(docs, model, rng):
    """Make one random change in both; return the revision that the gateway reports."""
    id_ = rng.choice("abcd")
    versions, roll = model.versions.get(id_), rng.random()
    if versions and roll < 0.08:
        versions.clear()
        return docs.call("DELETE", f"/documents/{id_}")["revision"]
    if versions and roll < 0.2:
        label = rng.choice([content["version"] for content in versions.values()])
        model.withdraw_version(id_, label)
        return docs.call("DELETE", f"/documents/{id_}", version=label)["revision"]
    start = rng.choice([None, None, *DAYS])
    content = {
        "text": f"Policy {rng.randrange(1000)}",
        "version": rng.choice("123"),
        "effective_to": rng.choice([None] * 4 + [d for d in DAYS if d > (start or str(TODAY))]),
        "metadata": {"level": rng.randrange(3)},
    }
    if versions and roll < 0.45:
        held_start, held = rng.choice(list(versions.items()))
        content = {name: held[name] for name in content}
        start = rng.choice([held_start, None]) if held["effective_to"] is None else held_start
    access = rng.choice(
        [{}, {}, {"public": True}, {"groups": rng.sample(GROUPS, rng.randint(1, 2))}]
    )
    model.load(id_, content, start, access)
    document = {"id": id_, "effective_from": start, **content, **access}
    return docs.call("POST", "/documents", {"documents": [document]})["revision"]


def question(rng):
    label = rng.choice([None] * 5 + ["2"])
    return rng.choice(DAYS), label, rng.sample(GROUPS, rng.randint(0, 3)), *rng.choice(FILTERS)


def test_searches_agree_with_a_plain_model_at_every_revision(docs):
    docs.gateway.call("PUT", "/v1/collections/noon", {"embedder": SERVED, "timezone": NOON})
    docs.path = "/v1/collections/noon"
    rng, model, past, answers = random.Random(5), Model(), [Model()], 0
    for _ in range(120):
        revision = change(docs, model, rng)
        if model.state() != past[-1].state():
            past.append(copy.deepcopy(model))
        assert revision == len(past) - 1
        day, label, groups, filter_, passes = question(rng)
        when = {"version": label} if label else {"as_of": day}
        results = docs.search("policy", groups, collection="noon", filter=filter_, **when)[
            "results"
        ]
        found = sorted((result["document_id"], result["text"]) for result in results)
        assert found == sorted(model.found(day, label, groups, passes))
        answers += len(found)
    assert answers > 60

    with docs.gateway.services.database.connection() as connection:
        chunks = connection.execute(
            """select c.id, d.name, c.text from chunks c join versions v on v.id = c.version_id
            join documents d on d.id = v.document_id"""
        )
        named = {chunk_id: (id_, text) for chunk_id, id_, text in chunks}
        for revision, then in list(enumerate(past)) * 3:
            day, label, groups, filter_, passes = question(rng)
            scope = Scope(
                collection_at(connection, 2, revision),
                date.fromisoformat(day),
                Reader("u", tuple(groups)),
                msgspec.convert(filter_, Filter | None),
                label,
            )
            found = sorted(named[id_] for id_ in dense.chunks_in_scope(connection, scope))
            assert found == sorted(then.found(day, label, groups, passes))


def test_searches_during_a_supersession_see_one_whole_version(docs):
    def supersede(n):
        start = str(date(2020, 1, 1) + timedelta(n))
        chunks = [f"Policy {n}, part {part}" for part in range(3)]
        docs.load([{"id": "leave", "version": n, "effective_from": start, "chunks": chunks}])

    def search_until_done():
        seen = set()
        while not done.is_set():
            reply = docs.search()
            assert [result["version"] for result in reply["results"]] == [
                str(reply["revision"])
            ] * 3
            seen.add(reply["revision"])
        return seen

    supersede(1)
    done = threading.Event()
    docs.search()
    with ThreadPoolExecutor(2) as pool:
        searchers = [pool.submit(search_until_done) for _ in range(2)]
        try:
            for n in range(2, 26):
                supersede(n)
        finally:
            done.set()
    assert len(set().union(*(searcher.result() for searcher in searchers))) > 5


def test_a_load_that_is_still_embedding_holds_up_neither_searches_nor_other_changes(docs):
    docs.load([{"id": "a", "text": "Old"}])
    docs.embedder.fault = lambda body: "stall" if "Slow" in str(body) else None
    with ThreadPoolExecutor(10) as pool:
        loads = [pool.submit(docs.load, [{"id": f"s{n}", "text": f"Slow {n}"}]) for n in range(10)]
        try:
            docs.embedder.wait_for(lambda: docs.embedder.stalled == 10, timeout=60)
            docs.load([{"id": "a", "text": "New"}])
            assert docs.texts() == {"a": "New"}
        finally:
            docs.embedder.fault = None
    assert sorted(load.result()["revision"] for load in loads) == list(range(3, 13))
