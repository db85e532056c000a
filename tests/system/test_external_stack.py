"""An operator's own PostgreSQL and generator: migrate, init, serve, and the commands beside it."""

import json
import secrets
import signal
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from gateway.core.errors import SetupError
from gateway.core.schema import check_ready_to_serve, migration_sql
from gateway.core.settings import Settings
from gateway.doctor import examine
from gateway.local import programs
from tests.local.processes import eventually
from tests.support.gateways import (
    MODELS,
    environment,
    gateway_process,
    local_client,
    run_gateway,
)
from tests.support.sample import DOCUMENTS

RETRIEVE = "/v1/collections/docs/retrieve"


@pytest.fixture
def owner_url(cluster):
    """An empty database whose owner may create roles but is no superuser, as in the cloud."""
    name, password = f"own_{secrets.token_hex(4)}", secrets.token_hex(8)
    cluster.execute(f"create role {name} login createrole password '{password}'")
    cluster.execute(f"create database {name} owner {name}")
    with psycopg.connect(cluster.url(name), autocommit=True) as superuser:
        superuser.execute("create extension vector")
    yield make_conninfo(cluster.url(name), user=name, password=password)
    cluster.drop_database(name)


def test_from_an_empty_database_to_a_drained_shutdown(owner_url, generator, tmp_path):
    serving_url = make_conninfo(owner_url, user=f"app_{secrets.token_hex(4)}", password="pass'word")
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/gateway_database_url").write_text(serving_url + "\n")
    env = environment(
        GATEWAY_HOME=str(tmp_path / "home"),
        GATEWAY_SECRETS_DIR=str(tmp_path / "secrets"),
        GATEWAY_GENERATOR_URL=generator.url,
        GATEWAY_GENERATOR_DEADLINE="120",
    )
    run_gateway("migrate", env=env | {"GATEWAY_MIGRATION_URL": owner_url})
    with pytest.raises(SetupError, match="owns the log"):
        check_ready_to_serve(owner_url)
    assert "gateway init" in run_gateway("serve", "--port", 0, env=env, check=False).stderr
    admin_key = run_gateway("init", env=env).stdout.strip()
    assert not (tmp_path / "home/stack").exists()

    with gateway_process(env, tmp_path / "log", "--workers", "2") as (server, url):
        roles = ("--role", "app", "--role", "editor", "--role", "operator")
        [key] = run_gateway("keys", "create", "app", *roles, env=env).stdout.splitlines()
        with local_client(url, headers={"authorization": f"Bearer {admin_key}"}) as admin:
            assert len(admin.get("/v1/keys").json()["keys"]) == 2

        http = local_client(url, headers={"authorization": f"Bearer {key}"})
        http.put("/v1/collections/docs", json={}).raise_for_status()
        http.post(
            "/v1/collections/docs/documents", json={"documents": DOCUMENTS}
        ).raise_for_status()
        remote = environment(GATEWAY_URL=url, GATEWAY_API_KEY=key)
        found = run_gateway("search", "docs", "going into the red", "--json", env=remote).stdout
        assert json.loads(found)["route"] == "expanded"
        assert 'route="expanded"} 1.0' in http.get("/metrics").text

        generator.fault = "stall"
        with closing(http), ThreadPoolExecutor() as pool:
            pending = pool.submit(http.post, RETRIEVE, json={"query": "fees", "expand": "always"})
            generator.wait_for(lambda: generator.stalled, timeout=120)
            server.send_signal(signal.SIGTERM)
            eventually(lambda: not answers(url))
            generator.fault = None
            assert pending.result().json()["route"] == "expanded"
        assert server.wait(60) == 0

    lines = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert pending.result().json()["trace_id"] in {line.get("trace_id") for line in lines}


def answers(url, **options):
    try:
        return httpx.get(f"{url}/health/live", timeout=2, trust_env=False, **options).is_success
    except httpx.TransportError:
        return False


def test_the_printed_sql_builds_the_same_schema(owner_url, cluster):
    def columns(url):
        with psycopg.connect(url) as connection:
            return connection.execute(
                """select table_name, column_name, data_type from information_schema.columns
                where table_schema = 'public' order by 1, 2"""
            ).fetchall()

    with psycopg.connect(owner_url, autocommit=True) as connection:
        connection.execute(migration_sql())
    assert columns(owner_url) == columns(cluster.superuser_url) != []


def test_an_owner_who_is_no_superuser_restores_a_dump(
    owner_url, cluster, shared_models, generator, tmp_path
):
    def run(name, *arguments):
        installed = programs.install("postgres", settings)
        subprocess.run(programs.command(installed, name, *arguments), check=True)

    def log_finding():
        return next(finding for finding in examine(settings) if finding.check == "log")

    serving_url = make_conninfo(owner_url, user=f"app_{secrets.token_hex(4)}", password="password")
    settings = Settings(
        home=tmp_path, models_dir=MODELS, database_url=serving_url, generator_url=generator.url
    )
    env = environment(settings)
    run_gateway("migrate", env=env | {"GATEWAY_MIGRATION_URL": owner_url})
    run_gateway("init", env=env)
    run("pg_dump", "--format=custom", f"--file={tmp_path / 'dump'}", owner_url)
    run_gateway("keys", "create", "after-the-backup", "--role", "app", env=env)
    assert log_finding().status == "ok"

    name = conninfo_to_dict(owner_url)["dbname"]
    cluster.execute(f"drop database {name} with (force)")
    cluster.execute(f"create database {name} owner {name}")
    with psycopg.connect(cluster.url(name), autocommit=True) as superuser:
        superuser.execute("create extension vector")
    run(
        "pg_restore", f"--dbname={owner_url}", "--no-comments", "--exit-on-error", tmp_path / "dump"
    )
    assert log_finding().status == "fail"
    assert "gateway audit recover" in log_finding().detail
    run_gateway("audit", "recover", "--reason", "Restored", env=env)
    assert log_finding().status == "ok"


def test_tls(gateway, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(request, check=True, capture_output=True)
    env = environment(gateway.settings, GATEWAY_TLS_CERT=str(certificate), GATEWAY_TLS_KEY=str(key))
    with gateway_process(env, tmp_path / "log") as (_, url):
        assert answers(url, verify=ssl.create_default_context(cafile=certificate))
        assert not answers(url.replace("https", "http"))


def test_the_doctor_names_each_fault_and_its_fix(gateway, generator):
    def failures():
        return {f.check: f.detail for f in examine(gateway.settings) if f.status == "fail"}

    gateway.load(DOCUMENTS[:1])
    assert failures() == {}

    [(database,)] = gateway.sql("select current_database()")
    gateway.sql("alter table entries disable trigger append_only")
    gateway.sql(f"alter database {database} set max_parallel_maintenance_workers = 2")
    gateway.sql(f"alter database {database} set log_parameter_max_length_on_error = -1")
    (gateway.settings.keys / "signing.key").chmod(0o644)
    generator.stop()
    found = failures()
    assert set(found) == {"privileges", "pgvector", "database log", "keys", "generator"}
    assert "ENABLE ALWAYS TRIGGER" in found["privileges"]
    assert "chmod" in found["keys"]
