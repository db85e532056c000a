"""Collections, and the state that one is in at a revision."""

import re
from datetime import date, datetime
from functools import cache
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from psycopg.types.json import Jsonb

from gateway.access.callers import Caller
from gateway.audit.log import AuditLog, new_entry_id
from gateway.core.database import Connection, Lock, lock, one
from gateway.core.errors import Conflict, InvalidInput, NotFound
from gateway.corpus import facts
from gateway.corpus.terms import LANGUAGES
from gateway.inference.embedders import Embedder, EmbedderIdentity, Embedders, EmbedderSpec
from gateway.policy import store
from gateway.policy.files import shipped_policy
from gateway.policy.schema import Policy

MAX_DIMENSION = 4000
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_timezones = cache(available_timezones)

_SELECT = """
    select c.id, c.name, c.timezone, c.language, r.revision, r.chunk_count, r.term_count,
        r.entry_id, r.embedding_id, e.identity, p.body
    from collections c
    cross join lateral (
        select * from revisions where collection_id = c.id and revision <= %s
        order by revision desc limit 1
    ) r
    join embeddings e on e.id = r.embedding_id
    join policies p on p.digest = (
        select digest from activations where collection_id = c.id order by id desc limit 1
    )
"""
_NEWEST = 2**31 - 1


class CollectionSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What is left out is the default for a new collection, and stays as it is for an old one."""

    timezone: str | None = None
    language: str | None = None
    embedder: EmbedderSpec | None = None

    def __post_init__(self) -> None:
        if self.timezone is not None and self.timezone not in _timezones():
            raise ValueError("timezone must be an IANA name such as Europe/London")
        if self.language is not None and self.language not in LANGUAGES:
            raise ValueError(f"language must be one of {', '.join(LANGUAGES)}")


class Collection(msgspec.Struct, frozen=True):
    """A collection at one revision, with the policy that is active now."""

    id: int
    name: str
    timezone: str
    language: str
    revision: int
    chunk_count: int
    term_count: int
    entry_id: UUID
    """Of the entry that made this revision."""
    embedding_id: int
    embedder: EmbedderIdentity
    policy: Policy

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.timezone)).date()

    def load_embedder(self, embedders: Embedders) -> Embedder:
        """The embedder that made this revision's vectors, and no other."""
        embedder = embedders.get(self.embedder.spec)
        if embedder.identity != self.embedder:
            raise Conflict(
                "this collection was embedded with other weights or another dimension of "
                f"{self.embedder.spec.model}; restore that model, or re-embed the collection"
            )
        return embedder


def open_collection(connection: Connection, caller: Caller, name: str) -> Collection:
    """The newest revision of a collection that `caller` may use."""
    caller.require_collection(name)
    found = _select(connection, "c.name = %s", name) if _NAME.fullmatch(name) else []
    if not found:
        raise NotFound("no collection has that name; `gateway ingest` or a PUT to it creates one")
    return found[0]


def collection_at(
    connection: Connection, collection_id: int, revision: int = _NEWEST
) -> Collection:
    found = _select(connection, "c.id = %s", collection_id, revision)
    if not found:
        raise NotFound("that collection is not in the database")
    return found[0]


def list_collections(connection: Connection, caller: Caller) -> list[Collection]:
    found = _select(connection, "%s order by c.name", True)
    return [collection for collection in found if caller.may_use(collection.name)]


def ensure_collection(
    log: AuditLog, embedders: Embedders, caller: Caller, name: str, settings: CollectionSettings
) -> Collection:
    """Create a collection with the default policy, unless it exists with these settings."""
    caller.require_collection(name)
    if not _NAME.fullmatch(name):
        raise InvalidInput(
            "a collection's name is up to 64 letters, digits, '_', '.' and '-', "
            "starting with a letter or digit"
        )
    with log.database.connection() as connection:
        exists = bool(_select(connection, "c.name = %s", name))
    if not exists:
        _create(log, caller, name, settings, embedders.get(settings.embedder or EmbedderSpec()))
    with log.database.connection() as connection:
        collection = open_collection(connection, caller, name)
    present = (collection.timezone, collection.language, collection.embedder.spec)
    for field, held in zip(settings.__struct_fields__, present, strict=True):
        if getattr(settings, field) not in (None, held):
            raise Conflict(f"the collection exists with another {field}")
    return collection


def add_embedding(
    connection: Connection, collection_id: int, identity: EmbedderIdentity, entry_id: UUID
) -> int:
    """Register an embedder for a collection and give it an empty vector index."""
    if identity.dimension > MAX_DIMENSION:
        raise InvalidInput(
            f"the embedder has {identity.dimension} dimensions; the limit is {MAX_DIMENSION}"
        )
    (embedding_id,) = one(
        connection.execute(
            """insert into embeddings (collection_id, identity, entry_id) values (%s, %s, %s)
            returning id""",
            [collection_id, Jsonb(identity), entry_id],
        )
    )
    connection.execute("select create_vector_index(%s, %s)", [embedding_id, identity.dimension])
    return int(embedding_id)


def _create(
    log: AuditLog, caller: Caller, name: str, settings: CollectionSettings, embedder: Embedder
) -> None:
    entry_id, policy = new_entry_id(), shipped_policy("default")
    with log.database.transaction() as connection:
        lock(connection, Lock.COLLECTION)
        row = connection.execute(
            """insert into collections (name, timezone, language, entry_id) values (%s, %s, %s, %s)
            on conflict do nothing returning id""",
            [name, settings.timezone or "UTC", settings.language or "english", entry_id],
        ).fetchone()
        if row is None:
            return
        embedding_id = add_embedding(connection, row[0], embedder.identity, entry_id)
        connection.execute(
            "insert into revisions values (%s, 0, %s, 0, 0, %s)", [row[0], embedding_id, entry_id]
        )
        store.activate(connection, row[0], policy, entry_id)
        log.append(
            connection,
            caller,
            "collection.created",
            {"name": name, "settings": settings},
            entry_id=entry_id,
            facts=[facts.COLLECTIONS, facts.EMBEDDINGS, facts.REVISIONS, *store.FACTS],
            collection=row[0],
            revision=0,
            policy=policy.digest,
        )


def _select(
    connection: Connection, condition: str, value: object, revision: int = _NEWEST
) -> list[Collection]:
    rows = connection.execute(f"{_SELECT} where {condition}", [revision, value])
    return [
        Collection(*row, msgspec.convert(embedder, EmbedderIdentity), store.decode_policy(policy))  # type: ignore[call-arg]
        for *row, embedder, policy in rows
    ]
