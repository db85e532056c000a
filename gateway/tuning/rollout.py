"""Changing a collection's policy. Each change is one version and one log entry."""

from datetime import datetime
from itertools import pairwise
from typing import Annotated
from uuid import UUID

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from gateway.access.callers import Caller, Role
from gateway.audit.log import AuditLog, new_entry_id
from gateway.core.database import Lock, lock
from gateway.core.decoding import Note
from gateway.core.errors import Conflict, GatewayError, InvalidInput
from gateway.corpus.collections import open_collection
from gateway.policy import store
from gateway.policy.changes import Change, authorize, differences
from gateway.policy.files import parse_policy, policy_yaml
from gateway.policy.schema import Policy
from gateway.policy.store import Activation
from gateway.privacy.scrubber import Scrubber

APPLIED = "policy.applied"
ROLLED_BACK = "policy.rolled_back"

Version = Annotated[int, Meta(ge=1, lt=2**31)]


class Candidate(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    policy: str
    """A policy file's text."""
    reason: Note | None = None


class Decided(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    reason: Note

    def __post_init__(self) -> None:
        if self.reason.isspace():
            raise ValueError("reason is blank; say why, for the log")


class Application(Decided, frozen=True):
    policy: str
    """A policy file's text."""
    replaces: Version
    """The version that the caller takes to be active. If it no longer is, nothing changes."""


class Rollback(Decided, frozen=True):
    replaces: Version
    to: Version | None = None
    """If left out, the version that the last change replaced."""
    keep_scrubbing: bool = False
    """Leave scrubbing and `require_end_user` as they are now."""


class PolicyView(msgspec.Struct, frozen=True):
    version: int
    name: str
    digest: str
    previous: int | None
    """The version that a roll back restores."""
    yaml: str
    """A file to edit and apply. Only an admin's holds `allow`, `deny` and `patterns`."""


class Difference(msgspec.Struct, frozen=True):
    version: int
    """The active version, once the call is done."""
    digest: str
    """The candidate's."""
    changes: list[Change]
    permitted: bool = True
    """Whether this caller may make every change."""


class Event(msgspec.Struct, frozen=True):
    version: int
    name: str
    digest: str
    entry_id: UUID
    kind: str
    time: datetime
    key_id: str
    actor: str | None
    """None, like `reason`, once the entry's payload is erased."""
    reason: str | None
    restored: int | None
    changes: list[Change]


class _Record(msgspec.Struct, frozen=True):
    """Names the changed settings without their values, which may be private."""

    reason: str | None = None
    changed: list[str] = []
    restored: int | None = None


class _Payload(msgspec.Struct, frozen=True):
    actor: str | None = None
    record: _Record = msgspec.field(default_factory=_Record)


def show(log: AuditLog, caller: Caller, name: str, version: int | None = None) -> PolicyView:
    _, held = _open(log, caller, name, version)
    text = policy_yaml(held.policy, private=Role.ADMIN in caller.roles)
    return PolicyView(held.version, held.policy.name, held.policy.digest, held.previous, text)


def history(
    log: AuditLog, caller: Caller, name: str, limit: int = 50, before: int | None = None
) -> list[Event]:
    """Versions below `before`, newest first, each with how it differs from the one it replaced."""
    with log.database.connection() as connection:
        collection = open_collection(connection, caller, name)
        rows = connection.execute(
            """select a.id, p.body, b.body, e.id, e.kind, e.time, e.key_id
            from activations a join policies p using (digest)
            join entries e on e.id = a.entry_id left join payloads b on b.entry_id = e.id
            where a.collection_id = %s and a.id < %s order by a.id desc limit %s""",
            [collection.id, before or 2**31, limit + 1],
        ).fetchall()
    events = []
    # Version 1 is compared with itself; the row past the limit only serves for comparison.
    for row, older in list(pairwise(rows + rows[-1:]))[:limit]:
        version, body, stored, entry_id, kind, time, key_id = row
        policy = store.decode_policy(body)
        payload = msgspec.json.decode(stored or "{}", type=_Payload)
        events.append(
            Event(
                version=version,
                name=policy.name,
                digest=policy.digest,
                entry_id=entry_id,
                kind=kind,
                time=time,
                key_id=key_id,
                actor=payload.actor,
                reason=payload.record.reason,
                restored=payload.record.restored,
                changes=differences(store.decode_policy(older[1]), policy, caller),
            )
        )
    return events


def check(
    log: AuditLog, scrubber: Scrubber, caller: Caller, name: str, candidate: Candidate
) -> Difference:
    """What applying a candidate would change. It raises whatever would make it invalid."""
    collection_id, active = _open(log, caller, name)
    policy = parse_policy(candidate.policy, active.policy)
    changes = differences(active.policy, policy, caller)
    permitted = all(caller.roles.intersection(change.needs) for change in changes)
    if permitted:
        require_scrubber(scrubber, policy)
    record = _Record(candidate.reason, [change.setting for change in changes])
    log.record(caller, "policy.checked", record, collection=collection_id, policy=policy.digest)
    return Difference(active.version, policy.digest, changes, permitted)


def apply(
    log: AuditLog, scrubber: Scrubber, caller: Caller, name: str, application: Application
) -> Difference:
    """Activate a policy for every replica's next request. The active one again is no change."""
    collection_id, active = _open(log, caller, name)
    policy = parse_policy(application.policy, active.policy)
    changes = differences(active.policy, policy, caller)
    if not changes:
        return Difference(active.version, active.policy.digest, [])
    _require_active(active, application.replaces)
    authorize(caller, changes, "start from the active policy, and leave those as they are")
    require_scrubber(scrubber, policy)
    return _activate(log, caller, collection_id, active, policy, application.reason)


def roll_back(
    log: AuditLog, scrubber: Scrubber, caller: Caller, name: str, rollback: Rollback
) -> Difference:
    """Activate an earlier version's policy, as a new version. Repeated, it goes further back."""
    collection_id, active = _open(log, caller, name)
    _require_active(active, rollback.replaces)
    if (version := rollback.to or active.previous) is None:
        raise Conflict("there is no earlier policy to go back to; name a version from the history")
    _, target = _open(log, caller, name, version)
    policy = target.policy
    if rollback.keep_scrubbing:
        now = active.policy
        policy = replace(policy, scrubbing=now.scrubbing, require_end_user=now.require_end_user)
    if not (changes := differences(active.policy, policy, caller)):
        raise Conflict(f"going back to version {version} changes nothing; name another version")
    authorize(caller, changes, "an operator can roll the rest back by keeping the scrubbing")
    require_scrubber(scrubber, policy)
    return _activate(log, caller, collection_id, active, policy, rollback.reason, target)


def require_scrubber(scrubber: Scrubber, policy: Policy) -> None:
    """Refuse a policy under which every retrieval would fail."""
    try:
        scrubber.prepare(policy.scrubbing)
    except Exception as error:
        cause = str(error) if isinstance(error, GatewayError) else type(error).__name__
        raise InvalidInput(
            f"the policy's scrubber does not load ({cause}); fix its scrubbing section"
        ) from None


def _open(
    log: AuditLog, caller: Caller, name: str, version: int | None = None
) -> tuple[int, Activation]:
    with log.database.connection() as connection:
        collection = open_collection(connection, caller, name)
        return collection.id, store.read_activation(connection, collection.id, version)


def _activate(
    log: AuditLog,
    caller: Caller,
    collection_id: int,
    active: Activation,
    policy: Policy,
    reason: str,
    restoring: Activation | None = None,
) -> Difference:
    """The change was authorized against `active`, so it holds only while that is still active."""
    entry_id, changes = new_entry_id(), differences(active.policy, policy, caller)
    settings = [change.setting for change in changes]
    with log.database.transaction() as connection:
        lock(connection, Lock.POLICY, collection_id)
        _require_active(store.read_activation(connection, collection_id), active.version)
        store.activate(connection, collection_id, policy, entry_id, restoring)
        log.append(
            connection,
            caller,
            ROLLED_BACK if restoring else APPLIED,
            _Record(reason, settings, restoring.version if restoring else None),
            entry_id=entry_id,
            facts=store.FACTS,
            collection=collection_id,
            policy=policy.digest,
        )
    return Difference(active.version + 1, policy.digest, changes)


def _require_active(active: Activation, expected: int) -> None:
    if active.version != expected:
        raise Conflict(
            f"this was to replace version {expected} of the policy, but version {active.version} "
            f"is active; see what changed in the history, then replace version {active.version}"
        )
