"""Puts a PDF page's words into lines, tables and reading order, by geometry alone.

The order in which a PDF draws its text is often not the order in which it is read.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median, median_high

import msgspec

from gateway.corpus.files.pdf_pages import Box, Page, Word

_MIN_GUTTER = 7
_GUTTERS_TRIED = 8
_MIN_COLUMN_LINES = 3
_MIN_COLUMN_EMS = 8
_BAND_GAP_EMS = 1.4
_FEW_RULED_ROWS = 3
_ENDS_IN_NUMBER = re.compile(r"\d[%)]?[. ]*$")
_DOT_LEADER = re.compile(r"\.{4,}")


class Piece(msgspec.Struct, frozen=True):
    """Words that run on without a gap, or a whole ruled table."""

    box: Box
    text: str = ""
    size: float = 0
    bold: bool = False
    # Its place in the order of drawing.
    drawn: int = 0
    rows: list[list[str]] | None = None


def pieces(page: Page) -> list[Piece]:
    found = []
    words = page.words
    for cells in page.tables:
        box = _around(cells)
        # A frame around the page's columns has cells too, but few and far taller ones.
        tall = max(cell[3] - cell[1] for cell in cells) > (page.box[3] - page.box[1]) * 0.6
        columns = len({cell[0] for cell in cells})
        inside = [word for word in words if _within(word.box, box)]
        if inside and columns > (3 if tall else 1):
            found.append(Piece(box, rows=_grid(cells, inside)))
            words = [word for word in words if not _within(word.box, box)]
    return [*found, *_joined(words)]


def _grid(cells: list[Box], words: list[Word]) -> list[list[str]]:
    """A cell that spans rows is repeated in each, so that every row reads alone."""
    lefts, tops = (sorted({cell[side] for cell in cells}) for side in (0, 1))
    corners = {
        (row, column): (tops.index(cell[1]), lefts.index(cell[0]))
        for cell in cells
        for row in range(tops.index(cell[1]), bisect_right(tops, cell[3] - 1))
        for column in range(lefts.index(cell[0]), bisect_right(lefts, cell[2] - 1))
    }
    held: dict[tuple[int, int], list[Word]] = {}
    for word in words:
        x, y = _centre(word.box)
        place = bisect_right(tops, y) - 1, bisect_right(lefts, x) - 1
        held.setdefault(corners.get(place, place), []).append(word)
    grid = []
    for row in range(len(tops)):
        places = [corners.get((row, column), (row, column)) for column in range(len(lefts))]
        texts = [
            lines(_joined(held.get(place, []))) if place[1] == column else []
            for column, place in enumerate(places)
        ]
        starts = _unruled_row_starts(texts) if len(tops) <= _FEW_RULED_ROWS else []
        block = [[""] * len(lefts) for _ in range(len(starts) + 1)]
        for column, cell in enumerate(texts):
            for line in cell:
                own = block[bisect_right(starts, _middle(line[0].box))]
                own[column] = " ".join([own[column], *(piece.text for piece in line)]).strip()
        grid += block
    return grid


def _unruled_row_starts(cells: list[list[list[Piece]]]) -> list[float]:
    """Where no rules part a table's rows, a column with a number on each line does."""
    numbered = [
        cell
        for cell in cells[1:]
        if 1 < len(cell) <= len(cells[0])
        and all(_ENDS_IN_NUMBER.search(li[-1].text) for li in cell)
    ]
    return [line[0].box[1] for line in max(numbered, key=len, default=[])[1:]]


def lines(parts: Iterable[Piece]) -> list[list[Piece]]:
    """Group pieces that stand side by side, top to bottom and left to right."""
    found: list[list[Piece]] = []
    for piece in sorted(parts, key=lambda piece: _middle(piece.box)):
        if found and not (piece.rows or found[-1][0].rows) and _level(found[-1][0].box, piece.box):
            found[-1].append(piece)
        else:
            found.append([piece])
    return [sorted(line, key=lambda piece: piece.box[0]) for line in found]


def reading_order(parts: list[Piece]) -> Iterator[list[list[Piece]]]:
    """Yield the page's regions in the order they are read, each as its lines."""
    stack = [parts]
    while stack:
        rows = lines(stack.pop())
        if regions := max(_column_splits(rows), key=_column_size, default=None):
            bands = _bands(rows)
            stack += filter(None, reversed(bands if len(bands) > 1 else regions))
        elif rows:
            yield rows


def merged(line: Sequence[Piece]) -> Piece:
    # Three or more pieces apart are the cells of a table without rules.
    text = (" | " if len(line) > 2 else " ").join(piece.text for piece in line)
    longest = max(line, key=lambda piece: len(piece.text))
    bold = len(line) < 3 and all(piece.bold for piece in line)
    return Piece(_around(piece.box for piece in line), text, longest.size, bold, rows=longest.rows)


def _bands(rows: list[list[Piece]]) -> list[list[Piece]]:
    """Divide lines at gaps across all columns, unless a column's text was drawn through one."""
    bands = [list(rows[0])]
    for index, row in enumerate(rows[1:], 1):
        above = [piece for line in rows[max(index - 4, 0) : index] for piece in line]
        gap = min(piece.box[1] for piece in row) - max(piece.box[3] for piece in above)
        if gap > _BAND_GAP_EMS * max(piece.size for piece in row) and not any(
            one.drawn + 1 == other.drawn and abs(one.box[0] - other.box[0]) < 3 * one.size
            for one in above
            for line in rows[index : index + 4]
            for other in line
        ):
            bands.append([])
        bands[-1] += row
    return bands


def _column_splits(rows: list[list[Piece]]) -> Iterator[list[list[Piece]]]:
    """Yield each way to divide lines into what is above, left of, right of and below a gutter."""
    starts = Counter(round(piece.box[0]) for row in rows for piece in row)
    for start, _ in starts.most_common(_GUTTERS_TRIED):
        clear = [
            all(piece.box[2] < start - _MIN_GUTTER or piece.box[0] > start - 2 for piece in row)
            for row in rows
        ]
        end = 0
        for is_clear, group in groupby(clear):
            first, end = end, end + len(list(group))
            inside = [piece for row in rows[first:end] for piece in row]
            left = [piece for piece in inside if piece.box[0] <= start - 2]
            right = [piece for piece in inside if piece.box[0] > start - 2]
            if is_clear and _are_columns(left, right):
                above = [piece for row in rows[:first] for piece in row]
                yield [above, left, right, [piece for row in rows[end:] for piece in row]]


def _column_size(regions: list[list[Piece]]) -> int:
    return len(regions[1]) + len(regions[2])


def _are_columns(left: list[Piece], right: list[Piece]) -> bool:
    """Whether two sides are columns of prose, rather than a list's labels or a table's cells."""
    sides = [[piece for piece in side if piece.size] for side in (left, right)]
    if len(sides[0]) < _MIN_COLUMN_LINES or not sides[1]:
        return False
    for side in sides:
        if median((piece.box[2] - piece.box[0]) / piece.size for piece in side) < _MIN_COLUMN_EMS:
            return False
    drawn = sorted((piece.drawn, index) for index, side in enumerate(sides) for piece in side)
    crossings = sum(one[1] != other[1] for one, other in pairwise(drawn))
    if crossings <= min(map(len, sides)) / 2:
        return True
    # Drawn straight across the page: prose shows by lines that are full and run on.
    widths = [piece.box[2] - piece.box[0] for piece in sides[0]]
    runs_on = sum(not (piece.text[:1].isupper() or piece.text[:1].isdigit()) for piece in sides[0])
    return median(widths) > 0.8 * max(widths) and 2 * runs_on >= len(widths)


def _joined(words: list[Word]) -> Iterator[Piece]:
    runs: list[list[Word]] = []
    for word in words:
        before = runs[-1][-1] if runs else None
        if before and _level(before.box, word.box) and _gap(before, word) < max(word.size, 4):
            runs[-1].append(word)
        else:
            runs.append([word])
    for index, run in enumerate(runs):
        yield Piece(
            box=_around(word.box for word in run),
            text=_DOT_LEADER.sub("…", " ".join(word.text for word in run)),
            size=median_high(word.size for word in run),
            bold=all(word.bold for word in run),
            drawn=index,
        )


def _gap(one: Word, other: Word) -> float:
    return max(other.box[0] - one.box[2], one.box[0] - other.box[2])


def _level(one: Box, other: Box) -> bool:
    return abs(_middle(one) - _middle(other)) < max(one[3] - one[1], other[3] - other[1]) * 0.45


def _within(box: Box, outer: Box) -> bool:
    x, y = _centre(box)
    return outer[0] <= x <= outer[2] and outer[1] <= y <= outer[3]


def _centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, _middle(box)


def _middle(box: Box) -> float:
    return (box[1] + box[3]) / 2


def _around(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)
