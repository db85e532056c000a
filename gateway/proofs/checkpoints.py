"""Checkpoints (c2sp.org/tlog-checkpoint), which are signed notes (c2sp.org/signed-note)."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable

import msgspec

from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import SigningKey, VerifierKey, verify_signature

_SIGNATURE = re.compile(r"— (?P<name>[^\s+]+) (?P<signature>\S+)")
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\ud800-\udfff]")
_BODY = re.compile(r"(?P<origin>.+)\n(?P<size>0|[1-9][0-9]{0,17})\n(?P<root>\S{43}=)\n(.+\n)*")


class Checkpoint(msgspec.Struct, frozen=True):
    """The log named `origin` has `size` entries, whose Merkle tree has this root."""

    origin: str
    size: int
    root: bytes


def sign_checkpoint(checkpoint: Checkpoint, key: SigningKey) -> str:
    text = f"{checkpoint.origin}\n{checkpoint.size}\n{b64encode(checkpoint.root).decode()}\n"
    return f"{text}\n— {key.verifier.name} {b64encode(key.sign(text.encode())).decode()}\n"


def parse_checkpoint(note: str) -> Checkpoint:
    """Read a checkpoint without checking who signed it."""
    body = _BODY.fullmatch(_split_note(note)[0])
    if body is None:
        raise InvalidProof("a checkpoint's lines are its origin, size and root")
    return Checkpoint(body["origin"], int(body["size"]), _decode(body["root"]))


def verify_checkpoint(note: str, keys: Iterable[VerifierKey]) -> Checkpoint:
    """Return the checkpoint if one of `keys` that is named after its log signed it."""
    checkpoint = parse_checkpoint(note)
    verify_note(note, [key for key in keys if key.name == checkpoint.origin])
    return checkpoint


def verify_note(note: str, keys: Iterable[VerifierKey]) -> str:
    """Return a note's text if one of `keys` signed it. Others' signatures are passed over."""
    text, signatures = _split_note(note)
    known = {(key.name, key.id): key for key in keys}
    signers = [
        verify_signature(text.encode(), signature, [known[name, signature[:4]]])
        for name, signature in signatures
        if (name, signature[:4]) in known
    ]
    if not signers:
        raise InvalidProof(f"signed by key {signatures[0][1][:4].hex()}, which is not trusted")
    return text


def _split_note(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    text, blank, block = note.rpartition("\n\n")
    lines = [_SIGNATURE.fullmatch(line) for line in block.removesuffix("\n").split("\n")]
    if not (blank and block.endswith("\n") and all(lines)) or _CONTROL.search(note):
        raise InvalidProof("a signed note is lines of text, a blank line, and signature lines")
    return text + "\n", [(line["name"], _decode(line["signature"])) for line in lines if line]


def _decode(text: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise InvalidProof("a root or signature is not base64") from None
