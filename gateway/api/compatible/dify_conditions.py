"""Dify's metadata conditions, said in the gateway's filter grammar."""

from datetime import UTC, datetime, time
from typing import Any, Literal

import msgspec

from gateway.core.decoding import Label
from gateway.core.errors import InvalidInput
from gateway.retrieval.filters import Scalar

Clause = dict[str, Any]

_AS_GIVEN = {
    "contains": "contains",
    "start with": "starts_with",
    "end with": "ends_with",
    "is": "eq",
    "is not": "ne",
}
_NUMERIC = {"=": "eq", "≠": "ne", ">": "gt", "<": "lt", "≥": "gte", "≤": "lte"}
_OPPOSITES = {"not contains": "contains", "not in": "in", "not empty": "empty"}


class Condition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Label
    comparison_operator: Literal[
        "contains", "not contains", "start with", "end with", "is", "is not", "in", "not in",
        "empty", "not empty", "=", "≠", ">", "<", "≥", "≤", "before", "after",
    ]  # fmt: skip
    value: Scalar | tuple[Scalar, ...] | None = None


class MetadataCondition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    logical_operator: Literal["and", "or"] | None = None
    conditions: tuple[Condition, ...] | None = None


def as_filter(given: MetadataCondition | None) -> Clause | None:
    """A filter that is yet to be checked against the grammar's types and limits."""
    if given is None or not given.conditions:
        return None
    clauses = [_clause(c.comparison_operator, c.name, c.value) for c in given.conditions]
    return _combine(given.logical_operator or "and", *clauses)


def _clause(operator: str, key: str, value: object) -> Clause:
    if operator in _OPPOSITES:
        return _combine("not", _clause(_OPPOSITES[operator], key, value))
    if operator in _AS_GIVEN:
        return _compare(_AS_GIVEN[operator], key, value)
    if operator in _NUMERIC:
        return _compare(_NUMERIC[operator], key, _number(value))
    if operator == "empty":
        return _compare("empty", key, None)
    if operator == "in":
        # Dify's editor has one text field for a list.
        items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
        return _compare("in", key, items)
    return _in_time(operator, key, _moment(value))


def _in_time(operator: str, key: str, moment: datetime) -> Clause:
    """Metadata may hold a time as Unix seconds, or as an ISO 8601 date or time in UTC."""
    text = moment.replace(tzinfo=None).isoformat()
    # The far bound keeps out text that doesn't start with a year.
    if operator == "before":
        # As text, a date sorts ahead of its own midnight.
        near = moment.date().isoformat() if moment.time() == time() else text
        kind, far = "lt", _compare("gt", key, "0000")
    else:
        kind, near, far = "gt", f"{text}Z", _compare("lt", key, "9999~")
    as_text = _combine("and", _compare(kind, key, near), far)
    return _combine("or", _compare(kind, key, moment.timestamp()), as_text)


def _number(value: object) -> float:
    """Dify sends numbers as numbers or as text."""
    try:
        number: float = msgspec.convert(value, int | float, strict=False)
    except msgspec.ValidationError:
        raise InvalidInput(f"{', '.join(_NUMERIC)} take a number; compare text with `is`") from None
    return number


def _moment(value: object) -> datetime:
    try:
        if isinstance(value, str) and "-" in value[1:]:
            moment = datetime.fromisoformat(value)
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        return datetime.fromtimestamp(_number(value), UTC)
    except (InvalidInput, ValueError, OverflowError, OSError):
        raise InvalidInput(
            "`before` and `after` take Unix seconds, or a date or time like 2026-03-31"
        ) from None


def _compare(kind: str, key: str, value: object) -> Clause:
    return {"type": kind, "key": key, "value": value}


def _combine(kind: str, *clauses: Clause) -> Clause:
    return {"type": kind, "filters": clauses}
