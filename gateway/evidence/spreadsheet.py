"""Traces as CSV in which no cell can become a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from gateway.evidence.listing import Summary

COLUMNS = Summary.__struct_fields__

# A spreadsheet set to another separator begins a cell after a semicolon, tab or line break too.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[ "\u00a0\u3000]*[=+\-@＝＋－＠])""")


def as_csv(pages: Iterable[list[Summary]]) -> Iterator[bytes]:
    # Without the byte order mark, Excel reads UTF-8 as the machine's code page.
    yield _rows([COLUMNS]).encode("utf-8-sig")
    for page in pages:
        yield _rows(map(_cells, page)).encode()


def _cells(trace: Summary) -> list[object]:
    results = (
        f"{result.document_id} (version {result.version}, chunk {result.chunk_id})"
        if result.document_id
        else f"withheld (chunk {result.chunk_id})"
        for result in trace.results
    )
    special = {"time": trace.time and trace.time.isoformat(), "results": " | ".join(results)}
    return [special.get(column, getattr(trace, column)) for column in COLUMNS]


def _rows(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(
        [_FORMULA.sub(r"\1'", "" if cell is None else str(cell)) for cell in row] for row in rows
    )
    return text.getvalue()
