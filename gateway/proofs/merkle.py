"""The Merkle tree of RFC 9162, section 2.1: growing it, and making and checking its proofs."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from gateway.proofs.errors import InvalidProof

HASH_BYTES = 32
EMPTY_ROOT = sha256().digest()


class Node(NamedTuple):
    """The complete subtree of 2**level leaves that ends at position `last`."""

    last: int
    level: int


def hash_leaf(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def hash_children(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def fold(hashes: Sequence[bytes]) -> bytes:
    """The root over adjacent complete subtrees, given largest first."""
    if not hashes:
        return EMPTY_ROOT
    root = hashes[-1]
    for left in hashes[-2::-1]:
        root = hash_children(left, root)
    return root


def covering_nodes(leaves: range) -> list[Node]:
    """The complete subtrees, largest first, that make up one subtree of the RFC's tree."""
    nodes, start = [], leaves.start
    while start < leaves.stop:
        level = (leaves.stop - start).bit_length() - 1
        start += 1 << level
        nodes.append(Node(start - 1, level))
    return nodes


class Frontier:
    """All that is needed to extend a tree: the hashes of its `covering_nodes`."""

    def __init__(self, size: int = 0, hashes: Iterable[bytes] = ()) -> None:
        self.size = size
        self._hashes = list(hashes)

    @property
    def root(self) -> bytes:
        return fold(self._hashes)

    def append(self, leaf_hash: bytes) -> bytes:
        """Add a leaf. Returns its hash joined with that of each subtree it completes."""
        completed = top = leaf_hash
        carry = self.size
        while carry & 1:
            top = hash_children(self._hashes.pop(), top)
            completed += top
            carry >>= 1
        self._hashes.append(top)
        self.size += 1
        return completed


def inclusion_path(position: int, size: int) -> list[range]:
    """The subtrees whose roots prove a leaf's inclusion (section 2.1.3.1)."""
    path, leaves = [], range(size)
    while len(leaves) > 1:
        left, right = _split(leaves)
        leaves, sibling = (left, right) if position in left else (right, left)
        path.append(sibling)
    return path[::-1]


def consistency_path(old_size: int, size: int) -> list[range]:
    """The subtrees whose roots prove that a tree extends its first `old_size` leaves (2.1.4.1)."""
    path, leaves = [], range(size)
    while leaves.stop > old_size:
        left, right = _split(leaves)
        leaves, sibling = (left, right) if old_size <= left.stop else (right, left)
        path.append(sibling)
    if leaves.start:
        path.append(leaves)
    return path[::-1]


def verify_inclusion(
    leaf_hash: bytes, position: int, size: int, proof: Sequence[bytes], root: bytes
) -> None:
    if not 0 <= position < size:
        raise InvalidProof("the position is outside the tree")
    path = inclusion_path(position, size)
    _require_hashes([leaf_hash, *proof], len(path) + 1)
    found = leaf_hash
    for subtree, sibling in zip(path, proof, strict=True):
        on_left = subtree.start < position
        found = hash_children(sibling, found) if on_left else hash_children(found, sibling)
    if found != root:
        raise InvalidProof("the inclusion proof does not lead to the checkpoint's root")


def verify_consistency(
    old_size: int, size: int, proof: Sequence[bytes], old_root: bytes, root: bytes
) -> None:
    if not 0 < old_size <= size:
        raise InvalidProof("the older tree must be neither empty nor larger than the newer")
    path = consistency_path(old_size, size)
    _require_hashes(proof, len(path))
    steps = list(zip(path, proof, strict=True))
    # A proof leaves out the older root when that is itself a node of the newer tree.
    old = new = steps.pop(0)[1] if path and path[0].stop == old_size else old_root
    for subtree, sibling in steps:
        if subtree.start < old_size:
            old, new = hash_children(sibling, old), hash_children(sibling, new)
        else:
            new = hash_children(new, sibling)
    if (old, new) != (old_root, root):
        raise InvalidProof("the newer tree does not extend the older")


def _split(leaves: range) -> tuple[range, range]:
    width = 1 << (len(leaves) - 1).bit_length() - 1
    return leaves[:width], leaves[width:]


def _require_hashes(hashes: Sequence[bytes], count: int) -> None:
    if len(hashes) != count or any(len(value) != HASH_BYTES for value in hashes):
        raise InvalidProof("the proof has the wrong number or length of hashes")
