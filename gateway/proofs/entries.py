"""A log entry: a signed, canonical header that commits to an erasable payload.

The format is permanent. A later version may add optional header fields; any other change takes a
new `v`, and entries of every earlier `v` must still verify.
"""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import msgspec
import rfc8785

from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import SigningKey, VerifierKey, verify_signature

# One key signs headers and checkpoints; this prefix keeps either from passing as the other.
SIGNING_CONTEXT = b"hyde-gateway entry\n"


class Header(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Only what the gateway made: nothing here is personal or chosen by a caller."""

    v: Literal[1]
    origin: str
    kind: str
    id: UUID
    time: datetime
    key: str
    """The API key's id; `local` for the command line, `gateway` for the server's own work."""
    payload: str
    """SHA-256 of the payload, whose first field is a random salt."""
    collection: int | None = None
    revision: int | None = None
    policy: str | None = None
    route: str | None = None
    results: tuple[tuple[int, float], ...] = ()
    """Returned chunk ids and their scores, in order."""
    served: str | None = None
    """`digest_json` of the results exactly as served."""
    facts: dict[str, str] = {}
    """For a change: by kind of fact, a digest of the table rows that it wrote."""


class Receipt(msgspec.Struct, frozen=True):
    """A header's canonical text and its signature (base64 in JSON)."""

    header: str
    signature: bytes


_header_decoder = msgspec.json.Decoder(Header)


def canonical_json(value: Any) -> bytes:
    """Encode as RFC 8785, with dates, ids and bytes written as they are in replies."""
    return msgspec.json.encode(_in_canonical_form(msgspec.to_builtins(value)))


def _in_canonical_form(value: Any) -> Any:
    """msgspec is many times quicker than rfc8785, and differs only in key order and numbers."""
    kind = type(value)
    if kind is str or value is None or (kind is int and abs(value) < 2**53):
        return value
    if kind is float and abs(value) >= 1e-4 and value % 1 > 0:
        return value
    if kind is list or kind is tuple:
        return [item if type(item) is str else _in_canonical_form(item) for item in value]
    if kind is dict and all(type(key) is str and key.isascii() for key in value):
        return {key: _in_canonical_form(value[key]) for key in sorted(value)}
    return msgspec.Raw(rfc8785.dumps(value))


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_json(value: Any) -> str:
    return digest_bytes(canonical_json(value))


def sign_header(header: Header, key: SigningKey) -> Receipt:
    encoded = canonical_json(header)
    return Receipt(encoded.decode(), key.sign(SIGNING_CONTEXT + encoded))


def parse_header(encoded: bytes | str) -> Header:
    """Decode a header without checking who wrote it."""
    try:
        return _header_decoder.decode(encoded)
    except (msgspec.DecodeError, UnicodeError):
        raise InvalidProof("the header is not a version 1 entry header") from None


def verify_header(encoded: bytes, signature: bytes, keys: Iterable[VerifierKey]) -> Header:
    """Return the header if one of `keys` signed it. Inclusion in the log is a separate proof."""
    signer = verify_signature(SIGNING_CONTEXT + encoded, signature, keys)
    header = parse_header(encoded)
    if header.origin != signer.name:
        raise InvalidProof("the header names another log than its signer's")
    return header


def verify_receipt(receipt: Receipt, keys: Iterable[VerifierKey], results: Any = None) -> Header:
    """Return the receipt's header if one of `keys` signed it, and it commits to `results`."""
    header = verify_header(receipt.header.encode(), receipt.signature, keys)
    if results is not None and digest_json(results) != header.served:
        raise InvalidProof("these are not the results that the receipt commits to")
    return header


def verify_payload(header: Header, payload: bytes) -> None:
    if digest_bytes(payload) != header.payload:
        raise InvalidProof("the payload does not match its header")
