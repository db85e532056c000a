"""Recomputing the tree leaf by leaf, and comparing it with every checkpoint on the way."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from uuid import UUID

import msgspec

from gateway.audit.leaves import read_frontier, read_roots
from gateway.audit.sequencer import verify_stored
from gateway.audit.store import CheckpointStore
from gateway.core.database import Connection
from gateway.evidence.verifier.report import Findings
from gateway.evidence.verifier.rows import stream
from gateway.proofs.checkpoints import Checkpoint
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import VerifierKey
from gateway.proofs.merkle import HASH_BYTES, Frontier, consistency_path, verify_consistency

_LEAVES = """
    select position, entry_id, hashes, header, signature
    from leaves left join entries on id = entry_id
    where position >= %s and position < %s order by position
"""


class Anchor(msgspec.Struct, frozen=True):
    """A checkpoint whose signature is valid."""

    note: str
    checkpoint: Checkpoint
    source: str

    def __str__(self) -> str:
        return f"the {self.source} checkpoint of size {self.checkpoint.size}"


class History:
    """Once the tree parts from a checkpoint, no later one can agree, so that is reported once."""

    def __init__(
        self,
        connection: Connection,
        keys: list[VerifierKey],
        store: CheckpointStore | None,
        findings: Findings,
    ) -> None:
        self.start = 0
        self.covered = 0
        """A checkpoint's signature stands for those of the entries below this position."""
        self.agreed: Anchor | None = None
        self.checkpoints = 0
        self._connection = connection
        self._keys = keys
        self._store = store
        self._findings = findings
        self._frontier = Frontier()
        self._anchors: Iterator[Anchor] = iter(())
        self._next: Anchor | None = None
        self._parted = False
        self._bad_node: tuple[UUID, int] | None = None

    def begin(self, kept: Sequence[Anchor], since: Anchor | None, newest_start: int | None) -> None:
        """Start after `since` if the stored tree agrees with it, otherwise at the beginning."""
        kept = sorted([*kept, *filter(None, [since])], key=_size)
        if since:
            with suppress(InvalidProof):
                self._skip_to(since, [anchor for anchor in kept if _size(anchor) <= _size(since)])
                kept = [anchor for anchor in kept if _size(anchor) > _size(since)]
        self.covered = max(map(_size, kept), default=self.start)
        if self._store and newest_start is not None:
            with suppress(InvalidProof):
                newest = self._store.read(newest_start, self._keys)
                self.covered = max(self.covered, newest.checkpoint.size if newest else 0)
        self._anchors = heapq.merge(kept, self._stored(newest_start), key=_size)
        self._next = next(self._anchors, None)

    def add(self, position: int, entry_id: UUID, hashes: bytes) -> None:
        """Take the next row of `leaves`."""
        if self._parted:
            return
        if position != self._frontier.size:
            self._report_missing(f"the next position in the tree is {position}")
            return
        if self._frontier.append(hashes[:HASH_BYTES]) != hashes and not self._bad_node:
            self._bad_node = entry_id, position
        while self._next and self._next.checkpoint.size <= position + 1 and not self._parted:
            self._compare(self._next)
            self._next = next(self._anchors, None)

    def finish(self) -> None:
        if self._next and not self._parted:
            self._report_missing(f"the log ends before it, and is cut short of {self._next}")
        if not self._parted:
            self._report_bad_node()
        if self._frontier.size and not self.covered:
            self._findings.add("checkpoint", None, None, "there is no checkpoint to compare with")

    def _skip_to(self, since: Anchor, earlier: Sequence[Anchor]) -> None:
        frontier = read_frontier(self._connection, _size(since))
        for anchor in earlier:
            path = consistency_path(_size(anchor), frontier.size)
            roots = read_roots(self._connection, path)
            proof = [roots[part] for part in path]
            verify_consistency(
                _size(anchor), frontier.size, proof, anchor.checkpoint.root, frontier.root
            )
        self._frontier, self.start = frontier, frontier.size
        self.agreed, self.checkpoints = since, len(earlier)

    def _stored(self, newest_start: int | None) -> Iterator[Anchor]:
        if self._store is None or newest_start is None:
            return
        expected: int | None = self._store.last_start(self.start) or 0
        for start in self._store.starts(range(expected or 0, newest_start + 1)):
            if expected not in (start, None):
                detail = f"the checkpoint store has nothing between sizes {expected} and {start}"
                self._findings.add("checkpoint", None, None, detail)
            try:
                published = self._store.read(start, self._keys)
            except InvalidProof as error:
                self._findings.add("checkpoint", None, None, str(error))
                published = None
            expected = published.checkpoint.size if published else None
            if published and published.checkpoint.size > self.start:
                yield Anchor(published.note, published.checkpoint, "stored")

    def _compare(self, anchor: Anchor) -> None:
        self.checkpoints += 1
        if anchor.checkpoint.root == self._frontier.root:
            self.agreed = anchor
            self._report_bad_node()
            return
        self._parted = True
        suspects = range(_size(self.agreed) if self.agreed else 0, _size(anchor))
        detail = f"the tree is not the one that {anchor} signed"
        if found := self._unlike_published(suspects) or self._unsigned(suspects):
            self._findings.add("tree", *found, f"from this entry on, {detail}")
        else:
            where = f"somewhere in its first {suspects.stop} entries"
            if suspects:
                where = f"somewhere from position {suspects.start} to {suspects[-1]}"
            self._findings.add(
                "tree", None, min(suspects.start, suspects.stop - 1), f"{where}, {detail}"
            )

    def _unlike_published(self, suspects: range) -> tuple[UUID, int] | None:
        published = self._published_leaves(suspects.start)
        span = [suspects.start, max(published, default=-1) + 1]
        for position, _, hashes, *_ in stream(self._connection, _LEAVES, span):
            if hashes[:HASH_BYTES] != published[position][1]:
                return published[position][0], position
        return None

    def _unsigned(self, suspects: range) -> tuple[UUID, int] | None:
        span = [suspects.start, suspects.stop]
        for position, entry_id, _, header, signature in stream(self._connection, _LEAVES, span):
            try:
                verify_stored(entry_id, header, signature, self._keys)
            except InvalidProof:
                return entry_id, position
        return None

    def _published_leaves(self, position: int) -> dict[int, tuple[UUID, bytes]]:
        """By position, the id and hash of the leaves published together with this one."""
        with suppress(InvalidProof):
            if self._store and (published := self._store.covering(position, self._keys)):
                leaves = enumerate(self._store.leaves(published), published.start)
                return {at: (leaf.entry_id, leaf.hash) for at, leaf in leaves}
        return {}

    def _report_missing(self, evidence: str) -> None:
        self._parted, position = True, self._frontier.size
        entry_id, _ = self._published_leaves(position).get(position, (None, None))
        self._findings.add("tree", entry_id, position, f"the leaf is missing: {evidence}")

    def _report_bad_node(self) -> None:
        """Held back until a root is compared: it may only echo a changed leaf before it."""
        if self._bad_node:
            self._findings.add("tree", *self._bad_node, "a stored subtree hash is wrong")
            self._bad_node = None


def _size(anchor: Anchor) -> int:
    return anchor.checkpoint.size
