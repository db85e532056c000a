"""The public test vectors, since our prover and our verifier could share a mistake."""

import csv
import json
import struct
from base64 import b64decode

import pytest

from gateway.proofs.checkpoints import Checkpoint, parse_checkpoint, verify_note
from gateway.proofs.entries import canonical_json
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import VerifierKey
from gateway.proofs.merkle import Frontier, hash_leaf, verify_consistency, verify_inclusion


@pytest.fixture
def vectors(shared_data):
    return shared_data / "vectors"


def wrongly_judged(path, verify):
    cases = [json.loads(line) for line in path.read_text().splitlines()]
    assert len(cases) == 98

    def refused(case):
        try:
            verify(case, [b64decode(value or "") for value in case["proof"] or ()])
        except InvalidProof:
            return True
        return False

    return [case["case"] for case in cases if refused(case) != case["wantErr"]]


def test_inclusion(vectors):
    def verify(case, proof):
        leaf, root = (b64decode(case[name] or "") for name in ("leafHash", "root"))
        verify_inclusion(leaf, case["leafIdx"], case["treeSize"], proof, root)

    assert wrongly_judged(vectors / "rfc6962/inclusion.jsonl", verify) == []


def test_consistency(vectors):
    def verify(case, proof):
        roots = (b64decode(case[name] or "") for name in ("root1", "root2"))
        verify_consistency(case["size1"], case["size2"], proof, *roots)

    assert wrongly_judged(vectors / "rfc6962/consistency.jsonl", verify) == []


def test_roots_and_nodes(vectors):
    tree = json.loads((vectors / "rfc6962/tree.json").read_text())
    frontier, levels = Frontier(), [[], [], [], []]
    roots = [frontier.root.hex()]
    for leaf in tree["leaves_hex"]:
        completed = frontier.append(hash_leaf(bytes.fromhex(leaf)))
        for level in range(len(completed) // 32):
            levels[level].append(completed[32 * level :][:32].hex())
        roots.append(frontier.root.hex())
    assert roots == tree["root_hex_by_tree_size"]
    assert levels == tree["node_hashes_hex_by_level"]


def test_canonical_json(vectors):
    inputs = sorted((vectors / "rfc8785/input").iterdir())
    assert len(inputs) == 6
    for path in inputs:
        encoded = canonical_json(json.loads(path.read_bytes()))
        assert encoded == (vectors / "rfc8785/output" / path.name).read_bytes()
        assert encoded == bytes.fromhex((vectors / f"rfc8785/outhex/{path.stem}.txt").read_text())


def test_canonical_numbers(vectors):
    rows = list(csv.DictReader((vectors / "rfc8785/numbers.csv").read_text().splitlines()))
    assert len(rows) == 7
    for row in rows:
        (number,) = struct.unpack(">d", bytes.fromhex(row["hex_ieee754"].zfill(16)))
        assert canonical_json(number).decode() == row["expected"]


def test_signed_note(vectors):
    key = VerifierKey.parse((vectors / "c2sp/note.vkey").read_text())
    note = (vectors / "c2sp/note.txt").read_text()
    assert verify_note(note, [key]) == "This is an example message.\n"
    with pytest.raises(InvalidProof):
        verify_note(note.replace("This", "That"), [key])


def test_checkpoint(vectors):
    root = b64decode("CsUYapGGPo4dkMgIAUqom/Xajj7h2fB2MPA3j2jxq2I=")
    parsed = parse_checkpoint((vectors / "c2sp/checkpoint.txt").read_text())
    assert parsed == Checkpoint("example.com/behind-the-sofa", 20852163, root)
