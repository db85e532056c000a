"""Policies in the database: stored for good by digest, and activated for a collection."""

from functools import lru_cache
from uuid import UUID

import msgspec

from gateway.audit.facts import Fact
from gateway.core.database import Connection
from gateway.core.errors import NotFound
from gateway.policy.schema import Policy

POLICIES = Fact("policies", "digest, body")
ACTIVATIONS = Fact("activations", "id, collection_id, digest")
FACTS = (POLICIES, ACTIVATIONS)


def store_policy(connection: Connection, policy: Policy, entry_id: UUID) -> None:
    connection.execute(
        "insert into policies values (%s, %s, %s) on conflict do nothing",
        [policy.digest, policy.body.decode(), entry_id],
    )


def activate(connection: Connection, collection_id: int, policy: Policy, entry_id: UUID) -> None:
    """Make `policy` the collection's own. The entry must vouch for `FACTS`."""
    store_policy(connection, policy, entry_id)
    connection.execute(
        "insert into activations (collection_id, digest, entry_id) values (%s, %s, %s)",
        [collection_id, policy.digest, entry_id],
    )


def load_policy(connection: Connection, digest: str) -> Policy:
    row = connection.execute("select body from policies where digest = %s", [digest]).fetchone()
    if row is None:
        raise NotFound("no stored policy has that digest")
    return decode_policy(row[0])


@lru_cache(256)
def decode_policy(body: str) -> Policy:
    policy = msgspec.json.decode(body, type=Policy)
    # A later release may know more settings; the digest stays that of the stored text.
    policy.__dict__["body"] = body.encode()
    return policy
