"""The rules of versions and access for one document, as pure functions of its timeline."""

from datetime import date
from itertools import zip_longest

import msgspec
from msgspec.structs import replace

from gateway.core.errors import InvalidInput
from gateway.corpus.documents import Document
from gateway.proofs.entries import digest_json


class Version(msgspec.Struct, frozen=True):
    """A version that is stored (it has an `id`) or about to be (it has a `document`)."""

    effective_from: date
    effective_to: date | None
    label: str
    digest: bytes
    withdrawn: bool = False
    id: int | None = None
    document: Document | None = None


class Timeline(msgspec.Struct, frozen=True):
    """A document's versions in order of date, and who may see them (None: everyone)."""

    versions: tuple[Version, ...] = ()
    groups: tuple[str, ...] | None = None

    def periods(self) -> list[tuple[Version, date | None]]:
        """Each version with the first day it is no longer in force.

        A withdrawn version still ends its predecessor, which is what leaves a gap.
        """
        starts = [version.effective_from for version in self.versions[1:]]
        return [
            (version, min(filter(None, (version.effective_to, following)), default=None))
            for version, following in zip_longest(self.versions, starts)
        ]


def content_digest(document: Document) -> bytes:
    """Covers all that makes a version, which is neither its first day nor who may see it."""
    content = replace(document, effective_from=None, groups=None, public=True)
    return bytes.fromhex(digest_json(content))


def with_document(timeline: Timeline, document: Document, today: date) -> Timeline:
    """The timeline after loading `document`: equal to the old one if nothing changes."""
    groups = timeline.groups
    if document.public:
        groups = None
    elif document.groups:
        groups = tuple(sorted(set(document.groups)))

    digest = content_digest(document)
    held = _counterpart(timeline, document.effective_from, today)
    if held and held.digest == digest and not held.withdrawn:
        return replace(timeline, groups=groups)

    start = document.effective_from or today
    if document.effective_to and document.effective_to <= start:
        raise InvalidInput("effective_to is not after today, so give effective_from as well")
    label = str(document.version or start.isoformat())
    added = Version(start, document.effective_to, label, digest, document=document)
    kept = [version for version in timeline.versions if version.effective_from != start]
    return Timeline(tuple(sorted([*kept, added], key=lambda v: v.effective_from)), groups)


def without_version(timeline: Timeline, label: str) -> Timeline:
    versions = (replace(v, withdrawn=True) if v.label == label else v for v in timeline.versions)
    return replace(timeline, versions=tuple(versions))


def without_document(timeline: Timeline) -> Timeline:
    """The groups stay, so that loading the document again doesn't open it to everyone."""
    return replace(timeline, versions=())


def _counterpart(timeline: Timeline, start: date | None, today: date) -> Version | None:
    """The version that a load would repeat: that of its date, else today's, else the first."""
    if start:
        return next((v for v in timeline.versions if v.effective_from == start), None)
    begun = [version for version in timeline.versions if version.effective_from <= today]
    return begun[-1] if begun else next(iter(timeline.versions), None)
