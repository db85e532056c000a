"""Checking a trace against its signature, and rebuilding what it searched and what it served."""

from collections.abc import Sequence
from uuid import UUID

import msgspec
from msgspec.structs import replace

from gateway.core.database import Connection
from gateway.core.errors import Conflict, NotFound
from gateway.corpus.collections import collection_at
from gateway.corpus.facts import PURGED_CHUNKS
from gateway.evidence.checks import Check, Erased, checking, worst
from gateway.evidence.records import (
    ERASED_PAYLOADS,
    Payload,
    Record,
    parse_payload,
    vouching_header,
)
from gateway.policy.schema import Policy
from gateway.policy.store import load_policy
from gateway.proofs.entries import Header, digest_json, verify_payload
from gateway.proofs.errors import InvalidProof
from gateway.proofs.inclusion import Inclusion, verify_entry
from gateway.proofs.keys import VerifierKey
from gateway.retrieval.dense import array_literal, unpack_vector
from gateway.retrieval.results import Result, read_results
from gateway.retrieval.scope import Scope
from gateway.retrieval.trace import RETRIEVAL, Trace


class Evidence(msgspec.Struct):
    """What could be established about a trace. A part stays None unless its check passed."""

    record: Record
    checks: list[Check] = []
    header: Header | None = None
    inclusion: Inclusion | None = None
    payload: Payload | None = None
    trace: Trace | None = None
    erasure: Header | None = None
    policy: Policy | None = None
    scope: Scope | None = None
    """The collection at the recorded revision, under the recorded policy."""
    purged: frozenset[int] = frozenset()
    """The candidates that a logged purge has removed."""
    results: dict[int, Result] = {}
    """By chunk id, as served."""

    def require_search(self) -> tuple[Header, Trace, Scope]:
        """What a question about the search rests on. It must be there, and be untouched."""
        if worst(self.checks) == "tampered":
            raise Conflict("this trace has been tampered with; its replay says where")
        if not (self.header and self.trace and self.scope):
            raise Conflict("this trace has been erased, so its search is no longer known")
        return self.header, self.trace, self.scope


class Examiner:
    """Examines traces in one snapshot, so that an erasure or purge under way is not a finding."""

    def __init__(self, connection: Connection, keys: Sequence[VerifierKey]) -> None:
        self._connection = connection
        self._keys = keys

    def examine(self, record: Record, proof: Inclusion | None) -> Evidence:
        found = Evidence(record)
        checks = found.checks
        with checking(checks, "signature", "a trusted key signed the header"):
            signed = record.verified_header(self._keys)
            if signed.kind != RETRIEVAL:
                raise InvalidProof("the entry is listed as a retrieval, but was signed as another")
            found.header = signed
        if (header := found.header) is None:
            return found
        with checking(checks, "proof", "a signed checkpoint includes the entry"):
            if proof is None:
                raise InvalidProof("the entry has no position in the tree, and awaits none")
            verify_entry(record.header, proof, self._keys)
            found.inclusion = proof
        with checking(checks, "policy", "the stored policy has the signed digest"):
            found.policy = self._policy(header)
        with checking(checks, "payload", "the payload has the signed hash"):
            self._open(found, header)
        if found.trace is None or found.policy is None:
            return found
        with checking(checks, "corpus", "the recorded revision is still at hand"):
            scope = self._scope(header, found.trace, found.policy)
            found.purged = self._purged(scope, found.trace)
            found.scope = scope
            if found.purged:
                raise Erased(f"a logged purge removed {len(found.purged)} of the candidates")
        if found.scope:
            with checking(checks, "served", "the passages have the signed digest of the reply"):
                self._served(found, header, found.trace, found.scope)
        return found

    def _open(self, found: Evidence, header: Header) -> None:
        record = found.record
        if record.payload is None:
            if record.erased_by is None:
                raise InvalidProof("the payload is missing, and no erasure of it is logged")
            found.erasure = vouching_header(
                self._connection, ERASED_PAYLOADS, record.erased_by, self._keys
            )
            raise Erased(f"entry {record.erased_by} erased the payload")
        verify_payload(header, record.payload)
        found.payload = parse_payload(record.payload)
        found.trace = msgspec.json.decode(found.payload.record, type=Trace)

    def _policy(self, header: Header) -> Policy:
        try:
            policy = load_policy(self._connection, header.policy or "")
        except (NotFound, msgspec.DecodeError):
            raise InvalidProof("the policy is missing from the database, or damaged") from None
        if policy.digest != header.policy:
            raise InvalidProof("the stored policy does not have the signed digest")
        return policy

    def _scope(self, header: Header, trace: Trace, policy: Policy) -> Scope:
        try:
            then = collection_at(self._connection, header.collection or 0, header.revision or 0)
        except (NotFound, msgspec.DecodeError):
            raise InvalidProof("the collection is missing from the database, or damaged") from None
        stored = (then.revision, then.chunk_count, then.term_count, then.embedder)
        if stored != (header.revision, trace.chunk_count, trace.term_count, trace.embedder):
            raise InvalidProof(f"revision {header.revision} is not as the trace recorded it")
        collection = replace(then, policy=policy)
        return Scope(collection, trace.as_of, trace.reader, trace.filter, trace.version)

    def _purged(self, scope: Scope, trace: Trace) -> frozenset[int]:
        purges: dict[int, UUID] = dict(
            self._connection.execute(
                """select chunk_id, entry_id from purged_chunks
                where collection_id = %s and chunk_id = any(%s::int[])""",
                [scope.collection.id, array_literal(candidates(trace))],
            ).fetchall()
        )
        for entry_id in set(purges.values()):
            vouching_header(self._connection, PURGED_CHUNKS, entry_id, self._keys)
        return frozenset(purges)

    def _served(self, found: Evidence, header: Header, trace: Trace, scope: Scope) -> None:
        floor = trace.min_similarity
        # The recorded figures, because another processor may round a cosine's last digit otherwise.
        served = [value for value in trace.similarities if floor is None or value >= floor]
        similarity = dict(zip(dict(header.results), served, strict=True))
        query = unpack_vector(trace.passes[0].vector)
        results = {
            result.chunk_id: replace(result, similarity=similarity[result.chunk_id])
            for result in read_results(self._connection, scope, query, header.results)
        }
        if missing := similarity.keys() - results.keys() - found.purged:
            raise InvalidProof(f"chunk {min(missing)} is missing, or out of the recorded scope")
        if len(results) < len(similarity):
            found.results = results
            raise Erased("a logged purge removed some of the passages")
        if digest_json(list(results.values())) != header.served:
            raise InvalidProof("the stored passages are not those that were served")
        found.results = results


def candidates(trace: Trace) -> set[int]:
    return {chunk_id for searched in trace.passes for chunk_id in searched.chunk_ids}
