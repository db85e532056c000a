"""Real gateways for tests and for `ops/`: each with its own database, secrets and port."""

import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg
from psycopg.conninfo import make_conninfo
from pydantic import SecretStr

from gateway import hosting, server
from gateway.access.callers import Role
from gateway.access.keys import Grant
from gateway.audit.log import GATEWAY
from gateway.audit.secrets import create_secrets
from gateway.core.schema import admit_login, migrate
from gateway.core.settings import Settings
from gateway.local.stack import embedded_database
from gateway.services import Services

MODELS = Path(os.environ.get("GATEWAY_MODELS_DIR") or Path.home() / ".cache/hyde-gateway-tests")
DATA = Path(__file__).parents[3] / "shared" / "data"


class Cluster:
    """One PostgreSQL server. Its migrated database `gateway` is the template of every other."""

    def __init__(self, superuser_url):
        self.superuser_url = superuser_url
        self._logins = {}
        migrate(superuser_url)
        for role in ("serving", "auditing"):
            self._logins[role] = {"user": f"{role}_login", "password": secrets.token_hex(16)}
            admit_login(superuser_url, self.url("gateway", role), role)

    def url(self, database, role=None):
        """A connection string for the superuser, or for the `serving` or `auditing` role."""
        return make_conninfo(self.superuser_url, dbname=database, **self._logins.get(role, {}))

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def create_database(self, template="gateway"):
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"create database {name} template {template}")
        return name

    def drop_database(self, name):
        self.execute(f"drop database {name} with (force)")

    def install(self, home, database, **overrides):
        """Settings for a gateway on `database`, with new secrets unless `home` has some."""
        url = SecretStr(self.url(database, "serving"))
        settings = Settings(home=home, models_dir=MODELS, database_url=url, **overrides)
        if not settings.keys.exists():
            create_secrets(settings.keys)
        return settings


@contextmanager
def running_cluster(home):
    with embedded_database(Settings(home=home, models_dir=MODELS)) as url:
        yield Cluster(url)


class Gateway:
    """A gateway in this process. `http` holds a key with every role and `--assert-users`."""

    def __init__(self, url, services, superuser_url, key=None):
        self.url = url
        self.services = services
        self.settings = services.settings
        self.superuser_url = superuser_url
        self._clients = []
        self.key = key or self.new_key(*Role, assert_users=True)
        self.http = self.client(self.key)

    def new_key(self, *roles, name="test", **grant):
        return self.services.keys.create(GATEWAY, Grant(name, tuple(map(Role, roles)), **grant)).key

    def client(self, key=None):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        self._clients.append(local_client(self.url, headers=headers))
        return self._clients[-1]

    def call(self, method, path, body=None, **query):
        """The JSON reply of a call that must succeed."""
        reply = self.http.request(method, path, json=body, params=query)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def load(self, documents, collection="docs", **settings):
        self.call("PUT", f"/v1/collections/{collection}", settings)
        return self.call(
            "POST", f"/v1/collections/{collection}/documents", {"documents": documents}
        )

    def retrieve(self, query, collection="docs", **options):
        return self.call(
            "POST", f"/v1/collections/{collection}/retrieve", {"query": query, **options}
        )

    def sql(self, statement, parameters=None):
        """Run a statement as the database's superuser."""
        with psycopg.connect(self.superuser_url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def environment(self):
        """For commands that call this gateway."""
        return {"GATEWAY_URL": self.url, "GATEWAY_API_KEY": self.key}

    def close(self):
        for client in self._clients:
            client.close()


def free_port():
    with hosting.listen("127.0.0.1", 0) as probe:
        return probe.getsockname()[1]


def local_client(url, **options):
    return httpx.Client(base_url=url, timeout=600, trust_env=False, verify=False, **options)


@contextmanager
def running_gateway(settings, superuser_url, key=None):
    services = Services(settings)
    app = server.create_app(services)
    with hosting.serving_in_thread(app, hosting.listen("127.0.0.1", 0)) as url:
        gateway = Gateway(url, services, superuser_url, key)
        try:
            yield gateway
        finally:
            gateway.close()


@contextmanager
def temporary_gateway(cluster, home, **overrides):
    """A gateway on a new database, which is dropped afterwards."""
    database = cluster.create_database()
    try:
        settings = cluster.install(home, database, **overrides)
        with running_gateway(settings, cluster.url(database)) as gateway:
            yield gateway
    finally:
        cluster.drop_database(database)


def environment(settings=None, **extra):
    """This process's environment with no gateway settings but those given."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GATEWAY_")}
    own = settings.as_environment() if settings else {}
    return {**inherited, "GATEWAY_MODELS_DIR": str(MODELS), **own, **extra}


def run_gateway(*arguments, env, check=True, **options):
    """Run the `gateway` command in a process of its own."""
    command = [sys.executable, "-m", "gateway", *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@contextmanager
def gateway_process(env, log_path, *arguments, port=None):
    """Run `gateway serve`; yield the process and its URL once it is ready."""
    port = port or free_port()
    command = [sys.executable, "-m", "gateway", "serve", "--port", str(port), *arguments]
    with Path(log_path).open("a") as log:
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    try:
        url = f"http{'s' * ('GATEWAY_TLS_CERT' in env)}://127.0.0.1:{port}"
        wait_until_ready(url, process, log_path)
        yield process, url
    finally:
        process.terminate()
        process.wait(60)


def wait_until_ready(url, process, log_path):
    deadline = time.monotonic() + 600
    with local_client(url) as client:
        while process.poll() is None and time.monotonic() < deadline:
            try:
                if client.get("/health/ready").is_success:
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.1)
    raise AssertionError(f"the gateway did not start:\n{Path(log_path).read_text()[-3000:]}")
