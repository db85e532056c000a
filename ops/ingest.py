"""`gateway ingest` beside LangChain's `PGVector`. Exits with 1 on a missed target.

    pip install -e '.[benchmark]' && python -m ops.ingest [--only CHECK]

Ours is the whole command against a serving gateway: starting, reading, chunking, embedding, both
indexes and the log. The peer has its model loaded and is handed the gateway's distinct chunks; it
embeds them with sentence-transformers, inserts them, and then builds an HNSW index. Run nothing
beside it.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import click
import psycopg

from gateway.core.settings import Settings
from gateway.core.telemetry import configure_logging
from gateway.corpus.chunking import searched_text
from gateway.local.artifacts import fetch_repo
from ops.timing import Report, Target, median, p95
from tests.support.gateways import (
    DATA,
    MODELS,
    environment,
    gateway_process,
    running_cluster,
    temporary_gateway,
)
from tests.support.model_server import ModelServer

CHECKS = ("speed", "responsive", "growth")
POLICIES = DATA / "site-policy"


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def copy_policies(folder, words, newest=True):
    """One version of each policy, in order of length, until there are this many words."""
    folder.mkdir()
    picked = [(max if newest else min)(path.glob("*.md")) for path in sorted(POLICIES.glob("*/"))]
    for path in sorted(picked, key=lambda path: path.stat().st_size):
        if words > 0:
            (folder / f"{path.parent.name}.md").write_bytes(path.read_bytes())
            words -= len(path.read_text().split())
    return folder


def write_records(folder, count):
    """Documents of 100 words each, drawn from the policies, in files of 100."""
    folder.mkdir()
    rng = random.Random(0)
    words = " ".join(path.read_text() for path in sorted(POLICIES.glob("*/*.md"))).split()
    for first in range(0, count, 100):
        records = (
            {"id": f"d{n}", "text": " ".join(rng.choices(words, k=100))}
            for n in range(first, min(count, first + 100))
        )
        (folder / f"{first}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return folder


class Served:
    """A gateway process on a database of its own."""

    def __init__(self, gateway, process, url):
        self.gateway, self.process, self.url = gateway, process, url

    def ingest(self, folder, collection="docs"):
        """The command's seconds, its peak memory and its report."""
        command = [sys.executable, "-m", "gateway", "ingest", collection, str(folder), "--json"]
        env = environment(GATEWAY_URL=self.url, GATEWAY_API_KEY=self.gateway.key)
        peak, started = 0, time.perf_counter()
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                with suppress(OSError, IndexError):
                    peak = peak_megabytes(process.pid)
                time.sleep(0.02)
            seconds, output = time.perf_counter() - started, process.stdout.read()
        assert process.returncode == 0, output
        return seconds, peak, json.loads(output)

    def chunks(self):
        rows = self.gateway.sql(
            "select title, section, text from chunks c join versions v on v.id = c.version_id"
        )
        return list(dict.fromkeys(searched_text(*row) for row in rows))


class Bench:
    def __init__(self, cluster, home):
        self.cluster, self.home, self.report = cluster, home, Report()

    @contextmanager
    def serving(self, name, **settings):
        with temporary_gateway(self.cluster, self.home / name, **settings) as gateway:
            env = environment(gateway.settings, GATEWAY_GENERATOR_URL=self.generator_url)
            with gateway_process(env, self.home / f"{name}.log") as (process, url):
                yield Served(gateway, process, url)

    def run(self, checks, words, documents, peer=True):
        with ModelServer() as stand_in:
            self.generator_url = stand_in.url
            if {"speed", "responsive"} & set(checks):
                with self.serving("real") as served:
                    chunks, seconds = self.first_and_second_load(served, words)
                    if "responsive" in checks:
                        self.searches_during_a_load(served, chunks, words // 4)
                if peer and "speed" in checks:
                    ours, theirs = len(chunks) / seconds, len(chunks) / self.peer_seconds(chunks)
                    self.report.ratio("ingest speed", ours, theirs, "chunks/s", at_least=1.5)
            if "growth" in checks:
                self.growth(stand_in.url, documents)

    def first_and_second_load(self, served, words):
        folder = copy_policies(self.home / "policies", words)
        first, _, loaded = served.ingest(folder)
        second, _, unchanged = served.ingest(folder)
        assert loaded["changed"] == unchanged["skipped"] == loaded["files"]
        chunks = served.chunks()
        print(f"{loaded['files']} files, {len(chunks)} distinct chunks")
        self.report.ratio("unchanged folder", second, first, "s", at_most=0.05)
        return chunks, first

    def searches_during_a_load(self, served, chunks, words):
        queries = cycle(" ".join(chunk.split()[-12:]) + " policy terms" for chunk in chunks)
        path = "/v1/collections/docs/retrieve"
        target = Target(served.url, path, served.gateway.key, expand="never")
        idle = target.times([next(queries) for _ in range(40)])[10:]
        folder, busy = copy_policies(self.home / "older", words, newest=False), []
        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(served.ingest, folder)
            while not load.done():
                busy += target.times([next(queries)])
                time.sleep(0.1)
        assert load.result()[2]["changed"]
        self.report.ratio("median search during a load", median(busy), median(idle), "ms")
        self.report.ratio("p95 search during a load", p95(busy), p95(idle), "ms")

    def peer_seconds(self, chunks):
        from langchain_huggingface import HuggingFaceEmbeddings

        from ops.peer import MODEL, open_store

        folder = fetch_repo(MODEL, Settings(models_dir=MODELS))
        embeddings = HuggingFaceEmbeddings(model_name=str(folder))
        embeddings.embed_documents(chunks[:2])
        url = self.cluster.url(self.cluster.create_database())
        engine, store = open_store(url, embeddings)
        started = time.perf_counter()
        store.add_texts(chunks)
        with psycopg.connect(url) as connection:
            connection.execute(
                "create index on langchain_pg_embedding using hnsw (embedding vector_cosine_ops)"
            )
        seconds = time.perf_counter() - started
        engine.dispose()
        return seconds

    def growth(self, embedder_url, documents):
        """With a stand-in embedder, since a model's constant cost would hide everything else's."""
        runs = []
        for count in (documents, 10 * documents):
            folder = write_records(self.home / f"records-{count}", count)
            with self.serving(f"growth-{count}", embedder_url=embedder_url) as served:
                embedder = {"kind": "openai", "model": "stand-in", "max_tokens": 512}
                served.gateway.call("PUT", "/v1/collections/docs", {"embedder": embedder})
                seconds, peak, loaded = served.ingest(folder)
                assert loaded["changed"] == count
                runs.append((peak, peak_megabytes(served.process.pid), 1000 * seconds / count))
        names = ("command's memory", "gateway's memory", "time a document")
        for name, unit, bound, small, large in zip(
            names, ("MB", "MB", "ms"), (1.2, 1.2, 1.5), *runs, strict=True
        ):
            self.report.ratio(f"{name} at ten times the input", large, small, unit, at_most=bound)


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(CHECKS), multiple=True)
@click.option("--words", default=120_000, help="The size of the folder of policies.")
@click.option("--documents", default=1000, help="The smaller input of the growth check.")
def main(only, words, documents):
    configure_logging(Settings(), quiet=True)
    with tempfile.TemporaryDirectory() as home, running_cluster(Path(home)) as cluster:
        bench = Bench(cluster, Path(home))
        bench.run(only or CHECKS, words, documents)
    sys.exit(bench.report.missed)


if __name__ == "__main__":
    main()
