"""Turns a command's flags, or an upload's parameters, into options for the file readers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gateway.core.errors import InvalidInput
from gateway.core.tables import DEFAULT_ENCODING
from gateway.corpus.files import ReadOptions
from gateway.corpus.files.fields import Cell, renamed


def read_options(
    *,
    fields: Mapping[str, str | None],
    groups: Sequence[str],
    columns: Sequence[str],
    date_format: str | None,
    encoding: str | None,
    manifest: Path | None = None,
) -> ReadOptions:
    given = {name: value for name, value in fields.items() if value is not None}
    if groups:
        given["groups"] = ";".join(groups)
    # A blank cell states nothing, but a blank flag is most likely an unset shell variable.
    if not all(value.strip() for value in (*given.values(), *groups)):
        raise InvalidInput("a field was given with no value; give one or leave the field out")
    return ReadOptions(
        defaults=renamed({name: Cell(value) for name, value in given.items()}, ReadOptions()),
        manifest=manifest,
        columns=pairs("column", columns),
        date_format=date_format,
        encoding=encoding or DEFAULT_ENCODING,
    )


def pairs(flag: str, values: Sequence[str]) -> dict[str, str]:
    parts = [value.partition("=") for value in values]
    if not all(name and equals for name, equals, _ in parts):
        raise InvalidInput(f"{flag} takes NAME=VALUE")
    return {name: value for name, _, value in parts}
