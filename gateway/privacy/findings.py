"""What every detector returns, and the one way that they run a regular expression."""

import math
from collections.abc import Iterator

import msgspec
import regex

from gateway.privacy.masking import Span

# Presidio skips a pattern that times out. Here the `TimeoutError` fails the whole analysis.
TIMEOUT_SECONDS = 2.0


class Shape(msgspec.Struct, frozen=True):
    """A pattern for an entity. If it has a group named `value`, only that is masked."""

    entity: str
    pattern: regex.Pattern[str]
    score: float
    trigger: regex.Pattern[str] | None = None
    """A quick test that every matching text passes."""
    trusted: bool = True
    """Known to be fast, so not worth handing the interpreter's lock to another thread."""

    def find(self, text: str) -> Iterator[Span]:
        if self.trigger and not self.trigger.search(text, concurrent=False):
            return
        for match in matches(self.pattern, text, self.trusted):
            start, end = match.span("value" if match.groupdict().get("value") else 0)
            if start < end:
                yield Span(self.entity, start, end, self.score)


def compiled(pattern: str) -> regex.Pattern[str]:
    """Compile a built-in pattern: case is ignored, and so is white space outside a class."""
    return regex.compile(pattern, regex.IGNORECASE | regex.VERBOSE)


def matches(pattern: regex.Pattern[str], text: str, trusted: bool = True) -> list[regex.Match[str]]:
    # All at once, because the clock keeps running while a caller handles each match.
    return list(pattern.finditer(text, concurrent=not trusted, timeout=TIMEOUT_SECONDS))


def probability(odds: float) -> float:
    return round(1 / (1 + math.exp(-odds)), 3)
