"""API keys. Only a hash of each is stored; being 256 random bits, it needs no slow hash."""

import hashlib
import hmac
import re
import secrets
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from gateway.access.callers import Caller, Groups, Role
from gateway.audit.facts import Fact
from gateway.audit.log import Actor, AuditLog, new_entry_id
from gateway.core.database import Connection, Database
from gateway.core.decoding import Label
from gateway.core.errors import InvalidInput, NotFound, Unauthenticated

_COLUMNS = "name, roles, collections, groups, assert_users, all_documents, rate_limit, expires"
KEYS = Fact("keys", f"id, secret_hash, {_COLUMNS}")
REVOCATIONS = Fact("key_revocations", "key_id")
FACTS = (KEYS, REVOCATIONS)

_TOKEN = re.compile(r"hgw_(?P<id>[0-9a-f]{12})_[0-9a-f]{64}")
_SELECT = f"""
    select secret_hash, id, exists (select from key_revocations where key_id = id), {_COLUMNS}
    from keys
"""


class Grant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a key is allowed."""

    name: Label
    roles: Annotated[tuple[Role, ...], msgspec.Meta(min_length=1)]
    collections: Annotated[tuple[Label, ...], msgspec.Meta(min_length=1)] | None = None
    groups: Groups = ()
    assert_users: bool = False
    all_documents: bool = False
    rate_limit: Annotated[int, msgspec.Meta(ge=1, le=10**9)] | None = None
    """Requests a minute."""
    expires: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class Key(msgspec.Struct, frozen=True):
    id: str
    revoked: bool
    grant: Grant


class NewKey(msgspec.Struct, frozen=True):
    id: str
    key: str


class Keys:
    def __init__(self, log: AuditLog, database: Database) -> None:
        self._log = log
        self._database = database

    def create(self, actor: Actor, grant: Grant) -> NewKey:
        """Make a key. This is the only time that its secret is known."""
        if grant.expires and not (grant.expires > datetime.now(UTC) and grant.expires.year < 9999):
            raise InvalidInput("expires must be in the future, and before the year 9999")
        key_id, entry_id = secrets.token_hex(6), new_entry_id()
        token = f"hgw_{key_id}_{secrets.token_hex(32)}"
        values = [list(v) if isinstance(v, tuple) else v for v in msgspec.structs.astuple(grant)]
        with self._database.transaction() as connection:
            connection.execute(
                f"insert into keys (id, secret_hash, entry_id, {_COLUMNS}) "
                "values (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)",
                [key_id, _hash(token), entry_id, *values],
            )
            record = {"key_id": key_id, "grant": grant}
            self._log.append(
                connection, actor, "key.created", record, entry_id=entry_id, facts=[KEYS]
            )
        return NewKey(key_id, token)

    def revoke(self, actor: Actor, key_id: str) -> None:
        entry_id = new_entry_id()
        with self._database.transaction() as connection:
            if _find(connection, key_id) is None:
                raise NotFound("no key has that id; `gateway keys list` shows them")
            if connection.execute(
                "insert into key_revocations values (%s, %s) on conflict do nothing",
                [key_id, entry_id],
            ).rowcount:
                record = {"key_id": key_id}
                self._log.append(
                    connection, actor, "key.revoked", record, entry_id=entry_id, facts=[REVOCATIONS]
                )

    def all(self) -> list[Key]:
        with self._database.connection() as connection:
            return [_key(row) for row in connection.execute(f"{_SELECT} order by entry_id")]

    def authenticate(self, token: str) -> Caller:
        """Ask the primary every time, so that a revocation holds everywhere at once."""
        match = _TOKEN.fullmatch(token)
        with self._database.connection() as connection:
            found = match and _find(connection, match["id"])
        if not found or not hmac.compare_digest(found[0], _hash(token)):
            raise Unauthenticated("that API key is not known here")
        return _caller(found[1])

    def resume(self, key_id: str) -> Caller:
        """The caller for a key that was authenticated earlier, if it is still valid."""
        with self._database.connection() as connection:
            found = _find(connection, key_id)
        if found is None:
            raise Unauthenticated("that API key is not known here")
        return _caller(found[1])


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _find(connection: Connection, key_id: str) -> tuple[bytes, Key] | None:
    row = connection.execute(f"{_SELECT} where id = %s", [key_id]).fetchone()
    return None if row is None else (row[0], _key(row))


def _key(row: tuple[object, ...]) -> Key:
    _, key_id, revoked, *columns = row
    grant = dict(zip(Grant.__struct_fields__, columns, strict=True))
    return msgspec.convert({"id": key_id, "revoked": revoked, "grant": grant}, Key)


def _caller(key: Key) -> Caller:
    grant = key.grant
    if key.revoked:
        raise Unauthenticated("that API key has been revoked")
    if grant.expires and grant.expires <= datetime.now(UTC):
        raise Unauthenticated("that API key has expired")
    return Caller(
        key.id,
        grant.name,
        frozenset(grant.roles),
        grant.collections,
        grant.groups,
        grant.assert_users,
        grant.all_documents,
        grant.rate_limit,
    )
