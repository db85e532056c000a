"""Reads tables as people save them: CSV with any usual delimiter, and XLSX.

Every cell comes back as text. Messages name rows and columns, never a cell's content.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import PurePath

import msgspec

from gateway.core.errors import InvalidInput, TooLarge

DEFAULT_ENCODING = "utf-8-sig"
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_CELLS = 5_000_000

_DELIMITERS = "\t;,|"
_SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 50
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?(?=[\r\n])', re.IGNORECASE)

# The default of 128 KiB is less than a document held in one cell.
csv.field_size_limit(2**31 - 1)


class Sheet(msgspec.Struct, frozen=True):
    """A grid of trimmed cells, blank rows included. A CSV file is one sheet with no name."""

    name: str | None
    rows: list[list[str]]


class Row(msgspec.Struct, frozen=True):
    """A row under a header. `cells` has every column, by `column_key`; blank cells are ""."""

    place: str
    cells: dict[str, str]


@contextmanager
def decoding(encoding: str) -> Iterator[None]:
    """Turn a failure to decode into an error that points to the option."""
    try:
        yield
    except UnicodeError:
        raise InvalidInput(
            f"the text is not valid {encoding.removesuffix('-sig')}, or holds NUL characters; "
            "name its encoding with --encoding (such as cp1252, cp932 or utf-16)"
        ) from None


def decode(data: bytes, encoding: str = DEFAULT_ENCODING) -> str:
    with decoding(encoding):
        text = data.decode(encoding).lstrip("\ufeff")
        if "\x00" in text:
            raise UnicodeError
    return text


def column_key(name: str) -> str:
    """One spelling for a header: "Effective From", "effectiveFrom" and "effective-from" agree."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold())) or name.strip()


def read_sheets(data: bytes, file_name: str, encoding: str = DEFAULT_ENCODING) -> list[Sheet]:
    """Read a workbook's visible sheets if the name ends in .xlsx, otherwise delimited text."""
    if PurePath(file_name).suffix.lower() == ".xlsx":
        from gateway.core.workbooks import read_workbook

        return [Sheet(name, rows) for name, rows in read_workbook(data, MAX_CELLS)]
    return [Sheet(None, _delimited_rows(decode(data, encoding)))]


def read_table(
    data: bytes,
    file_name: str,
    required: Collection[str],
    aliases: Mapping[str, str] | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> list[Row]:
    """Return the rows of every sheet whose header has the `required` columns.

    `aliases` maps other column keys to the caller's own.
    """
    sheets = read_sheets(data, file_name, encoding)
    tables = [sheet_rows(sheet, required, aliases) for sheet in sheets]
    if all(table is None for table in tables):
        raise InvalidInput(f"no header row names the columns needed: {', '.join(required)}")
    return [row for table in tables for row in table or ()]


def sheet_rows(
    sheet: Sheet, required: Collection[str], aliases: Mapping[str, str] | None = None
) -> list[Row] | None:
    """Return the rows under the first header with the `required` columns, or None if none has.

    Title rows above the header, blank rows and repeats of the header are passed over.
    """
    where = f"sheet {sheet.name}, " if sheet.name else ""
    filled = ((number, row) for number, row in enumerate(sheet.rows, 1) if any(row))
    for _, header in islice(filled, _MAX_TITLE_ROWS):
        keys = [column_key(name) for name in header]
        names = [(aliases or {}).get(key, key) for key in keys]
        if set(required) <= set(names):
            break
    else:
        return None
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InvalidInput(f"{where}the header has the column {name} twice; remove one")
    rows = []
    for number, row in filled:
        if row == header:
            continue
        for index, cell in enumerate(row):
            # A leading unnamed column of numbers is the index that data frames write.
            unnamed = index >= len(keys) or not keys[index]
            if cell and unnamed and not (index == 0 and cell.isdigit()):
                raise InvalidInput(
                    f"{where}row {number} has a value in column {index + 1}, which has no "
                    "header; name the column, or quote a cell that holds the delimiter"
                )
        cells = dict.fromkeys(names, "") | dict(zip(names, row, strict=False))
        cells.pop("", None)
        rows.append(Row(f"{where}row {number}", cells))
    return rows


def _delimited_rows(text: str) -> list[list[str]]:
    if declared := _EXCEL_DELIMITER_LINE.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        sample = text[:1_000_000]
        delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(sample, candidate))
    if text.count(delimiter) + text.count("\n") > MAX_CELLS:
        raise TooLarge(f"the table has more than {MAX_CELLS:,} cells; split it")
    # A quote left open would swallow the rows after it; the reader then runs into this mark.
    *rows, last = _rows(f"{text}\n\x00", delimiter)
    if last != ["\x00"]:
        raise InvalidInput(f"row {len(rows) + 1} opens a quote that is never closed")
    return rows


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline=None)
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in row]


def _regularity(sample: str, delimiter: str) -> tuple[int, int]:
    """How many rows the delimiter splits, and how many of them into equally many cells."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(len(row) for row in islice(_rows(sample, delimiter), _SAMPLE_ROWS))
    split = [count for width, count in widths.items() if width > 1]
    return sum(split), max(split, default=0)
