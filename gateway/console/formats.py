"""Numbers, times and names as pages show them. Nothing here makes markup."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from typing import Any

import msgspec

from gateway.core.wording import counted

_WORDS = {
    "always": "Asked to expand",
    "never": "Asked not to expand",
    "scrub": "Scrub the query",
    "embed": "Embed the query",
    "generate": "Write hypotheticals",
    "results": "Read passages",
    "total": "Whole retrieval",
}


def moment(value: datetime) -> str:
    return f"{day(value.astimezone(UTC))}, {value.astimezone(UTC):%H:%M:%S}"


def day(value: date) -> str:
    return f"{value.day} {value:%b %Y}"


def day_before(value: date) -> str:
    """Ends are stored as the first day not in force, and people expect the last day in force."""
    return day(value - timedelta(days=1))


def number(value: float, decimals: int = 0) -> str:
    return f"{value:,.{decimals}f}"


def percent(share: float) -> str:
    return f"{share:.1%}"


def milliseconds(value: float) -> str:
    return f"{value:,.{1 if value < 100 else 0}f} ms"


def duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return counted(int(seconds // length), unit)
    return counted(round(seconds), "second")


def words(name: str) -> str:
    """One of the gateway's own identifiers, such as `first_pass`, as a label."""
    return _WORDS.get(name) or name.replace("_", " ").capitalize()


def sentence(text: str) -> str:
    """A message that opens with a field's name keeps that as it is."""
    start = text[:1].upper() if re.match(r"[a-z']+ ", text) else text[:1]
    return start + text[1:] + ("" if text.endswith((".", "?")) else ".")


def literal(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def split_masks(text: str, entities: Iterable[str]) -> list[str]:
    """Every second part is the placeholder of one of `entities`."""
    names = "|".join(map(re.escape, entities))
    return re.split(f"(<(?:{names})>)", text) if names else [text]


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (
        moment, day, day_before, number, counted, percent, milliseconds, duration, words, sentence,
        literal, split_masks,
    )
}  # fmt: skip
