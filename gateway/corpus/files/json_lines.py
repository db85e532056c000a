"""JSON Lines, a line at a time."""

import io
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

from gateway.core.errors import InvalidInput, TooLarge
from gateway.core.tables import decoding

SUFFIXES = (".jsonl", ".ndjson")
MAX_LINE_CHARS = 50_000_000


def numbered_lines(stream: BinaryIO, encoding: str) -> Iterator[tuple[str, str]]:
    """Yield each line that is not blank with its place, and close the stream."""
    with io.TextIOWrapper(stream, encoding) as text, decoding(encoding):
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARS:
                raise TooLarge(f"line {number} is longer than {MAX_LINE_CHARS:,} characters")
            if number == 1 and "\x00" in line:
                raise UnicodeError
            if line := line.lstrip("\ufeff").strip():
                yield f"line {number}", line


def parse_object(line: str) -> dict[str, Any]:
    try:
        value = json.loads(line, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InvalidInput("not a JSON object; each line must hold exactly one")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Parsers keep the last of two equal keys, which could undo a restriction.
    values = dict(pairs)
    if len(values) < len(pairs):
        raise InvalidInput("an object gives a key twice; remove one")
    return values
