"""Who may have the proof of which entry."""

from uuid import UUID

from gateway.access.callers import Caller, Role
from gateway.audit.tree import Tree
from gateway.core.database import Database
from gateway.core.errors import NotFound
from gateway.proofs.inclusion import Inclusion

_OWNER = """
    select key_id, c.name from entries e left join collections c on c.id = e.collection_id
    where e.id = %s
"""


def prove_for(database: Database, tree: Tree, caller: Caller, entry_id: UUID) -> Inclusion:
    """A key may prove its own entries, and an auditor those of the collections that it may use."""
    with database.connection() as connection:
        key_id, collection = connection.execute(_OWNER, [entry_id]).fetchone() or (None, None)
    in_scope = caller.may_use(collection) if collection else caller.collections is None
    allowed = key_id == caller.key_id or (Role.AUDITOR in caller.roles and in_scope)
    if allowed and (inclusion := tree.prove([entry_id]).get(entry_id)):
        return inclusion
    raise NotFound("the log has no entry of that id that this key may ask about")
