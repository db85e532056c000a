"""The checks made on a trace, and the verdict that they add up to."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec

from gateway.proofs.errors import InvalidProof

Finding = Literal["tampered", "diverged", "erased"]
Verdict = Literal["reproduced", Finding]

_WORST_FIRST: tuple[Finding, ...] = ("tampered", "diverged", "erased")


class Check(msgspec.Struct, frozen=True):
    name: str
    outcome: Literal["passed", "skipped", Finding]
    detail: str
    """What holds, or what doesn't. It names ids and never text, so every auditor may read it."""


class Diverged(Exception):
    """The record is as it was signed, but its outcome doesn't follow from its inputs."""


class Erased(Exception):
    """A logged erasure or purge took what a check needs."""


class Skipped(Exception):
    """A check can't be made now, and that says nothing about the trace."""


@contextmanager
def checking(checks: list[Check], name: str, claim: str) -> Iterator[None]:
    """Add the block's outcome to `checks`: `claim` if it ends, or else the reason it raised."""
    try:
        yield
    except InvalidProof as fault:
        checks.append(Check(name, "tampered", str(fault)))
    except Diverged as fault:
        checks.append(Check(name, "diverged", str(fault)))
    except Erased as fault:
        checks.append(Check(name, "erased", str(fault)))
    except Skipped as fault:
        checks.append(Check(name, "skipped", str(fault)))
    else:
        checks.append(Check(name, "passed", claim))


def worst(checks: Iterable[Check]) -> Finding | None:
    outcomes = {check.outcome for check in checks}
    return next((finding for finding in _WORST_FIRST if finding in outcomes), None)
