"""Puts together what several files or records say about one document. Pure."""

from collections.abc import Sequence
from datetime import date

import msgspec
from msgspec.structs import replace

from gateway.core.errors import InvalidInput
from gateway.corpus.documents import Document
from gateway.corpus.files.fields import Fields, combine


class Statement(msgspec.Struct, frozen=True):
    """Who one version says may read its document."""

    effective_from: date | None
    groups: tuple[str, ...] | None
    public: bool = False


def settled(
    versions: Sequence[Document], others: Sequence[Statement] = (), public_by_default: bool = False
) -> list[Document]:
    """The versions, each with the access of the latest that states any, so order can't matter.

    An undated version counts as the latest. With `public_by_default`, any groups beat `public`.
    """
    by_date: dict[date | None, Document] = {}
    for version in versions:
        content = replace(version, groups=None, public=True, source=None)
        if by_date.setdefault(version.effective_from, content) != content:
            raise InvalidInput(
                "two files or records have this id and the same effective_from (or none), "
                "but differ; give each its own id or date"
            )
    statements = [*others, *(Statement(v.effective_from, v.groups, v.public) for v in versions)]
    stated = [one for one in statements if one.groups or (one.public and not public_by_default)]
    if not stated:
        return list(versions)
    latest = max(one.effective_from or date.max for one in stated)
    access = combine(
        [
            Fields(groups=one.groups, public=one.public or None)
            for one in stated
            if (one.effective_from or date.max) == latest
        ]
    )
    return [replace(v, groups=access.groups, public=bool(access.public)) for v in versions]


def distinct(versions: Sequence[Document]) -> tuple[Document, ...]:
    """Of settled versions, one for each date. Copies differ at most in where they were found."""
    ordered = sorted(versions, key=lambda v: (v.effective_from or date.max, v.source or ""))
    first: dict[date | None, Document] = {}
    for version in ordered:
        first.setdefault(version.effective_from, version)
    return tuple(first.values())
