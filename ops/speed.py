"""The gateway beside the LangChain stack of `ops.peer`, on ObliQA. Exits with 1 on a missed target.

    pip install -e '.[benchmark]' && pip install --no-deps langchain-postgres
    python -m ops.speed [--only CHECK]

Both sides are server processes on one PostgreSQL, asked over HTTP for 10 results. No server sees
a query twice. The peer gets the gateway's own chunks and their vectors. Run nothing beside it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace

from gateway.core.settings import Settings
from gateway.core.telemetry import configure_logging
from gateway.local.stack import embedded_generator
from gateway.policy.files import shipped_policy
from gateway.tuning.metrics import score
from ops.grown import obliqa_lines
from ops.relevance_sets import kept_bed
from ops.timing import Report, Target, median, p95, resident_megabytes, side_by_side
from ops.vector_cache import remembered_vectors
from tests.support.gateways import MODELS, environment, free_port, gateway_process, wait_until_ready

CHECKS = ("latency", "throughput", "stalled", "expansion", "soak")
CLIENTS = 16
WARM_UP = 30


class Bench:
    def __init__(self, bed, folder, queries, count):
        self.bed, self.folder, self.count = bed, folder, count
        self.gateway, self.report = bed.gateway, Report()
        self.warm_up, self.queries = queries[:WARM_UP], queries[WARM_UP:]

    @contextmanager
    def ours(self, workers=1, **variables):
        env = environment(self.gateway.settings, **variables)
        with gateway_process(env, self.folder / "ours", "--workers", str(workers)) as (server, url):
            path = f"/v1/collections/{self.bed.name}/retrieve"
            yield server, self._warm(Target(url, path, self.gateway.key, expand="never"))

    @contextmanager
    def peer(self, workers=1, generator=None):
        env = environment(
            PEER_DATABASE_URL=self.gateway.superuser_url,
            PEER_GENERATOR_URL=generator.url if generator else self.bed.generator.url,
            PEER_GENERATOR_MODEL=generator.model if generator else "none",
            OMP_NUM_THREADS=str(max(1, os.cpu_count() // workers)),
        )
        port = free_port()
        command = [sys.executable, "-m", "uvicorn", "--factory", "ops.peer:create_app"]
        command += [f"--port={port}", f"--workers={workers}", "--no-access-log"]
        command += ["--timeout-keep-alive=600", "--timeout-worker-healthcheck=300"]
        with (self.folder / "peer").open("a") as log:
            server = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        try:
            wait_until_ready(f"http://127.0.0.1:{port}", server, self.folder / "peer")
            yield server, self._warm(Target(f"http://127.0.0.1:{port}", "/retrieve"))
        finally:
            server.terminate()
            server.wait()

    def _warm(self, target):
        target.throughput(self.warm_up, 4)
        return target

    def latency(self):
        with self.ours() as (our_server, ours), self.peer() as (peer_server, peer):
            times = side_by_side([ours, peer], self.queries[: self.count])
            memory = [resident_megabytes(server.pid) for server in (our_server, peer_server)]
        self.report.ratio("Median latency", *map(median, times), "ms", at_most=0.4)
        self.report.ratio("p95 latency", *map(p95, times), "ms", at_most=0.4)
        self.report.ratio("Memory of one worker", *memory, "MB", at_most=1)
        lines = (self.folder / "ours").read_text().splitlines()[-self.count :]
        stages = [json.loads(line).get("stages_ms") for line in lines]
        stages = [spent for spent in stages if spent]
        print("Our median ms:", {name: median([s[name] for s in stages]) for name in stages[0]})

    def throughput(self):
        best = []
        for side in (self.ours, self.peer):
            rates = {}
            for workers in sorted({1, os.cpu_count(), os.cpu_count() + 1}):
                with side(workers) as (_, target):
                    time.sleep(5 * (workers - 1))
                    rates[workers] = target.throughput(self.queries[: 2 * self.count], CLIENTS)
            print(
                f"{side.__name__}, a second by workers:", {n: round(r, 1) for n, r in rates.items()}
            )
            best.append(max(rates.values()))
        self.report.ratio(f"Throughput at {CLIENTS} clients", *best, "a second", at_least=3)

    def stalled(self):
        generator, (quiet, disturbed) = self.bed.generator, ([], [])
        blocks = np.array_split(self.queries[: 2 * self.count], 10)
        others = iter(self.queries[2 * self.count :])
        with self.ours(GATEWAY_GENERATOR_DEADLINE="300") as (_, target):
            for calm, loaded in zip(blocks[::2], blocks[1::2], strict=True):
                quiet += target.times(calm)
                generator.fault = "stall"
                with ThreadPoolExecutor(CLIENTS) as pool:
                    for query in islice(others, CLIENTS):
                        pool.submit(target.clone(expand="always").ask, query)
                    generator.wait_for(lambda: generator.stalled == CLIENTS, timeout=120)
                    disturbed += target.times(loaded)
                    generator.fault = None
        name = f"p95 while {CLIENTS} requests wait on a stalled generator"
        self.report.ratio(name, p95(disturbed), p95(quiet), "ms", at_most=1.2)

    def expansion(self):
        """A tenth as many queries, because the peer writes 256 tokens for each."""
        labelled = self.bed.queries()[: max(4, self.count // 10)]
        self._expand_a_quarter([query.query for query in labelled])
        with embedded_generator(Settings(home=self.folder, models_dir=MODELS)) as real:
            variables = {"GATEWAY_GENERATOR_URL": real.url, "GATEWAY_GENERATOR_MODEL": real.model}
            with self.ours(GATEWAY_GENERATOR_DEADLINE="300", **variables) as (_, target):
                ours = [target.clone(expand="auto").ask(query.query) for query in labelled]
            with self.peer(generator=real) as (_, target):
                peer = [target.clone(expand="always").ask(query.query) for query in labelled]
        sides = [[json.loads(reply) for _, reply in side] for side in (ours, peer)]
        traces = [self.gateway.call("GET", f"/v1/traces/{r['trace_id']}") for r in sides[0]]
        generations = [trace["generation"] for trace in traces if trace["generation"]]
        print(f"Expanded {len(generations)} of {len(labelled)} queries")
        means = (np.mean([spent for spent, _ in side]) for side in (ours, peer))
        self.report.ratio("Mean latency, expanding", *means, "ms", at_most=0.25)
        tokens = (
            sum(g["completion_tokens"] for g in generations),
            sum(r["tokens"] for r in sides[1]),
        )
        self.report.ratio("Generated tokens", *tokens, "tokens", at_most=0.25)
        quality = (_ndcg(labelled, side) for side in sides)
        self.report.ratio("nDCG@10", *quality, "points", at_least=1)

    def _expand_a_quarter(self, queries):
        replies = (self.gateway.retrieve(query, self.bed.name, expand="never") for query in queries)
        traces = (self.gateway.call("GET", f"/v1/traces/{reply['trace_id']}") for reply in replies)
        signals = [trace["gate"]["signals"] for trace in traces]
        # An exact hit keeps the gate closed at any threshold.
        similarities = [1 if s["exact_hit"] else s["top_similarity"] for s in signals]
        below = float(np.quantile(similarities, 0.25))
        policy = shipped_policy("default")
        gate = replace(policy.gate, open_below=below, strong_from=below)
        self.bed.activate(replace(policy, gate=gate))

    def soak(self, minutes=20):
        queries, sizes = cycle(self.queries), []
        with self.ours() as (server, target):
            for turn in range(minutes):
                ends = time.monotonic() + 60
                while time.monotonic() < ends:
                    target.throughput([f"{q} ({turn})" for q in islice(queries, 100)], 4)
                sizes.append(resident_megabytes(server.pid))
        name = f"Memory after {minutes} minutes over that after 2"
        self.report.ratio(name, sizes[-1], sizes[1], "MB", at_most=1.05)


def _ndcg(labelled, replies):
    rankings = (tuple(dict.fromkeys(r["document_id"] for r in x["results"])) for x in replies)
    pairs = zip(labelled, rankings, strict=True)
    return np.mean([score([ranking], query.relevant, 10)[ranking][0] for query, ranking in pairs])


def fill_peer(gateway):
    from ops import peer

    if gateway.sql("select to_regclass('peer_log')") == [(None,)]:
        rows = gateway.sql(
            """select d.name, c.text, x.vector::real[] from chunks c
            join vectors x on x.chunk_id = c.id join versions v on v.id = c.version_id
            join documents d on d.id = v.document_id"""
        )
        peer.fill(gateway.superuser_url, rows)


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(CHECKS), multiple=True)
@click.option("--queries", "count", default=1000, show_default=True)
def main(only, count):
    configure_logging(Settings(), quiet=True)
    with remembered_vectors(), kept_bed("obliqa") as bed, tempfile.TemporaryDirectory() as folder:
        fill_peer(bed.gateway)
        bench = Bench(bed, Path(folder), obliqa_lines("queries.jsonl")[::-1], count)
        for check in only or CHECKS:
            getattr(bench, check)()
    sys.exit(bench.report.missed)


if __name__ == "__main__":
    main()
