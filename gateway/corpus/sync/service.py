"""The gateway's side of a sync, and uploads, which load the same way."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from gateway.access.callers import Caller
from gateway.core.database import Connection
from gateway.core.errors import InvalidInput, TooLarge
from gateway.corpus.changes import MAX_LOAD_DOCUMENTS, Corpus, Plan, loading
from gateway.corpus.collections import Collection, open_collection
from gateway.corpus.documents import Document
from gateway.corpus.files import Problem, ReadOptions, read_bytes
from gateway.corpus.revisions import read_timelines
from gateway.corpus.sync import links, messages
from gateway.corpus.sync.flags import read_options
from gateway.corpus.sync.items import distinct, settled
from gateway.corpus.sync.messages import Item, Loaded
from gateway.corpus.timeline import Timeline, without_document
from gateway.inference.backend import TextRejected

MAX_UPLOAD_PROBLEMS = 1000

# Parsing holds the interpreter and much memory, both of which searches need.
_parsing = threading.Lock()


class UploadProblem(msgspec.Struct, frozen=True):
    """What did not load: the record at `place`, or part of the file."""

    place: str | None
    cause: str


class Uploaded(msgspec.Struct, frozen=True):
    revision: int
    documents: list[str]
    """The ids of those that loaded, or were there already."""
    changed: int
    problems: list[UploadProblem]


class Sync:
    """One caller's sync of one collection."""

    def __init__(self, corpus: Corpus, caller: Caller, name: str) -> None:
        self._corpus = corpus
        self._database = corpus.log.database
        self._caller = caller
        with self._database.connection() as connection:
            self._collection = open_collection(connection, caller, name)

    def unchanged(self, query: messages.Fingerprints) -> messages.Keys:
        with self._database.connection() as connection:
            files = links.unchanged_files(connection, self._collection.id, query.files)
        return messages.Keys(files)

    def holders(self, documents: messages.Keys) -> messages.Pairs:
        with self._database.connection() as connection:
            return messages.Pairs(links.holders(connection, self._collection.id, documents.keys))

    def known(self, query: messages.KnownQuery) -> messages.KnownPage:
        with self._database.connection() as connection:
            return messages.KnownPage(links.known(connection, self._collection.id, query))

    def load(self, batch: messages.Batch) -> Loaded:
        return self._load(batch.items, "corpus.synced", batch.dry_run)

    def withdraw(self, gone: messages.Gone) -> messages.Withdrawn:
        """Forget that these files held these documents, and withdraw those left with none."""
        reader = self._caller.reader()
        withdrawn: list[str | None] = []
        kept: list[str | None] = []

        def plan(connection: Connection, collection: Collection) -> Plan:
            orphaned = links.orphans(connection, collection.id, gone.pairs)
            stored = read_timelines(connection, collection, orphaned)
            for id_, is_orphan in orphaned.items():
                if (timeline := stored[id_].timeline).versions:
                    shown = id_ if reader.may_read(timeline.groups) else None
                    (withdrawn if is_orphan else kept).append(shown)
            return Plan(
                stored,
                {i: without_document(stored[i].timeline) for i in orphaned if orphaned[i]},
                lambda _: links.forget(connection, collection.id, gone.pairs),
            )

        revision, _ = self._corpus.change(
            self._caller, self._collection.name, "corpus.withdrawn", plan, dry_run=gone.dry_run
        )
        return messages.Withdrawn(revision, withdrawn, kept)

    def upload(self, data: bytes, file_name: str, options: ReadOptions) -> Uploaded:
        """Load what can be loaded from one file. If that is nothing, raise its first problem."""
        versions: dict[str, list[Document]] = defaultdict(list)
        problems: list[Problem] = []
        with _parsing:
            for count, found in enumerate(read_bytes(data, file_name, options), start=1):
                if isinstance(found, Problem):
                    problems.append(found)
                else:
                    versions[found.id].append(found)
                if count > MAX_LOAD_DOCUMENTS:
                    raise TooLarge(
                        f"the file has more than {MAX_LOAD_DOCUMENTS:,} records; "
                        "load it with `gateway ingest`"
                    )
                if len(problems) > MAX_UPLOAD_PROBLEMS:
                    raise InvalidInput(f"too many records have problems, first {problems[0]}")
        items, refused = [], {}
        for id_, own in versions.items():
            try:
                items.append(Item(distinct(settled(own))))
            except InvalidInput as error:
                refused[id_] = str(error)
        loaded = self._load(items, "corpus.loaded", dry_run=False)
        refused |= loaded.refused
        problems += [Problem(file_name, why, place=f"document {i}") for i, why in refused.items()]
        if len(refused) == len(versions):
            raise InvalidInput(str(problems[0]))
        accepted = [id_ for id_ in versions if id_ not in refused]
        left_out = [UploadProblem(problem.place, problem.cause) for problem in problems]
        return Uploaded(loaded.revision, accepted, len(loaded.changed), left_out)

    def _load(self, items: Sequence[Item], kind: str, dry_run: bool) -> Loaded:
        """Load as one revision; if that is refused, in halves, until the cause stands alone."""

        def plan(connection: Connection, collection: Collection) -> Plan:
            _refuse_opening_later_versions(connection, collection, items)
            documents = [version for item in items for version in item.versions]
            return msgspec.structs.replace(
                loading(connection, collection, self._corpus.log.secrets, documents),
                finish=lambda revision: links.remember(connection, collection.id, revision, items),
            )

        try:
            revision, changed = self._corpus.change(
                self._caller, self._collection.name, kind, plan, dry_run=dry_run
            )
            return Loaded(revision, changed, {})
        except (InvalidInput, TextRejected) as error:
            if len(items) <= 1:
                return Loaded(self._collection.revision, [], {i.id: str(error) for i in items})
        middle = len(items) // 2
        one, two = (self._load(half, kind, dry_run) for half in (items[:middle], items[middle:]))
        return Loaded(
            max(one.revision, two.revision), one.changed + two.changed, one.refused | two.refused
        )


def upload_options(parameters: Iterable[tuple[str, str]]) -> ReadOptions:
    """How to read an upload, from its query string. What is not an option is a field."""
    fields: dict[str, Any] = {}
    groups: list[str] = []
    columns: list[str] = []
    for name, value in parameters:
        if name in ("groups", "column"):
            (groups if name == "groups" else columns).append(value)
        elif name in fields:
            raise InvalidInput("only groups and column may be given more than once")
        else:
            fields[name] = value
    del fields["file"]
    return read_options(
        date_format=fields.pop("date_format", None),
        encoding=fields.pop("encoding", None),
        fields=fields,
        groups=groups,
        columns=columns,
    )


def _refuse_opening_later_versions(
    connection: Connection, collection: Collection, items: Sequence[Item]
) -> None:
    """An old file that says `public` must not open a restricted version that came after it."""
    opening = [item for item in items if any(version.public for version in item.versions)]
    stored = read_timelines(connection, collection, (item.id for item in opening))
    for item in opening:
        held = stored[item.id].timeline if item.id in stored else Timeline()
        newest = max(version.effective_from or collection.today() for version in item.versions)
        if held.groups and any(version.effective_from > newest for version in held.versions):
            raise InvalidInput(
                "it says public, but a later version is restricted; to lift that, "
                "load the latest version as public"
            )
