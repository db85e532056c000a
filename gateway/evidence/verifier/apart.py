"""Verifying in a process of its own at the lowest priority, so that retrievals don't wait."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from gateway.core.database import Lock, connect_once, one
from gateway.core.errors import InvalidInput, SetupError, Unavailable
from gateway.evidence.verifier.report import Inquiry, Report

# Within the sequencer's class of locks, whose keys 0 and 1 are for sequencing and rotating.
VERIFYING = (int(Lock.SEQUENCER), 2)


class Task(msgspec.Struct, frozen=True):
    url: str
    keys_file: str
    store_folder: str
    inquiry: Inquiry
    alone: bool
    """Do nothing if another task that must run alone is running, on any replica."""


class _Outcome(msgspec.Struct, frozen=True):
    report: Report | None = None
    refusal: str | None = None
    failure: str | None = None


def verify_apart(task: Task) -> Report | None:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdin
        assert process.stdout
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, process.pid, 19)
        process.stdin.write(msgspec.json.encode(task) + b"\n")
        process.stdin.flush()
        answer = process.stdout.read()
    if not answer:
        raise Unavailable("the verifier stopped; run `gateway audit verify` on the server")
    outcome = msgspec.json.decode(answer, type=_Outcome)
    if outcome.refusal:
        raise InvalidInput(outcome.refusal)
    if outcome.failure:
        raise Unavailable(f"the log could not be verified: {outcome.failure}")
    return outcome.report


def _perform(task: Task) -> _Outcome:
    from gateway.evidence.verifier.run import verify_log

    try:
        with (
            connect_once(task.url, "GATEWAY_DATABASE_URL") as turn,
            connect_once(task.url, "GATEWAY_DATABASE_URL") as connection,
            turn.transaction(),
        ):
            turn.execute("set local idle_in_transaction_session_timeout = 0")
            take = "select pg_try_advisory_xact_lock(%s::int, %s::int)"
            if task.alone and not one(turn.execute(take, VERIFYING))[0]:
                return _Outcome()
            paths = Path(task.keys_file), Path(task.store_folder)
            return _Outcome(verify_log(connection, *paths, task.inquiry))
    except InvalidInput as error:
        return _Outcome(refusal=str(error))
    except SetupError as error:
        return _Outcome(failure=str(error))


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    given = msgspec.json.decode(sys.stdin.buffer.readline(), type=Task)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.stdout.buffer.write(msgspec.json.encode(_perform(given)))
