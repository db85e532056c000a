"""One server shared by every command of a GATEWAY_HOME, alive for as long as any of them is.

All state is in `flock`s, which the kernel releases however their holder ends:

- `users.lock`: shared by the commands. The supervisor stops the server once it gets this alone.
- `supervisor.lock`: held by the supervisor. A command that finds it free starts another.
- `server.lock`: inherited by each process of the server, so that leftovers can be found.
- `turn.lock`: held by a command while it joins, restarts or leaves.
"""

import fcntl
import json
import os
import random
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import msgspec
import structlog

from gateway.core.errors import SetupError
from gateway.core.settings import Settings
from gateway.local import supervisor
from gateway.local.folders import lock_file, locked
from gateway.local.supervisor import Plan, try_lock

HOST = "127.0.0.1"
# Below the ephemeral range, where an outgoing connection could take the port during a restart.
_PORTS = range(20000, 32000)
_START_SECONDS = 300

log = structlog.get_logger()


class Server(msgspec.Struct, frozen=True):
    """How to run a server. It must stop cleanly on SIGINT."""

    name: str
    folder: Path  # for locks, port and log
    cwd: Path
    owner: int | None
    command: Callable[[int], list[str]]  # these three take the port
    env: Callable[[int], dict[str, str]]
    ready: Callable[[int], bool]
    stale: tuple[str, ...] = ()  # files in `cwd` that a killed server leaves
    inherit: tuple[int, ...] = ()


def server_folder(name: str, settings: Settings) -> Path:
    """Return a server's folder, closed to other users even where GATEWAY_HOME is not."""
    stack = settings.home / "stack"
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    stack.mkdir(mode=0o700, exist_ok=True)
    if stack.stat().st_uid != os.geteuid():
        raise SetupError(f"{stack} belongs to another user; run as them, or set GATEWAY_HOME")
    stack.chmod(0o700)
    (stack / name).mkdir(exist_ok=True)
    return stack / name


@contextmanager
def running(server: Server) -> Iterator[int]:
    """Start or join the server, yield its port, and restart it on that port if it dies."""
    turn = server.folder / "turn.lock"
    done = Event()
    with ExitStack() as stack:
        stack.callback(_await_stop_if_last, server)
        with locked(turn):
            in_use = _in_use(server)
            stack.enter_context(locked(server.folder / "users.lock", fcntl.LOCK_SH))
            port = _choose_port(server, keep=in_use)
            _ensure(server, port)

        def watch() -> None:
            pause = 0.25
            while not done.wait(pause):
                try:
                    if not _held(server, "supervisor"):
                        log.warning("embedded_server_restarting", server=server.name)
                        with locked(turn):
                            _ensure(server, port)
                    pause = 0.25
                except (SetupError, OSError):
                    log.error("embedded_server_restart_failed", server=server.name)
                    pause = 2

        watcher = Thread(target=watch, name=f"watch-{server.name}", daemon=True)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(done.set)
        yield port


def _held(server: Server, lock: str, against: int = fcntl.LOCK_SH) -> bool:
    with lock_file(server.folder / f"{lock}.lock") as descriptor:
        return not try_lock(descriptor, against)


def _in_use(server: Server) -> bool:
    """Whether commands share `users.lock`, rather than nobody or a stopping supervisor."""
    return _held(server, "users", fcntl.LOCK_EX) and not _held(server, "users")


def _await_stop_if_last(server: Server) -> None:
    with suppress(FileNotFoundError), locked(server.folder / "turn.lock"):
        while not _in_use(server) and _held(server, "supervisor"):
            time.sleep(0.02)


def _choose_port(server: Server, keep: bool) -> int:
    file = server.folder / "port"
    previous = [int(word) for word in file.read_text().split()] if file.exists() else []
    if previous and (keep or _held(server, "supervisor") or _held(server, "server")):
        return previous[0]
    for port in (*previous, *random.SystemRandom().sample(_PORTS, 100)):
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        if [port] != previous:
            file.write_text(f"{port}\n")
        return port
    raise SetupError(f"found no free port on {HOST}; check that the loopback interface is up")


def _ensure(server: Server, port: int) -> None:
    """Return once the server is ready, starting it at most once."""
    started = False
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        if not _held(server, "supervisor"):
            if started:
                break
            _spawn(server, port)
            started = True
        elif server.ready(port):
            return
        time.sleep(0.03)
    file = server.folder / "log"
    last = " ".join(file.read_text(errors="replace").splitlines()[-3:])
    raise SetupError(f"the embedded {server.name} did not start; {file} ends with: {last}")


def _spawn(server: Server, port: int) -> None:
    file = server.folder / "log"
    if file.exists():
        file.replace(file.with_name("log.previous"))
    file.touch(0o600)
    with (
        locked(server.folder / "supervisor.lock") as supervisor_lock,
        lock_file(server.folder / "users.lock") as users_lock,
        lock_file(server.folder / "server.lock") as server_lock,
        file.open("ab") as output,
    ):
        plan = Plan(
            command=server.command(port),
            env=server.env(port),
            owner=server.owner,
            stale=list(server.stale),
            inherit=list(server.inherit),
            users=users_lock,
            supervisor=supervisor_lock,
            server=server_lock,
        )
        # Its own session keeps Ctrl-C away, so that the gateway can drain first.
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", supervisor.__file__, json.dumps(plan)],
            cwd=server.cwd,
            env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[users_lock, supervisor_lock, server_lock, *server.inherit],
            start_new_session=True,
        )
    Thread(target=process.wait, name=f"reap-{server.name}", daemon=True).start()
