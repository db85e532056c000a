"""Policies as YAML files.

Each value is read as the type that its setting has, never as what YAML would guess from its
looks: `lexical: off` is a choice, and `no` and `007` in a deny list are words.
"""

import re
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import inspect

from gateway.core.decoding import explain
from gateway.core.errors import InvalidInput, NotFound, TooLarge
from gateway.policy.schema import Policy

MAX_POLICY_CHARS = 250_000
# These can hold the very words that scrubbing keeps out of the log, so only admins read them.
PRIVATE_LISTS = ("allow", "deny", "patterns")

_SHIPPED = Path(__file__).parent / "shipped"
_MAX_DEPTH = 8
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_SCHEMA = inspect.type_info(Policy)


def parse_policy(text: str | bytes, active: Policy | None = None) -> Policy:
    """Read a policy. What the file leaves out takes its default.

    But scrubbing settings and `require_end_user` that it leaves out stay as they are in
    `active`, so that no protection is dropped by silence.
    """
    settings = _read(_compose(text), _SCHEMA, "")
    if active is not None:
        settings.setdefault("require_end_user", active.require_end_user)
        kept = msgspec.to_builtins(active.scrubbing)
        settings["scrubbing"] = kept | settings.get("scrubbing", {})
    try:
        return msgspec.convert(settings, Policy)
    except msgspec.ValidationError as error:
        raise _invalid(explain(error, Policy)) from None
    except (RecursionError, OverflowError):
        raise _invalid("a scrubbing pattern is too complex; simplify it") from None


def policy_yaml(policy: Policy, *, private: bool = False) -> str:
    """Every setting, as a file to edit and apply; `PRIVATE_LISTS` only if `private`."""
    settings = msgspec.json.decode(msgspec.json.encode(policy))
    if not private:
        for name in PRIVATE_LISTS:
            del settings["scrubbing"][name]
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


def shipped_text(name: str) -> str:
    if name not in (names := shipped_names()):
        raise NotFound(f"no shipped policy has that name; choose from {', '.join(names)}")
    return (_SHIPPED / f"{name}.yaml").read_text(encoding="utf-8")


def shipped_policy(name: str) -> Policy:
    return parse_policy(shipped_text(name))


class _Loader(yaml.SafeLoader):
    """Refuses aliases and deep nesting, with which a small file can cost any amount of work."""

    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.AliasEvent) or event.anchor or event.tag:
            raise _invalid("quote a value that starts with &, * or !", event.start_mark)
        if self.depth == _MAX_DEPTH:
            raise _invalid("this is nested more deeply than any setting", event.start_mark)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Dumper(yaml.SafeDumper):
    """Writes a prompt of several lines as it reads."""


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    printable = text.replace("\n", "").isprintable()
    style = '"' if not printable else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def _compose(text: str | bytes) -> yaml.Node:
    if len(text) > MAX_POLICY_CHARS:
        raise TooLarge(f"a policy may have {MAX_POLICY_CHARS:,} characters")
    try:
        root: yaml.Node | None = yaml.compose(text, Loader=_Loader)
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may be part of a deny list.
        if isinstance(error, yaml.composer.ComposerError):
            fault = "a second document starts here; keep one policy in a file"
        elif r"'\t'" in str(error.problem):
            fault = "YAML allows no tab here; use spaces"
        else:
            fault = "not YAML; check the indentation, and quote text that holds `: ` or brackets"
        raise _invalid(fault, error.problem_mark) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise _invalid("it is not UTF-8 text, or holds a control character") from None
    if root is None or _is_blank(root):
        raise _invalid("the file is empty")
    return root


def _read(node: yaml.Node, expected: inspect.Type, path: str) -> Any:
    """The value at `node`, as the `expected` type. msgspec checks ranges and choices later."""
    if isinstance(expected, inspect.Metadata):
        return _read(node, expected.type, path)
    if isinstance(expected, inspect.UnionType):
        if node.tag.endswith(":null") and expected.includes_none:
            return None
        return _read(node, expected.types[0], path)
    if isinstance(expected, inspect.StructType):
        return {} if _is_blank(node) else _read_section(node, expected, path)
    if isinstance(expected, inspect.VarTupleType):
        if not isinstance(node, yaml.SequenceNode):
            raise _invalid(f"{path} must be a list, such as [a, b] or []", node.start_mark)
        return [_read(item, expected.item_type, path) for item in node.value]
    if not isinstance(node, yaml.ScalarNode):
        raise _invalid(f"{path} must be one value; quote it if it is text", node.start_mark)
    return _read_scalar(node, expected, path)


def _read_section(node: yaml.Node, expected: inspect.StructType, path: str) -> dict[str, Any]:
    if not isinstance(node, yaml.MappingNode):
        raise _invalid(f"{path or 'the file'} must hold `name: value` lines", node.start_mark)
    fields = {field.name: field.type for field in expected.fields}
    section = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value not in fields:
            known = f"those of {path or 'a policy'} are {', '.join(fields)}"
            raise _invalid(f"unknown setting; {known}", key.start_mark)
        inner = f"{path}.{key.value}".lstrip(".")
        if key.value in section:
            raise _invalid(f"{inner} is given twice; keep one", key.start_mark)
        section[key.value] = _read(value, fields[key.value], inner)
    return section


def _read_scalar(node: yaml.ScalarNode, expected: inspect.Type, path: str) -> Any:
    text = node.value
    if _is_blank(node):
        raise _invalid(f"{path} has no value; quote one that starts with #", node.start_mark)
    if _UNSTORABLE.search(text):
        raise _invalid(f"{path} holds a NUL or a lone surrogate; remove it", node.start_mark)
    try:
        match expected:
            case inspect.BoolType():
                wanted = "true or false"
                return _Loader.bool_values[text.lower()]
            case inspect.IntType():
                wanted = "a whole number"
                return int(text)
            case inspect.FloatType():
                wanted = "a number such as 0.5"
                return float(text)
    except (KeyError, ValueError):
        raise _invalid(f"{path} must be {wanted}", node.start_mark) from None
    return text


def _is_blank(node: yaml.Node) -> bool:
    return node.tag.endswith(":null") and not node.value


def _invalid(fault: str, mark: Any = None) -> InvalidInput:
    line = f"line {mark.line + 1}: " if mark else ""
    return InvalidInput(f"the policy is not valid: {line}{fault}")
