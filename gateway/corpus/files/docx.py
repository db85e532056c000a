"""DOCX: the text as it reads with tracked changes accepted, clause numbers and notes included."""

import io
import re
from collections.abc import Iterator
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsmap, qn

from gateway.core.office import reading_office_file
from gateway.corpus.files.content import BlockWriter, Content, one_line

_P, _TABLE, _ROW, _CELL, _RUN, _TEXT_BOX, _VALUE = map(
    qn, ("w:p", "w:tbl", "w:tr", "w:tc", "w:r", "w:txbxContent", "w:val")
)
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_NOT_SHOWN = {qn("w:del"), qn("w:moveFrom"), qn("w:pPr"), qn("w:rPr"), _FALLBACK}
_TEXT = {qn("w:t"), qn("m:t")}
_CHARACTERS = {qn("w:tab"): " ", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_NOTES = {qn("w:footnoteReference"): "footnotes", qn("w:endnoteReference"): "endnotes"}
_ROMAN = (100, "c"), (90, "xc"), (50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv")
_MAX_STYLE_DEPTH = 20
_MAX_SPAN = 64


def read_docx(data: bytes) -> Content:
    with reading_office_file(data, "DOCX"):
        document = docx.Document(io.BytesIO(data))
        reader = _Reader(document)
        reader.write(document.element.body)
        reader.write_margins()
        # The title property is often a template's, so only a visible title counts.
        return Content(blocks=reader.writer.blocks, title=reader.title)


class _Reader:
    def __init__(self, document: Any) -> None:
        self.writer = BlockWriter()
        self.title: str | None = None
        self._parts: dict[str, list[Any]] = {}
        for link in document.part.rels.values():
            kind = link.reltype.rpartition("/")[2]
            if kind in ("header", "footer", "numbering", *_NOTES.values()):
                self._parts.setdefault(kind, []).append(parse_xml(link.target_part.blob))
        self._styles = {style.get(qn("w:styleId")): style for style in document.styles.element}
        self._notes = {
            (kind, note.get(qn("w:id"))): note
            for kind in _NOTES.values()
            for part in self._parts.get(kind, ())
            for note in part
        }
        self._numbering = _Numbering(self._parts.get("numbering", []))
        # Notes and text boxes, written after the paragraph or table that holds them.
        self._asides: list[tuple[str, Any]] = []
        self._note_count = 0

    def write(self, container: Any) -> None:
        for element in _outermost(container, _P, _TABLE):
            if element.tag == _P:
                self._write_paragraph(element)
            elif len(rows := list(_outermost(element, _ROW))) > 1:
                self.writer.grid(self._grid(rows))
            else:
                for cell in _outermost(element, _CELL):
                    self.write(cell)
            while self._asides:
                label, aside = self._asides.pop(0)
                self.writer.paragraph(label + self._all_text(aside))

    def write_margins(self) -> None:
        parts = [*self._parts.get("header", ()), *self._parts.get("footer", ())]
        texts = dict.fromkeys(one_line(self._all_text(part)) for part in parts)
        self.writer.leave_sections()
        self.writer.paragraph("\n".join(text for text in texts if re.search(r"[^\W\d]{3}", text)))

    def _write_paragraph(self, paragraph: Any) -> None:
        text = self._numbered_text(paragraph)
        style = self._styles.get(_value(paragraph, "w:pPr/w:pStyle"))
        name = (_value(style, "w:name") or "").lower()
        level = self._property(paragraph, "w:outlineLvl")
        if name == "title":
            self.title = self.title or one_line(text) or None
        if heading := re.fullmatch(r"heading ([1-9])", name):
            self.writer.heading(int(heading[1]), text)
        elif level is not None and int(level) < 9:
            self.writer.heading(int(level) + 1, text)
        else:
            self.writer.paragraph("\n".join(map(one_line, text.split("\n"))))

    def _grid(self, rows: list[Any]) -> list[list[str]]:
        grid: list[list[str]] = []
        for row in rows:
            if _find(row, "w:trPr/w:del") is not None:
                continue
            cells = [""] * min(int(_value(row, "w:trPr/w:gridBefore") or 0), _MAX_SPAN)
            for cell in _outermost(row, _CELL):
                merge = _find(cell, "w:tcPr/w:vMerge")
                text = self._all_text(cell)
                if merge is not None and merge.get(_VALUE) != "restart" and grid and not text:
                    text = "".join(grid[-1][len(cells) : len(cells) + 1])
                span = min(int(_value(cell, "w:tcPr/w:gridSpan") or 1), _MAX_SPAN)
                cells += [text, *[""] * (span - 1)]
            grid.append(cells)
        return grid

    def _all_text(self, container: Any) -> str:
        return "\n".join(map(self._numbered_text, _outermost(container, _P))).strip()

    def _numbered_text(self, paragraph: Any) -> str:
        text = "".join(self._text(paragraph))
        if not text.strip() and _find(paragraph, "w:pPr/w:rPr/w:del") is not None:
            return ""
        list_id = self._property(paragraph, "w:numPr/w:numId")
        if list_id is None:
            return text
        label = self._numbering.next(list_id, int(self._property(paragraph, "w:numPr/w:ilvl") or 0))
        return f"{label} {text}" if text.strip() else ""

    def _text(self, parent: Any) -> Iterator[str]:
        for element in parent:
            tag = element.tag
            if tag in _TEXT:
                yield element.text or ""
            elif tag in _CHARACTERS:
                yield _CHARACTERS[tag]
            elif tag in _NOTES:
                note = self._notes.pop((_NOTES[tag], element.get(qn("w:id"))), None)
                if note is not None:
                    self._note_count += 1
                    self._asides.append((f"[{self._note_count}] ", note))
                    yield f"[{self._note_count}]"
            elif tag == _TEXT_BOX:
                self._asides.append(("", element))
            elif tag not in _NOT_SHOWN and not (tag == _RUN and _is_hidden(element)):
                yield from self._text(element)

    def _property(self, paragraph: Any, path: str) -> str | None:
        """A paragraph's own setting, or the one it inherits through its styles."""
        owner, parent = paragraph, _value(paragraph, "w:pPr/w:pStyle")
        for _ in range(_MAX_STYLE_DEPTH):
            value = _value(owner, f"w:pPr/{path}")
            if value is not None or parent not in self._styles or parent is None:
                return value
            owner = self._styles[parent]
            parent = _value(owner, "w:basedOn")
        return None


class _Numbering:
    """Works out the automatic numbers, such as "4.2(a)", that Word does not store as text."""

    def __init__(self, parts: list[Any]) -> None:
        def by_id(tag: str) -> dict[str | None, Any]:
            found = (element for part in parts for element in part.iterfind(qn(tag)))
            return {element.get(qn(f"{tag}Id")): element for element in found}

        self._lists, self._schemes = by_id("w:num"), by_id("w:abstractNum")
        self._counts: dict[str | None, dict[int, int]] = {}
        self._started: set[tuple[str, int]] = set()

    def next(self, list_id: str, depth: int) -> str:
        instance = self._lists.get(list_id)
        scheme = _value(instance, "w:abstractNumId")

        def setting(at: int, name: str) -> str | None:
            level = f"w:lvl[@w:ilvl='{at}']/w:{name}"
            own = _value(instance, f"w:lvlOverride/{level}")
            return own or _value(self._schemes.get(scheme), level)

        def number(at: int) -> str:
            count = counts.get(at, int(setting(at, "start") or 1))
            return _numeral(count, setting(at, "numFmt") or "")

        if setting(depth, "numFmt") == "bullet":
            return "-"
        counts = {at: count for at, count in self._counts.get(scheme, {}).items() if at <= depth}
        restart = _value(instance, f"w:lvlOverride[@w:ilvl='{depth}']/w:startOverride")
        if restart and (list_id, depth) not in self._started:
            counts[depth] = int(restart)
        else:
            counts[depth] = counts.get(depth, int(setting(depth, "start") or 1) - 1) + 1
        self._started.add((list_id, depth))
        self._counts[scheme] = counts
        pattern = setting(depth, "lvlText") or ""
        return re.sub(r"%([1-9])", lambda level: number(int(level[1]) - 1), pattern)


def _numeral(number: int, style: str) -> str:
    if not 0 < number < 400 or not style.endswith(("Letter", "Roman")):
        return f"{number:02}" if style == "decimalZero" else str(number)
    if style.endswith("Letter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        text = ""
        for worth, letters in (*_ROMAN, (1, "i")):
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if style.startswith("upper") else text


def _outermost(parent: Any, *tags: str) -> Iterator[Any]:
    """Find elements through wrappers such as content controls and tracked insertions."""
    for element in parent:
        if element.tag in tags:
            yield element
        elif element.tag not in _NOT_SHOWN:
            yield from _outermost(element, *tags)


def _is_hidden(run: Any) -> bool:
    vanish = _find(run, "w:rPr/w:vanish")
    return vanish is not None and vanish.get(_VALUE) not in ("0", "false")


def _find(element: Any, path: str) -> Any:
    return None if element is None else element.find(path, nsmap)


def _value(element: Any, path: str) -> str | None:
    found = _find(element, path)
    return None if found is None else found.get(_VALUE)
