"""What a format's reader returns, and the one way that tables become text."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import msgspec

from gateway.corpus.documents import Block
from gateway.corpus.outline import Outline

_MAX_HEADER_ROWS = 3
# A wider header would leave its rows little of a chunk, so each value is labelled instead.
_MAX_HEADER_CHARS = 320
_NUMBER = re.compile(r"(?!(19|20)\d\d$)[-+−(]?[$€£¥]? ?\d[\d.,' ]*[%)]*")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\u200b\ufeff\ufffe\uffff\ud800-\udfff]")


class Content(msgspec.Struct, frozen=True):
    """One file's text or blocks, and what the file says about itself."""

    text: str | None = None
    blocks: tuple[Block, ...] | None = None
    title: str | None = None
    fields: dict[str, Any] = {}
    # Where the content seems to state who may read it, in a form that has no effect.
    stray_access: str | None = None
    # What could not be read, although the rest could.
    omitted: str | None = None


class Table(msgspec.Struct, frozen=True):
    captions: list[str]
    header: list[list[str]]
    rows: list[list[str]]


class BlockWriter:
    """Collects a document's blocks in reading order, under its headings."""

    def __init__(self) -> None:
        self.page: int | None = None
        self.first_heading: str | None = None
        self._outline = Outline()
        self._blocks: list[Block] = []

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(self._blocks)

    def heading(self, level: int, text: str) -> None:
        if text := one_line(text):
            self._outline.enter(level, text)
            if level == 1 and self.first_heading is None:
                self.first_heading = text
            self.paragraph(text)

    def leave_sections(self) -> None:
        self._outline = Outline()

    def paragraph(self, text: str, table_header: str | None = None) -> None:
        if text := _INVISIBLE.sub("", text).strip():
            self._blocks.append(Block(text, self._outline.section, self.page, table_header))

    def grid(self, rows: Sequence[Sequence[str]]) -> None:
        for table in find_tables(rows):
            self.table(table)

    def table(self, table: Table) -> None:
        self.paragraph("\n".join(table.captions))
        columns = zip_longest(*table.header, *table.rows, fillvalue="")
        grid = list(zip(*filter(any, columns), strict=True))
        head, rows = grid[: len(table.header)], grid[len(table.header) :]
        header = "\n".join(map(_row_text, head))
        if not rows:
            self.paragraph(header)
        elif len(header) <= _MAX_HEADER_CHARS:
            self.paragraph("\n".join(map(_row_text, rows)), header or None)
        else:
            labels = [" ".join(filter(None, column)) for column in zip(*head, strict=True)]
            self.paragraph(header)
            for row in rows:
                pairs = [(label, cell) for label, cell in zip(labels, row, strict=True) if cell]
                self.paragraph("; ".join(": ".join(filter(None, pair)) for pair in pairs))


def one_line(text: str) -> str:
    return " ".join(_INVISIBLE.sub("", text).split())


def find_tables(grid: Sequence[Sequence[str]]) -> Iterator[Table]:
    """Tell captions, header rows and data apart, also where tables are stacked in one grid."""
    table = Table([], [], [])
    all_numeric = after_gap = True
    for raw in grid:
        row = [one_line(cell) for cell in raw]
        cells = list(filter(None, row))
        numeric = any(map(_NUMBER.fullmatch, cells))
        if len(cells) == 1 and table.header:
            table.rows.append(row)
        elif len(cells) == 1:
            table.captions.append(cells[0])
        elif cells:
            if table.rows and all_numeric and after_gap and not numeric and _has_data(table):
                captions: list[str] = []
                while sum(map(bool, table.rows[-1])) == 1:
                    captions.append("".join(table.rows.pop()))
                yield table
                table = Table(captions[::-1], [], [])
            if not table.header or (not numeric and not table.rows and _spans(table.header, row)):
                table.header.append(row)
                all_numeric = True
            else:
                table.rows.append(row)
                all_numeric = all_numeric and numeric
        after_gap = len(cells) < 2
    yield table


def _has_data(table: Table) -> bool:
    return any(sum(map(bool, row)) > 1 for row in table.rows)


def _spans(header: list[list[str]], row: list[str]) -> bool:
    """Whether `row` names columns that the header so far leaves unnamed."""
    columns = list(zip_longest(row, *header, fillvalue=""))[1:]
    unnamed = any(cell and not any(above) for cell, *above in columns)
    return unnamed and len(header) < _MAX_HEADER_ROWS


def _row_text(row: Sequence[str]) -> str:
    return " | ".join(row).rstrip(" |")
