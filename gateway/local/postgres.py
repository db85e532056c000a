"""The embedded PostgreSQL: its cluster, its configuration and how it is run."""

import os
import pwd
import secrets
import subprocess
from pathlib import Path

from psycopg import pq

from gateway.core.errors import SetupError
from gateway.core.settings import Settings
from gateway.local.accounts import hand_over, private_id
from gateway.local.folders import build_once
from gateway.local.programs import command, install
from gateway.local.service import HOST, Server, server_folder

# The server inherits its data directory as its working directory, and so needs no right to pass
# through the folders above it.
_DATA = "/proc/self/cwd"
_ENV = {"LC_ALL": "C", "TZ": "UTC"}
_PING = "connect_timeout=2&sslmode=disable&gssencmode=disable"

_CONFIGURATION = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "max_connections": "200",
    # Room for the vector index of some 400,000 chunks. Memory is taken only as it is used.
    "shared_buffers": "512MB",
    "fsync": "on",
    "synchronous_commit": "on",
    "timezone": "UTC",
    "jit": "off",
    # The main message of an ERROR can quote a value, so those stay out too: `log` ranks above it.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_statement": "none",
    "log_parameter_max_length": "0",
    "log_parameter_max_length_on_error": "0",
    # pgvector before 0.8.2 can overflow a buffer in a parallel HNSW build.
    "max_parallel_maintenance_workers": "0",
}


def server(settings: Settings) -> Server:
    """Describe the server of this GATEWAY_HOME, creating its cluster on first use."""
    folder = server_folder("postgres", settings)
    programs = install("postgres", settings)
    owner = private_id(0)
    data = build_once(folder / "data", lambda draft: _create_cluster(draft, programs, owner))
    hand_over(data, owner)
    options = [f"--{name}={value}" for name, value in _CONFIGURATION.items()]
    return Server(
        name="PostgreSQL",
        folder=folder,
        cwd=data,
        owner=owner,
        command=lambda port: command(programs, "postgres", "-D", _DATA, f"--port={port}", *options),
        env=lambda _: _ENV,
        ready=lambda port: pq.PGconn.ping(f"{url(folder, port)}?{_PING}".encode()) == pq.Ping.OK,
        stale=("postmaster.pid",),
    )


def url(folder: Path, port: int) -> str:
    return f"postgresql://postgres:{(folder / 'password').read_text()}@{HOST}:{port}/gateway"


def _create_cluster(data: Path, programs: Path, owner: int | None) -> None:
    if set(str(programs)) & set('"$`\\'):
        # initdb puts its own path in a shell command, between double quotes.
        raise SetupError('choose a GATEWAY_HOME without any of " $ ` \\ in its path')
    # initdb needs an account with a name. With our private group, other processes of `nobody`
    # can neither trace it nor follow its /proc links.
    user = None if owner is None else pwd.getpwnam("nobody").pw_uid
    if user is not None and owner is not None:
        os.chown(data, user, owner)

    def run(program: str, *arguments: str, script: str = "") -> None:
        result = subprocess.run(
            command(programs, program, *arguments),
            input=script,
            capture_output=True,
            text=True,
            cwd=data,
            env={**_ENV, "PGDATA": _DATA},
            user=user,
            group=owner,
            extra_groups=None if owner is None else [],
        )
        if result.returncode != 0:
            raise SetupError(f"could not create the embedded database: {result.stderr.strip()}")

    run(
        "initdb",
        *("--username=postgres", "--auth=reject", "--no-sync", "--encoding=UTF8"),
        *("--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"),
        *(f"--set={name}={value}" for name, value in _tuning().items()),
    )
    password = secrets.token_hex(24)
    script = Path(__file__).with_name("cluster.sql").read_text()
    run(
        "postgres",
        *("--single", "-j", "-F", "--exit_on_error=on", "--log_min_error_statement=panic"),
        "template1",
        script=f"{script}\nalter role postgres password '{password}'",
    )
    (data / "pg_hba.conf").write_text(f"host all,replication all {HOST}/32 scram-sha-256\n")
    file = data.with_name("password")
    file.touch(0o600)
    with file.open("w") as output:
        output.write(password)
        output.flush()
        os.fsync(output.fileno())


def _tuning() -> dict[str, str]:
    """Starting values, which `ALTER SYSTEM` may change."""
    megabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    share = f"{min(max(megabytes // 16, 128), 1024)}MB"
    return {
        "shared_buffers": share,
        "maintenance_work_mem": share,
        "work_mem": "16MB",
        "max_wal_size": "2GB",
        "random_page_cost": "1.1",
    }
