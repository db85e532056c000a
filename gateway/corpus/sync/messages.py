"""What a sync asks of the gateway, and what it is told."""

import hashlib
from typing import Annotated
from uuid import UUID

import msgspec
from msgspec import Meta

from gateway.corpus.documents import Document

PAGE = 5000
MAX_BODY_BYTES = 64 * 2**20


def key_of(*names: str) -> UUID:
    """Stands for a folder, a file or a document's id."""
    encoded = "\x00".join(names).encode(errors="surrogatepass")
    return UUID(bytes=hashlib.sha256(encoded).digest()[:16])


class _Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Pair(_Message, frozen=True):
    """A file that holds a document."""

    file: UUID
    document: UUID


class Fingerprints(_Message, frozen=True):
    files: Annotated[dict[UUID, UUID], Meta(max_length=PAGE)]


class Keys(_Message, frozen=True):
    keys: Annotated[list[UUID], Meta(max_length=PAGE)]


class Pairs(_Message, frozen=True):
    pairs: list[Pair]


class Link(_Message, frozen=True):
    """A file as it was read."""

    file: UUID
    origin: UUID
    folders: Annotated[tuple[UUID, ...], Meta(max_length=1000)]
    """The subfolders of the origin that it lies in."""
    fingerprint: UUID
    documents: Annotated[int, Meta(ge=1, lt=2**31)] | None
    """How many documents it holds; None if it has a problem, and so is never skipped."""


class Item(_Message, frozen=True):
    """Versions of one document, which load together or not at all."""

    versions: Annotated[tuple[Document, ...], Meta(min_length=1)]
    links: tuple[Link, ...] = ()

    def __post_init__(self) -> None:
        if any(version.id != self.id for version in self.versions):
            raise ValueError("an item's versions must have one id")

    @property
    def id(self) -> str:
        return self.versions[0].id


class Batch(_Message, frozen=True):
    items: Annotated[list[Item], Meta(min_length=1, max_length=PAGE)]
    dry_run: bool = False


class Loaded(_Message, frozen=True):
    revision: int
    changed: list[str]
    refused: dict[str, str]
    """The cause, by document id."""


class KnownQuery(_Message, frozen=True):
    origin: UUID
    after: Pair | None = None


class Known(Pair, frozen=True):
    folders: list[UUID]
    fingerprint: UUID


class KnownPage(_Message, frozen=True):
    links: list[Known]


class Gone(Pairs, frozen=True):
    dry_run: bool = False


class Withdrawn(_Message, frozen=True):
    """An id is None where the caller's groups don't let it read the document."""

    revision: int
    withdrawn: list[str | None]
    kept: list[str | None]
    """Documents that another file still holds, or that have a version from elsewhere."""
