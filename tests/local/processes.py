"""Finding and waiting for the processes of one test's own GATEWAY_HOME."""

import os
import time
from contextlib import suppress
from pathlib import Path


def processes(home):
    """Map the id of each live process that works inside `home` to its command line."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(home):
                found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
    return found


def find(home, words):
    """Return the one process of `home` with `words` in its command line, supervisors aside."""
    (pid,) = (
        pid
        for pid, line in processes(home).items()
        if words in line and ("supervisor.py" in line) == (words == "supervisor.py")
    )
    return pid


def kill(*pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, 9)


def eventually(check):
    deadline = time.monotonic() + 90
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result
