"""Loads GitHub's site policies in shuffled order, and checks what is found on random dates.

    python -m ops.versions [--pairs 1000] [--policies N]

The gateway is told only when each version began, and when a removed policy ended. What was in
force is taken from the data set's own end dates. Exits with 1 on any wrong or short answer.
"""

import json
import random
import sys
import tempfile
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from gateway.core.settings import Settings
from gateway.core.telemetry import configure_logging
from gateway.corpus.chunking import chunk_document
from gateway.corpus.files import ReadOptions, SourceFile, discover, read
from gateway.inference.embedders import EmbedderSpec
from ops.vector_cache import remembered_vectors
from tests.support.gateways import DATA, running_cluster, temporary_gateway

FOLDER = DATA / "site-policy"
PATH = "/v1/collections/policies"
K = 10


def read_versions(policies):
    """Each manifest row with its document, for all policies or for those with the least text."""
    rows = [json.loads(line) for line in (FOLDER / "manifest.jsonl").read_text().splitlines()]
    words = Counter()
    for row in rows:
        words[row["policy"]] += row["words"]
    chosen = sorted(words, key=words.get)[:policies]
    found = discover([FOLDER], ReadOptions(columns={"policy": "id"}))
    files = {file.source: file for file in found if isinstance(file, SourceFile)}
    return [(row, next(read(files[row["file"]]))) for row in rows if row["policy"] in chosen]


def random_day(rng, edges):
    """Half the days are where a mistake would be: on or beside a version's first or last."""
    if rng.random() < 0.5:
        return rng.choice(edges) + timedelta(rng.choice((-1, 0, 1)))
    return edges[0] + timedelta(rng.randrange((edges[-1] - edges[0]).days + 365))


def check(gateway, pairs, policies=None, spec=EmbedderSpec(), seed=0):  # noqa: B008
    rng, versions = random.Random(seed), read_versions(policies)
    rng.shuffle(versions)
    gateway.call("PUT", PATH, {"embedder": msgspec.to_builtins(spec)})
    embedder, sizes = gateway.services.embedders.get(spec), {}
    for row, document in versions:
        told = document if row["status"] == "removed" else replace(document, effective_to=None)
        gateway.call("POST", f"{PATH}/documents", {"documents": [msgspec.to_builtins(told)]})
        sizes[row["file"]] = len(chunk_document(document, embedder.count_tokens, embedder.window))

    ends = {row[name] for row, _ in versions for name in ("effective_from", "effective_to")}
    edges = sorted(map(date.fromisoformat, ends - {None}))
    tally = Counter(versions=len(versions), chunks=sum(sizes.values()), not_in_force=0, short=0)
    while tally["pairs"] < pairs:
        # Words from any version, so that the best match is mostly one that is not in force.
        words, day = rng.choice(versions)[1].text.split(), str(random_day(rng, edges))
        start = rng.randrange(len(words))
        body = {"query": " ".join(words[start : start + 10]), "as_of": day, "k": K}
        reply = gateway.http.post(f"{PATH}/retrieve", json=body | {"expand": "never"})
        if reply.status_code == 422:
            tally["queries_refused_by_the_scrubber"] += 1
            continue
        results = reply.raise_for_status().json()["results"]
        in_force = {
            row["file"]
            for row, _ in versions
            if row["effective_from"] <= day < (row["effective_to"] or "9")
        }
        available = sum(sizes[file] for file in in_force)
        tally.update(
            pairs=1,
            results=len(results),
            days_with_fewer_than_k_in_force=available < K,
            not_in_force=sum(result["source"] not in in_force for result in results),
            short=len(results) != min(K, available),
        )
    return tally


@click.command(help=__doc__)
@click.option("--pairs", default=1000, help="How many pairs of a query and a date.")
@click.option("--policies", type=int, help="Only this many, the shortest.")
def main(pairs, policies):
    configure_logging(Settings(), quiet=True)
    with (
        tempfile.TemporaryDirectory() as home,
        running_cluster(Path(home)) as cluster,
        remembered_vectors(),
        temporary_gateway(cluster, Path(home) / "gateway") as gateway,
    ):
        tally = check(gateway, pairs, policies)
    for name, count in tally.items():
        print(f"{name.replace('_', ' ')}: {count:,d}")
    sys.exit(1 if tally["not_in_force"] or tally["short"] else 0)


if __name__ == "__main__":
    main()
