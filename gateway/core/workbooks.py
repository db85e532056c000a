"""Reads an XLSX workbook's cells as the text a person sees in them."""

import io
import re
import warnings
from contextlib import closing
from datetime import datetime, time
from typing import Any

import openpyxl
from lxml import etree
from openpyxl.utils.cell import coordinate_to_tuple

from gateway.core.errors import TooLarge
from gateway.core.office import reading_office_file

# Stands in a cell whose formula was saved with no result, so that it isn't taken for blank.
UNCALCULATED = "#UNCALCULATED!"

_FIXED_FORMAT = re.compile(r"(?:#,##)?(0+)(?:\.(0+))?(%?)")

# These concern styles and extensions that openpyxl could not write back.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


def read_workbook(data: bytes, max_cells: int) -> list[tuple[str, list[list[str]]]]:
    """Return each visible sheet's name and rows. A cell merged downwards fills its rows."""
    sheets = []
    left = max_cells

    def spend(cells: int) -> None:
        nonlocal left
        left -= cells
        if left < 0:
            raise TooLarge(f"the workbook has more than {max_cells:,} cells; split it")

    with (
        reading_office_file(data, "XLSX"),
        closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book,
    ):
        worksheets: list[Any] = book.worksheets
        for sheet in worksheets:
            if sheet.sheet_state != "visible":
                continue
            # Some programs declare too small a range, which would cut rows off.
            sheet.reset_dimensions()
            rows = []
            for cells in sheet.iter_rows():
                spend(len(cells) + 1)
                rows.append([_shown(cell) for cell in cells])
            merged, uncalculated = _merges_and_bare_formulas(sheet)
            for reference in uncalculated:
                row, column = coordinate_to_tuple(reference)
                rows[row - 1][column - 1] = UNCALCULATED
            for first, last in merged:
                (top, column), (bottom, _) = coordinate_to_tuple(first), coordinate_to_tuple(last)
                block = rows[top - 1 : bottom]
                spend(len(block) * column)
                for cells in block:
                    if any(cells):
                        cells += [""] * (column - len(cells))
                        cells[column - 1] = "".join(block[0][column - 1 : column])
            sheets.append((sheet.title, rows))
    return sheets


def _merges_and_bare_formulas(sheet: Any) -> tuple[list[list[str]], list[str]]:
    """What openpyxl's streaming mode leaves out; its other mode holds every cell in memory."""
    merged, uncalculated = [], []
    with sheet._get_source() as source:
        tags = ("{*}row", "{*}mergeCell")
        for _, element in etree.iterparse(source, tag=tags, resolve_entities=False):
            if element.tag.endswith("mergeCell") and ":" in element.get("ref"):
                merged.append(element.get("ref").split(":"))
            elif element.tag.endswith("row"):
                for formula in element.iterfind("{*}c/{*}f"):
                    cell = formula.getparent()
                    if not cell.findtext("{*}v") and cell.get("t") != "str" and cell.get("r"):
                        uncalculated.append(cell.get("r"))
                element.clear()
    return merged, uncalculated


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if not isinstance(value, int | float):
        return str(value).replace("_x000D_", "").strip()
    style = cell.number_format or ""
    if fixed := _FIXED_FORMAT.fullmatch(style):
        digits, decimals, percent = len(fixed[1]), len(fixed[2] or ""), fixed[3]
        width = digits + (decimals + 1 if decimals else 0)
        shown = f"{value * (100 if percent else 1):0{width}.{decimals}f}"
        # Padding and trailing zeros belong to codes and versions; rounding would lose digits.
        if percent or float(shown) == value:
            return shown + percent
    if "%" in re.sub(r'"[^"]*"|[\\_].', "", style):
        return f"{value * 100:.12g}%"
    return str(value) if isinstance(value, int) else f"{value:.15g}"
