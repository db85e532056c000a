"""PDF: paragraphs, headings and tables in reading order, each with its page."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise

import msgspec

from gateway.core.errors import InvalidInput
from gateway.corpus.files.content import BlockWriter, Content, Table, find_tables
from gateway.corpus.files.pdf_layout import Piece, lines, merged, pieces, reading_order
from gateway.corpus.files.pdf_pages import Page, read_pages

_MARGIN = 0.08
# A scanned page often carries this much real text: a page number or the scanner's stamp.
_STAMP_CHARS = 40
_MAX_HEADING_CHARS = 160
_MAX_HEADING_LINES = 3
_LIST_ITEM = re.compile(r"([•▪●◦\uf0b7]|\(?(\d{1,2}(\.\d+)*|[a-z])[.)]|\d+(\.\d+)+) ")
_UNSPACED_SCRIPT = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")
_UNMAPPED = re.compile("[\x00-\x1f\ue000-\uf8ff\ufffd]")
_HYPHENATED = re.compile(r"\b\w+-\w+")


class _Leaf(msgspec.Struct, frozen=True):
    body: list[Piece]
    # What is written after the body: a first running header or footer, and turned text.
    aside: list[str]
    scanned: bool


def read_pdf(data: bytes) -> Content:
    # Closing releases PDFium for other threads at once, also after a failure.
    with closing(read_pages(data)) as drawn:
        leaves = list(_leaves(drawn))
    scans = [number for number, leaf in enumerate(leaves, 1) if leaf.scanned]
    if scans and not any(leaf.body for leaf in leaves if not leaf.scanned):
        raise InvalidInput("the PDF is a scan with no text; run OCR on it first")
    text = [piece for leaf in leaves for piece in leaf.body if piece.text]
    written = "".join(piece.text for piece in text)
    if 2 * len(_UNMAPPED.findall(written)) > len(written):
        raise InvalidInput("the PDF's fonts don't say which letters they draw; run OCR on it first")
    styles: Counter[tuple[float, bool]] = Counter()
    for piece in text:
        styles[piece.size, piece.bold] += len(piece.text)
    body_style = max(styles, key=styles.__getitem__, default=(0.0, False))
    compounds = {word.lower() for piece in text for word in _HYPHENATED.findall(piece.text)}
    pages = [
        [_paragraph(group, compounds) for group in _line_groups(leaf.body, body_style[0])]
        for leaf in leaves
    ]
    sizes = {round(part.size) for page in pages for part in page if _is_heading(part, body_style)}

    writer = BlockWriter()
    open_table: tuple[Piece, Table] | None = None
    for number, (leaf, page) in enumerate(zip(leaves, pages, strict=True), 1):
        writer.page = number
        for index, part in enumerate(page):
            if part.rows:
                for table in _tables(part, open_table if index == 0 else None):
                    writer.table(table)
                    open_table = part, table
            elif _is_heading(part, body_style):
                writer.heading(sum(size >= round(part.size) for size in sizes), part.text)
            else:
                writer.paragraph(part.text)
        if not any(part.rows for part in page):
            open_table = None
        writer.paragraph("\n".join(leaf.aside))
    omitted = None
    if scans:
        listed = ", ".join(map(str, scans[:20])) + (" and more" if len(scans) > 20 else "")
        omitted = f"these pages are images with next to no text: {listed}; run OCR to load them"
    return Content(blocks=writer.blocks, omitted=omitted)


def _leaves(pages: Iterator[Page]) -> Iterator[_Leaf]:
    """Yield the pages, with each running header, footer and stamp kept only where it is new."""
    leaves, margins = [], []
    for page in pages:
        _, top, _, bottom = page.box
        margin = (bottom - top) * _MARGIN
        body: list[Piece] = []
        outer: list[Piece] = []
        for piece in pieces(page):
            inside = piece.box[3] > top + margin and piece.box[1] < bottom - margin
            (body if inside or piece.rows else outer).append(piece)
        chars = sum(len(word.text) for word in page.words) + sum(map(len, page.turned))
        turned = [" ".join(page.turned)] if page.turned else []
        leaves.append(_Leaf(body, turned, page.mostly_image and chars < _STAMP_CHARS))
        margins.append(lines(outer))

    def recurs(line: list[Piece], index: int, offsets: tuple[int, int]) -> bool:
        return any(
            _same_but_for_page(merged(line), merged(other), offset)
            for offset in offsets
            if 0 <= index + offset < len(margins)
            for other in margins[index + offset]
        )

    for index, leaf in enumerate(leaves):
        body = list(leaf.body)
        aside = [] if index and leaves[index - 1].aside == leaf.aside else list(leaf.aside)
        # Looking two pages away finds headers that differ on left and right pages.
        for line in margins[index]:
            if recurs(line, index, (-1, -2)):
                continue
            if recurs(line, index, (1, 2)):
                aside.append(merged(line).text)
            else:
                body += line
        yield _Leaf(body, aside, leaf.scanned)


def _same_but_for_page(line: Piece, other: Piece, pages_apart: int) -> bool:
    one, two = (re.split(r"(\d{1,9})", piece.text) for piece in (line, other))
    if abs(line.box[1] - other.box[1]) > 3 or one[::2] != two[::2]:
        return False
    steps = [int(b) - int(a) for a, b in zip(one[1::2], two[1::2], strict=True)]
    return [step for step in steps if step] in ([], [pages_apart])


def _line_groups(body: list[Piece], body_size: float) -> list[list[Piece]]:
    """A page's paragraphs. One that runs into the next column is whole; footnotes come last."""
    groups: list[list[Piece]] = []
    notes: list[list[Piece]] = []
    for region in reading_order(body):
        own = list(_paragraphs(region))
        end = len(own)
        while end and 0 < own[end - 1][0].size < body_size * 0.85:
            end -= 1
        if end and own[end - 1][0].size:
            notes += own[end:]
            del own[end:]
        if groups and _same_style(groups[-1][-1], own[0][0]) and own[0][0].text[:1].islower():
            groups[-1] += own.pop(0)
        groups += own
    return groups + notes


def _paragraphs(region: list[list[Piece]]) -> Iterator[list[Piece]]:
    rows = [merged(line) for line in region]
    steps = sorted(below.box[3] - above.box[3] for above, below in pairwise(rows))
    leading = steps[len(steps) // 4] if steps else 0
    group = rows[:1]
    for row in rows[1:]:
        if _starts_paragraph(group, row, leading):
            yield group
            group = []
        group.append(row)
    yield group


def _same_style(one: Piece, other: Piece) -> bool:
    resized = abs(one.size - other.size) > 0.14 * min(one.size, other.size)
    return not (one.rows or other.rows or one.bold != other.bold or resized)


def _starts_paragraph(group: list[Piece], row: Piece, leading: float) -> bool:
    above = group[-1]
    if not _same_style(above, row):
        return True
    if row.box[3] - above.box[3] > min(max(leading * 1.25, row.size * 1.5), row.size * 2.6):
        return True
    indented = row.box[0] - above.box[0] > row.size / 2
    ended = above.text.endswith((".", ":", ";", "?", "!", "。", "”", "’"))
    return ended and (indented or bool(_LIST_ITEM.match(row.text)))


def _paragraph(group: list[Piece], compounds: set[str]) -> Piece:
    parts = [group[0].text]
    widest = max(row.box[2] - row.box[0] for row in group)
    for above, row in pairwise(group):
        broken = re.search(r"([^\W\d]+)-$", above.text[-60:])
        rest = re.match(r"\w*", row.text)
        stops_short = above.box[2] - above.box[0] < widest / 2 and not broken
        if stops_short or " | " in above.text + row.text or _LIST_ITEM.match(row.text):
            parts.append("\n")
        elif broken and rest and rest[0].islower():
            if f"{broken[0]}{rest[0]}".lower() not in compounds:
                parts[-1] = parts[-1][:-1]
        elif not re.search(r"\w[-–/]$", above.text[-2:]) and not _UNSPACED_SCRIPT.match(
            above.text[-1:] + row.text[:1]
        ):
            parts.append(" ")
        parts.append(row.text)
    # Size only serves to find headings, and many lines are none whatever their size.
    short = len(group) <= _MAX_HEADING_LINES
    first = group[0]
    return Piece(first.box, "".join(parts), first.size * short, first.bold, rows=first.rows)


def _is_heading(part: Piece, body_style: tuple[float, bool]) -> bool:
    size, bold = body_style
    stands_out = part.size > size * 1.15 or (part.bold and not bold and part.size > size * 0.9)
    return (
        stands_out
        and len(part.text) <= _MAX_HEADING_CHARS
        and not part.text.endswith((".", ",", ";", "。"))
        and " | " not in part.text
        and bool(re.search(r"[^\W\d]{2}", part.text))
    )


def _tables(part: Piece, before: tuple[Piece, Table] | None) -> list[Table]:
    """A table that opens a page in the shape of the last one goes on under its header."""
    rows = [row for row in part.rows or () if any(row)]
    if before:
        last, table = before
        aligned = all(abs(last.box[side] - part.box[side]) < 3 for side in (0, 2))
        if aligned and table.header and len(table.header[0]) == len(rows[0]):
            return [Table([], table.header, [row for row in rows if row not in table.header])]
    return list(find_tables(rows))
