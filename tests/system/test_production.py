"""Small versions of the production checks in `ops/`, and the files shipped for operators."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from pydantic import SecretStr

from gateway.core.database import WAIT_SECONDS
from gateway.local import programs
from ops import failover
from tests.local.processes import eventually
from tests.support.gateways import free_port, running_gateway
from tests.support.sample import DOCUMENTS

MONITORING = Path(__file__).parents[2] / "ops/monitoring"


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


def test_nothing_is_lost_through_a_dead_generator_a_full_disk_and_a_failover():
    load, lost, _ = failover.run(requests=6)
    assert (lost, load.faults) == (set(), [])
    assert set(load.routes) == {"first_pass", "expanded", "fallback"}


def test_through_pgbouncer_in_transaction_mode(gateway):
    direct = gateway.settings.database_url.get_secret_value()
    login = conninfo_to_dict(direct)
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "users").write_text(f'"{login["user"]}" "{login["password"]}"')
        (folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={login['port']}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {folder / 'users'}\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        os.chown(folder, failover.ACCOUNT.pw_uid, -1)
        command = [program("pgbouncer"), "--quiet", folder / "ini"]
        bouncer = subprocess.Popen(command, user=failover.ACCOUNT.pw_uid)
        try:
            pooled = make_conninfo(direct, port=port, connect_timeout=WAIT_SECONDS)
            eventually(lambda: psycopg.pq.PGconn.ping(pooled.encode()) == 0)
            changes = {"database_url": SecretStr(pooled), "prepared_statements": False}
            with running_gateway(
                gateway.settings.model_copy(update=changes), gateway.superuser_url
            ) as behind:
                behind.load(DOCUMENTS)
                for expand in ("never", "always") * 4:
                    trace_id = behind.retrieve("overdraft fees", expand=expand)["trace_id"]
                assert (
                    behind.call("POST", f"/v1/traces/{trace_id}/replay", {})["verdict"]
                    == "reproduced"
                )
        finally:
            bouncer.kill()
            bouncer.wait()


def test_the_alert_rules_fire_when_they_should():
    done = subprocess.run(
        [program("promtool"), "test", "rules", MONITORING / "alerts.test.yaml"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_alerts_and_dashboard_name_only_metrics_that_exist(gateway):
    exposed = set(re.findall(r"# TYPE (\w+)", gateway.http.get("/metrics").text))
    panels = json.loads((MONITORING / "grafana-dashboard.json").read_text())["panels"]
    queries = str([panel["targets"] for panel in panels]) + (MONITORING / "alerts.yaml").read_text()
    used = {name.removesuffix("_bucket") for name in re.findall(r"gateway_\w+", queries)}
    assert len(used) > 5
    assert used <= exposed


def test_a_dump_restores_and_the_log_goes_on_after_a_recovery(gateway, cluster, tmp_path):
    def run(name, *arguments):
        installed = programs.install("postgres", gateway.settings)
        subprocess.run(programs.command(installed, name, *arguments), check=True)

    gateway.load(DOCUMENTS)
    kept = gateway.retrieve("overdraft fees", expand="always")["trace_id"]
    gateway.services.tree.catch_up()
    run("pg_dump", "--format=custom", f"--file={tmp_path / 'dump'}", gateway.superuser_url)
    gateway.retrieve("made after the backup", expand="never")
    gateway.services.tree.catch_up()

    database = cluster.create_database("template0")
    run("pg_restore", f"--dbname={cluster.url(database)}", "--exit-on-error", tmp_path / "dump")
    settings = cluster.install(gateway.settings.home, database)
    with running_gateway(settings, cluster.url(database), gateway.key) as restored:
        assert restored.http.get("/health/ready").status_code == 503
        restored.call("POST", "/v1/log/recoveries", {"reason": "Restored from a dump"})
        assert restored.call("POST", f"/v1/traces/{kept}/replay", {})["verdict"] == "reproduced"
        assert restored.retrieve("annual leave", expand="never")["results"]
        assert restored.call("GET", "/v1/log")["lost"] == 1
        assert restored.call("POST", "/v1/log/verifications", {})["findings"] == []
