"""Front matter: YAML between `---` lines, or TOML between `+++` lines, at the top of a file."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from gateway.core.errors import InvalidInput
from gateway.corpus.access_fields import hints_at_access, names_access
from gateway.corpus.files.fields import Cell

_OPENING = re.compile(r"\s*(---|\+\+\+)[^\S\n]*\n")
_CLOSING = {
    "---": re.compile(r"^(---|\.\.\.)[^\S\n]*$", re.M),
    "+++": re.compile(r"^\+\+\+[^\S\n]*$", re.M),
}
_ASSIGNMENT = re.compile(r"""^[ \t{]*["']?(\w[\w -]{0,40})["']?[^\S\n]*[:=：]""", re.M)
# Also under a bullet or in bold, on a fence's line, or `groups` with its colon left out.
_STRAY = re.compile(
    r"""^[-+*_{ \t]*+["']?(\w[\w -]{0,40}(?=["'*]{0,2}[^\S\n]*[:=：])"""
    r"|groups(?= (?:- )?\S+(?:, ?\S+)* *$))",
    re.M,
)
_FENCE_LIKE = re.compile(r"^\W?[-–—+]{1,}\w{0,4} *$|<!--", re.M)
_HEAD_LINES = 40
_MAX_CHARS = 100_000
_MAX_VALUES = 10_000


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Return the front matter's values and the rest. Front matter that is broken is refused."""
    opening = _OPENING.match(text)
    if opening is None:
        return {}, text
    closing = _CLOSING[opening[1]].search(text, opening.end())
    block = text[opening.end() : closing.start() if closing else None]
    if closing and not block.strip():
        return {}, text[closing.end() :].lstrip("\n")
    first = next((line for line in block.split("\n") if line.strip()[:1] not in ("", "#")), "")
    if not _ASSIGNMENT.match(first):
        # A rule above the text.
        return {}, text
    if closing is None or len(block) > _MAX_CHARS:
        raise InvalidInput(
            f"the front matter has no closing {opening[1]} line within {_MAX_CHARS:,} characters"
        )
    line = text.count("\n", 0, opening.end()) + 1
    try:
        values = _yaml(block) if opening[1] == "---" else msgspec.to_builtins(tomllib.loads(block))
    except (yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InvalidInput(
            f"the front matter is not valid, at or after line {line + (mark.line if mark else 0)}; "
            "indent with spaces, and quote values that hold a colon"
        ) from None
    return values, text[closing.end() :].lstrip("\n")


def stray_access(body: str) -> str | None:
    """Find an access field near the top of the text, left there by a mistyped or missing fence."""
    head = "\n".join(body.lstrip().split("\n", _HEAD_LINES)[:_HEAD_LINES]).partition("```")[0]
    fenced = bool(_FENCE_LIKE.search(head))
    for line in _STRAY.finditer(head):
        name = line[1].strip()
        # "Access: by the north door" is prose; "access: hr" and "Groups: hr" are not.
        if (
            name.lower() == "groups"
            or ((names_access(name) or name == "group") and (fenced or name.islower()))
            or (fenced and name.islower() and " " not in name and hints_at_access(name))
        ):
            return f"a line near the top starts with {name!r}, but is not in front matter"
    return None


def _yaml(block: str) -> dict[str, Any]:
    """Keep values as typed. A YAML loader would make 1.10 into 1.1 and the group "no" false."""
    budget = iter(range(_MAX_VALUES))
    root = yaml.compose(block, Loader=yaml.SafeLoader)
    if not isinstance(root, yaml.MappingNode):
        raise InvalidInput("the front matter is not a list of `key: value` lines")
    values: dict[str, Any] = _value(root, budget)
    for name, value in values.items():
        # In `groups: #hr`, the group is a comment.
        if value is None and hints_at_access(name):
            raise InvalidInput(f"the front matter leaves {name!r} empty; fill it in or remove it")
    return values


def _value(node: yaml.Node, budget: Iterator[int]) -> Any:
    if next(budget, None) is None:
        raise InvalidInput(f"the front matter has more than {_MAX_VALUES:,} values")
    if isinstance(node, yaml.ScalarNode):
        if node.tag.endswith(":null"):
            return None
        return node.value if node.style else Cell(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, budget) for item in node.value]
    values = {}
    for key, item in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in values:
            raise InvalidInput("the front matter gives a key twice, or a key that is not text")
        values[key.value] = _value(item, budget)
    return values
