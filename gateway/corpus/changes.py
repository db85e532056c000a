"""Changing a corpus. Each change is one transaction, one revision and one log entry."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date

import msgspec

from gateway.access.callers import Caller
from gateway.audit.log import AuditLog, new_entry_id
from gateway.core.database import Lock, lock
from gateway.core.errors import InvalidInput, NotFound
from gateway.corpus import facts
from gateway.corpus.collections import Collection, collection_at, open_collection
from gateway.corpus.documents import Document
from gateway.corpus.preparation import PreparedChunk, prepare
from gateway.corpus.revisions import RevisionWriter, Stored, read_timelines
from gateway.corpus.timeline import (
    Timeline,
    content_digest,
    with_document,
    without_document,
    without_version,
)
from gateway.inference.embedders import Embedders

Plan = Callable[[Mapping[str, Stored], date], dict[str, Timeline]]


class Outcome(msgspec.Struct, frozen=True):
    revision: int
    changed: int
    """How many documents changed. With none, the revision stays as it was."""


class Corpus:
    def __init__(self, log: AuditLog, embedders: Embedders) -> None:
        self._log = log
        self._database = log.database
        self._embedders = embedders

    def load(self, caller: Caller, name: str, documents: Sequence[Document]) -> Outcome:
        """Load documents as if one by one, but visible all at once or not at all."""

        def plan(stored: Mapping[str, Stored], today: date) -> dict[str, Timeline]:
            _refuse_rivals(documents, today)
            timelines = {id_: document.timeline for id_, document in stored.items()}
            for position, document in enumerate(documents):
                try:
                    held = timelines.get(document.id, Timeline())
                    timelines[document.id] = with_document(held, document, today)
                except InvalidInput as error:
                    raise InvalidInput(f"documents[{position}]: {error}") from None
            return timelines

        return self._change(caller, name, "corpus.loaded", [d.id for d in documents], plan)

    def withdraw(self, caller: Caller, name: str, ids: Sequence[str]) -> Outcome:
        """Hide documents at every date, from the new revision on."""

        def plan(stored: Mapping[str, Stored], _today: date) -> dict[str, Timeline]:
            return {id_: without_document(_held(stored, id_)) for id_ in ids}

        return self._change(caller, name, "corpus.withdrawn", ids, plan)

    def withdraw_version(self, caller: Caller, name: str, id_: str, label: str) -> Outcome:
        def plan(stored: Mapping[str, Stored], _today: date) -> dict[str, Timeline]:
            timeline = _held(stored, id_)
            if all(version.label != label for version in timeline.versions):
                raise NotFound("the document has no version of that name")
            return {id_: without_version(timeline, label)}

        return self._change(caller, name, "corpus.withdrawn", [id_], plan)

    def _change(
        self, caller: Caller, name: str, kind: str, ids: Sequence[str], plan: Plan
    ) -> Outcome:
        """Plan under the lock; if that needs new vectors, make them outside it and plan again."""
        with self._database.connection() as connection:
            collection = open_collection(connection, caller, name)
        prepared: dict[tuple[int, bytes], list[PreparedChunk]] = {}
        while True:
            with self._database.transaction() as connection:
                lock(connection, Lock.COLLECTION, collection.id)
                collection = collection_at(connection, collection.id)
                stored = read_timelines(connection, collection, ids)
                changed = {
                    id_: timeline
                    for id_, timeline in plan(stored, collection.today()).items()
                    if id_ not in stored or timeline != stored[id_].timeline
                }
                if not changed:
                    return Outcome(collection.revision, 0)
                embedding = collection.embedding_id
                unprepared = {
                    (embedding, version.digest): version.document
                    for timeline in changed.values()
                    for version in timeline.versions
                    if version.document and (embedding, version.digest) not in prepared
                }
                if not unprepared:
                    entry_id = new_entry_id()
                    writer = RevisionWriter(connection, collection, entry_id)
                    writer.write(stored, changed, lambda v, e=embedding: prepared[e, v.digest])  # type: ignore[misc]
                    # Names stay out of the entry, so that a purge can remove them.
                    self._log.append(
                        connection,
                        caller,
                        kind,
                        {"documents": len(changed)},
                        entry_id=entry_id,
                        facts=facts.CONTENT,
                        collection=collection.id,
                        revision=writer.revision,
                    )
                    return Outcome(writer.revision, len(changed))
            prepared.update(zip(unprepared, self._prepare(collection, unprepared), strict=True))

    def _prepare(
        self, collection: Collection, documents: Mapping[tuple[int, bytes], Document]
    ) -> list[list[PreparedChunk]]:
        embedder = collection.load_embedder(self._embedders)
        return prepare(self._database, collection, embedder, list(documents.values()))


def _held(stored: Mapping[str, Stored], id_: str) -> Timeline:
    if id_ not in stored:
        raise NotFound("the collection has no document with that id")
    return stored[id_].timeline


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
