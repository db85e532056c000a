"""The restriction that outlives a purge, kept under a keyed hash instead of the document's id."""

from collections.abc import Iterable
from uuid import UUID

from gateway.audit.secrets import Secrets
from gateway.core.database import Connection
from gateway.corpus.collections import Collection

Groups = tuple[str, ...] | None


def purged_groups(
    connection: Connection, collection: Collection, secrets: Secrets, ids: Iterable[str]
) -> dict[str, Groups]:
    """The groups that these documents had when they were last purged."""
    hashed = {_hash(secrets, collection, id_): id_ for id_ in ids}
    rows = connection.execute(
        """select name_hash, groups from purged_access
        where collection_id = %s and name_hash = any(%b::bytea[]) order by revision""",
        [collection.id, list(hashed)],
        prepare=False,
    )
    return {hashed[name_hash]: groups and tuple(groups) for name_hash, groups in rows}


def keep_groups(
    connection: Connection,
    collection: Collection,
    secrets: Secrets,
    id_: str,
    groups: Groups,
    entry_id: UUID,
) -> None:
    """An open document leaves nothing behind, unless an earlier purge's groups must be lifted."""
    if groups != purged_groups(connection, collection, secrets, [id_]).get(id_):
        name_hash, revision = _hash(secrets, collection, id_), collection.revision + 1
        connection.execute(
            "insert into purged_access values (%s, %s, %s, %s, %s)",
            [collection.id, name_hash, revision, groups and list(groups), entry_id],
        )


def _hash(secrets: Secrets, collection: Collection, id_: str) -> bytes:
    return secrets.keyed_hash(f"document of {collection.id}", id_)
