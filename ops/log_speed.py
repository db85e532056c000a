"""How fast the log appends and verifies, and what a trace takes to store.

    python -m ops.log_speed

Writers append real traces through `AuditLog.record`, each process running its own sequencer as a
gateway does. The clock stops when a checkpoint covers every append. Verification is the command
`gateway audit verify`, timed from start to exit, with the read-only role.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from gateway.audit.log import Actor, AuditLog
from gateway.audit.secrets import TRUSTED_KEYS, Secrets
from gateway.audit.tree import Tree
from gateway.core.database import Database
from gateway.core.jobs import running_jobs
from gateway.core.telemetry import configure_logging
from ops.log_fill import fill_log, full_length_passages, make_patterns, read_patterns, user_name

APP = Actor("0123456789ab", "benchmark")
AT_LEAST = {"appends_per_second": 3000, "verified_per_second": 15_000}
AT_MOST = {"verify_megabytes": 300, "first_pass_bytes": 8000, "expanded_bytes": 16_000}

_STORED = """
    select sum(pg_total_relation_size(name))::bigint
    from unnest('{entries,payloads,leaves}'::regclass[]) name
"""


def append(log, patterns, numbers):
    for number in numbers:
        header, source = patterns[number % len(patterns)]
        fields = ("collection", "revision", "policy", "route", "results", "served")
        log.record(
            APP,
            header.kind,
            source.record,
            user=user_name(number % 5000),
            query_hash=log.secrets.keyed_hash("query", f"{number}"),
            **{name: getattr(header, name) for name in fields},
        )


def write(settings, patterns, numbers, threads, ready):
    """One process's share. Returns when it began and ended, and its CPU time."""
    database = Database(settings.database_url.get_secret_value(), settings)
    log = AuditLog(database, Secrets(settings.keys))
    tree = Tree(log, settings)
    ready.wait()
    began, cpu = time.time(), time.process_time()
    with running_jobs(tree.jobs), ThreadPoolExecutor(threads) as pool:
        shares = [numbers[n::threads] for n in range(threads)]
        list(pool.map(lambda share: append(log, patterns, share), shares))
    times = began, time.time(), time.process_time() - cpu
    database.close()
    return times


def measure_appends(gateway, patterns, count, processes, threads):
    before, context = gateway.services.tree.status().size, multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        ready = manager.Barrier(processes)
        runs = [
            pool.submit(
                write, gateway.settings, patterns, range(n, count, processes), threads, ready
            )
            for n in range(processes)
        ]
        began, ended, cpu = zip(*(run.result() for run in runs), strict=True)
    assert gateway.services.tree.checkpoint().checkpoint.size >= before + count
    return {
        "appends_per_second": round(count / (max(ended) - min(began))),
        "writer_cpu_microseconds_per_append": round(sum(cpu) / count * 1e6),
    }


def measure_storage(gateway, patterns, route, count):
    """The growth of the log's tables, with their indexes, for each trace of one route."""
    chosen = [pattern for pattern in patterns if pattern[0].route == route]
    ((before,),) = gateway.sql(_STORED)
    append(gateway.services.log, chosen, range(count))
    gateway.services.tree.catch_up()
    ((after,),) = gateway.sql(_STORED)
    return {f"{route}_bytes": round((after - before) / count)}


def measure_verification(gateway, auditing_url):
    settings = gateway.settings
    command = [sys.executable, "-m", "gateway", "audit", "verify", "--json"]
    command += ["--keys", settings.keys / TRUSTED_KEYS, "--store", settings.checkpoints]
    environment = {**os.environ, "GATEWAY_AUDIT_URL": auditing_url}
    # A child's peak memory starts from its parent's, so a small process stands between.
    meter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_maxrss, used.ru_utime + used.ru_stime, file=sys.stderr)"
    )
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-c", meter, *command], env=environment, capture_output=True, text=True
    )
    seconds = time.monotonic() - began
    assert done.returncode == 0, done.stdout + done.stderr
    entries, (kibibytes, cpu) = json.loads(done.stdout)["entries"], done.stderr.split()[-2:]
    return {
        "verified_entries": entries,
        "verified_per_second": round(entries / seconds),
        "verifier_cpu_microseconds_per_entry": round(float(cpu) / entries * 1e6),
        "verify_megabytes": round(int(kibibytes) * 1024 / 1e6),
    }


def measure(cluster, gateway, *, appends, entries, stored, processes, threads):
    """`gateway` holds the retrievals of `make_patterns`, and nothing else."""
    patterns = read_patterns(gateway)
    figures = measure_storage(gateway, patterns, "first_pass", stored)
    figures |= measure_storage(gateway, patterns, "expanded", stored)
    figures |= measure_appends(gateway, patterns, appends, processes, threads)
    fill_log(gateway, entries)
    database = conninfo_to_dict(gateway.superuser_url)["dbname"]
    return figures | measure_verification(gateway, cluster.url(database, "auditing"))


def main():
    from tests.support.gateways import running_cluster, temporary_gateway
    from tests.support.model_server import ModelServer

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--appends", type=int, default=60_000)
    parser.add_argument("--entries", type=int, default=300_000, help="the log's size to verify")
    parser.add_argument("--stored", type=int, default=2000, help="traces a route, for their size")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--threads", type=int, default=4, help="writers in each process")
    options = vars(parser.parse_args())
    with (
        tempfile.TemporaryDirectory() as folder,
        running_cluster(Path(folder, "cluster")) as cluster,
        ModelServer(full_length_passages) as generator,
        temporary_gateway(
            cluster, Path(folder, "home"), generator_url=(generator.url,), log_level="error"
        ) as gateway,
    ):
        configure_logging(gateway.settings)
        make_patterns(gateway)
        figures = measure(cluster, gateway, **options)
    missed = [name for name, bound in AT_LEAST.items() if figures[name] < bound]
    missed += [name for name, bound in AT_MOST.items() if figures[name] > bound]
    print(json.dumps({**figures, "missed": missed}, indent=2))
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
