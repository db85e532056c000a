"""Every proof of every small tree holds, and none does once it is damaged."""

import pytest
import rfc8785
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.proofs.checkpoints import Checkpoint, sign_checkpoint, verify_checkpoint
from gateway.proofs.entries import canonical_json
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import SigningKey
from gateway.proofs.merkle import (
    Frontier,
    consistency_path,
    hash_children,
    hash_leaf,
    inclusion_path,
    verify_consistency,
    verify_inclusion,
)

LEAVES = [hash_leaf(bytes([number])) for number in range(20)]


def root_of(leaves):
    """RFC 9162's definition."""
    if len(leaves) == 1:
        return LEAVES[leaves[0]]
    split = max(2**n for n in range(8) if 2**n < len(leaves))
    return hash_children(root_of(leaves[:split]), root_of(leaves[split:]))


def damaged(proof):
    yield [*proof, LEAVES[0]]
    for at, value in enumerate(proof):
        yield [*proof[:at], bytes([value[0] ^ 1]) + value[1:], *proof[at + 1 :]]
        yield [*proof[:at], *proof[at + 1 :]]


def test_every_proof_of_every_small_tree():
    frontier = Frontier()
    for size, leaf in enumerate(LEAVES, 1):
        frontier.append(leaf)
        root = frontier.root
        assert root == root_of(range(size))
        for position in range(size):
            proof = [root_of(part) for part in inclusion_path(position, size)]
            verify_inclusion(LEAVES[position], position, size, proof, root)
            for bad in damaged(proof):
                with pytest.raises(InvalidProof):
                    verify_inclusion(LEAVES[position], position, size, bad, root)
            with pytest.raises(InvalidProof):
                verify_inclusion(LEAVES[position], position ^ 1, size, proof, root)

            old, old_root = position + 1, root_of(range(position + 1))
            proof = [root_of(part) for part in consistency_path(old, size)]
            verify_consistency(old, size, proof, old_root, root)
            for bad in damaged(proof):
                with pytest.raises(InvalidProof):
                    verify_consistency(old, size, bad, old_root, root)
            with pytest.raises(InvalidProof):
                verify_consistency(old, size, proof, LEAVES[-1], root)


def test_a_checkpoint_needs_a_trusted_key_of_its_own_log():
    key, impostor, witness = SigningKey("log"), SigningKey("log"), SigningKey("witness")
    checkpoint = Checkpoint("log", 7, LEAVES[0])
    note, witnessed = sign_checkpoint(checkpoint, key), sign_checkpoint(checkpoint, witness)
    cosigned = note + witnessed.rpartition("\n\n")[2]
    assert verify_checkpoint(cosigned, [key.verifier]) == checkpoint
    for bad in (
        sign_checkpoint(checkpoint, impostor),
        witnessed,
        note.replace("\n7\n", "\n8\n"),
        note.replace("\n7\n", "\n07\n"),
        note.replace("\n", "\r\n"),
        note[:-1],
        note.rpartition("—")[0],
        "",
    ):
        with pytest.raises(InvalidProof):
            verify_checkpoint(bad, [key.verifier, witness.verifier])


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**53) + 1, 2**53 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.floats(-2, 2)
    | st.text()
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@settings(max_examples=150)
@given(VALUES)
@example([1.0, -0.0, 1e-4, 9.9e-5, -1e-4, 1e-7, 1e21, 1e16, 4503599627370495.5, 0.1 + 0.2])
@example({"\U0001f600": 1, "\ufb33": 2, "a": "".join(map(chr, range(160))) + "\u2028"})
def test_canonical_json_is_that_of_the_reference_library(value):
    assert canonical_json(value) == rfc8785.dumps(value)


@pytest.mark.parametrize("number", [float("nan"), float("inf"), 2**53])
def test_canonical_json_refuses_what_it_cannot_hold(number):
    with pytest.raises(rfc8785.CanonicalizationError):
        canonical_json({"a": [number]})
