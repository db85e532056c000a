"""What a verification is asked, and what it answers."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

import msgspec

from gateway.proofs.entries import Receipt

MAX_FINDINGS = 100

SignedNote = Annotated[str, msgspec.Meta(max_length=100_000)]


class Inquiry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the auditor kept, and how much to check."""

    checkpoints: tuple[SignedNote, ...] = ()
    receipts: tuple[Receipt, ...] = ()
    since: SignedNote | None = None
    """A checkpoint that verified earlier: the entries that it covers are not read again."""
    all_signatures: bool = False
    """Also check the signatures of entries for which a checkpoint's signature stands."""


class Finding(msgspec.Struct, frozen=True):
    check: str
    """`checkpoint`, `tree`, `entry`, `signature`, `payload`, `lookup`, `table` or `receipt`."""
    entry_id: UUID | None
    position: int | None
    detail: str


class Report(msgspec.Struct, frozen=True, kw_only=True):
    ok: bool
    finished: datetime
    seconds: float
    start: int
    """The first position that was read."""
    size: int
    checkpoint: str | None
    """The newest that the log agrees with. Keep it for the next verification."""
    checkpoints: int
    receipts: int
    entries: int
    uncovered: int
    """Of those entries, how many no checkpoint covers yet: their order is not checked."""
    erased: int
    lost: int
    """Positions whose entries a logged recovery stated as lost."""
    finding_count: int
    findings: list[Finding]
    """The earliest in the log, in order: the first names the first bad entry."""


class Findings:
    """Counts every finding, and keeps the earliest."""

    def __init__(self) -> None:
        self.count = 0
        self._kept: list[Finding] = []

    def add(self, check: str, entry_id: UUID | None, position: int | None, detail: str) -> None:
        self.count += 1
        self._kept.append(Finding(check, entry_id, position, detail))
        if len(self._kept) > 2 * MAX_FINDINGS:
            self._kept = self.earliest()

    def earliest(self) -> list[Finding]:
        def order(finding: Finding) -> tuple[bool, int, bool]:
            return finding.position is None, finding.position or 0, finding.entry_id is None

        return sorted(self._kept, key=order)[:MAX_FINDINGS]
