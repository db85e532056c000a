"""One run of `gateway ingest`: check fingerprints, read what changed, load it, withdraw."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from uuid import UUID

import msgspec
from msgspec.structs import replace

from gateway.core.errors import InvalidInput
from gateway.corpus.documents import Document
from gateway.corpus.files import Problem, ReadOptions, SourceFile, discover, read
from gateway.corpus.sync.folders import Folders
from gateway.corpus.sync.items import Statement, distinct, settled
from gateway.corpus.sync.messages import (
    MAX_BODY_BYTES,
    PAGE,
    Batch,
    Fingerprints,
    Item,
    Keys,
    Link,
    Loaded,
    Pairs,
    key_of,
)
from gateway.corpus.sync.spool import Spool
from gateway.corpus.sync.state import Found, Remote, Report, SyncOptions
from gateway.corpus.sync.withdrawal import withdraw_gone

# A batch is what an interruption loses, and what the collection's lock is held for.
BATCH_BYTES = 2**19
BATCH_DOCUMENTS = 500
MAX_ITEM_BYTES = MAX_BODY_BYTES - 2**20

Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, how much of it is done, and its total if that is known."""


class FolderSync:
    """Making one lists and fingerprints the files; unusable options raise InvalidInput then."""

    def __init__(
        self,
        paths: Sequence[Path],
        reading: ReadOptions,
        options: SyncOptions,
        progress: Progress = lambda *_: None,
    ) -> None:
        self._options = options
        self._progress = progress
        self._folders = Folders(paths, options.origin)
        self._files: dict[UUID, Found] = {}
        self.report = Report(dry_run=options.dry_run)
        for file in discover(paths, reading):
            if isinstance(file, Problem):
                self.report.add(file)
                continue
            try:
                link = self._folders.link(file)
                self._files[link.file] = Found(file, link)
            except OSError as error:
                self.report.add(Problem(file.source, f"the file can't be read: {error.strerror}"))
            progress("Checking files", len(self._files), None)
        self.report.files = len(self._files)
        progress("Checking files", len(self._files), len(self._files))
        if not self._files and not self.report.problems:
            for path in paths:
                self.report.add(Problem(str(path), "there is no file of a format that is read"))

    def run(self, remote: Remote | None) -> Report:
        """`remote` is None for a dry run on a collection that doesn't exist yet."""
        with closing(Spool()) as spool:
            if remote:
                self._mark_unchanged(remote)
            changed = [found for found in self._files.values() if not found.skipped]
            for done, found in enumerate(changed):
                self._progress("Reading files", done, len(changed))
                self._read(found, spool)
                self._progress("Reading files", done + 1, len(changed))
            self.report.documents = spool.mark_wanted()
            waiting = self._read_other_versions(remote, spool) if remote else {}
            for batch in _batches(self._items(spool, waiting)):
                self._load(remote, batch)
            if remote and self._options.withdraw_missing:
                withdraw_gone(remote, self._folders, self._files, spool, self._options, self.report)
        return self.report

    def _mark_unchanged(self, remote: Remote) -> None:
        links = [found.link for found in self._files.values()]
        for start in range(0, len(links), PAGE):
            page = Fingerprints({one.file: one.fingerprint for one in links[start : start + PAGE]})
            for key in remote.ask("unchanged", page, Keys).keys:
                self._files[key].skipped = True
                self.report.skipped += 1

    def _read(self, found: Found, spool: Spool) -> None:
        found.read, sound = True, True
        for result in read(found.file):
            if isinstance(result, Problem):
                self.report.add(result)
                sound = False
                found.failed |= result.kind == "refused"
            else:
                spool.add(found.link.file, result)
        if sound:
            found.link = replace(found.link, documents=spool.documents_in(found.link.file) or None)

    def _read_other_versions(self, remote: Remote, spool: Spool) -> dict[UUID, str]:
        """Read unchanged files that hold a changed document, for what they say about its access.

        Returns the documents for which such a file can't be read any more, with its name.
        """
        broken = {
            self._folders.key(folder, problem.source): problem.source
            for problem in self.report.problems
            if problem.kind == "refused"
            for folder in self._folders.all
        }
        waiting = {}
        for keys in spool.wanted_keys():
            for pair in remote.ask("holders", Keys(keys), Pairs).pairs:
                found = self._files.get(pair.file)
                if found and not found.read:
                    self._read(found, spool)
                source = found.file.source if found and found.failed else broken.get(pair.file)
                if source and not spool.has(pair):
                    waiting[pair.document] = source
        return waiting

    def _items(self, spool: Spool, waiting: dict[UUID, str]) -> Iterator[tuple[Item, int]]:
        listed = _restrictions_of_failed([f.file for f in self._files.values() if f.failed])
        for versions in spool.wanted():
            id_ = versions[0][1].id
            files = [self._files[key] for key, _ in versions]
            links = tuple({found.link.file: found.link for found in files}.values())
            try:
                if source := waiting.get(key_of(id_)):
                    raise InvalidInput(
                        f"another version is in {source}, which can't be read and may restrict it"
                    )
                documents = settled(
                    [version for _, version in versions],
                    listed.get(id_, ()),
                    public_by_default=bool(files[0].file.flags.public),
                )
                item = Item(_to_load(documents, files), links)
                if (size := len(msgspec.json.encode(item))) > MAX_ITEM_BYTES:
                    raise InvalidInput(
                        f"its changed versions total more than {MAX_ITEM_BYTES >> 20} MiB; "
                        "add them to the folder a few at a time"
                    )
                yield item, size
            except InvalidInput as error:
                self._refuse(id_, links, str(error))

    def _load(self, remote: Remote | None, items: list[Item]) -> None:
        report = self.report
        self._show_loading()
        changed, refused = [item.id for item in items], {}
        if remote:
            loaded = remote.ask("load", Batch(items, self._options.dry_run), Loaded)
            report.revision, changed, refused = loaded.revision, loaded.changed, loaded.refused
        for item in items:
            if item.id in refused:
                self._refuse(item.id, item.links, refused[item.id])
        report.changed += len(changed)
        report.unchanged += len(items) - len(changed) - len(refused)
        if self._options.dry_run:
            report.would_change += changed
        self._show_loading()

    def _refuse(self, id_: str, links: Sequence[Link], cause: str) -> None:
        self.report.refused += 1
        for found in (self._files[link.file] for link in links):
            if not found.skipped:
                source = found.file.source
                self.report.add(
                    Problem(source, cause, place=None if source == id_ else f"id {id_}")
                )

    def _show_loading(self) -> None:
        report = self.report
        done = report.changed + report.unchanged + report.refused
        self._progress("Loading documents", done, report.documents)


def _to_load(documents: list[Document], files: list[Found]) -> tuple[Document, ...]:
    """The versions of the dates that a changed file has something to say about."""
    dates = {d.effective_from for d, f in zip(documents, files, strict=True) if not f.skipped}
    return distinct([document for document in documents if document.effective_from in dates])


def _restrictions_of_failed(files: list[SourceFile]) -> dict[str, list[Statement]]:
    """A manifest's groups restrict a document even if the row's own file can't be read."""
    statements = defaultdict(list)
    for listed in (file.listed for file in files):
        if listed.id and listed.groups:
            statements[listed.id].append(Statement(listed.effective_from, listed.groups))
    return statements


def _batches(items: Iterator[tuple[Item, int]]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    total = 0
    for item, size in items:
        if batch and (total + size > BATCH_BYTES or len(batch) == BATCH_DOCUMENTS):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch
