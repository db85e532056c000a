"""Going on after a restore, with the same tree.

The store lists the leaves of every checkpoint. A recovery puts the missing ones back and states
which of them have no entry any more. So every checkpoint ever signed stays a prefix of the log.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from uuid import UUID

import msgspec

from gateway.audit.facts import Fact
from gateway.audit.leaves import Leaf, append_leaves, read_frontier, read_size
from gateway.audit.log import Actor, AuditLog, new_entry_id, time_of
from gateway.audit.store import CheckpointStore, Published
from gateway.audit.tree import Tree
from gateway.core.database import Connection, Lock, lock
from gateway.core.errors import Conflict
from gateway.proofs.entries import Receipt
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import VerifierKey

LOSSES = Fact("losses", "first_position, last_position")
FACTS = (LOSSES,)


class Loss(msgspec.Struct, frozen=True):
    """What a restore lost, of the entries that a checkpoint covers."""

    restored_size: int
    checkpoint: str
    """The newest before the recovery. Entries made after it may be lost too, uncounted."""
    entries: int
    kinds: dict[str, int]
    earliest: datetime | None
    latest: datetime | None
    positions: list[tuple[int, int]]
    """The first and last position of each run of lost entries."""


class Recovery(msgspec.Struct, frozen=True):
    loss: Loss
    receipt: Receipt | None
    """Of the entry that states the loss; None for a dry run."""


def recover(log: AuditLog, tree: Tree, actor: Actor, reason: str, *, dry_run: bool) -> Recovery:
    """Continue the published tree in a database that holds only its beginning."""
    with log.database.transaction() as connection:
        lock(connection, Lock.SEQUENCER)
        try:
            with connection.transaction(force_rollback=dry_run):
                loss = _restore_leaves(connection, tree.store, log.secrets.trusted)
        except InvalidProof as error:
            raise Conflict(
                f"the log cannot be recovered: {error}. Restore a backup that "
                "`gateway audit verify` finds to be only cut short"
            ) from None
        if dry_run:
            return Recovery(loss, None)
        entry_id = new_entry_id()
        connection.cursor().executemany(
            "insert into losses values (%s, %s, %s)", [(*run, entry_id) for run in loss.positions]
        )
        # `log` itself stays halted, for everyone else, until this has committed.
        receipt = AuditLog(log.database, log.secrets).append(
            connection,
            actor,
            "log.recovered",
            {"reason": reason, "loss": loss},
            entry_id=entry_id,
            facts=FACTS,
        )
    tree.catch_up()
    return Recovery(loss, receipt)


def _restore_leaves(
    connection: Connection, store: CheckpointStore, keys: list[VerifierKey]
) -> Loss:
    newest, size = store.newest(keys), read_size(connection)
    frontier = read_frontier(connection, min(size, newest.checkpoint.size if newest else 0))
    if newest is None or size >= newest.checkpoint.size:
        if newest and frontier.root != newest.checkpoint.root:
            raise InvalidProof("the database's tree is not the one that was published")
        raise Conflict("there is nothing to recover: the database holds every published entry")

    kinds: Counter[str] = Counter()
    runs: list[tuple[int, int]] = []
    span: list[UUID] = []
    for published in _published_from(store, size, keys):
        start = frontier.size
        leaves = store.leaves(published)[start - published.start :]
        lost = _without_entry(connection, leaves)
        append_leaves(connection, frontier, leaves)
        if frontier.root != published.checkpoint.root:
            raise InvalidProof("the database's tree is not the beginning of the published one")
        for position, leaf in enumerate(leaves, start):
            if leaf.entry_id in lost:
                kinds[leaf.kind] += 1
                span = [min([leaf.entry_id, *span]), max([leaf.entry_id, *span])]
                first = runs.pop()[0] if runs and runs[-1][1] == position - 1 else position
                runs.append((first, position))
    if frontier.size < newest.checkpoint.size:
        raise InvalidProof(f"the checkpoint store lacks the checkpoint after size {frontier.size}")
    earliest, latest = map(time_of, span) if span else (None, None)
    return Loss(size, newest.note, kinds.total(), dict(kinds), earliest, latest, runs)


def _published_from(
    store: CheckpointStore, size: int, keys: list[VerifierKey]
) -> Iterator[Published]:
    published = store.covering(size, keys)
    while published:
        yield published
        published = store.read(published.checkpoint.size, keys)


def _without_entry(connection: Connection, leaves: list[Leaf]) -> set[UUID]:
    """A backup can hold an entry whose position was given out only later."""
    rows = connection.execute(
        """select sought, position, id is null from unnest(%b::uuid[]) sought
        left join entries on id = sought left join leaves on entry_id = sought""",
        [[leaf.entry_id for leaf in leaves]],
        prepare=False,
    ).fetchall()
    for entry_id, position, _ in rows:
        if position is not None:
            raise InvalidProof(f"entry {entry_id} is not at its published position")
    return {entry_id for entry_id, _, lost in rows if lost}
