"""Cuts a document into chunks that fit an embedder's window. Pure: no I/O and no model."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice

import msgspec

from gateway.core.errors import InvalidInput
from gateway.corpus.documents import Block, Document
from gateway.corpus.outline import SECTION_SEPARATOR, markdown_blocks

CountTokens = Callable[[Sequence[str]], list[int]]

# The cost of ending a chunk at each kind of break. Missing the even size by a whole window costs 1.
_PARAGRAPH, _ROW, _SENTENCE, _LINE = 0.0, 0.2, 0.25, 0.45
_CLAUSE, _WORD, _CHARACTER = 0.8, 1.0, 1.5

_SENTENCE_END = re.compile(r"[。！？]+[」』”’）]*\s*|[.!?؟।][\"'”’)\]]*\s+|\n\s*")
_ROW_END = re.compile(r"\n\s*")
_WORD_END = re.compile(r"[，、；：]\s*|\s+")
# Roughly one token each, in any script, without asking a tokenizer.
_CONTEXT_UNIT = re.compile(r"[A-Za-z]{1,8}|[\u00c0-\u052f]{1,3}|\S")
_TITLE_UNITS, _TITLE_CHARS = 48, 200
_SECTION_UNITS, _SECTION_CHARS = 24, 120
# Longer text is not worth counting whole: it would not fit.
_MAX_CHARS_PER_TOKEN = 32
_COUNT_BATCH = 4096


class Chunk(msgspec.Struct, frozen=True):
    text: str
    section: str | None = None
    page: int | None = None


class _Atom(msgspec.Struct, frozen=True):
    """Text that stays together, with its trailing white space and the cost of a cut after it."""

    text: str
    cut_cost: float
    header: str | None


class _Run(msgspec.Struct, frozen=True):
    """Blocks that may share a chunk."""

    blocks: tuple[Block, ...]
    section: str | None
    page: int | None


def searched_text(title: str | None, section: str | None, text: str) -> str:
    """What is embedded and indexed for a chunk: the title and section, shortened, then its text."""
    title = " ".join((title or "").split())
    headings = [name for name in (section or "").split(SECTION_SEPARATOR) if name != title]
    # The innermost headings say the most, so the outer ones go first.
    path = SECTION_SEPARATOR.join(headings)
    while len(headings) > 1 and _clip(path, _SECTION_UNITS, _SECTION_CHARS) != path:
        del headings[0]
        path = SECTION_SEPARATOR.join(headings)
    context = _clip(title, _TITLE_UNITS, _TITLE_CHARS), _clip(path, _SECTION_UNITS, _SECTION_CHARS)
    return "\n".join([*filter(None, context), text])


def chunk_document(document: Document, count_tokens: CountTokens, window: int) -> list[Chunk]:
    """Return chunks that hold all of the text, in order, each with a `searched_text` that fits.

    `count_tokens` must not truncate. It is called a few times a document, with batches.
    """
    chunker = _Chunker(document.title, count_tokens, window)
    if document.text is not None:
        whole = Chunk(document.text)
        if chunker.fit([whole]) == [True]:
            return [whole]
        return chunker.cut(list(_runs(markdown_blocks(document.text))))
    if document.blocks is not None:
        return chunker.cut(list(_runs(document.blocks)))
    blocks = [Block(part) if isinstance(part, str) else part for part in document.chunks or ()]
    return chunker.cut([_Run((block,), block.section, block.page) for block in blocks])


class _Chunker:
    def __init__(self, title: str | None, count_tokens: CountTokens, window: int) -> None:
        self._title = title
        self._count_tokens = count_tokens
        self._window = window
        self._tokens: dict[str, int] = {"": 0}

    def fit(self, chunks: Sequence[Chunk]) -> list[bool]:
        texts = [searched_text(self._title, chunk.section, chunk.text) for chunk in chunks]
        longest = self._window * _MAX_CHARS_PER_TOKEN
        self._count(text for text in texts if len(text) <= longest)
        return [len(text) <= longest and self._tokens[text] <= self._window for text in texts]

    def cut(self, runs: list[_Run]) -> list[Chunk]:
        chunks = [[Chunk(_join(_block_atoms(run)), run.section, run.page)] for run in runs]
        fits = self.fit([whole for (whole,) in chunks])
        pending = [index for index, ok in enumerate(fits) if not ok]
        # Counts of parts don't quite add up with every tokenizer, so each result is counted
        # again, and a run with a chunk that overflows is packed once more into less room.
        share = 1.0
        while pending:
            packed = self._pack_runs([runs[index] for index in pending], share)
            texts = [
                [searched_text(self._title, chunk.section, chunk.text) for chunk in pieces]
                for pieces in packed
            ]
            self._count(text for group in texts for text in group)
            for index, pieces in zip(pending, packed, strict=True):
                chunks[index] = pieces
            pending = [
                index
                for index, group in zip(pending, texts, strict=True)
                if any(self._tokens[text] > self._window for text in group)
            ]
            share *= share * 0.9
        return [chunk for pieces in chunks for chunk in pieces]

    def _count(self, texts: Iterable[str]) -> None:
        new = iter([text for text in dict.fromkeys(texts) if text not in self._tokens])
        while batch := list(islice(new, _COUNT_BATCH)):
            self._tokens.update(zip(batch, self._count_tokens(batch), strict=True))

    def _pack_runs(self, runs: list[_Run], share: float) -> list[list[Chunk]]:
        contexts = [searched_text(self._title, run.section, "") for run in runs]
        bare = searched_text(self._title, None, "")
        headers = (block.table_header or "" for run in runs for block in run.blocks)
        self._count([bare, *contexts, *headers])
        sections, rooms = [], []
        for run, context in zip(runs, contexts, strict=True):
            crowded = self._tokens[context] > self._window * 7 // 8
            sections.append(None if crowded else run.section)
            rooms.append(int((self._window - self._tokens[bare if crowded else context]) * share))
        if min(rooms) < 1:
            raise InvalidInput(
                f"the title leaves no room for text in the embedder's window of {self._window} "
                "tokens; shorten the title"
            )
        atoms = [list(self._sentences(run, room)) for run, room in zip(runs, rooms, strict=True)]
        self._refine(atoms, rooms)
        return [
            [Chunk(text, section, run.page) for text in self._pack(parts, room) if text]
            for run, section, parts, room in zip(runs, sections, atoms, rooms, strict=True)
        ]

    def _sentences(self, run: _Run, room: int) -> Iterator[_Atom]:
        previous = None
        for atom in _block_atoms(run):
            if atom.header is None:
                yield from _split(atom, _SENTENCE_END, _sentence_cost)
            elif self._tokens[atom.header] <= room * 2 // 3:
                yield from _split(atom, _ROW_END, lambda _: _ROW)
            else:
                # A header that would crowd out its rows is given once.
                text = atom.text if atom.header == previous else f"{atom.header}\n{atom.text}"
                yield from _split(_Atom(text, _PARAGRAPH, None), _ROW_END, lambda _: _ROW)
            previous = atom.header

    def _refine(self, atoms: list[list[_Atom]], rooms: list[int]) -> None:
        """Break each atom that is too large into words, and such words into characters."""
        changed = True
        while changed:
            changed = False
            self._count(atom.text for parts in atoms for atom in parts)
            for index, room in enumerate(rooms):
                refined = []
                for atom in atoms[index]:
                    if self._size(atom, None) > room and len(atom.text) > 1:
                        refined += _smaller(atom)
                        changed = True
                    else:
                        refined.append(atom)
                atoms[index] = refined

    def _size(self, atom: _Atom, previous: _Atom | None) -> int:
        opens_table = previous is None or previous.header != atom.header
        return self._tokens[atom.text] + (self._tokens[atom.header or ""] if opens_table else 0)

    def _pack(self, atoms: list[_Atom], room: int) -> Iterator[str]:
        """Cut where a good break lies nearest to an even share of what is left."""
        sizes = [
            self._size(atom, before) for atom, before in zip(atoms, [None, *atoms], strict=False)
        ]
        left, start = sum(sizes), 0
        while start < len(atoms):
            repeated = self._size(atoms[start], None) - sizes[start]
            space = max(room - repeated, 1)
            target = left / max(math.ceil(left / space), 1)
            end, size, lowest = start + 1, 0, math.inf
            for index in range(start, len(atoms)):
                size += sizes[index]
                if size > space:
                    break
                cost = atoms[index].cut_cost + abs(size - target) / space
                if size == left:
                    cost = -1.0
                elif min(size, left - size) < space / 6:
                    cost += _CHARACTER
                if cost <= lowest:
                    end, lowest = index + 1, cost
            yield _join(atoms[start:end]).strip()
            left -= sum(sizes[start:end])
            start = end


def _runs(blocks: Iterable[Block]) -> Iterator[_Run]:
    """Group blocks by section and page; a heading with nothing under it joins what follows."""
    held: _Run | None = None
    for (section, page), group in groupby(blocks, lambda block: (block.section, block.page)):
        own = tuple(group)
        run = _Run((*held.blocks, *own) if held else own, section, page)
        # A long series of bare headings is a list, and its entries are content.
        held = run if _is_heading(own) and len(run.blocks) <= 6 else None
        if held is None:
            yield run
    if held:
        yield held


def _is_heading(blocks: tuple[Block, ...]) -> bool:
    if len(blocks) > 1 or blocks[0].section is None:
        return False
    heading = blocks[0].section.rpartition(SECTION_SEPARATOR)[2]
    return re.findall(r"[^\W_]+", blocks[0].text) == re.findall(r"[^\W_]+", heading)


def _block_atoms(run: _Run) -> Iterator[_Atom]:
    for block, following in zip(run.blocks, [*run.blocks[1:], None], strict=True):
        header = block.table_header or None
        same_table = header and following and following.table_header == header
        gap = "" if following is None else "\n" if same_table else "\n\n"
        yield _Atom(block.text + gap, _PARAGRAPH, header)


def _join(atoms: Iterable[_Atom]) -> str:
    return "".join(
        (f"{header}\n" if header else "") + "".join(atom.text for atom in group)
        for header, group in groupby(atoms, lambda atom: atom.header)
    )


def _split(
    atom: _Atom, ends: re.Pattern[str], cost: Callable[[re.Match[str]], float]
) -> Iterator[_Atom]:
    start = 0
    for match in ends.finditer(atom.text):
        if match.end() < len(atom.text):
            yield _Atom(atom.text[start : match.end()], cost(match), atom.header)
            start = match.end()
    yield _Atom(atom.text[start:], atom.cut_cost, atom.header)


def _sentence_cost(end: re.Match[str]) -> float:
    if end[0].count("\n") > 1:
        return _PARAGRAPH
    if end[0].startswith("\n"):
        return _LINE
    # A stop before lower case or a digit may be an abbreviation's: "e.g. the", "No. 5".
    following = end.string[end.end()]
    doubtful = end[0].startswith(".") and (following.islower() or following.isdigit())
    return _LINE if doubtful and "\n" not in end[0] else _SENTENCE


def _word_cost(end: re.Match[str]) -> float:
    after_mark = not end[0].isspace() or end.string[end.start() - 1] in ",;:|"
    return _CLAUSE if after_mark else _WORD


def _smaller(atom: _Atom) -> list[_Atom]:
    words = list(_split(atom, _WORD_END, _word_cost))
    if len(words) > 1:
        return words
    step = 16 if len(atom.text) > 16 else 1
    return list(_split(atom, re.compile(f"(?s).{{{step}}}"), lambda _: _CHARACTER))


def _clip(text: str, units: int, chars: int) -> str:
    ends = [unit.end() for unit in islice(_CONTEXT_UNIT.finditer(text[:chars]), units)]
    return text[: ends[-1]] if ends else ""
