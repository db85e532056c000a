"""What-if, thresholds for a rate, and statistics, each against what the pipeline really does."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gateway.core.errors import Conflict
from gateway.corpus.collections import collection_at
from gateway.policy.files import policy_yaml
from gateway.policy.schema import Gate, Policy
from gateway.retrieval.gate import Decision, Signals, decide
from gateway.tuning import statistics, tallies
from gateway.tuning.traffic import Measures
from gateway.tuning.whatif import threshold_for_rate, with_threshold
from ops import traffic_speed
from tests.support.rollout import POLICY, apply, asking, load, wait_until

STATISTICS = "/v1/collections/docs/statistics"
QUERIES = [asking(degrees) for degrees in range(2, 88, 5)] + ["angle 75", "angle 76"]


@pytest.fixture
def overrides(generator):
    return {"embedder_url": generator.url}


def test_what_if_and_a_target_rate_foretell_what_is_then_served(gateway, generator):
    def serve():
        replies = [gateway.retrieve(query) for query in QUERIES]
        return [r["trace_id"] for r in replies], [r["route"] == "expanded" for r in replies]

    def calibrate(rate):
        with gateway.services.database.connection() as connection:
            collection = collection_at(connection, 1)
        return threshold_for_rate(gateway.services.database, collection, rate, len(QUERIES))

    load(gateway, generator)
    operator = gateway.client(gateway.new_key("operator"))
    candidate = "gate: {open_below: 0.8, strong_from: 0.8}\nranking: {dense_weight: 0.9}"
    assert operator.post(f"{POLICY}/what-if", json={"policy": candidate}).json()["traces"] == 0
    with pytest.raises(Conflict, match="0 logged retrievals"):
        calibrate(0.5)

    ids, before = serve()
    reply = operator.post(f"{POLICY}/what-if", json={"policy": candidate})
    strict = {"policy": "require_end_user: true\nexpansion: {n: 4}", "traces": 20}
    stricter = operator.post(f"{POLICY}/what-if", json=strict).json()
    apply(operator, candidate).raise_for_status()
    _, after = serve()

    foretold = reply.json()
    assert "angle" not in reply.text
    assert foretold["active"]["expanded"] == sum(before) > 0
    assert foretold["candidate"]["expanded"] == sum(after) > sum(before)
    flipped = {id_ for id_, old, new in zip(ids, before, after, strict=True) if old != new}
    assert {flip["trace_id"] for flip in foretold["flips"]} == flipped
    assert foretold["not_modelled"] == ["ranking.dense_weight"]
    # The stand-in generator writes two passages of 13 words.
    assert foretold["candidate"]["tokens_per_query"] == pytest.approx(26 * sum(after) / 20, 0.01)
    assert stricter["candidate"]["tokens_per_query"] == pytest.approx(52 * sum(before) / 20, 0.01)
    assert (stricter["active"]["refused"], stricter["candidate"]["refused"]) == (0, 20)

    apply(operator, "name: default").raise_for_status()
    for rate in (0, 0.05, 0.5, 1):
        assert calibrate(rate).share_expanded == rate
    assert calibrate(0.05).policy.gate.short_query_words == 0, "short queries alone are 10%"
    apply(operator, policy_yaml(calibrate(0.32).policy)).raise_for_status()
    assert sum(serve()[1]) == 6


def test_statistics_count_each_retrieval_once_and_hold_no_text(gateway, generator):
    load(gateway, generator)
    load(gateway, generator, "other")
    operator = gateway.client(gateway.new_key("operator"))
    empty = operator.get(STATISTICS).json()
    assert (empty["retrievals"], empty["expansion_rate"], len(empty["traffic"])) == (0, 0, 24)

    gateway.retrieve(asking(5), "other")
    gateway.retrieve(asking(5), on_behalf_of={"user": "ursula"})
    gateway.retrieve(f"{asking(5)} for jo@example.com")
    gateway.retrieve(asking(80))
    gateway.retrieve(asking(80))
    generator.fault = lambda body: 400 if "messages" in body else None
    gateway.retrieve(asking(70))
    gateway.http.post("/v1/collections/docs/retrieve", json={"query": "jo@example.com"})
    gateway.services.tree.catch_up()
    with ThreadPoolExecutor(3) as replicas:
        list(replicas.map(tallies.count_entries, [gateway.services.database] * 30, [1] * 30))
    wait_until(lambda: operator.get(STATISTICS).json()["uncounted_since"] is None)

    for period, (_, steps) in tallies.STEPS.items():
        reply = operator.get(STATISTICS, params={"period": period})
        found = reply.json()
        assert (found["retrievals"], found["refused"], len(found["traffic"])) == (5, 1, steps)
        assert sum(step["expanded"] for step in found["traffic"]) == 2
    assert not any(word in reply.text for word in ("angle", "ursula", "example", "thirty"))
    rates = [found[f"{name}_rate"] for name in ("expansion", "fallback", "masking")]
    assert rates == [0.4, 0.2, 0.2]
    assert (found["fallbacks"], found["masked"]) == ({"rejected": 1}, {"EMAIL_ADDRESS": 1})
    assert (found["completion_tokens"], found["cached_generations"]) == (26, 1)
    assert (found["latency"]["total"]["count"], found["latency"]["generate"]["count"]) == (5, 3)
    at = {threshold["open_below"]: threshold for threshold in found["thresholds"]}
    assert (at[0.17]["queries"], at[0.34]["queries"], at[0.99]["queries"]) == (2, 1, 2)
    assert [at[t]["share_expanded"] for t in (0.17, 0.18, 0.35, 1)] == [0, 0.4, 0.6, 1]
    assert at[1]["tokens_per_query"] == 13, "one generation of 26 tokens served two retrievals"
    assert operator.get(STATISTICS, params={"period": "ever"}).status_code == 400

    gateway.sql("update tallies set start = start - 2 * 86400 where seconds < 86400")
    totals = {p: operator.get(STATISTICS, params={"period": p}).json() for p in ("24h", "7d")}
    assert (totals["24h"]["retrievals"], totals["7d"]["retrievals"]) == (0, 5)


def test_tallies_agree_with_the_gate_and_with_exact_quantiles():
    chance = random.Random(1)

    def trace():
        top = chance.choice([None, 0.29, 1.0, *(round(chance.uniform(-0.2, 1), 4) for _ in "abcd")])
        signals = Signals(top, chance.choice([1, 3, 4, 80]), chance.random() < 0.1)
        expand = chance.choice(["auto"] * 6 + ["always", "never"])
        timings = {"embed": chance.lognormvariate(2, 1)}
        return Measures(expand, Decision(False, "never", signals, False), {}, timings)

    traces = [trace() for _ in range(600)]
    whole = tallies.Tally()
    for part in (traces[:100], traces[100:]):
        whole.add(tallies._tally([("first_pass", one) for one in part]))

    for gate in (Gate(), Gate("never", 0.1, 0.2, 50)):
        for point in statistics._thresholds(whole, Policy(gate=gate)):
            moved = with_threshold(gate, point.open_below)
            opened = Counter(decide(t.gate.signals, moved, t.expand).open for t in traces)
            assert point.share_expanded == opened[True] / len(traces), point
    for share in (0.5, 0.95):
        exact = np.quantile([t.timings["embed"] for t in traces], share, method="inverted_cdf")
        assert tallies.quantile_ms(whole.latency["embed"], share) == pytest.approx(exact, 0.05)


def test_the_benchmark_counts_a_log_of_many_days_exactly(gateway, generator):
    load(gateway, generator)
    for degrees in (5, 80):
        gateway.retrieve(asking(degrees))
    assert len(traffic_speed.measure(gateway, 500, repeats=1)) == len(tallies.STEPS) + 1
    month = gateway.call("GET", STATISTICS, period="30d")["traffic"]
    logged = gateway.sql(
        """select count(*) from entries where kind = 'retrieval' and time >= %s
        group by (time at time zone 'UTC')::date order by min(time)""",
        [month[0]["start"]],
    )
    assert [(step["retrievals"],) for step in month] == logged
