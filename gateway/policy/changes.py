"""How two policies differ, and who may make each change. Pure."""

from collections.abc import Iterator
from typing import Any

import msgspec

from gateway.access.callers import Caller, Role
from gateway.core.errors import Forbidden
from gateway.policy.files import PRIVATE_LISTS
from gateway.policy.schema import Policy

_PRIVATE = {f"scrubbing.{name}" for name in PRIVATE_LISTS}


class Change(msgspec.Struct, frozen=True):
    setting: str
    """Such as `gate.open_below`."""
    before: Any
    after: Any
    needs: tuple[Role, ...]
    """Any one of these roles may make the change."""


def differences(old: Policy, new: Policy, reader: Caller) -> list[Change]:
    """Only for an admin do the private lists show as more than their lengths."""

    def shown(setting: str, value: Any) -> Any:
        hidden = setting in _PRIVATE and Role.ADMIN not in reader.roles
        return f"({len(value)} hidden)" if hidden else value

    before = dict(_settings(old))
    return [
        Change(name, shown(name, before[name]), shown(name, after), _needs(name, after))
        for name, after in _settings(new)
        if after != before[name]
    ]


def authorize(caller: Caller, changes: list[Change], hint: str) -> None:
    """Raise `Forbidden` unless `caller` may make all of `changes`. `hint` says how to do less."""
    if barred := [change for change in changes if caller.roles.isdisjoint(change.needs)]:
        settings = ", ".join(change.setting for change in barred)
        raise Forbidden(f"changing {settings} needs the role {barred[0].needs[0]}; {hint}")


def _needs(setting: str, value: object) -> tuple[Role, ...]:
    if setting.startswith("scrubbing.") or (setting == "require_end_user" and not value):
        return (Role.ADMIN,)
    if setting in ("name", "require_end_user"):
        return (Role.OPERATOR, Role.ADMIN)
    return (Role.OPERATOR,)


def _settings(policy: Policy) -> Iterator[tuple[str, Any]]:
    for name, value in msgspec.to_builtins(policy).items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", setting) for inner, setting in value.items())
        else:
            yield name, value
