"""Recall and latency as a collection grows. Exits with 1 if a target is missed.

    python -m ops.scale [--chunks 130000] [--only recall|latency|crowded]

The collections are grown from ObliQA as `ops.grown` describes, and the queries are ObliQA's.
Recall@10 compares the dense leg with a NumPy search of every eligible vector.
"""

import sys
import tempfile
from pathlib import Path

import click
import numpy as np

from gateway.access.callers import Reader
from gateway.core.settings import Settings
from gateway.core.telemetry import configure_logging
from gateway.corpus.collections import collection_at
from gateway.inference.embedders import EmbedderSpec
from gateway.retrieval import dense
from gateway.retrieval.filters import Filter
from gateway.retrieval.scope import Scope
from ops.grown import Material, grown, material_of, obliqa_lines, unit, write_collection
from ops.timing import Report, Target, median, side_by_side
from ops.vector_cache import remembered_vectors
from tests.support.gateways import environment, gateway_process, running_cluster, temporary_gateway

# Buckets, of a thousand, that each filter passes.
FILTERS = (1, 10, 100, 1000)
# Half precision can swap two chunks whose cosines are this close.
TIE = 2e-4


def embed(gateway, queries):
    with remembered_vectors():
        return gateway.services.embedders.get(EmbedderSpec()).embed(queries, "query")


def filtered_recall(gateway, collection_id, material, queries):
    """By the share of chunks that a filter passes, the dense leg's mean recall@10."""
    buckets, vectors = np.arange(1, len(material.texts) + 1) % 1000, embed(gateway, queries)
    cosines = vectors @ material.vectors.T
    recalls = {}
    with gateway.services.database.connection() as connection:
        collection = collection_at(connection, collection_id)
        for passed in FILTERS:
            scope = Scope(collection, collection.today(), Reader(), Filter("lt", "bucket", passed))
            hits = []
            for vector, row in zip(vectors, cosines, strict=True):
                eligible = np.where(buckets < passed, row, -np.inf)
                best = np.sort(eligible[buckets < passed])[-10:]
                found = dense.nearest(connection, scope, vector, collection.policy.ranking.depth)
                first = np.array(list(found)[:10]) - 1
                hits.append((eligible[first] >= best[0] - TIE).sum() / len(best))
            recalls[passed / 1000] = float(np.mean(hits))
    return recalls


def found_in_a_crowd(gateway, crowd):
    """How many of 10 far, eligible chunks come back from among `crowd` near ones that aren't."""
    query, random = "deadline for expense claims", np.random.default_rng(0)
    [vector] = embed(gateway, [query])
    noise = unit(random.standard_normal((crowd + 10, len(vector))))
    vectors = unit(np.concatenate([vector + 0.3 * noise[:crowd], noise[crowd:] - vector]))
    texts = [query] * crowd + ["Unrelated words."] * 10
    collection, offset = write_collection(gateway, "crowded", Material(texts, vectors))
    gateway.sql(
        """update spans set
            valid_to = case when version_id %% 2 = 0 then date '2021-01-01' end,
            groups = case when version_id %% 2 = 1 then array['secret'] end
        where collection_id = %s and version_id <= %s""",
        [collection, offset + crowd],
    )
    results = gateway.retrieve(query, "crowded", k=10, expand="never")["results"]
    assert all(result["chunk_id"] > crowd for result in results)
    return len(results)


def latencies(gateway, queries, folder):
    """Median milliseconds with the gate closed: in `small`, in `large`, and there by filter."""
    with gateway_process(environment(gateway.settings), folder / "log") as (_, url):
        paths = (f"/v1/collections/{name}/retrieve" for name in ("small", "large"))
        targets = [Target(url, path, gateway.key, expand="never") for path in paths]
        side_by_side(targets, queries[:20])
        small, large = map(median, side_by_side(targets, queries[20:]))
        filtered = {
            passed / 1000: targets[1].clone(filter={"type": "lt", "key": "bucket", "value": passed})
            for passed in FILTERS
        }
        return small, large, {s: median(t.times(queries[20:60])) for s, t in filtered.items()}


@click.command(help=__doc__)
@click.option("--chunks", default=130_000, show_default=True)
@click.option("--only", type=click.Choice(["recall", "latency", "crowded"]), multiple=True)
def main(chunks, only):
    configure_logging(Settings(), quiet=True)
    report, checks = Report(), only or ("recall", "latency", "crowded")
    queries = obliqa_lines("queries.jsonl")[-320:]
    with (
        tempfile.TemporaryDirectory() as folder,
        running_cluster(Path(folder)) as cluster,
        temporary_gateway(
            cluster, Path(folder), generator_url=("http://127.0.0.1:1/v1",)
        ) as gateway,
    ):
        if "crowded" in checks:
            report.figure(
                "Found of 10 among 25,000", found_in_a_crowd(gateway, 25_000), at_least=10
            )
        if "recall" in checks or "latency" in checks:
            real = material_of(gateway, obliqa_lines("corpus.jsonl"))
            material = grown(real, chunks)
            collection, _ = write_collection(gateway, "large", material)
        if "recall" in checks:
            least = 0.99 if chunks <= 130_000 else 0.98
            for share, recall in filtered_recall(gateway, collection, material, queries).items():
                report.figure(f"Recall@10, filter passing {share:.1%}", recall, at_least=least)
        if "latency" in checks:
            write_collection(gateway, "small", real)
            small, large, filtered = latencies(gateway, queries, Path(folder))
            name = f"Median at {chunks:,} chunks over that at {len(real.texts):,}"
            report.ratio(name, large, small, "ms", at_most=1.5 if chunks <= 130_000 else 3)
            for share, ms in filtered.items():
                report.figure(f"Median ms, filter passing {share:.1%}", ms)
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
