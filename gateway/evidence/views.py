"""A trace laid out for reading. It holds only what passed its checks."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, Literal
from uuid import UUID

import msgspec
from msgspec.structs import astuple, replace

from gateway.access.callers import Caller, Role
from gateway.core.database import Connection
from gateway.evidence.checks import Check, worst
from gateway.evidence.examination import Evidence, candidates
from gateway.evidence.passages import Shown, Source, readable_sources, shown_results
from gateway.inference.embedders import EmbedderIdentity
from gateway.policy.files import PRIVATE_LISTS
from gateway.policy.schema import Expand, Policy
from gateway.proofs.entries import Receipt
from gateway.proofs.inclusion import Inclusion
from gateway.retrieval.filters import Filter
from gateway.retrieval.fusion import Pass
from gateway.retrieval.gate import Decision
from gateway.retrieval.trace import Generation, Hypothetical, Trace


class App(msgspec.Struct, frozen=True):
    key_id: str
    name: str | None
    interface: str | None


class Asked(msgspec.Struct, frozen=True):
    """The request, with its defaults resolved."""

    as_of: date
    version: str | None
    k: int
    filter: Filter | None
    min_similarity: float | None
    expand: Expand


class Candidate(msgspec.Struct, frozen=True):
    chunk_id: int
    dense: float
    lexical: float
    document_id: str | None = None
    """None, like the fields after it, if the reading key may not see the document."""
    version: str | None = None
    title: str | None = None
    section: str | None = None


class Weight(msgspec.Struct, frozen=True):
    term: str
    weight: float
    chunks: int


class PassView(msgspec.Struct, frozen=True):
    vector: bytes
    """Little-endian half-precision floats."""
    terms: list[Weight]
    candidates: list[Candidate]


class PolicyView(msgspec.Struct, frozen=True):
    digest: str
    name: str
    settings: dict[str, Any]
    withheld: list[str]
    """Scrubbing lists left out of `settings`: they can hold names, so only admins read them."""


class ErasureView(msgspec.Struct, frozen=True):
    entry_id: UUID
    time: datetime
    key_id: str


class TraceView(msgspec.Struct, frozen=True, kw_only=True):
    trace_id: UUID
    status: Literal["intact", "erased", "tampered"]
    checks: list[Check]
    time: datetime | None = None
    app: App | None = None
    user: str | None = None
    groups: tuple[str, ...] = ()
    all_documents: bool = False
    """The app's key could see every document."""
    collection: str | None = None
    revision: int | None = None
    route: str | None = None
    query: str | None = None
    """As scrubbed."""
    searched: str | None = None
    masked: dict[str, int] = {}
    request: Asked | None = None
    gate: Decision | None = None
    generation: Generation | None = None
    hypotheticals: tuple[Hypothetical, ...] = ()
    results: list[Shown] = []
    passes: list[PassView] = []
    policy: PolicyView | None = None
    embedder: EmbedderIdentity | None = None
    ranking_version: int | None = None
    timings: dict[str, float] = {}
    """Milliseconds by stage."""
    receipt: Receipt | None = None
    proof: Inclusion | None = None
    erasure: ErasureView | None = None


def view_trace(connection: Connection, caller: Caller, found: Evidence) -> TraceView:
    record, header, trace, policy = found.record, found.header, found.trace, found.policy
    finding = worst(found.checks)
    view = TraceView(
        trace_id=record.id,
        status="intact" if finding is None else "erased" if finding == "erased" else "tampered",
        checks=found.checks,
    )
    if header is None:
        return view
    chunk_ids = candidates(trace) if trace else ()
    readable = readable_sources(connection, caller.reader(), header.collection or 0, chunk_ids)
    payload, erasure = found.payload, found.erasure
    view = replace(
        view,
        time=header.time,
        app=App(header.key, payload.actor if payload else None, trace.interface if trace else None),
        collection=record.collection,
        revision=header.revision,
        route=header.route,
        results=shown_results(found, readable),
        policy=policy and view_policy(policy, caller),
        receipt=Receipt(record.header.decode(), record.signature),
        proof=found.inclusion,
        erasure=erasure and ErasureView(erasure.id, erasure.time, erasure.key),
    )
    return _with_payload(view, trace, readable) if trace else view


def view_policy(policy: Policy, caller: Caller) -> PolicyView:
    settings = msgspec.json.decode(policy.body)
    private = () if Role.ADMIN in caller.roles else PRIVATE_LISTS
    withheld = [name for name in private if settings["scrubbing"].get(name)]
    for name in withheld:
        del settings["scrubbing"][name]
    return PolicyView(policy.digest, policy.name, settings, withheld)


def _with_payload(view: TraceView, trace: Trace, readable: Mapping[int, Source]) -> TraceView:
    return replace(
        view,
        user=trace.reader.user,
        groups=trace.reader.groups,
        all_documents=trace.reader.all_documents,
        query=trace.query,
        searched=trace.searched,
        masked=trace.masked,
        request=Asked(
            trace.as_of, trace.version, trace.k, trace.filter, trace.min_similarity, trace.expand
        ),
        gate=trace.gate,
        generation=trace.generation,
        hypotheticals=trace.hypotheticals,
        passes=[_view_pass(searched, readable) for searched in trace.passes],
        embedder=trace.embedder,
        ranking_version=trace.ranking_version,
        timings=trace.timings,
    )


def _view_pass(searched: Pass, readable: Mapping[int, Source]) -> PassView:
    def candidate(chunk_id: int, dense: float, lexical: float) -> Candidate:
        source = readable.get(chunk_id)
        return Candidate(chunk_id, dense, lexical, *(astuple(source) if source else ()))

    return PassView(
        searched.vector,
        [Weight(term.text, term.weight, term.chunks) for term in searched.terms],
        list(map(candidate, searched.chunk_ids, searched.dense, searched.lexical)),
    )
