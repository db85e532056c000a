"""Mixed traces replay as `reproduced` after everything around them has changed.

python -m ops.replay [--traces 1000] [--documents 1600]

Between and after the retrievals come new versions, corrections, withdrawals, changes of access and
of policy. Then every index is rebuilt and the generator is stopped. The default corpus is large
enough for searches to use the vector index. Exits 1 unless every trace reproduces.
"""

import argparse
import csv
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from gateway.audit.log import GATEWAY, new_entry_id
from gateway.core.telemetry import configure_logging
from gateway.policy import store
from gateway.policy.schema import Expansion, Gate, Policy, Ranking
from ops.log_fill import DEMO, demo_sentences
from ops.vector_cache import remembered_vectors
from tests.support.gateways import running_cluster, temporary_gateway
from tests.support.model_server import ModelServer

POLICIES = (
    Policy(
        "strict",
        ranking=Ranking(depth=20, dense_weight=0.7, k1=0.9, b=0.4),
        gate=Gate(open_below=0.55, strong_from=0.7),
        expansion=Expansion(n=1, query_share=None, first_pass_weight=0.3, encode_as="query"),
    ),
    Policy("joined", expansion=Expansion(dense="concatenate", lexical="concatenate")),
    Policy("lexical", ranking=Ranking(dense_weight=0.1), gate=Gate(expand="never")),
)
OPTIONS = {
    "k": (1, 3, 5, 10, 10, 60),
    "expand": ("auto", "auto", "always", "never"),
    "filter": (
        *[None] * 3,
        {"type": "eq", "key": "team", "value": 1},
        {"type": "gte", "key": "team", "value": 2.5},
        {"type": "eq", "key": "team", "value": "no such team"},
    ),
    "min_similarity": (None, None, None, 0.3),
    "on_behalf_of": (None, {"user": "u-1"}, {"user": "u-2", "groups": ["risk"]}),
}
WHEN = ({}, {}, {"as_of": "2021-06-01"}, {"as_of": "2999-06-01"}, {"version": "1"})


def activate(gateway, policy, collection_id=1):
    log, entry_id = gateway.services.log, new_entry_id()
    with log.database.transaction() as connection:
        store.activate(connection, collection_id, policy, entry_id)
        fields = {"facts": store.FACTS, "collection": collection_id, "policy": policy.digest}
        log.append(connection, GATEWAY, "policy.activated", {}, entry_id=entry_id, **fields)


def document(number, sentence, version=1, **fields):
    return {
        "id": f"doc-{number}",
        "version": version,
        "effective_from": f"{2018 + 2 * version}-01-01",
        "text": f"{' '.join(sentence.split()[:12])} (rule {number}.{version})",
        "metadata": {"team": number % 4},
        **({"groups": ["risk"]} if number % 7 == 0 else {}),
        **fields,
    }


def change_everything(gateway, returned, sentences, chance, policy):
    """Change the documents that traces have returned, each in one of five ways."""
    loads, path = [], "/v1/collections/docs/documents"
    for turn, number in enumerate(chance.sample(sorted(returned), min(len(returned), 40))):
        sentence = sentences[number % len(sentences)]
        if turn % 5 == 0:
            gateway.call("DELETE", f"{path}/doc-{number}")
        elif turn % 5 == 1:
            gateway.call("DELETE", f"{path}/doc-{number}", version=returned[number])
        elif turn % 5 == 2:
            loads.append(document(number, chance.choice(sentences)))
        elif turn % 5 == 3:
            loads.append(document(number, sentence, groups=["board"]))
        else:
            loads.append(document(number, sentence, version=chance.choice((2, 3))))
    gateway.load(loads)
    activate(gateway, policy)


def run(gateway, generator, traces, documents):
    chance, sentences = random.Random(0), demo_sentences()
    rows = csv.DictReader((DEMO / "questions.csv").read_text().splitlines())
    questions = [row["query"] for row in rows]

    def passages(prompt):
        own = random.Random(prompt)
        written = [" ".join(text.split()[:12]) for text in own.sample(sentences, 2)]
        return own.choice([written, written, written, [written[0], ""], [""]])

    generator.reply = passages
    with remembered_vectors():
        gateway.load([document(n, sentences[n % len(sentences)]) for n in range(documents)])
    routes, served = Counter(), set()
    for turn, policy in enumerate(POLICIES):
        returned = {}
        for _ in range(turn, traces, len(POLICIES)):
            options = {name: chance.choice(choices) for name, choices in OPTIONS.items()}
            reply = gateway.retrieve(chance.choice(questions), **options, **chance.choice(WHEN))
            routes[reply["route"]] += 1
            served.add(reply["trace_id"])
            returned |= {int(r["document_id"][4:]): r["version"] for r in reply["results"]}
        change_everything(gateway, returned, sentences, chance, policy)
    # A plain REINDEX can deadlock with the jobs of a running gateway.
    gateway.sql("reindex schema concurrently public")
    generator.stop()

    replays, body = [], {"exact_search": True, "limit": 100}
    while not replays or body["after"]:
        page = gateway.call("POST", "/v1/traces/replay", body)
        replays += page["replays"]
        body["after"] = page["next"]
    assert sorted(replay["trace_id"] for replay in replays) == sorted(served)
    exact = [replay["exact_search"] for replay in replays if replay["exact_search"]]
    return {
        "routes": routes,
        "verdicts": Counter(replay["verdict"] for replay in replays),
        "checks_not_passed": Counter(
            f"{check['name']}: {check['detail']}"
            for replay in replays
            for check in replay["checks"]
            if check["outcome"] != "passed"
        ),
        "index_missed_a_candidate": sum(bool(report["missed"]) for report in exact),
        "exact_search_changes_results": sum(report["changes_results"] for report in exact),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--traces", type=int, default=1000)
    parser.add_argument("--documents", type=int, default=1600)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as home,
        running_cluster(Path(home)) as cluster,
        ModelServer() as generator,
        temporary_gateway(
            cluster, Path(home, "gateway"), generator_url=(generator.url,)
        ) as gateway,
    ):
        configure_logging(gateway.settings, quiet=True)
        report = run(gateway, generator, arguments.traces, arguments.documents)
    print(json.dumps(report, indent=2))
    raise SystemExit(int(report["verdicts"]["reproduced"] != arguments.traces))


if __name__ == "__main__":
    main()
