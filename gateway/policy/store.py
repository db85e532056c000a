"""Policies in the database: stored for good by digest, and activated for a collection."""

from functools import lru_cache
from uuid import UUID

import msgspec

from gateway.audit.facts import Fact
from gateway.core.database import Connection
from gateway.core.errors import NotFound
from gateway.policy.schema import Policy

POLICIES = Fact("policies", "digest, body")
ACTIVATIONS = Fact("activations", "collection_id, id, digest, previous")
TRIALS = Fact("trials", "id, collection_id, digest, sample")
FACTS = (POLICIES, ACTIVATIONS, TRIALS)


class Activation(msgspec.Struct, frozen=True):
    version: int
    """Counts a collection's activations, from 1."""
    policy: Policy
    previous: int | None
    """The version that a roll back from this one restores."""


def store_policy(connection: Connection, policy: Policy, entry_id: UUID) -> None:
    connection.execute(
        "insert into policies values (%s, %s, %s) on conflict do nothing",
        [policy.digest, policy.body.decode(), entry_id],
    )


def activate(
    connection: Connection,
    collection_id: int,
    policy: Policy,
    entry_id: UUID,
    restoring: Activation | None = None,
) -> None:
    """Make `policy` the collection's own. The entry must vouch for `FACTS`."""
    store_policy(connection, policy, entry_id)
    connection.execute(
        """insert into activations
        select %(collection)s, coalesce(max(id), 0) + 1, %(digest)s,
            case when %(restoring)s then %(previous)s::int else max(id) end, %(entry)s
        from activations where collection_id = %(collection)s""",
        {
            "collection": collection_id,
            "digest": policy.digest,
            "restoring": restoring is not None,
            "previous": restoring.previous if restoring else None,
            "entry": entry_id,
        },
    )


def read_activation(
    connection: Connection, collection_id: int, version: int | None = None
) -> Activation:
    """That version of a collection's policy or, with none given, the active one."""
    row = connection.execute(
        """select a.id, p.body, a.previous from activations a join policies p using (digest)
        where a.collection_id = %s and a.id = coalesce(%s::int, a.id) order by a.id desc limit 1""",
        [collection_id, version],
    ).fetchone()
    if row is None:
        raise NotFound("the collection's policy has no such version; its history lists them")
    return Activation(row[0], decode_policy(row[1]), row[2])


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
