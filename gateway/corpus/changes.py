"""Changing a corpus. Each change is one transaction, one revision and one log entry."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import TypeVar

import msgspec

from gateway.access.callers import Caller
from gateway.audit.log import AuditLog, new_entry_id
from gateway.audit.secrets import Secrets
from gateway.core.database import Connection, Database, Lock, lock
from gateway.core.errors import InvalidInput, NotFound
from gateway.core.workers import Workers
from gateway.corpus import facts
from gateway.corpus.collections import Collection, collection_at, open_collection
from gateway.corpus.documents import Document
from gateway.corpus.preparation import PreparedChunk, prepare
from gateway.corpus.purged_access import purged_groups
from gateway.corpus.revisions import RevisionWriter, Stored, read_timelines
from gateway.corpus.timeline import (
    Timeline,
    Version,
    content_digest,
    with_document,
    without_document,
    without_version,
)
from gateway.inference.embedders import Embedders

MAX_LOAD_DOCUMENTS = 50_000

T = TypeVar("T")

_turns: dict[tuple[int, int], threading.Lock] = defaultdict(threading.Lock)


class Outcome(msgspec.Struct, frozen=True):
    revision: int
    changed: int
    """How many documents changed. With none, the revision stays as it was."""


class Plan(msgspec.Struct, frozen=True):
    """Documents as they are and as they should be."""

    stored: Mapping[str, Stored]
    wanted: Mapping[str, Timeline]
    finish: Callable[[int], None] = lambda _revision: None
    """Runs last in the change's transaction, even if nothing changed."""


@contextmanager
def locked(database: Database, collection_id: int) -> Iterator[tuple[Connection, Collection]]:
    """A transaction in which nothing else changes the collection, and its newest state.

    This process's writers queue before they take a connection, which leaves the pool to searches.
    """
    with _turns[id(database), collection_id], database.transaction() as connection:
        lock(connection, Lock.COLLECTION, collection_id)
        yield connection, collection_at(connection, collection_id)


def refresh_statistics(database: Database, embedding_id: int) -> None:
    with database.connection() as connection:
        connection.execute("select refresh_statistics(%s)", [embedding_id])


class Corpus:
    def __init__(self, log: AuditLog, embedders: Embedders) -> None:
        self.log = log
        self._database = log.database
        self._embedders = embedders
        self._writers = Workers("corpus", threads=16, queue=32)

    async def in_turn(self, change: Callable[[], T]) -> T:
        """Run a change on threads kept for changes: slow ones would fill the shared ones."""
        self._writers.require_room()
        return await self._writers.run(change)

    def load(self, caller: Caller, name: str, documents: Sequence[Document]) -> Outcome:
        """Load documents as if one by one, but visible all at once or not at all."""

        def plan(connection: Connection, collection: Collection) -> Plan:
            return loading(connection, collection, self.log.secrets, documents)

        revision, changed = self.change(caller, name, "corpus.loaded", plan)
        return Outcome(revision, len(changed))

    def withdraw(self, caller: Caller, name: str, id_: str, label: str | None = None) -> Outcome:
        """Hide a document at every date, or only its versions named `label`, from now on."""

        def plan(connection: Connection, collection: Collection) -> Plan:
            stored = find_document(connection, collection, id_)
            if label is None:
                return Plan({id_: stored}, {id_: without_document(stored.timeline)})
            if all(version.label != label for version in stored.timeline.versions):
                raise NotFound("the collection has no document with that id and version")
            return Plan({id_: stored}, {id_: without_version(stored.timeline, label)})

        revision, changed = self.change(caller, name, "corpus.withdrawn", plan)
        return Outcome(revision, len(changed))

    def change(
        self,
        caller: Caller,
        name: str,
        kind: str,
        planner: Callable[[Connection, Collection], Plan],
        *,
        dry_run: bool = False,
    ) -> tuple[int, list[str]]:
        """Plan under the lock; if that needs new vectors, make them outside it and plan again.

        Returns the collection's revision and the ids of the documents that changed.
        """
        with self._database.connection() as connection:
            collection_id = open_collection(connection, caller, name).id
        prepared: dict[tuple[int, bytes], list[PreparedChunk]] = {}

        def chunks_of(version: Version) -> list[PreparedChunk]:
            return prepared[embedding, version.digest]

        while True:
            with locked(self._database, collection_id) as (connection, collection):
                plan = planner(connection, collection)
                changed = {
                    id_: timeline
                    for id_, timeline in plan.wanted.items()
                    if id_ not in plan.stored or timeline != plan.stored[id_].timeline
                }
                revision, embedding = collection.revision, collection.embedding_id
                if dry_run:
                    return revision, list(changed)
                unprepared = {
                    (embedding, version.digest): version.document
                    for timeline in changed.values()
                    for version in timeline.versions
                    if version.document and (embedding, version.digest) not in prepared
                }
                if not unprepared:
                    if changed:
                        writer = RevisionWriter(connection, collection, new_entry_id())
                        writer.write(plan.stored, changed, chunks_of)
                        # Names stay out of the entry, so that a purge can remove them.
                        writer.log(
                            self.log, caller, kind, {"documents": len(changed)}, facts.CONTENT
                        )
                        revision = writer.revision
                    plan.finish(revision)
                    break
            embedder = collection.load_embedder(self._embedders)
            chunks = prepare(self._database, collection, embedder, list(unprepared.values()))
            prepared.update(zip(unprepared, chunks, strict=True))
        if prepared:
            refresh_statistics(self._database, embedding)
        return revision, list(changed)


def find_document(connection: Connection, collection: Collection, id_: str) -> Stored:
    stored = {} if "\x00" in id_ else read_timelines(connection, collection, [id_])
    if id_ not in stored:
        raise NotFound("the collection has no document with that id")
    return stored[id_]


def loading(
    connection: Connection, collection: Collection, secrets: Secrets, documents: Sequence[Document]
) -> Plan:
    today = collection.today()
    _refuse_rivals(documents, today)
    ids = dict.fromkeys(document.id for document in documents)
    stored = read_timelines(connection, collection, ids)
    inherited = purged_groups(connection, collection, secrets, ids.keys() - stored.keys())
    timelines = {
        id_: stored[id_].timeline if id_ in stored else Timeline(groups=inherited.get(id_))
        for id_ in ids
    }
    for position, document in enumerate(documents):
        try:
            timelines[document.id] = with_document(timelines[document.id], document, today)
        except InvalidInput as error:
            place = f"documents[{position}]: " if len(ids) > 1 else ""
            raise InvalidInput(f"{place}{error}") from None
    return Plan(stored, timelines)


def _refuse_rivals(documents: Sequence[Document], today: date) -> None:
    """Two contents for one id and date in one load: keeping either would lose the other."""
    first: dict[tuple[str, date], int] = {}
    for position, document in enumerate(documents):
        rival = first.setdefault((document.id, document.effective_from or today), position)
        if rival != position and content_digest(documents[rival]) != content_digest(document):
            raise InvalidInput(
                f"documents[{rival}] and documents[{position}] have the same id and "
                "effective_from but differ; give each its own id or date"
            )
