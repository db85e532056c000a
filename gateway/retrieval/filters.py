"""Metadata filters in OpenAI's vector-store grammar, and their SQL."""

import math
from typing import Any, Literal

import msgspec
from psycopg.types.json import Jsonb

from gateway.core.decoding import Label

MAX_DEPTH = 8
MAX_CONDITIONS = 100
MAX_VALUES = 1000

Scalar = str | bool | int | float

_NEGATIONS = {"ne": "eq", "nin": "in"}
_ORDER = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_TEXT = {
    "contains": "strpos({text}, {value}) > 0",
    "starts_with": "starts_with({text}, {value})",
    "ends_with": "right({text}, length({value})) = {value}",
}


class Filter(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A comparison (`key`, `value`), or a combination of `filters`.

    A list in the metadata matches `eq` and `in` if any item does. `ne` and `nin` are their exact
    negations, so they also pass documents that lack the key; `not` passes what none of its filters
    pass. Order compares numbers with numbers and strings with strings.
    """

    type: Literal[
        "eq", "ne", "gt", "gte", "lt", "lte", "in", "nin", "and", "or",
        "not", "contains", "starts_with", "ends_with", "empty",
    ]  # fmt: skip
    key: Label | None = None
    value: Scalar | tuple[Scalar, ...] | None = None
    filters: tuple["Filter", ...] | None = None

    def __post_init__(self) -> None:
        if self.type in ("and", "or", "not"):
            if not self.filters or self.key is not None or self.value is not None:
                raise ValueError(f"`{self.type}` takes one or more `filters`, and nothing else")
            if self._depth() > MAX_DEPTH or self._conditions() > MAX_CONDITIONS:
                raise ValueError(
                    f"a filter may be {MAX_DEPTH} levels deep and hold {MAX_CONDITIONS} conditions"
                )
        elif self.key is None or self.filters is not None:
            raise ValueError(f"`{self.type}` takes a `key`, and no `filters`")
        else:
            self._check_value()

    def _depth(self) -> int:
        return 1 + max((inner._depth() for inner in self.filters or ()), default=0)

    def _conditions(self) -> int:
        return sum(inner._conditions() for inner in self.filters) if self.filters else 1

    def _check_value(self) -> None:
        value = self.value
        if self.type in ("in", "nin"):
            needed, fits = "a list", isinstance(value, tuple) and len(value) <= MAX_VALUES
            needed += f" of up to {MAX_VALUES} values"
        elif self.type in _ORDER:
            needed, fits = "a number or a string", type(value) in (str, int, float)
        elif self.type in _TEXT:
            needed, fits = "a string", isinstance(value, str)
        elif self.type == "empty":
            needed, fits = "no value", value is None
        else:
            needed, fits = "a string, number or boolean", isinstance(value, Scalar)
        if not fits:
            raise ValueError(f"`{self.type}` takes {needed}")
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, str) and "\x00" in item:
                raise ValueError("a filter's value holds a NUL character; remove it")
            if isinstance(item, float) and not math.isfinite(item):
                raise ValueError("a filter's numbers must be finite")


def filter_sql(condition: Filter, parameters: dict[str, Any]) -> str:
    """A never-null test of the column `metadata`. Keys and values go into `parameters`."""

    def bind(value: object) -> str:
        name = f"filter_{len(parameters)}"
        parameters[name] = value
        return f"%({name})s"

    kind, value = condition.type, condition.value
    if condition.filters:
        inner = [filter_sql(part, parameters) for part in condition.filters]
        joined = f"({(' and ' if kind == 'and' else ' or ').join(inner)})"
        return f"(not {joined})" if kind == "not" else joined

    field = f"(metadata -> {bind(condition.key)}::text)"
    text = f"({field} #>> '{{}}') collate \"C\""
    if kind in _ORDER and isinstance(value, str):
        test = f"jsonb_typeof({field}) = 'string' and {text} {_ORDER[kind]} {bind(value)}"
    elif kind in _ORDER:
        test = f"jsonb_typeof({field}) = 'number' and {field} {_ORDER[kind]} {bind(Jsonb(value))}"
    elif kind in _TEXT:
        matches = _TEXT[kind].format(text=text, value=f"{bind(value)}::text")
        test = f"jsonb_typeof({field}) = 'string' and {matches}"
        if kind == "contains":
            test += f" or {field} @> {bind(Jsonb(value))}"
    elif kind == "empty":
        test = f"""coalesce({field}, 'null') in ('null', '""', '[]', '{{}}')"""
    else:
        values = value if isinstance(value, tuple) else [value]
        test = f"{field} @> any({bind([Jsonb(item) for item in values])}::jsonb[])"
    return f"(({test}) is {'not ' if kind in _NEGATIONS else ''}true)"
