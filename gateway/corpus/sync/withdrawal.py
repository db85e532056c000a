"""Decides what has gone from a folder. In doubt, a document stays and the run says why."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from uuid import UUID

from gateway.corpus.files import Problem
from gateway.corpus.sync.folders import Folders
from gateway.corpus.sync.messages import (
    PAGE,
    Gone,
    Known,
    KnownPage,
    KnownQuery,
    Pair,
    Withdrawn,
    key_of,
)
from gateway.corpus.sync.spool import Spool
from gateway.corpus.sync.state import Found, Remote, Report, SyncOptions

ALWAYS_PLAUSIBLE = 10
# These formats can't state an id of their own.
_NAMED_FROM_OUTSIDE = (".pdf", ".docx")


def withdraw_gone(
    remote: Remote,
    folders: Folders,
    files: Mapping[UUID, Found],
    spool: Spool,
    options: SyncOptions,
    report: Report,
) -> None:
    search = _Search(remote, folders, files, spool, options, report)
    gone = [pair for folder in folders.all for pair in search.gone_from(folder)]
    if not gone:
        return
    for source in search.unexplained:
        cause = "nothing was withdrawn, as a missing document may be here; fix or remove this"
        report.add(Problem(source, cause))
    if not search.unexplained:
        reply = remote.ask("withdraw", Gone(gone, options.dry_run), Withdrawn)
        report.revision, report.withdrawn, report.kept = reply.revision, reply.withdrawn, reply.kept


class _Search:
    def __init__(
        self,
        remote: Remote,
        folders: Folders,
        files: Mapping[UUID, Found],
        spool: Spool,
        options: SyncOptions,
        report: Report,
    ) -> None:
        self._remote = remote
        self._folders = folders
        self._files = files
        self._spool = spool
        self._options = options
        self._report = report
        self._troubled = {one.source for one in (*report.problems, *report.unsupported)}
        failed = [found.file for found in files.values() if found.failed]
        self._expected = {key_of(file.listed.id) for file in failed if file.listed.id}
        sound = {found.file.source for found in files.values() if not found.failed}
        named = {
            file.source
            for file in failed
            if file.listed.id or file.path.suffix.lower() in _NAMED_FROM_OUTSIDE
        }
        #: What failed, never loaded before, and so could be a missing document under a new name.
        self.unexplained = sorted(
            {one.source for one in report.problems if one.kind == "refused"} - sound - named
        )

    def gone_from(self, folder: Path) -> list[Pair]:
        whole = folder in self._folders.whole
        troubled = {self._folders.key(folder, source): source for source in self._troubled}
        names = self._folders.empty_subfolders(folder) if whole else []
        empty = {self._folders.key(folder, name): name for name in names}
        gone, unmounted, total, lost = [], set(), 0, 0
        for link in self._known(folder):
            total += 1
            found = self._files.get(link.file)
            if found and found.skipped and link.fingerprint == found.link.fingerprint:
                continue
            if link.file in troubled and (found is None or found.failed):
                self.unexplained = [s for s in self.unexplained if s != troubled[link.file]]
            elif found or (whole and troubled.keys().isdisjoint(link.folders)):
                if hollow := empty.keys() & link.folders:
                    unmounted |= {empty[key] for key in hollow}
                elif self._is_gone(link):
                    gone.append(Pair(link.file, link.document))
                    lost += not self._spool.has_document(link.document)
        for name in sorted(unmounted):
            cause = "the folder is empty, as if unmounted; remove it to withdraw its documents"
            self._report.add(Problem(name, cause))
        if gone and (doubt := self._doubt(folder, lost, total)):
            self._report.add(Problem(str(folder), f"nothing was withdrawn, as {doubt}"))
            return []
        return gone

    def _is_gone(self, link: Known) -> bool:
        if self._spool.has(link) or link.document in self._expected:
            return False
        # The document is in another file now. Until that has loaded, the old link must stand.
        unsettled = self._options.dry_run or self._report.refused
        return not (unsettled and self._spool.has_document(link.document))

    def _doubt(self, folder: Path, lost: int, total: int) -> str | None:
        origin = self._folders.origin(folder)
        if all(found.link.origin != origin for found in self._files.values()):
            return "the folder has no file to load, as if unmounted"
        if lost > max(ALWAYS_PLAUSIBLE, total / 2) and not self._options.allow_mass_withdrawal:
            return "more than half of it is missing; if that is right, pass --allow-mass-withdrawal"
        return None

    def _known(self, folder: Path) -> Iterator[Known]:
        query = KnownQuery(self._folders.origin(folder))
        while True:
            links = self._remote.ask("known", query, KnownPage).links
            yield from links
            if len(links) < PAGE:
                return
            query = KnownQuery(query.origin, Pair(links[-1].file, links[-1].document))
