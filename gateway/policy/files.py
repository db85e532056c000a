"""Policies as YAML files."""

from pathlib import Path

import msgspec

from gateway.core.errors import InvalidInput, NotFound
from gateway.policy.schema import Policy

_SHIPPED = Path(__file__).parent / "shipped"


def parse_policy(text: str | bytes) -> Policy:
    try:
        return msgspec.yaml.decode(text, type=Policy)
    except msgspec.DecodeError as error:
        raise InvalidInput(f"the policy is not valid: {error}") from None


def shipped_policy(name: str) -> Policy:
    files = {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}
    if name not in files:
        raise NotFound(f"no shipped policy has that name; choose from {', '.join(files)}")
    return parse_policy(files[name].read_bytes())
