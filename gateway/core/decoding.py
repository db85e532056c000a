"""Explaining why input doesn't fit a type, without repeating the input."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import inspect

# PostgreSQL can't store NUL. msgspec itself refuses lone surrogates in JSON.
Label = Annotated[str, msgspec.Meta(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]
Note = Annotated[str, msgspec.Meta(min_length=1, max_length=2000, pattern=r"^[^\x00]*$")]

_LOCATED = re.compile(r"(?P<fault>.*?)(?: - at `(?P<path>\$[\w.\[\]]*)`)?", re.DOTALL)


def explain(error: Exception, expected: Any, root: str = "$") -> str:
    """Reword a msgspec error about a value of type `expected`, whose own path is `root`.

    msgspec quotes unknown field names and unknown choices; these are replaced by what is allowed.
    """
    located = _LOCATED.fullmatch(str(error))
    assert located is not None
    fault, path = located["fault"], (located["path"] or root).removeprefix(root)
    if fault.startswith("Object contains unknown field"):
        names = [f.encode_name for t in _types_at(expected, path) for f in getattr(t, "fields", ())]
        fault = f"unknown field; the fields are {', '.join(names)}"
    elif fault.startswith(("Invalid enum value", "Invalid value")):
        choices = [str(choice) for t in _types_at(expected, path) for choice in _choices(t)]
        fault = f"unknown choice; the choices are {', '.join(choices)}"
    elif r"\x00" in fault:
        fault = "holds a NUL character; remove it"
    elif fault.startswith("Invalid RFC3339 encoded date"):
        fault = "not a real date or time; write it like 2026-03-31 or 2026-03-31T09:00:00Z"
    return f"{path.lstrip('.')}: {fault}" if path else fault


def _types_at(expected: Any, path: str) -> list[inspect.Type]:
    types = _alternatives(inspect.type_info(expected))
    for step in re.findall(r"\[[^\]]*\]|\w+", path):
        if step.startswith("["):
            inner = [getattr(t, "item_type", getattr(t, "value_type", None)) for t in types]
        else:
            inner = [
                f.type for t in types for f in getattr(t, "fields", ()) if f.encode_name == step
            ]
        types = [choice for t in inner if t for choice in _alternatives(t)]
    return types


def _alternatives(info: inspect.Type) -> list[inspect.Type]:
    if isinstance(info, inspect.Metadata):
        return _alternatives(info.type)
    if isinstance(info, inspect.UnionType):
        return [choice for member in info.types for choice in _alternatives(member)]
    return [info]


def _choices(info: inspect.Type) -> tuple[object, ...]:
    return tuple(info.cls) if isinstance(info, inspect.EnumType) else getattr(info, "values", ())
