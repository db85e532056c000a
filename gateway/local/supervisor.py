"""Runs one server until it ends or its last user is gone, then ends whatever it left behind.

`service.py` runs this file as a script, in a session of its own, with a JSON plan as its argument.
It imports only the standard library, to start fast and stay small.
"""

import ctypes
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_STOP_SECONDS = 60
_LOG_BYTES = 10_000_000


class Plan(TypedDict):
    command: list[str]
    env: dict[str, str]
    owner: int | None
    stale: list[str]
    # The rest are open descriptors.
    inherit: list[int]
    users: int
    supervisor: int
    server: int


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def supervise(plan: Plan) -> None:
    prctl = ctypes.CDLL(None).prctl
    if plan["owner"] is not None:
        os.setgroups([])
        os.setgid(plan["owner"])
        os.setuid(plan["owner"])
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    # A shell's background job ignores SIGINT, and the server would inherit that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    # Every process of a server inherits this lock. Holding it proves that no earlier one lives,
    # which a pid file cannot: its number may belong to another process by now.
    while not try_lock(plan["server"]):
        _kill_holders(plan["server"])
    for name in plan["stale"]:
        Path(name).unlink(missing_ok=True)

    # A copy out of the way of the low descriptors, which the command may use.
    inherited = fcntl.fcntl(plan["server"], fcntl.F_DUPFD, 10)
    server = subprocess.Popen(
        plan["command"],
        env=plan["env"],
        pass_fds=[inherited, *plan["inherit"]],
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGINT),
    )
    os.close(inherited)
    while server.poll() is None and not try_lock(plan["users"]):
        time.sleep(0.1)
        if os.fstat(sys.stderr.fileno()).st_size > _LOG_BYTES:
            os.ftruncate(sys.stderr.fileno(), 0)

    server.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        server.wait(_STOP_SECONDS)
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                _kill_holders(plan["server"])
    # In this order, so that a user waiting to join finds no server and no supervisor.
    for lock in (plan["server"], plan["supervisor"], plan["users"]):
        os.close(lock)


def _kill_holders(lock: int) -> None:
    """Kill the other processes that inherited a lock on this file; having it open isn't enough."""
    file = os.fstat(lock)
    for process in Path("/proc").iterdir():
        if not process.name.isdigit() or int(process.name) == os.getpid():
            continue
        with suppress(OSError):
            for info in (process / "fdinfo").iterdir():
                if "FLOCK" in info.read_text() and os.path.samestat(
                    (process / "fd" / info.name).stat(), file
                ):
                    os.kill(int(process.name), signal.SIGKILL)
                    break
    time.sleep(0.05)


if __name__ == "__main__":
    supervise(json.loads(sys.argv[1]))
    # The last user returns as soon as the locks are free, and expects us gone.
    os._exit(0)
