"""What a sync is told, what it notes as it goes, and what it reports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from gateway.corpus.files import Problem, SourceFile
from gateway.corpus.sync.messages import Link

T = TypeVar("T")


class SyncOptions(msgspec.Struct, frozen=True, kw_only=True):
    dry_run: bool = False
    withdraw_missing: bool = False
    allow_mass_withdrawal: bool = False
    origin: str | None = None


class Remote(msgspec.Struct, frozen=True):
    """A collection's path, and a function that sends (method, path, body) and returns JSON."""

    call: Callable[[str, str, object], Any]
    path: str

    def ask(self, step: str, message: object, expected: type[T]) -> T:
        return msgspec.convert(self.call("POST", f"{self.path}/sync/{step}", message), expected)


@dataclass(slots=True)
class Found:
    file: SourceFile
    link: Link
    skipped: bool = False
    read: bool = False
    failed: bool = False
    """The file, or a record in it, was refused."""


@dataclass
class Report:
    """`documents` counts those of the files that were not skipped. A hidden id is None."""

    dry_run: bool
    revision: int | None = None
    files: int = 0
    skipped: int = 0
    documents: int = 0
    changed: int = 0
    unchanged: int = 0
    refused: int = 0
    would_change: list[str] = field(default_factory=list)
    withdrawn: list[str | None] = field(default_factory=list)
    kept: list[str | None] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    unsupported: list[Problem] = field(default_factory=list)

    def add(self, problem: Problem) -> None:
        (self.unsupported if problem.kind == "unsupported" else self.problems).append(problem)
