"""A manifest: a table or JSON Lines file with one row of fields for each file."""

import io
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gateway.core.errors import InvalidInput, TooLarge
from gateway.core.tables import TABLE_SUFFIXES, Sheet, column_key, read_sheets, sheet_rows
from gateway.corpus.access_fields import hints_at_access
from gateway.corpus.files import json_lines
from gateway.corpus.files.fields import (
    Cell,
    Fields,
    check_not_misspelt,
    check_numbers,
    parse_fields,
    renamed,
)
from gateway.corpus.files.options import MAX_FILE_BYTES, Problem, ReadOptions

MANIFEST_SUFFIXES = (*TABLE_SUFFIXES, *json_lines.SUFFIXES)

_FILE_COLUMNS = ("file", "path", "filename", "file_name", "filepath", "file_path")


class Manifest:
    """Loading raises InvalidInput if the manifest as a whole can't be trusted.

    A row names its file from the manifest's folder or, failing that, from one of `folders`.
    """

    def __init__(self, path: Path, folders: list[Path], options: ReadOptions) -> None:
        self.path = path
        self.problems: list[Problem] = []
        self._entries: dict[str, tuple[Fields, str | None] | str] = {}
        try:
            rows = list(_rows(path, options))
            names = {name for _, values in rows for name in values}
            for name in sorted(names - set(Fields.__struct_fields__)):
                if not name.startswith("metadata."):
                    check_not_misspelt(name, access_stated="groups" in names)
        except (InvalidInput, TooLarge) as error:
            raise InvalidInput(f"manifest {path.name}: {error}") from None
        except OSError as error:
            raise InvalidInput(f"manifest {path.name}: {error.strerror}") from None
        self._sets_access = any(map(hints_at_access, names))
        for place, values in rows:
            self._add(place, values, [path.parent, *folders], options)
        self._numeric = {
            name
            for entry in self._entries.values()
            if not isinstance(entry, str)
            for name, value in entry[0].metadata.items()
            if type(value) in (int, float)
        }

    def entry(self, path: Path) -> tuple[Fields, str | None]:
        """Return a file's fields and encoding, or raise InvalidInput if it must not be loaded."""
        entry = self._entries.get(_identity(path))
        if isinstance(entry, str):
            raise InvalidInput(entry)
        if entry is None and (self._sets_access or self.problems):
            reason = "sets access" if self._sets_access else "has a row that matches no file"
            raise InvalidInput(f"not listed in {self.path.name}, which {reason}; add a row for it")
        fields, encoding = entry or (Fields(), None)
        try:
            check_numbers(fields, self._numeric)
        except InvalidInput as error:
            raise InvalidInput(f"{self.path.name}: {error}") from None
        return fields, encoding

    def _add(
        self, place: str, values: dict[str, Any], folders: list[Path], options: ReadOptions
    ) -> None:
        name = str(values.pop("file", None) or "").strip().replace("\\", "/")
        forms = [unicodedata.normalize(form, name) for form in ("NFC", "NFD")]
        spellings = [os.fsdecode(one.encode(errors="replace")) for one in (name, *forms)]
        candidates = (folder / spelling for folder in folders for spelling in (name, *spellings))
        path = next(filter(os.path.isfile, candidates), None)
        if path is None:
            cause = f"there is no file {name[:200]!r}" if name else "the row names no file"
            self.problems.append(Problem(self.path.name, cause, place=place))
            return
        key = _identity(path)
        encoding = str(values.pop("encoding", None) or "") or None
        try:
            entry = parse_fields(values, options.date_format), encoding
            if self._entries.setdefault(key, entry) != entry:
                raise InvalidInput("the file has another row that differs; keep one")
        except InvalidInput as error:
            self._entries[key] = f"{self.path.name}, {place}: {error}"


def _rows(path: Path, options: ReadOptions) -> Iterator[tuple[str, dict[str, Any]]]:
    if path.suffix.lower() not in MANIFEST_SUFFIXES:
        raise InvalidInput("it must be CSV, XLSX or JSON Lines")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise TooLarge(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
    data = path.read_bytes()
    mapped = [name for name, target in options.renames.items() if target == "file"]
    file_columns = mapped or [name for name in _FILE_COLUMNS if name not in options.renames]
    if path.suffix.lower() in json_lines.SUFFIXES:
        rows = list(_json_rows(data, options.encoding))
    else:
        rows = list(_table_rows(read_sheets(data, path.name, options.encoding), file_columns))
    if not rows:
        raise InvalidInput("it has no rows")
    for place, row in rows:
        keys = {column_key(name): name for name in row}
        name = row.pop(next((keys[key] for key in file_columns if key in keys), ""), None)
        yield place, renamed(row, options) | {"file": name}


def _json_rows(data: bytes, encoding: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for place, line in json_lines.numbered_lines(io.BytesIO(data), encoding):
        try:
            yield place, json_lines.parse_object(line)
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error}") from None


def _table_rows(
    sheets: list[Sheet], file_columns: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    tables = [
        next(
            (rows for name in file_columns if (rows := sheet_rows(sheet, [name])) is not None), None
        )
        for sheet in sheets
    ]
    if all(rows is None for rows in tables):
        raise InvalidInput("no header row has a file column; name it with --column NAME=file")
    for sheet, rows in zip(sheets, tables, strict=True):
        if rows is None and sheet_rows(sheet, ["groups"]):
            raise InvalidInput(f"sheet {sheet.name} has a groups column but no file column")
        for row in rows or ():
            yield row.place, {name: Cell(cell) for name, cell in row.cells.items()}


def _identity(path: Path) -> str:
    return unicodedata.normalize("NFC", os.path.realpath(path))
