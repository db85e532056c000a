"""Dates as people write them. One that can be read two ways is refused."""

import re
import time
from contextlib import suppress
from datetime import date

from gateway.core.errors import InvalidInput

_TIME = re.compile(
    r"[T ]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([AP]M)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?$", re.I
)
_SEPARATORS = re.compile(r"(?<=\d)(st|nd|rd|th)\b|[-/.,年月日\s]", re.I)
_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_PLACEHOLDERS = {"YYYY": "%Y", "YY": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "DD": "%d"}
_MAX_CHARS = 64


def parse_date(field: str, text: str, date_format: str | None) -> date:
    """Read a date; a time of day is dropped. ISO dates are read whatever the format given."""
    if len(text) > _MAX_CHARS:
        raise InvalidInput(f"{field} is not a date; write it as YYYY-MM-DD")
    day = _TIME.sub("", text)
    if re.fullmatch(r"\d{4}-\d\d-\d\d" if date_format else r"\d{4}-\d\d-\d\d|(19|2\d)\d{6}", day):
        with suppress(ValueError):
            return date.fromisoformat(day)
    if date_format:
        pattern = date_format if "%" in date_format else _strptime_pattern(date_format)
        if found := _read(text, pattern) or _read(day, pattern):
            return found
        raise InvalidInput(f"{field} {text!r} does not match --date-format {date_format}")
    words = " ".join(_SEPARATORS.sub(" ", day).split())
    readings = {found for pattern in _FORMATS if (found := _read(words, pattern))}
    if len(readings) == 1:
        return readings.pop()
    fault = "can be read day first or month first" if readings else "is not a full date"
    raise InvalidInput(
        f"{field} {text!r} {fault}; write it as YYYY-MM-DD, or give --date-format "
        "(such as DD/MM/YYYY)"
    )


def _strptime_pattern(date_format: str) -> str:
    return re.sub("|".join(_PLACEHOLDERS), lambda part: _PLACEHOLDERS[part[0]], date_format.upper())


def _read(text: str, pattern: str) -> date | None:
    try:
        return date(*time.strptime(text, pattern)[:3])
    except (ValueError, re.error):
        return None
