"""Ed25519 keys, named and encoded as in c2sp.org/signed-note."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from gateway.proofs.errors import InvalidProof

_ED25519 = b"\x01"
_PRIVATE = "PRIVATE+KEY+"


class VerifierKey:
    """A public key. Its text form is `name+id+base64`."""

    def __init__(self, name: str, key: Ed25519PublicKey) -> None:
        if not name or "+" in name or any(letter.isspace() for letter in name):
            raise InvalidProof("a key's name must not be empty or hold a space or '+'")
        self.name = name
        self.key = key
        self.id = hashlib.sha256(f"{name}\n".encode() + _ED25519 + key.public_bytes_raw()).digest()[
            :4
        ]

    @classmethod
    def parse(cls, text: str) -> Self:
        name, key_id, raw = _split(text.strip())
        key = cls(name, Ed25519PublicKey.from_public_bytes(raw))
        if key.id.hex() != key_id:
            raise InvalidProof("the verifier key's id does not match its name and bytes")
        return key

    def __str__(self) -> str:
        return _join(self, self.key.public_bytes_raw())


class SigningKey:
    """A private key. A signature is the key's 4-byte id followed by 64 Ed25519 bytes."""

    def __init__(self, name: str, key: Ed25519PrivateKey | None = None) -> None:
        self._key = key or Ed25519PrivateKey.generate()
        self.verifier = VerifierKey(name, self._key.public_key())

    @classmethod
    def parse(cls, text: str) -> Self:
        if not text.startswith(_PRIVATE):
            raise InvalidProof(f"a signing key starts with {_PRIVATE}")
        name, _, raw = _split(text.removeprefix(_PRIVATE).strip())
        return cls(name, Ed25519PrivateKey.from_private_bytes(raw))

    def export(self) -> str:
        return _PRIVATE + _join(self.verifier, self._key.private_bytes_raw())

    def sign(self, message: bytes) -> bytes:
        return self.verifier.id + self._key.sign(message)


def parse_verifier_keys(text: str) -> list[VerifierKey]:
    """Read a list of verifier keys, one a line."""
    return [VerifierKey.parse(line) for line in text.splitlines() if line.strip()]


def verify_signature(message: bytes, signature: bytes, keys: Iterable[VerifierKey]) -> VerifierKey:
    """Return the key among `keys` that signed `message`."""
    key = next((key for key in keys if key.id == signature[:4]), None)
    if key is None:
        raise InvalidProof(f"signed by key {signature[:4].hex()}, which is not trusted")
    try:
        key.key.verify(signature[4:], message)
    except InvalidSignature:
        raise InvalidProof("the signature does not match") from None
    return key


def _join(verifier: VerifierKey, raw: bytes) -> str:
    return f"{verifier.name}+{verifier.id.hex()}+{b64encode(_ED25519 + raw).decode()}"


def _split(text: str) -> tuple[str, str, bytes]:
    try:
        name, key_id, encoded = text.split("+", 2)
        typed = b64decode(encoded, validate=True)
    except ValueError:
        raise InvalidProof("a key is written name+id+base64") from None
    if len(typed) != 33 or typed[:1] != _ED25519:
        raise InvalidProof("only Ed25519 keys are supported")
    return name, key_id, typed[1:]
