"""Proofs that stand alone: each carries the signed checkpoint that it leads to."""

from collections.abc import Iterable, Sequence

import msgspec

from gateway.proofs.checkpoints import Checkpoint, verify_checkpoint
from gateway.proofs.entries import parse_header
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import VerifierKey
from gateway.proofs.merkle import hash_leaf, verify_consistency, verify_inclusion

__all__ = ["Checkpoint", "Consistency", "Inclusion", "verify_entry", "verify_growth"]


class Inclusion(msgspec.Struct, frozen=True):
    """An entry is at `position` in the tree of `checkpoint`. Hashes are base64 in JSON."""

    position: int
    hashes: tuple[bytes, ...]
    checkpoint: str


class Consistency(msgspec.Struct, frozen=True):
    """The tree of `checkpoint` extends an earlier one. Hashes are base64 in JSON."""

    hashes: tuple[bytes, ...]
    checkpoint: str


def verify_entry(header: bytes, inclusion: Inclusion, keys: Iterable[VerifierKey]) -> Checkpoint:
    """Return the checkpoint if one of `keys` signed it and its tree includes `header`.

    Works offline. That others are shown the same tree takes `verify_growth` from a checkpoint of
    theirs.
    """
    checkpoint = verify_checkpoint(inclusion.checkpoint, keys)
    verify_inclusion(
        hash_leaf(header), inclusion.position, checkpoint.size, inclusion.hashes, checkpoint.root
    )
    if parse_header(header).origin != checkpoint.origin:
        raise InvalidProof("the header names another log than the checkpoint's")
    return checkpoint


def verify_growth(kept: str, consistency: Consistency, keys: Sequence[VerifierKey]) -> Checkpoint:
    """Return the newer checkpoint if the log has only grown since the checkpoint `kept`."""
    old, new = verify_checkpoint(kept, keys), verify_checkpoint(consistency.checkpoint, keys)
    if old.origin != new.origin:
        raise InvalidProof("the checkpoints are of different logs")
    verify_consistency(old.size, new.size, consistency.hashes, old.root, new.root)
    return new
