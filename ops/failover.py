"""Two gateways under load, through a dead generator, a full disk and a primary failover.

    python -m ops.failover

The primary has a synchronous standby, which also takes the searches. The gateways are never
restarted. Every acknowledged trace must be in the log, every error must be a 503 without results,
and the log must verify. The full disk is a tmpfs of our own, which needs root.
"""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo
from pydantic import SecretStr

from gateway.core.settings import Settings
from gateway.local import programs
from tests.support import gateways
from tests.support.gateways import free_port
from tests.support.model_server import ModelServer
from tests.support.sample import DOCUMENTS

PASSWORD = os.urandom(12).hex()
AS_ROOT = os.geteuid() == 0
ACCOUNT = pwd.getpwnam("nobody") if AS_ROOT else pwd.getpwuid(os.geteuid())


def wait(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


class Postgres:
    """A server that nothing restarts behind our back."""

    def __init__(self, installed, data):
        self.installed, self.data, self.process = installed, data, None
        self.port = free_port()
        self.url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/gateway"
        data.mkdir(mode=0o700)
        os.chown(data, ACCOUNT.pw_uid, ACCOUNT.pw_gid)

    def run(self, program, *arguments):
        account = {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid} if AS_ROOT else {}
        return subprocess.Popen(
            programs.command(self.installed, program, "-D", str(self.data), *arguments),
            cwd=self.data,
            env={"LC_ALL": "C"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **account,
        )

    def start(self, *options):
        quiet = ("--unix_socket_directories=", "--listen_addresses=127.0.0.1", "--jit=off")
        self.process = self.run("postgres", f"--port={self.port}", *quiet, *options)
        wait(lambda: psycopg.pq.PGconn.ping(self.url.encode()) == 0, "PostgreSQL")

    def sql(self, statement, database="gateway"):
        with psycopg.connect(
            make_conninfo(self.url, dbname=database), autocommit=True
        ) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def crash(self):
        """Immediate shutdown: every process ends without a checkpoint or a goodbye."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()


class Load:
    """Clients that ask both gateways without pause, and keep what they are told."""

    def __init__(self, urls, key):
        self.acknowledged, self.refused, self.faults = set(), 0, []
        self.served, self.routes = Counter(), Counter()
        self._urls, self._stop = urls, threading.Event()
        self._threads = [threading.Thread(target=self._ask, args=(url, key)) for url in urls * 2]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def wait_until_served(self, requests):
        before = self.served.copy()
        wait(lambda: all(self.served[u] >= before[u] + requests for u in self._urls), "results")

    def _ask(self, url, key):
        with gateways.local_client(url, headers={"authorization": f"Bearer {key}"}) as client:
            for n in count():
                if self._stop.wait(0.02):
                    return
                body = {"query": f"fees {n}", "expand": "never" if n % 3 else "always"}
                reply = client.post("/v1/collections/docs/retrieve", json=body)
                if reply.status_code == 200:
                    self.acknowledged.add(reply.json()["trace_id"])
                    self.served[url] += 1
                    self.routes[reply.json()["route"]] += 1
                elif reply.status_code == 503 and "results" not in reply.json():
                    self.refused += 1
                else:
                    self.faults.append(reply.text)


@contextmanager
def small_disk(folder):
    """Yields whether `folder` is now a file system of its own."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m,mode=755", "tmpfs", folder]
    mounted = AS_ROOT and subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def replicated_pair(stack, folder):
    installed = programs.install("postgres", Settings(home=folder, models_dir=gateways.MODELS))
    primary = Postgres(installed, folder / "disk" / "primary")
    standby = Postgres(installed, folder / "standby")
    stack.callback(primary.crash)
    stack.callback(standby.crash)
    (folder / "password").write_text(PASSWORD)
    (folder / "password").chmod(0o644)
    login = ("-U", "postgres", "-A", "scram-sha-256", f"--pwfile={folder / 'password'}")
    assert primary.run("initdb", *login, "-E", "UTF8", "--no-sync").wait() == 0
    (folder / "password").unlink()
    primary.start()
    primary.sql("create database gateway", "postgres")
    cluster = gateways.Cluster(primary.url)
    assert standby.run("pg_basebackup", "-d", primary.url, "-R", "-c", "fast").wait() == 0
    standby.start()
    primary.sql("alter system set synchronous_standby_names = '*'")
    primary.sql("select pg_reload_conf()")
    synchronous = "select from pg_stat_replication where sync_state = 'sync'"
    wait(lambda: primary.sql(f"select exists ({synchronous})") == [(True,)], "the standby")
    return cluster, primary, standby


def fill_disk(folder, primary, load):
    ballast, refused = folder / "disk" / "ballast", load.refused
    with suppress(OSError), ballast.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**20))
    wait(lambda: load.refused >= refused + 10, "refusals")
    ballast.unlink()
    # PostgreSQL stops when it can't write its WAL, and its operator would start it again.
    if primary.process.poll() is not None:
        primary.start()


def run(requests=200):
    """Returns the load's tallies, the traces that were lost, and whether the disk was filled."""
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="gateway-failover-"))
        folder.chmod(0o711)
        stack.callback(shutil.rmtree, folder)
        own_disk = stack.enter_context(small_disk(folder / "disk"))
        cluster, primary, standby = replicated_pair(stack, folder)
        generator = stack.enter_context(ModelServer())
        serving = cluster.url("gateway", "serving")
        both = {"host": "127.0.0.1,127.0.0.1", "port": f"{primary.port},{standby.port}"}
        urls = {
            "database_url": make_conninfo(serving, target_session_attrs="read-write", **both),
            "standby_url": make_conninfo(serving, port=standby.port),
        }
        settings = cluster.install(folder / "home", "gateway", generator_url=(generator.url,))
        settings = settings.model_copy(update={k: SecretStr(url) for k, url in urls.items()})
        with gateways.running_gateway(settings, primary.url) as gateway:
            gateway.load(DOCUMENTS)
        env = gateways.environment(settings)
        servers = [stack.enter_context(gateways.gateway_process(env, folder / n)) for n in "ab"]

        with Load([url for _, url in servers], gateway.key) as load:
            load.wait_until_served(requests)
            generator.stop()
            load.wait_until_served(requests)
            if own_disk:
                fill_disk(folder, primary, load)
                load.wait_until_served(requests)
            searched = "select count(*) from pg_stat_activity where usename = 'serving_login'"
            assert standby.sql(searched) != [(0,)], "no search went to the standby"
            primary.crash()
            standby.sql("select pg_promote()")
            load.wait_until_served(requests)

        logged = {str(id_) for (id_,) in standby.sql("select id from entries")}
        gateways.run_gateway("audit", "verify", env=env)
        return load, load.acknowledged - logged, own_disk


if __name__ == "__main__":
    load, lost, filled = run()
    print(f"Acknowledged {len(load.acknowledged)} ({dict(load.routes)}), lost {len(lost)}")
    print(f"Refused with 503: {load.refused}; other errors: {len(load.faults)}; the log verifies")
    print("The disk was filled." if filled else "The full disk was skipped: it needs root.")
    raise SystemExit(bool(lost or load.faults))
