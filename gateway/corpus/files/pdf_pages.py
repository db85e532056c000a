"""Takes from a PDF, with PDFium, what is drawn where: words, ruled tables and images."""

import ctypes
import math
import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any

import msgspec
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from pdfplumber import table as ruled

from gateway.core.errors import InvalidInput, TooLarge
from gateway.corpus.documents import MAX_TEXT_CHARS

MAX_PAGES = 10_000

# PDFium must never run on two threads at once, even for different files.
_PDFIUM = threading.Lock()
# PDFium marks a hyphen at a line's end with one of these, and gives no line break after it.
_WORD = re.compile(r"[^\s\x00\x02\ufffe]+[\x02\ufffe]?")
_LINE_END_HYPHEN = re.compile(r"[\x02\ufffe]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_BOLD_FONT = re.compile(rb"bold|black|heavy|demi", re.I)
_TOLERANCE = 3
# More rules than this on a page are a drawing, and finding cells in them takes quadratic time.
_MAX_RULES = 400

Box = tuple[float, float, float, float]
"""Left, top, right and bottom in points, with the page turned upright and y growing downwards."""


class Word(msgspec.Struct, frozen=True):
    text: str
    box: Box
    size: float
    bold: bool


class Page(msgspec.Struct, frozen=True):
    box: Box
    words: list[Word]
    # Text that runs another way than most of the page: margin notes, stamps, watermarks.
    turned: list[str]
    tables: list[list[Box]]
    mostly_image: bool


def read_pages(data: bytes) -> Generator[Page, None, None]:
    with _PDFIUM:
        try:
            with closing(pdfium.PdfDocument(data)) as document:
                if len(document) > MAX_PAGES:
                    raise TooLarge(f"the PDF has more than {MAX_PAGES:,} pages; split it")
                chars = 0
                for index in range(len(document)):
                    with closing(document[index]) as page, closing(page.get_textpage()) as text:
                        chars += text.count_chars()
                        if chars > MAX_TEXT_CHARS:
                            raise TooLarge(
                                f"the PDF has more than {MAX_TEXT_CHARS:,} characters; split it"
                            )
                        yield _read_page(page, text)
        # Damaged coordinates surface as arithmetic on infinities.
        except (pdfium.PdfiumError, ValueError, OverflowError) as error:
            if getattr(error, "err_code", None) in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise InvalidInput(
                    "the PDF is encrypted; save a copy without the password"
                ) from None
            raise InvalidInput("the file is corrupt or is not a PDF; export it again") from None


def _read_page(page: Any, text: Any) -> Page:
    words = list(_words(text.raw, text.count_chars()))
    angles = Counter(angle for angle, _ in words)
    angle = max(angles, key=angles.__getitem__, default=0)
    upright = pdfium.PdfMatrix().rotate(angle).scale(1, -1)
    box = upright.on_rect(*page.get_bbox())
    edges: list[dict[str, Any]] = []
    image_area = 0.0
    for item, matrix in _drawn(page, None, upright):
        if item.type == raw.FPDF_PAGEOBJ_PATH:
            edges += _edges(item, matrix)
        elif item.type == raw.FPDF_PAGEOBJ_IMAGE:
            image_area += _area(matrix.on_rect(0, 0, 1, 1))
    return Page(
        box=box,
        words=[
            Word(word.text, upright.on_rect(*word.box), word.size, word.bold)
            for own, word in words
            if own == angle
        ],
        turned=[word.text for own, word in words if own != angle],
        tables=_tables(edges),
        mostly_image=image_area > _area(box) / 3,
    )


def _words(text: Any, count: int) -> Iterator[tuple[int, Word]]:
    """Yield each word in page coordinates, with the angle of its baseline."""
    chars = "".join(chr(min(raw.FPDFText_GetUnicode(text, i), 0x10FFFF)) for i in range(count))
    first, last, matrix = raw.FS_RECTF(), raw.FS_RECTF(), raw.FS_MATRIX()
    font = ctypes.create_string_buffer(128)
    for match in _WORD.finditer(chars):
        start = match.start()
        raw.FPDFText_GetLooseCharBox(text, start, first)
        raw.FPDFText_GetLooseCharBox(text, match.end() - 1, last)
        raw.FPDFText_GetMatrix(text, start, matrix)
        raw.FPDFText_GetFontInfo(text, start, font, len(font), None)
        box = (
            min(first.left, last.left),
            min(first.bottom, last.bottom),
            max(first.right, last.right),
            max(first.top, last.top),
        )
        size = abs(raw.FPDFText_GetFontSize(text, start)) * math.hypot(matrix.c, matrix.d)
        angle = round(math.degrees(math.atan2(matrix.b, matrix.a)) / 15) * 15 % 360
        word = match[0].encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
        word = _LIGATURE.sub(lambda letters: unicodedata.normalize("NFKC", letters[0]), word)
        bold = bool(_BOLD_FONT.search(font.value))
        yield angle, Word(_LINE_END_HYPHEN.sub("-", word), box, round(size, 1), bold)


def _drawn(page: Any, form: Any, outer: Any) -> Iterator[tuple[Any, Any]]:
    """Yield paths and images, also those inside forms, with the matrix that places each."""
    for item in page.get_objects(max_depth=1, form=form):
        if item.type == raw.FPDF_PAGEOBJ_FORM:
            yield from _drawn(page, item, item.get_matrix().multiply(outer))
        elif item.type in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE):
            yield item, item.get_matrix().multiply(outer)


def _edges(path: Any, matrix: Any) -> Iterator[dict[str, Any]]:
    """Yield a path's level and upright rules: stroked lines, and fills too thin to be shading."""
    fill, stroke, x, y = ctypes.c_int(), ctypes.c_int(), ctypes.c_float(), ctypes.c_float()
    raw.FPDFPath_GetDrawMode(path.raw, fill, stroke)
    shapes: list[list[tuple[float, float]]] = []
    for index in range(raw.FPDFPath_CountSegments(path.raw)):
        segment = raw.FPDFPath_GetPathSegment(path.raw, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        if not shapes or raw.FPDFPathSegment_GetType(segment) != raw.FPDF_SEGMENT_LINETO:
            shapes.append([])
        shapes[-1].append(matrix.on_point(x.value, y.value))
    for shape in shapes:
        for points in pairwise(shape) if stroke.value else [shape]:
            xs, ys = zip(*points, strict=True)
            left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
            if right - left > _TOLERANCE >= bottom - top:
                yield _edge("h", left, top, right, top)
            elif bottom - top > _TOLERANCE >= right - left:
                yield _edge("v", left, top, left, bottom)


def _edge(orientation: str, left: float, top: float, right: float, bottom: float) -> dict[str, Any]:
    place = {"x0": left, "x1": right, "top": top, "doctop": top, "bottom": bottom}
    return {"orientation": orientation, "width": right - left, "height": bottom - top, **place}


def _tables(edges: list[dict[str, Any]]) -> list[list[Box]]:
    rules = ruled.merge_edges(edges, _TOLERANCE, _TOLERANCE, _TOLERANCE, _TOLERANCE)
    if len(rules) > _MAX_RULES:
        return []
    rules = ruled.merge_edges([*rules, *_open_sides(rules)], *[_TOLERANCE] * 4)
    corners = ruled.edges_to_intersections(rules, _TOLERANCE, _TOLERANCE)
    return ruled.cells_to_tables(ruled.intersections_to_cells(corners))


def _open_sides(rules: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the outer rules of tables that are ruled only between their columns."""
    level = [rule for rule in rules if rule["orientation"] == "h"]
    for upright in (rule for rule in rules if rule["orientation"] == "v"):
        crossed = [
            rule
            for rule in level
            if rule["x0"] + _TOLERANCE < upright["x0"] < rule["x1"] - _TOLERANCE
            and upright["top"] - _TOLERANCE <= rule["top"] <= upright["bottom"] + _TOLERANCE
        ]
        if len(crossed) > 1:
            left, right = max(rule["x0"] for rule in crossed), min(rule["x1"] for rule in crossed)
            top, bottom = upright["top"], upright["bottom"]
            yield from (_edge("v", x, top, x, bottom) for x in (left, right))
            yield from (_edge("h", left, y, right, y) for y in (top, bottom))


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])
