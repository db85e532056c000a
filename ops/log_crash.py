"""Kill two gateways and PostgreSQL under load; every acknowledged trace must be in the log.

    python -m ops.log_crash [--rounds 20]

A round sends SIGKILL to the first gateway, to PostgreSQL and to the second gateway, at random
moments while clients retrieve from both. All three are this script's own processes. At the end the
log is verified against every receipt and checkpoint that a client was given.
"""

import argparse
import itertools
import json
import os
import random
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psycopg

from gateway.audit.secrets import TRUSTED_KEYS
from tests.support.gateways import (
    environment,
    gateway_process,
    local_client,
    run_gateway,
    running_cluster,
    running_gateway,
)
from tests.support.model_server import ModelServer
from tests.support.sample import DOCUMENTS

QUERIES = ["expense claim deadline", "overdraft interest", "annual leave days", "PAY-4012"]


class Replica:
    """A `gateway serve` process, and what its clients were given."""

    def __init__(self, stack, settings, key):
        self.receipts, self.checkpoints, self.failures = [], set(), 0
        self._stack, self._settings, self._key = stack, settings, key
        self.process = self.url = None

    def start(self):
        serving = gateway_process(environment(self._settings), self._settings.home / "serve.log")
        self.process, self.url = self._stack.enter_context(serving)

    def kill(self):
        # Its port may go to anyone now, so the clients must stop calling it.
        self.process.kill()
        self.url = None
        self.process.wait()

    def load(self, stop):
        with local_client("", headers={"authorization": f"Bearer {self._key}"}) as client:
            for turn in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                if not (url := self.url):
                    stop.wait(0.1)
                    continue
                try:
                    self._call(client, url, turn)
                except (httpx.TransportError, httpx.HTTPStatusError):
                    self.failures += 1
                    stop.wait(0.1)

    def _call(self, client, url, turn):
        body = {"query": QUERIES[turn % len(QUERIES)], "expand": "never"}
        reply = client.post(f"{url}/v1/collections/docs/retrieve", json=body)
        self.receipts.append(reply.raise_for_status().json()["receipt"])
        if turn % 5 == 0:
            self.checkpoints.add(client.get(f"{url}/v1/log/checkpoint").raise_for_status().text)

    def await_traffic(self):
        wanted = len(self.receipts) + 10
        wait_for(lambda: len(self.receipts) >= wanted, "a gateway served nothing")


def wait_for(condition, failure):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(0.05)


def kill_postgres(home, url):
    """Kill the server that `running_cluster(home)` started, and wait for it to be started again."""

    def started():
        with suppress(psycopg.OperationalError), psycopg.connect(url) as connection:
            return connection.execute("select pg_postmaster_start_time()").fetchone()

    before = started()
    pid = (home / "stack/postgres/data/postmaster.pid").read_text().split()[0]
    os.kill(int(pid), signal.SIGKILL)
    wait_for(lambda: started() not in (None, before), "PostgreSQL did not come back")


def run(folder, rounds, clients=4, seed=0):
    chance, stop = random.Random(seed), threading.Event()
    with running_cluster(folder / "cluster") as cluster, ExitStack() as stack:
        database = cluster.create_database()
        # Never called, since no query is expanded; naming one keeps the embedded generator off.
        generator = stack.enter_context(ModelServer())
        settings = cluster.install(folder / "home", database, generator_url=(generator.url,))
        with running_gateway(settings, cluster.url(database)) as gateway:
            gateway.load(DOCUMENTS)
            replicas = first, second = [Replica(stack, settings, gateway.key) for _ in range(2)]

        def pause():
            for replica in replicas:
                replica.await_traffic()
            time.sleep(chance.random())

        with ThreadPoolExecutor(2 * clients) as pool:
            list(pool.map(Replica.start, replicas))
            loads = [pool.submit(replica.load, stop) for replica in replicas * clients]
            try:
                for left in reversed(range(rounds)):
                    pause()
                    first.kill()
                    first.start()
                    pause()
                    kill_postgres(folder / "cluster", cluster.url(database))
                    pause()
                    second.kill()
                    if left:
                        second.start()
                first.await_traffic()
            finally:
                stop.set()
        for load in loads:
            load.result()
        first.process.terminate()
        first.process.wait()
        report = _verify(folder, settings, cluster.url(database, "auditing"), replicas)
    return {
        "kills_of_each": rounds,
        "acknowledged": len(first.receipts) + len(second.receipts),
        "failed_calls": first.failures + second.failures,
        **{name: report[name] for name in ("receipts", "entries", "uncovered", "checkpoints")},
        "findings": report["findings"],
    }


def _verify(folder, settings, url, replicas):
    receipts = folder / "receipts.json"
    receipts.write_text(json.dumps([receipt for r in replicas for receipt in r.receipts]))
    options = ["--receipts", receipts, "--keys", settings.keys / TRUSTED_KEYS]
    for number, note in enumerate(set().union(*(replica.checkpoints for replica in replicas))):
        (folder / f"{number}.checkpoint").write_text(note)
        options += ["--checkpoint", folder / f"{number}.checkpoint"]
    options += ["--store", settings.checkpoints, "--all-signatures", "--json"]
    env = environment(GATEWAY_AUDIT_URL=url)
    done = run_gateway("audit", "verify", *options, env=env, check=False)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        figures = run(Path(folder), rounds)
    print(json.dumps(figures, indent=2))
    return bool(figures["findings"] or figures["uncovered"])


if __name__ == "__main__":
    sys.exit(main())
