import os
import pwd
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Barrier
from urllib.parse import urlsplit

import psycopg
import pytest

from gateway.core.errors import SetupError
from gateway.local.programs import command as program
from gateway.local.programs import install
from gateway.local.stack import embedded_database
from tests.local.processes import eventually, find, kill, processes

POSTMASTER = "bin/postgres -D"


def run(url, statement, parameters=None):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters)
        return cursor.fetchone() if cursor.description else None


def answers(url):
    with suppress(psycopg.OperationalError):
        return run(url, "select 1")


def test_is_durable_utf8_utc_with_pgvector_and_time_zones(local):
    expected = {
        "fsync": "on",
        "synchronous_commit": "on",
        "full_page_writes": "on",
        "server_encoding": "UTF8",
        "timezone": "UTC",
        "jit": "off",
        "max_connections": "200",
        "max_parallel_maintenance_workers": "0",
        "listen_addresses": "127.0.0.1",
        "unix_socket_directories": "",
    }
    with embedded_database(local) as url:
        assert {name: run(url, f"show {name}")[0] for name in expected} == expected
        run(url, "create extension if not exists vector")
        assert run(url, "select current_database(), '[3,4]'::vector <-> '[0,0]'") == ("gateway", 5)
        tokyo = "extract(hour from '2025-01-01 00:00Z'::timestamptz at time zone 'Asia/Tokyo')"
        assert run(url, f"select {tokyo}, lower('É')") == (9, "é")
    assert not processes(local.home)


def test_every_role_needs_its_password(local):
    with embedded_database(local) as url:
        run(url, "create role reader login password 'right'")
        assert run(url, "select array_agg(auth_method) from pg_hba_file_rules") == (
            ["scram-sha-256"],
        )
        psycopg.connect(url, user="reader", password="right").close()
        for user in ("reader", "postgres"):
            with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
                psycopg.connect(url, user=user, password="wrong")


def test_files_and_processes_are_private(local):
    with embedded_database(local) as url:
        password = urlsplit(url).password
        for pid, line in processes(local.home).items():
            assert password not in line + Path(f"/proc/{pid}/environ").read_text()
        owner = Path(f"/proc/{find(local.home, POSTMASTER)}").stat().st_uid
    folder = local.home / "stack/postgres"
    for path in (local.home, local.home / "stack", folder / "data", folder / "password"):
        assert path.stat().st_mode & 0o077 == 0
    if os.geteuid() == 0:
        assert owner not in {account.pw_uid for account in pwd.getpwall()}
    else:
        assert owner == os.geteuid()


def test_log_holds_no_statement_parameter_or_error_text(local):
    with embedded_database(local) as url:
        run(url, "create table once (word text primary key); insert into once values ('canary')")
        for statement, parameters in [
            ("select 'canary'::int", None),
            ("select %s::int", ["canary"]),
            ("insert into once values (%s)", ["canary"]),
            ("canary", None),
            ("select 'canary', pg_terminate_backend(pg_backend_pid()), pg_sleep(1)", None),
        ]:
            with pytest.raises(psycopg.Error):
                run(url, statement, parameters)
        run(url, "do $$ begin raise warning 'canary'; end $$")
    log = (local.home / "stack/postgres/log").read_text()
    assert "terminating connection" in log
    assert "canary" not in log


def test_vacuum_spares_hnsw_indexes_and_backups_do_not_carry_the_guard(local):
    with embedded_database(local) as url:
        run(url, "create extension if not exists vector")
        run(
            url,
            "create table points as select array[n, 1]::vector(2) v from generate_series(1, 99) n",
        )
        run(url, "create index on points using hnsw (v vector_l2_ops)")
        run(url, "delete from points")
        notices = []
        with psycopg.connect(url, autocommit=True) as connection:
            connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
            connection.execute("vacuum (verbose) points")
        dump = subprocess.check_output(
            program(install("postgres", local), "pg_dump", "--schema-only", url), text=True
        )
    assert "index scan bypassed" in " ".join(notices)
    assert "points" in dump
    assert "spare_hnsw" not in dump


def test_keeps_data_and_port_and_moves_only_when_the_port_is_taken(local):
    with embedded_database(local) as first:
        run(first, "create table kept as select 7 n")
    with embedded_database(local) as second:
        assert second == first
    with socket.create_server(("127.0.0.1", urlsplit(first).port)), embedded_database(local) as url:
        assert url != first
        assert run(url, "select n from kept") == (7,)


def test_simultaneous_first_starts_share_one_server(local, tmp_path):
    fresh = local.model_copy(update={"home": tmp_path / "home"})
    together = Barrier(3, timeout=120)

    def use(_):
        with embedded_database(fresh) as url:
            together.wait()
            return url, run(url, "select pg_postmaster_start_time()")

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(use, range(3)))) == 1
    assert not processes(fresh.home)


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_the_starter_does_not_take_the_server_from_a_later_user(local, command, ending):
    starter, addresses = command()
    with embedded_database(local) as url, psycopg.connect(url) as connection:
        assert url == addresses["database"]
        if ending == "kill":
            os.killpg(starter.pid, signal.SIGKILL)
        starter.communicate()
        assert connection.execute("select 1, pg_sleep(0.4)").fetchone()[0] == 1
    assert not processes(local.home)


def test_nothing_outlives_a_killed_last_user(local, command):
    process, _ = command()
    assert processes(local.home)
    process.kill()
    eventually(lambda: not processes(local.home))


def test_ctrl_c_lets_the_gateway_drain_first(local, command):
    process, _ = command()
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "drained\n"
    assert process.wait() == 0
    assert not processes(local.home)


@pytest.mark.parametrize(
    "victims", [[POSTMASTER], ["supervisor.py"], ["supervisor.py", POSTMASTER]], ids=str
)
def test_restarts_on_the_same_port_even_with_a_busy_backend_left(local, victims):
    with embedded_database(local) as url, psycopg.connect(url) as busy:
        started = run(url, "select pg_postmaster_start_time()")
        backend = busy.info.backend_pid
        busy.pgconn.send_query(b"do $$ begin for i in 1..2000000000 loop end loop; end $$")
        kill(*[find(local.home, victim) for victim in victims])
        eventually(lambda: backend not in processes(local.home))
        eventually(lambda: answers(url))
        assert run(url, "select pg_postmaster_start_time()") > started
        busy.close()


def test_commits_survive_killing_everything_even_if_the_pid_is_reused(local, command):
    process, addresses = command()
    run(addresses["database"], "create table survivor as select 7 n")
    kill(process.pid, find(local.home, "supervisor.py"), *processes(local.home))
    process.wait()
    pid_file = local.home / "stack/postgres/data/postmaster.pid"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=pid_file.stat().st_uid) as bystander:
        pid_file.write_text(f"{bystander.pid}\n" + pid_file.read_text().partition("\n")[2])
        with embedded_database(local) as url:
            assert run(url, "select n from survivor") == (7,)
        assert bystander.poll() is None


def test_a_server_that_cannot_start_is_reported_with_its_reason(local):
    with embedded_database(local):
        pass
    file = local.home / "stack/postgres/data/postgresql.auto.conf"
    file.write_text("no_such_setting = 1\n")
    try:
        with pytest.raises(SetupError, match="no_such_setting"), embedded_database(local):
            pass
    finally:
        file.write_text("")


def test_an_unusable_home_is_reported(local, tmp_path):
    (tmp_path / "file").touch()
    broken = local.model_copy(update={"home": tmp_path / "file"})
    with pytest.raises(SetupError, match="GATEWAY_DATABASE_URL"), embedded_database(broken):
        pass
