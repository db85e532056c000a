"""The tree as the database stores it. Nothing read here is trusted until a checkpoint agrees."""

from collections.abc import Iterable, Sequence
from uuid import UUID

import msgspec

from gateway.core.database import Connection, one
from gateway.proofs.errors import InvalidProof
from gateway.proofs.merkle import HASH_BYTES, Frontier, Node, covering_nodes, fold


class Leaf(msgspec.Struct, frozen=True, array_like=True):
    """What the checkpoint store keeps of an entry: enough to say what a restore lost."""

    entry_id: UUID
    kind: str
    hash: bytes


def read_size(connection: Connection) -> int:
    return int(one(connection.execute("select coalesce(max(position) + 1, 0) from leaves"))[0])


def read_frontier(connection: Connection, size: int) -> Frontier:
    nodes = covering_nodes(range(size))
    hashes = _read_nodes(connection, nodes)
    return Frontier(size, [hashes[node] for node in nodes])


def read_roots(connection: Connection, subtrees: Iterable[range]) -> dict[range, bytes]:
    parts = {subtree: covering_nodes(subtree) for subtree in subtrees}
    hashes = _read_nodes(connection, [node for nodes in parts.values() for node in nodes])
    return {subtree: fold([hashes[node] for node in nodes]) for subtree, nodes in parts.items()}


def append_leaves(connection: Connection, frontier: Frontier, leaves: Sequence[Leaf]) -> None:
    """Extend both `frontier` and the table. The caller holds the sequencer's lock."""
    start = frontier.size
    connection.execute(
        "select append_leaves(%s, %b, %b)",
        [start, [leaf.entry_id for leaf in leaves], [frontier.append(x.hash) for x in leaves]],
    )


def _read_nodes(connection: Connection, nodes: Sequence[Node]) -> dict[Node, bytes]:
    rows = connection.execute(
        "select position, hashes from leaves where position = any(%b::bigint[])",
        [list({node.last for node in nodes})],
        binary=True,
        prepare=False,
    )
    stored: dict[int, bytes] = dict(rows.fetchall())
    found = {n: stored.get(n.last, b"")[n.level * HASH_BYTES :][:HASH_BYTES] for n in nodes}
    for node, value in found.items():
        if len(value) != HASH_BYTES:
            raise InvalidProof(f"the tree has no leaf at position {node.last}")
    return found
