"""Changing a collection's embedder: new vectors beside the old, then one revision that switches.

All progress is in the database, so any replica can carry on from where another stopped.
"""

from time import monotonic
from typing import Literal

import msgspec
import numpy as np
import structlog
from msgspec.structs import replace
from pgvector import HalfVector

from gateway.access.callers import Caller
from gateway.audit.log import GATEWAY, AuditLog, new_entry_id
from gateway.core.database import Connection
from gateway.core.errors import Conflict, GatewayError, NotFound
from gateway.core.jobs import Job
from gateway.corpus import facts
from gateway.corpus.changes import locked, refresh_statistics
from gateway.corpus.chunking import chunk_document, searched_text
from gateway.corpus.collections import Collection, add_embedding, collection_at, open_collection
from gateway.corpus.documents import Document
from gateway.corpus.preparation import stored_vectors
from gateway.corpus.purge import rebuild_indexes
from gateway.corpus.revisions import RevisionWriter, add_vectors
from gateway.inference.embedders import Embedder, EmbedderIdentity, Embedders, EmbedderSpec

STEP_CHUNKS = 256
# After a failure, or on finding another replica at work, this one leaves the collection alone.
PAUSE_SECONDS = 30

logger = structlog.get_logger()


class Progress(msgspec.Struct, frozen=True):
    """In shares, because a count would show restricted documents."""

    state: Literal["running", "done", "cancelled"]
    embedder: EmbedderIdentity
    percent: int
    split_percent: int
    """Chunks too long for the new window, each embedded as the mean of its pieces; rounded up."""
    error: str | None
    """Why the answering replica's last attempt failed. It will try again."""


class _Target(msgspec.Struct, frozen=True):
    """A collection's newest embedding."""

    id: int
    identity: EmbedderIdentity
    cancelled: bool
    reached: int
    split: int

    def is_pending(self, collection: Collection) -> bool:
        return not self.cancelled and self.id != collection.embedding_id


class Reembedding:
    def __init__(self, log: AuditLog, embedders: Embedders) -> None:
        self._log = log
        self._database = log.database
        self._embedders = embedders
        # By collection id: when this process may next work on it, and why it last failed.
        self._due: dict[int, float] = {}
        self._errors: dict[int, str] = {}
        self.jobs = [
            Job("reembedding", 0.25, self._work),
            Job("reembedding_pickup", 10, self.pick_up, serving_only=True),
            Job("index_rebuild", 30, lambda: rebuild_indexes(log.database), serving_only=True),
        ]

    def start(self, caller: Caller, name: str, spec: EmbedderSpec) -> Progress:
        """Begin or resume. The collection is searched with its old embedder until the switch."""
        collection_id = self._open(caller, name).id
        identity = self._embedders.get(spec).identity
        with locked(self._database, collection_id) as (connection, collection):
            target = _target(connection, collection)
            if target.is_pending(collection):
                if target.identity != identity:
                    raise Conflict("the collection is changing to another embedder; cancel that")
            # A server's weights can change unseen, so its model may be embedded with again.
            elif identity == collection.embedder and identity.digest:
                return Progress("done", identity, 100, 0, None)
            else:
                entry_id = new_entry_id()
                add_embedding(connection, collection_id, identity, entry_id)
                self._log.append(
                    connection,
                    caller,
                    "reembedding.started",
                    {"embedder": identity},
                    entry_id=entry_id,
                    facts=[facts.EMBEDDINGS],
                    collection=collection_id,
                )
        self._due[collection_id] = 0
        self._errors.pop(collection_id, None)
        return self.progress(caller, name)

    def progress(self, caller: Caller, name: str) -> Progress:
        with self._database.snapshot() as connection:
            collection = open_collection(connection, caller, name)
            target = _target(connection, collection)
        split = -(-100 * target.split // max(target.reached, 1))
        if target.id == collection.embedding_id:
            return Progress("done", target.identity, 100, split, None)
        percent = min(99, 100 * target.reached // max(collection.chunk_count, 1))
        if target.cancelled:
            return Progress("cancelled", target.identity, percent, split, None)
        return Progress("running", target.identity, percent, split, self._errors.get(collection.id))

    def cancel(self, caller: Caller, name: str) -> Progress:
        with locked(self._database, self._open(caller, name).id) as (connection, collection):
            target, entry_id = _target(connection, collection), new_entry_id()
            if not target.is_pending(collection):
                raise NotFound("the collection is not being re-embedded")
            connection.execute(
                "insert into cancelled_embeddings values (%s, %s)", [target.id, entry_id]
            )
            self._log.append(
                connection,
                caller,
                "reembedding.cancelled",
                {},
                entry_id=entry_id,
                facts=[facts.CANCELLED_EMBEDDINGS],
                collection=collection.id,
            )
        return self.progress(caller, name)

    def pick_up(self) -> None:
        """Take on what was started before a restart, or on another replica."""
        with self._database.connection() as connection:
            rows = connection.execute(
                """select collection_id from embeddings e
                where id not in (select embedding_id from cancelled_embeddings) and id > (
                    select embedding_id from revisions where collection_id = e.collection_id
                    order by revision desc limit 1
                )"""
            ).fetchall()
        for (collection_id,) in rows:
            self._due.setdefault(collection_id, 0)

    def step(self, collection_id: int) -> Literal["advanced", "overtaken", "finished"]:
        """Embed the next chunks, outside any lock; if they are the last, switch as well."""
        with self._database.snapshot() as connection:
            collection = collection_at(connection, collection_id)
            target = _target(connection, collection)
            if not target.is_pending(collection):
                return "finished"
            reached = min(collection.chunk_count, target.reached + STEP_CHUNKS)
            chunks = _findable_chunks(connection, collection_id, target.reached, reached)
        future = replace(collection, embedding_id=target.id, embedder=target.identity)
        texts = {digest: text for _, _, digest, text in chunks}
        vectors, long = self._vectors(future, texts)

        with locked(self._database, collection_id) as (connection, collection):
            if _target(connection, collection) != target or not target.is_pending(collection):
                return "overtaken"
            # Read again, since a purge may have come between.
            chunks = _findable_chunks(connection, collection_id, target.reached, reached)
            entry_id = new_entry_id()
            add_vectors(
                connection, target.id, ((i, v, vectors[d]) for i, v, d, _ in chunks), entry_id
            )
            if reached > target.reached:
                split = target.split + sum(digest in long for _, _, digest, _ in chunks)
                connection.execute(
                    "insert into reembedding_steps values (%s, %s, %s, %s)",
                    [target.id, reached, split, entry_id],
                )
            written = [facts.VECTORS, facts.REEMBEDDING_STEPS, facts.REVISIONS]
            if finished := reached == collection.chunk_count:
                writer = RevisionWriter(connection, collection, entry_id)
                writer.close(replace(collection, embedding_id=target.id))
                writer.log(self._log, GATEWAY, "reembedding.finished", {}, written)
            else:
                self._log.append(
                    connection,
                    GATEWAY,
                    "reembedding.advanced",
                    {},
                    entry_id=entry_id,
                    facts=written,
                    collection=collection_id,
                )
        refresh_statistics(self._database, target.id)
        return "finished" if finished else "advanced"

    def _work(self) -> None:
        for collection_id, due in list(self._due.items()):
            if due > monotonic():
                continue
            # Taken off the list first, so that a start in the meantime is not lost.
            del self._due[collection_id]
            try:
                outcome = self.step(collection_id)
                self._errors.pop(collection_id, None)
            except GatewayError as error:
                logger.error("reembedding_failed", collection=collection_id, cause=error.code)
                self._errors[collection_id] = str(error)
                outcome = "overtaken"
            if outcome != "finished":
                pause = PAUSE_SECONDS if outcome == "overtaken" else 0
                self._due.setdefault(collection_id, monotonic() + pause)

    def _vectors(
        self, future: Collection, texts: dict[bytes, str]
    ) -> tuple[dict[bytes, HalfVector], set[bytes]]:
        """A vector for each text, and which texts are longer than the window."""
        embedder = future.load_embedder(self._embedders)
        counts = embedder.count_tokens(list(texts.values()))
        long = {digest for digest, n in zip(texts, counts, strict=True) if n > embedder.window}
        vectors = stored_vectors(self._database, future, list(texts))
        pieces = {
            digest: _pieces(embedder, text) if digest in long else [text]
            for digest, text in texts.items()
            if digest not in vectors
        }
        rows = iter(embedder.embed([p for own in pieces.values() for p in own], "document"))
        for digest, own in pieces.items():
            total = np.sum([len(piece) * next(rows) for piece in own], axis=0)
            vectors[digest] = HalfVector(total / np.linalg.norm(total))
        return vectors, long

    def _open(self, caller: Caller, name: str) -> Collection:
        with self._database.connection() as connection:
            return open_collection(connection, caller, name)


def _pieces(embedder: Embedder, text: str) -> list[str]:
    whole = Document("chunk", chunks=(text,))
    return [piece.text for piece in chunk_document(whole, embedder.count_tokens, embedder.window)]


def _target(connection: Connection, collection: Collection) -> _Target:
    row = connection.execute(
        """select e.id, e.identity,
            exists (select from cancelled_embeddings where embedding_id = e.id),
            coalesce(s.reached, 0), coalesce(s.split, 0)
        from embeddings e left join lateral (
            select * from reembedding_steps where embedding_id = e.id order by reached desc limit 1
        ) s on true
        where e.collection_id = %s order by e.id desc limit 1""",
        [collection.id],
    ).fetchone()
    return msgspec.convert(dict(zip(_Target.__struct_fields__, row or (), strict=True)), _Target)


def _findable_chunks(
    connection: Connection, collection_id: int, after: int, until: int
) -> list[tuple[int, int, bytes, str]]:
    """(id, version id, digest, searched text). A corrected or withdrawn version never returns."""
    rows = connection.execute(
        """select c.id, c.version_id, c.digest, v.title, c.section, c.text
        from chunks c join versions v on v.id = c.version_id
        where c.collection_id = %s and c.id > %s and c.id <= %s and exists (
            select from spans where version_id = v.id and ended is null and not withdrawn offset 0
        ) order by c.id""",
        [collection_id, after, until],
        prepare=False,
    )
    return [(row[0], row[1], row[2], searched_text(*row[3:])) for row in rows]
