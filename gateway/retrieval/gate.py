"""Whether a first pass is weak enough to be worth expanding. Pure."""

from collections.abc import Iterable
from typing import Literal

import msgspec
import regex

from gateway.corpus.terms import fold
from gateway.policy.schema import Expand, Gate

# An identifier counts as hit if it stands in one of this many first results.
HIT_WITHIN = 3

_QUOTED = regex.compile(r'["“„«「]([^"“”„«»「」]{3,200})["”“»」]')
_CODE = regex.compile(r"(?<![\w$£€¥,.])[a-z0-9]++(?:[-./_][a-z0-9]++)*+", regex.ASCII)
# Amounts, years, ordinals and phrases such as "30-day" hold digits but identify nothing.
_QUANTITY = regex.compile(
    r"\d{1,4}|\d+\.\d+|\d+0{3}|\d+(?:st|nd|rd|th|am|pm|[a-z])|\d+(?:-[a-z]+)+"
)
# Two characters of a script without spaces are about one word.
_WORD = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|[^\s\p{Han}\p{Hiragana}\p{Katakana}]+"
)

Reason = Literal[
    "always", "never", "nothing_in_scope", "exact_hit", "strong_first_pass",
    "low_similarity", "short_query", "adequate_first_pass",
]  # fmt: skip
_OPENING: tuple[Reason, ...] = ("always", "low_similarity", "short_query")


class Signals(msgspec.Struct, frozen=True):
    top_similarity: float | None
    """The first pass's best cosine; None if it found nothing."""
    query_words: int
    exact_hit: bool


class Decision(msgspec.Struct, frozen=True):
    open: bool
    reason: Reason
    signals: Signals
    calibrated: bool


def read_signals(query: str, cosines: Iterable[float], first_results: Iterable[str]) -> Signals:
    """`first_results` are the texts of the first `HIT_WITHIN` results."""
    sought = identifiers(query)
    texts = [_plain(text) for text in first_results] if sought else []
    hit = any(_stands_in(text, identifier) for identifier in sought for text in texts)
    return Signals(max(cosines, default=None), len(_WORD.findall(query)), hit)


def decide(signals: Signals, gate: Gate, expand: Expand) -> Decision:
    reason = _reason(signals, gate, gate.expand if expand == "auto" else expand)
    return Decision(reason in _OPENING, reason, signals, gate.calibrated)


def identifiers(query: str) -> list[str]:
    """The quoted phrases, reference numbers and error codes in a query."""
    plain = _plain(query)
    codes = [
        code
        for code in _CODE.findall(plain)
        if len(code) > 3 and regex.search(r"\d", code) and not _QUANTITY.fullmatch(code)
    ]
    return [phrase.strip() for phrase in _QUOTED.findall(plain) if phrase.strip()] + codes


def _reason(signals: Signals, gate: Gate, expand: Expand) -> Reason:
    if expand == "never":
        return "never"
    if signals.top_similarity is None:
        return "nothing_in_scope"
    if expand == "always":
        return "always"
    if signals.exact_hit:
        return "exact_hit"
    if signals.top_similarity >= gate.strong_from:
        return "strong_first_pass"
    if signals.top_similarity < gate.open_below:
        return "low_similarity"
    if signals.query_words <= gate.short_query_words:
        return "short_query"
    return "adequate_first_pass"


def _plain(text: str) -> str:
    return " ".join(fold(text).split())


def _stands_in(text: str, identifier: str) -> bool:
    whole = rf"(?<![a-z0-9]){regex.escape(identifier)}(?![a-z0-9])"
    return identifier in text and regex.search(whole, text) is not None
