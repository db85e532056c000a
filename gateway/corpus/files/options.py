"""How files are read, and what is said about one that can't be."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from gateway.core.errors import InvalidInput
from gateway.core.tables import DEFAULT_ENCODING, column_key

MAX_FILE_BYTES = 200 * 2**20


def check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise InvalidInput(
            "the encoding is unknown; use a name such as utf-8, cp1252, cp932 or utf-16"
        ) from None


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True):
    """`defaults` holds the flags by field name, such as `{"groups": "hr", "version": "2"}`.

    `columns` renames columns and keys: to a field, to `metadata.NAME`, or to "" to drop them.
    """

    defaults: dict[str, Any] = {}
    manifest: Path | None = None
    columns: dict[str, str] = {}
    date_format: str | None = None
    encoding: str = DEFAULT_ENCODING

    def __post_init__(self) -> None:
        check_encoding(self.encoding)

    @property
    def renames(self) -> dict[str, str]:
        return {column_key(name): target.strip() for name, target in self.columns.items()}


class Problem(msgspec.Struct, frozen=True):
    """Something that did not load. A sync must not take its source for a file that has gone.

    `refused`: nothing came from the file, or from `place` in it. `partial`: the document loaded
    without the part named. `unsupported`: the file is of no format that is read.
    """

    source: str
    cause: str
    kind: Literal["refused", "partial", "unsupported"] = "refused"
    place: str | None = None

    def __str__(self) -> str:
        return f"{', '.join(filter(None, (self.source, self.place)))}: {self.cause}"
