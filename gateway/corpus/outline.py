"""Headings and tables: the structure that chunks follow."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from gateway.corpus.documents import Block

SECTION_SEPARATOR = " > "

_MAX_HEADING_CHARS = 160
_MAX_LEVEL = 6
_LINE_END = re.compile(r"\r\n?|\n")
_MAYBE_STRUCTURED = re.compile(r"[#|]|--|==")
_BLOCK_PARSER = MarkdownIt("commonmark").enable("table").disable(["inline", "html_block"])
_INLINE_PARSER = MarkdownIt("commonmark")


class Outline:
    """The headings above the current place in a document."""

    def __init__(self) -> None:
        self._headings: dict[int, str] = {}

    def enter(self, level: int, heading: str) -> None:
        level = min(level, _MAX_LEVEL)
        self._headings = {above: name for above, name in self._headings.items() if above < level}
        if name := " ".join(heading.split())[:_MAX_HEADING_CHARS].strip():
            self._headings[level] = name

    @property
    def section(self) -> str | None:
        return SECTION_SEPARATOR.join(self._headings.values()) or None


def markdown_blocks(text: str) -> Iterator[Block]:
    """Split text at its Markdown headings and tables, keeping every line as written."""
    lines = _LINE_END.split(text)
    outline = Outline()
    done = 0

    def block(start: int, end: int, header: str | None = None) -> Iterator[Block]:
        body = "\n".join(lines[start:end]).strip("\n")
        if body.strip():
            yield Block(body, outline.section, table_header=header)

    tokens = _BLOCK_PARSER.parse(text) if _MAYBE_STRUCTURED.search(text) else []
    for index, token in enumerate(tokens):
        if token.map is None:
            continue
        start, end = token.map
        if token.type == "heading_open" and token.level == 0:
            yield from block(done, start)
            outline.enter(int(token.tag[1]), _plain(tokens[index + 1].content))
            done = start
        elif token.type == "table_open" and "".join(lines[start + 2 : end]).strip():
            yield from block(done, start)
            yield from block(start + 2, end, "\n".join(lines[start : start + 2]))
            done = end
    yield from block(done, len(lines))


def _plain(heading: str) -> str:
    (line,) = _INLINE_PARSER.parseInline(heading[: 4 * _MAX_HEADING_CHARS].replace("\n", " "))
    return "".join(part.content for part in line.children or () if part.type != "html_inline")
