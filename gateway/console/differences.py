"""What changed between two texts, by line and then by word. Pure."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from rapidfuzz.distance import Indel

Mark = Literal["same", "removed", "added"]
Run = tuple[Mark, str]

# Figures such as 29.9 and 1,000 stay whole; Han is written without spaces.
_WORD = re.compile(r"(?:[^\W\u3400-\u9fff]+(?:[.,]\d+)*|.) *", re.DOTALL)
# Aligning takes a bit of memory for each pair. Past this, a stretch shows as replaced whole.
_MOST_PAIRS = 20_000**2


def compare_texts(old: str, new: str) -> Iterator[Run]:
    """Without the `added` runs this is `old`, and without the `removed` ones it is `new`."""
    for before, after in _align(old.splitlines(keepends=True), new.splitlines(keepends=True)):
        if before == after:
            yield "same", before
        else:
            yield from _compare_words(before, after)


def _compare_words(old: str, new: str) -> Iterator[Run]:
    for before, after in _align(_WORD.findall(old), _WORD.findall(new)):
        runs: list[Run] = (
            [("same", before)] if before == after else [("removed", before), ("added", after)]
        )
        yield from (run for run in runs if run[1])


def _align(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Stretches that are equal and stretches that differ, in turn."""
    if len(old) * len(new) > _MOST_PAIRS:
        yield "".join(old), "".join(new)
        return
    for _, group in groupby(Indel.opcodes(old, new), key=lambda step: step.tag == "equal"):
        steps = list(group)
        first, last = steps[0], steps[-1]
        yield (
            "".join(old[first.src_start : last.src_end]),
            "".join(new[first.dest_start : last.dest_end]),
        )
