"""What flags, manifests and files say about a document, and how their statements combine."""

import re
from collections.abc import Mapping, Sequence, Set
from datetime import date
from functools import lru_cache
from typing import Any

import msgspec
from rapidfuzz.distance import OSA

from gateway.core.errors import InvalidInput
from gateway.core.tables import column_key
from gateway.corpus.access_fields import hints_at_access
from gateway.corpus.documents import Document, holds_access_rule
from gateway.corpus.files.dates import parse_date
from gateway.corpus.files.options import ReadOptions

ALIASES = {
    "doc_id": "id",
    "effective_date": "effective_from",
    "valid_from": "effective_from",
    "effective_until": "effective_to",
    "valid_to": "effective_to",
    "valid_until": "effective_to",
}

_NAMES = ("id", "title", "version", "source")
_DATES = ("effective_from", "effective_to")
_YES, _NO = {"true", "yes", "y", "1", "x"}, {"false", "no", "n", "0"}
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9]|\.00?|(\.[0-9]+)?[eE][-+][0-9]{2})?")
_FORMATTED_NUMBER = re.compile(
    r"-?(\d{1,3}([,.'\s]\d{3}){1,5}([.,]\d{1,9})?|\d{1,9},\d\d?|[０-９]{1,15})"
)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)|=.*")


class Cell(str):
    """Text with no type of its own: a table's cell, a flag or an unquoted YAML value."""


class Fields(msgspec.Struct, frozen=True, omit_defaults=True):
    """One statement about a document. None means that nothing was said."""

    id: str | None = None
    title: str | None = None
    version: str | None = None
    source: str | None = None
    effective_from: date | None = None
    effective_to: date | None = None
    groups: tuple[str, ...] | None = None
    public: bool | None = None
    metadata: dict[str, Any] = {}


@lru_cache(maxsize=1024)
def _key(name: str) -> str:
    return column_key(name)


def renamed(raw: Mapping[str, Any], options: ReadOptions) -> dict[str, Any]:
    """Key each value by the field it gives; other values keep their key as it was written."""
    renames = options.renames
    known = {*Fields.__struct_fields__, "text", "chunks", "blocks", "document_id"}
    values: dict[str, Any] = {}
    for name, value in raw.items():
        key = _key(name)
        target = renames.get(key, ALIASES.get(key, key if key in known else name.strip()))
        if target in values:
            raise InvalidInput(f"{target} is given twice; remove one, or rename it with --column")
        if target:
            values[target] = value
    return values


def parse_fields(values: Mapping[str, Any], date_format: str | None) -> Fields:
    """Read renamed values. Those that give no field become metadata."""
    found: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    others = []
    for name, value in values.items():
        if value is None or (isinstance(value, Cell) and not value):
            continue
        if name == "document_id" and "id" not in values:
            found["id"] = _text(name, value) or None
        elif name == "groups":
            found[name] = _groups(value)
        elif name == "public":
            found[name] = _public(value)
        elif name in _NAMES:
            found[name] = _text(name, value) or None
        elif name in _DATES:
            text = _text(name, value)
            found[name] = parse_date(name, text, date_format) if text else None
        elif name == "metadata":
            metadata |= _metadata(value)
        else:
            metadata[name.removeprefix("metadata.")] = _typed(value)
            others += [] if name.startswith("metadata.") else [name]
    fields = Fields(**found, metadata=metadata)
    if fields.groups and fields.public:
        raise InvalidInput("groups and public contradict each other; give only one")
    for name in others:
        check_not_misspelt(name, access_stated=bool(fields.groups or fields.public))
    try:
        if holds_access_rule(metadata) and not (fields.groups or fields.public):
            raise ValueError(
                "metadata holds an access rule, where it restricts nobody; "
                "state groups or public beside it"
            )
    except ValueError as error:
        raise InvalidInput(str(error)) from None
    return fields


def check_not_misspelt(name: str, access_stated: bool) -> None:
    """Refuse a name that is no field, but was probably meant as one that must not be lost."""
    meant = next((day for day in _DATES if OSA.distance(_key(name), day) <= 2), None)
    if meant is None and not access_stated and hints_at_access(name):
        meant = "groups"
    if meant:
        name = name[:60]
        raise InvalidInput(
            f"{name!r} would have no effect, but may be meant as {meant}; rename it, or pass "
            f"--column '{name}={meant}', or --column '{name}=metadata.NAME' if it only describes"
        )


def combine(statements: Sequence[Fields]) -> Fields:
    """The first statement of each field wins, but for access, where the narrowest does."""
    first = {
        name: next((value for one in statements if (value := getattr(one, name))), None)
        for name in (*_NAMES, *_DATES)
    }
    stated = [one.groups for one in statements if one.groups]
    groups = min(stated, key=len, default=None)
    if groups and not all(set(groups) <= set(other) for other in stated):
        raise InvalidInput(
            "the file, its manifest and the flags give different groups, none within the others; "
            "make them agree"
        )
    publics = [one.public for one in statements if one.public is not None]
    return Fields(
        **first,
        groups=groups,
        public=all(publics) if publics and not groups else None,
        metadata={key: value for one in statements[::-1] for key, value in one.metadata.items()},
    )


def is_number(cell: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(cell))


def check_numbers(fields: Fields, numeric: Set[str]) -> None:
    """Refuse "1,200" where other rows have numbers: kept as text, it would escape every filter."""
    for name in numeric & fields.metadata.keys():
        value = fields.metadata[name]
        if isinstance(value, str) and _FORMATTED_NUMBER.fullmatch(value):
            raise InvalidInput(
                f"{name} is {value!r} in a column of numbers; write it with plain digits, "
                "no thousands separator and a point for decimals"
            )


def build_document(fields: Fields, **content: Any) -> Document:
    if fields.public is False:
        raise InvalidInput("public is false, which alone restricts nobody; name the groups")
    values = msgspec.structs.asdict(fields)
    values["public"] = bool(fields.public)
    try:
        return Document(**values, **content)
    except ValueError as error:
        raise InvalidInput(str(error)) from None


def _text(name: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidInput(f"{name} must be a single piece of text")
    return " ".join(str(value).split()) if name == "title" else str(value).strip()


def _groups(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        text = value.strip()
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        if quoted := re.fullmatch(r"""\s*(("[^"]*"|'[^']*')\s*(,\s*|$))+""", text):
            value = [name[1:-1] for name in re.findall(r""""[^"]*"|'[^']*'""", quoted[0])]
        else:
            # Commas inside a directory name (CN=Legal,OU=Staff) don't part groups.
            parts = re.split(r"[;|\n]" if "=" in text else r"[,;|\n、，；]", text)
            value = [part for part in parts if part.strip()]
    groups = [
        _text("a group", name) for name in (value if isinstance(value, list | tuple) else [value])
    ]
    if not groups or not all(groups):
        raise InvalidInput("groups is empty or has a blank name; name them, or set public to true")
    if any(map(_SPREADSHEET_ERROR.fullmatch, groups)):
        raise InvalidInput("groups holds a formula or its error; recalculate and save the sheet")
    return tuple(sorted(set(groups)))


def _public(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in _YES | _NO:
        raise InvalidInput("public must be true or false")
    return word in _YES


def _metadata(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        try:
            value = msgspec.json.decode(str(value))
        except (msgspec.DecodeError, RecursionError):
            value = None
    if not isinstance(value, dict):
        raise InvalidInput("metadata must be an object of keys and values")
    return {key: _typed(item) for key, item in value.items()}


def _typed(value: Any) -> Any:
    """Give cells a type where nothing is lost by it: 12 and true, but not 007 or 1.10."""
    if isinstance(value, Cell):
        if len(value) < 16 and is_number(value):
            return int(value) if value.lstrip("-").isdigit() else float(value)
        return {"true": True, "false": False}.get(value.lower(), str(value))
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    return [_typed(item) for item in value] if isinstance(value, list) else value
