"""Giving entries their positions, and publishing a checkpoint over each batch.

A checkpoint is signed only over the newest published tree plus entries whose signatures this
process has checked, so nothing that is written straight into the database gets signed.
"""

import threading
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import structlog

from gateway.audit.leaves import Leaf, append_leaves, read_frontier, read_size
from gateway.audit.log import AuditLog
from gateway.audit.store import CheckpointStore, Published
from gateway.core.database import Connection, Lock, lock, one
from gateway.core.errors import Unavailable
from gateway.proofs.checkpoints import Checkpoint, sign_checkpoint
from gateway.proofs.entries import Header, parse_header, verify_header
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import VerifierKey
from gateway.proofs.merkle import Frontier, hash_leaf

BATCH = 2000

_WAITING = """
    from unsequenced u where entry_id <> all(%b::uuid[])
    and (select position from leaves where entry_id = u.entry_id) is null
"""
_GLANCE = f"""
    select position + 1, hashes, exists (select {_WAITING})
    from (select) always
    left join (select * from leaves order by position desc limit 1) last on true
"""
_QUEUED = f"""
    select entry_id, header, signature
    from (select entry_id {_WAITING} order by entry_id limit {BATCH}) queued
    left join lateral (select * from entries where id = entry_id limit 1) entry on true
    order by entry_id
"""
_UNPUBLISHED = f"""
    select position, hashes, entry_id, header, signature
    from leaves left join entries on id = entry_id
    where position >= %s order by position limit {BATCH}
"""

logger = structlog.get_logger()


class Behind(InvalidProof):
    """The database holds fewer entries than were published."""


def verify_stored(
    entry_id: UUID, header: bytes | None, signature: bytes, keys: list[VerifierKey]
) -> Header:
    """Return the header of a row of `entries` if one of `keys` signed it for that id."""
    if header is None:
        raise InvalidProof("the entry is missing")
    parsed = verify_header(header, signature, keys)
    if parsed.id != entry_id:
        raise InvalidProof("the header is that of another entry")
    return parsed


def frontier_of(connection: Connection, checkpoint: Checkpoint) -> Frontier:
    """The database's tree at the checkpoint's size, if it is the one that was published."""
    size, published = read_size(connection), checkpoint.size
    if size < published:
        raise Behind(f"the database holds {size} of the {published} entries published")
    frontier = read_frontier(connection, published)
    if frontier.root != checkpoint.root:
        raise InvalidProof(f"the database's tree is not the one published at size {published}")
    return frontier


class Sequencer:
    def __init__(self, log: AuditLog, store: CheckpointStore) -> None:
        self.head: Published | None = None
        """The newest checkpoint that the database was found to agree with."""
        self.rejected: frozenset[UUID] = frozenset()
        """Queued entries that no trusted key signed. They stay queued, for verifiers to find."""
        self.turn = threading.RLock()
        self._log = log
        self._store = store
        self._newest: Published | None = None
        self._trusted = log.secrets.trusted
        self._settled: tuple[Any, ...] | None = None

    def poll(self) -> None:
        """Catch up, unless one query and one look at the store show that nothing has changed."""
        with self.turn:
            self._refresh_keys()
            with self._log.database.connection() as connection:
                glance = one(connection.execute(_GLANCE, [list(self.rejected)], binary=True))
            size, _, waiting = glance
            if waiting or glance != self._settled or self._store.has(size or 0):
                self._settled = None
                self.catch_up()
                self._settled = None if self._log.halted else glance

    def catch_up(self) -> None:
        """Publish every entry that is committed by now, or halt the log and say why."""
        with self.turn, self._halting():
            while self._advance():
                pass

    def check(self) -> None:
        """Compare the database with the store, and halt the log if they disagree."""
        with self.turn, self._halting(), self._log.database.connection() as connection:
            self._agreed_frontier(connection)

    def newest(self) -> Published | None:
        """The store's newest checkpoint. One that was seen stays so, even if its file goes."""
        self._refresh_keys()
        self._newest = self._newest or self._store.newest(self._trusted)
        while self._newest and self._store.has(self._newest.checkpoint.size):
            self._refresh_keys()
            self._newest = self._store.read(self._newest.checkpoint.size, self._trusted)
        return self._newest

    def _advance(self) -> bool:
        """Publish one batch. Returns whether more may be waiting."""
        with self._log.database.transaction() as connection:
            # A replica that is cut off in mid-batch must not keep the lock from the others.
            connection.execute("set local idle_in_transaction_session_timeout = '30s'")
            lock(connection, Lock.SEQUENCER)
            frontier = self._agreed_frontier(connection)
            leaves, more = self._unpublished(connection, frontier), True
            if not leaves:
                leaves, more = self._queued(connection)
                if leaves:
                    append_leaves(connection, frontier, leaves)
        if leaves:
            self._publish(frontier, leaves)
        return more

    def _agreed_frontier(self, connection: Connection) -> Frontier:
        # The store is read first: leaves are committed before their checkpoint is published.
        newest = self.newest()
        if newest is None:
            return Frontier()
        frontier = frontier_of(connection, newest.checkpoint)
        self.head = newest
        return frontier

    def _unpublished(self, connection: Connection, frontier: Frontier) -> list[Leaf]:
        """Leaves that another process committed, and has not or not yet published."""
        leaves = []
        rows = connection.execute(_UNPUBLISHED, [frontier.size], binary=True, prepare=False)
        self._refresh_keys()
        for position, hashes, *entry in rows:
            try:
                leaf = self._leaf(entry)
                if position != frontier.size or hashes != frontier.append(leaf.hash):
                    raise InvalidProof("it does not extend the published tree")
            except InvalidProof as error:
                raise InvalidProof(f"the leaf at position {position} is invalid: {error}") from None
            leaves.append(leaf)
        return leaves

    def _queued(self, connection: Connection) -> tuple[list[Leaf], bool]:
        rows = connection.execute(_QUEUED, [list(self.rejected)], binary=True).fetchall()
        # After the read, so that the key of every entry in it is known.
        self._refresh_keys()
        leaves, rejected, own = [], set(), set(self._log.signed.copy())
        for row in rows:
            try:
                leaves.append(self._leaf(row, own))
            except InvalidProof as error:
                logger.error("entry_rejected", entry_id=str(row[0]), cause=str(error))
                rejected.add(row[0])
        self.rejected |= rejected
        return leaves, len(rows) == BATCH

    def _leaf(self, row: Sequence[Any], own: Container[tuple[bytes, bytes]] = ()) -> Leaf:
        entry_id, encoded, signature = row
        leaf_hash = hash_leaf(encoded or b"")
        if (leaf_hash, signature) not in own or (header := parse_header(encoded)).id != entry_id:
            header = verify_stored(entry_id, encoded, signature, self._trusted)
        return Leaf(entry_id, header.kind, leaf_hash)

    def _publish(self, frontier: Frontier, leaves: list[Leaf]) -> None:
        secrets = self._log.secrets
        checkpoint = Checkpoint(secrets.origin, frontier.size, frontier.root)
        self._store.publish(sign_checkpoint(checkpoint, secrets.signer), checkpoint, leaves)
        with self._log.database.connection() as connection:
            self._agreed_frontier(connection)

    def _refresh_keys(self) -> None:
        self._log.secrets.refresh()
        if self._trusted is not self._log.secrets.trusted:
            self._trusted, self.rejected = self._log.secrets.trusted, frozenset()

    @contextmanager
    def _halting(self) -> Iterator[None]:
        try:
            yield
        except InvalidProof as error:
            advice = (
                "it was restored or cut short; `gateway audit recover` says what was lost"
                if isinstance(error, Behind)
                else "run `gateway audit verify`"
            )
            reason = f"the log is halted: {error}: {advice}"
            if reason != self._log.halted:
                logger.error("log_halted", reason=reason)
            self._log.halted = reason
        except OSError as error:
            logger.error("checkpoint_store_failed", cause=error.strerror)
            raise Unavailable(
                f"cannot use the checkpoint store ({error.strerror}): see GATEWAY_CHECKPOINTS_DIR"
            ) from None
        else:
            if self._log.halted:
                logger.warning("log_resumed")
            self._log.halted = None
