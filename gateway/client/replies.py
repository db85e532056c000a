"""What the gateway answers, and the check of a reply against its receipt. No I/O."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any
from uuid import UUID

import msgspec
from rfc8785 import CanonicalizationError

from gateway.client.errors import ClientError
from gateway.proofs.entries import Receipt, verify_receipt
from gateway.proofs.errors import InvalidProof
from gateway.proofs.keys import VerifierKey, parse_verifier_keys

TrustedKeys = str | Iterable[VerifierKey]
"""The log's verifier keys: parsed, or as text with one a line."""


class EndUser(msgspec.Struct, frozen=True):
    user: str
    groups: Sequence[str] = ()


class Result(msgspec.Struct, frozen=True):
    chunk_id: int
    document_id: str
    version: str
    title: str | None
    text: str
    score: float
    """Orders this reply only."""
    similarity: float
    """The cosine with the query alone, comparable across queries."""
    effective_from: date
    effective_to: date | None
    metadata: dict[str, Any]
    section: str | None
    page: int | None
    source: str | None


class _Reply(msgspec.Struct, frozen=True):
    trace_id: UUID
    revision: int
    route: str
    receipt: Receipt
    results: list[Result]


class Retrieval(_Reply, frozen=True):
    verified: bool
    """Whether the receipt was checked; one that fails the check raises."""
    body: bytes
    """The reply as it was sent. Keep it to check it again later with `read_retrieval`."""

    def fields_of(self, result: Result) -> dict[str, Any]:
        """A result's metadata, overlaid with all but its text and with the trace id, as JSON."""
        own = msgspec.to_builtins(result) | {"trace_id": str(self.trace_id)}
        del own["text"], own["metadata"]
        return result.metadata | {name: value for name, value in own.items() if value is not None}


def parse_keys(keys: TrustedKeys) -> list[VerifierKey]:
    parsed = parse_verifier_keys(keys) if isinstance(keys, str) else list(keys)
    if not parsed:
        raise ClientError("trusted_keys is empty; give the log's verifier keys, or None")
    return parsed


def read_retrieval(body: bytes, trusted_keys: TrustedKeys | None) -> Retrieval:
    """Decode a reply. With keys, raise `InvalidProof` unless one of them signed exactly this.

    Works offline. It doesn't show that the log kept the entry: see `Client.verify_inclusion`.
    """
    try:
        # The digest is taken over what was sent, which may hold fields newer than this client.
        sent = msgspec.json.decode(body)
        reply = msgspec.convert(sent, _Reply)
    except (msgspec.DecodeError, UnicodeError):
        raise ClientError("this is not a gateway's reply to a retrieval; check the URL") from None
    if trusted_keys is not None:
        try:
            header = verify_receipt(reply.receipt, parse_keys(trusted_keys), sent["results"])
        except CanonicalizationError:
            raise InvalidProof("the results hold a number that no receipt can cover") from None
        signed = (header.kind, header.id, header.revision, header.route)
        if signed != ("retrieval", reply.trace_id, reply.revision, reply.route):
            raise InvalidProof("the receipt names another trace, revision or route than the reply")
    return Retrieval(**msgspec.structs.asdict(reply), verified=trusted_keys is not None, body=body)
