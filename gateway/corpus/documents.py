"""A document as it is handed to the gateway, and what makes one acceptable."""

import math
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

import msgspec

from gateway.corpus.access_fields import names_access

MAX_ID_CHARS = 512
MAX_TITLE_CHARS = 2_000
MAX_VERSION_CHARS = 128
MAX_SOURCE_CHARS = 2_000
MAX_SECTION_CHARS = 1_000
MAX_TEXT_CHARS = 20_000_000
MAX_PAGE = 1_000_000
MAX_GROUPS = 1_000
MAX_GROUP_CHARS = 256
MAX_METADATA_BYTES = 32_768
MAX_METADATA_DEPTH = 4
# Canonical JSON (RFC 8785), which digests are taken over, holds no larger integer exactly.
MAX_INTEGER = 2**53 - 1

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Block(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A stretch of a document. With `table_header`, each line of `text` is a row under it."""

    text: str
    section: str | None = None
    page: int | None = None
    table_header: str | None = None

    def __post_init__(self) -> None:
        _check_text("text", self.text, MAX_TEXT_CHARS)
        _check_text("section", self.section, MAX_SECTION_CHARS)
        _check_text("table_header", self.table_header, MAX_TEXT_CHARS)
        if not self.text.strip():
            raise ValueError("a block or chunk has blank text; leave it out")
        if self.page is not None and not 1 <= self.page <= MAX_PAGE:
            raise ValueError(f"page must be between 1 and {MAX_PAGE:,}")


class Document(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One version of a document, with its content in one of `text`, `blocks` and `chunks`.

    An integer `version` is stored as its digits, so once built it is a string or None.
    """

    id: str
    text: str | None = None
    title: str | None = None
    version: str | int | None = None
    effective_from: date | None = None
    effective_to: date | None = None
    metadata: dict[str, Any] = {}
    groups: tuple[str, ...] | None = None
    public: bool = False
    source: str | None = None
    blocks: tuple[Block, ...] | None = None
    chunks: tuple[str | Block, ...] | None = None

    def __post_init__(self) -> None:
        _check_name("id", self.id, MAX_ID_CHARS)
        if self.version is not None:
            version = str(self.version)
            _check_name("version", version, MAX_VERSION_CHARS)
            msgspec.structs.force_setattr(self, "version", version)
        _check_text("title", self.title, MAX_TITLE_CHARS)
        _check_text("source", self.source, MAX_SOURCE_CHARS)
        if self.effective_from and self.effective_to and self.effective_to <= self.effective_from:
            raise ValueError(
                "effective_to must be after effective_from: it is the first day not in force"
            )
        self._check_content()
        self._check_groups()
        self._check_metadata()

    def _check_content(self) -> None:
        if [self.text, self.blocks, self.chunks].count(None) != 2:
            raise ValueError("give exactly one of text, blocks and chunks")
        parts = (self.text,) if self.text is not None else self.blocks or self.chunks or ()
        if not parts:
            raise ValueError("blocks or chunks is empty; a document needs some text")
        size = 0
        for part in parts:
            if isinstance(part, Block):
                size += len(part.text) + len(part.table_header or "")
                continue
            _check_text("text", part, MAX_TEXT_CHARS)
            if not part.strip():
                raise ValueError("text is blank; a document or chunk needs some text")
            size += len(part)
        if size > MAX_TEXT_CHARS:
            raise ValueError(f"the text is longer than {MAX_TEXT_CHARS:,} characters; split it")

    def _check_groups(self) -> None:
        if self.groups is None:
            return
        if not self.groups:
            raise ValueError(
                "groups is empty; omit it to keep the present groups, "
                "or set public to true to lift the restriction"
            )
        if self.public:
            raise ValueError("groups and public contradict each other; give only one")
        if len(self.groups) > MAX_GROUPS:
            raise ValueError(f"a document may have at most {MAX_GROUPS:,} groups")
        for group in self.groups:
            _check_name("a group", group, MAX_GROUP_CHARS)

    def _check_metadata(self) -> None:
        has_rule = holds_access_rule(self.metadata)
        if len(msgspec.json.encode(self.metadata)) > MAX_METADATA_BYTES:
            raise ValueError(f"metadata is larger than {MAX_METADATA_BYTES:,} bytes as JSON")
        if self.groups is None and not self.public and has_rule:
            raise ValueError(
                "metadata has a key that reads like an access rule (such as groups, acl or "
                "allowed_roles), but metadata restricts nobody; set groups beside metadata, "
                "set public to true, or rename the key"
            )


def holds_access_rule(metadata: dict[str, Any]) -> bool:
    """Whether a key at any level reads like an access rule. Invalid metadata is a ValueError."""
    return any(map(names_access, set(_checked_keys(metadata, depth=1))))


def _check_text(field: str, value: str | None, limit: int) -> None:
    if value is None:
        return
    if len(value) > limit:
        raise ValueError(f"{field} is longer than {limit:,} characters")
    if _UNSTORABLE.search(value):
        raise ValueError(f"{field} holds a NUL character or a lone surrogate; remove it")


def _check_name(field: str, value: str, limit: int) -> None:
    _check_text(field, value, limit)
    if not value.strip():
        raise ValueError(f"{field} is blank")
    if value != value.strip():
        raise ValueError(f"{field} begins or ends with white space; remove it")
    if _CONTROL.search(value):
        raise ValueError(f"{field} holds a control character; remove it")


def _checked_keys(value: object, depth: int) -> Iterator[str]:
    """Yield the keys at every level of a metadata value, refusing what JSON can't hold."""
    if isinstance(value, dict | list | tuple):
        if depth > MAX_METADATA_DEPTH:
            raise ValueError(f"metadata is nested more than {MAX_METADATA_DEPTH} levels deep")
        if isinstance(value, dict):
            for key in value:
                if not isinstance(key, str):
                    raise ValueError("metadata keys must be strings")
                _check_text("a metadata key", key, MAX_METADATA_BYTES)
                yield key
        for item in value.values() if isinstance(value, dict) else value:
            yield from _checked_keys(item, depth + 1)
    elif isinstance(value, str):
        _check_text("a metadata value", value, MAX_METADATA_BYTES)
    elif isinstance(value, int | float):
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("metadata numbers must be finite")
        # PostgreSQL hands a large float back as an integer.
        if abs(value) > MAX_INTEGER:
            raise ValueError("a metadata number is beyond 2^53 - 1; send it as a string")
    elif value is not None:
        raise ValueError("metadata may hold only strings, numbers, booleans, lists and objects")
