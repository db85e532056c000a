"""Replay: whether a trace follows from the corpus at its revision. It never calls the generator."""

import hashlib
import math
from collections.abc import Iterable
from uuid import UUID

import msgspec
import numpy as np

from gateway.access.callers import Reader
from gateway.core.database import Connection
from gateway.core.errors import GatewayError
from gateway.corpus.chunking import searched_text
from gateway.evidence.checks import Check, Diverged, Skipped, Verdict, checking, worst
from gateway.evidence.decisions import check_decisions
from gateway.evidence.examination import Evidence, candidates
from gateway.evidence.passages import readable_sources
from gateway.evidence.rescoring import missed_by_index, rescore, with_candidates
from gateway.inference.embedders import Embedders
from gateway.policy.schema import Policy
from gateway.proofs.errors import InvalidProof
from gateway.retrieval import dense, gate
from gateway.retrieval.expansion import texts_to_embed
from gateway.retrieval.fusion import rank
from gateway.retrieval.results import read_results
from gateway.retrieval.scope import Scope
from gateway.retrieval.search import leading_texts
from gateway.retrieval.trace import Trace

# Processors add floats in different orders. Absolute for cosines; BM25 gets it relatively too.
SCORE_TOLERANCE = 2e-4
# A quantised model's output varies a little with the processor and with the rest of the batch.
SAME_TEXT_COSINE = 0.97


class Depth(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The costly parts of a replay."""

    exact_search: bool = True
    """Read every vector in scope, to see what the index missed."""
    check_vectors: bool = True
    """Embed the recorded texts again."""


class Miss(msgspec.Struct, frozen=True):
    pass_number: int
    chunk_id: int
    dense: float
    document_id: str | None
    """None if the reading key may not see the document."""


class ExactSearch(msgspec.Struct, frozen=True):
    missed: list[Miss]
    changes_results: bool
    """Whether the first k would differ with those chunks among the candidates."""


class Replay(msgspec.Struct, frozen=True):
    trace_id: UUID
    verdict: Verdict
    checks: list[Check]
    exact_search: ExactSearch | None = None
    """It is reported beside the verdict and never changes it."""

    def with_checks(self, added: Iterable[Check]) -> "Replay":
        checks = [*self.checks, *added]
        return Replay(self.trace_id, worst(checks) or "reproduced", checks, self.exact_search)


def replay(connection: Connection, reader: Reader, found: Evidence, exact_search: bool) -> Replay:
    """Every check but `check_vectors`, which is slow and needs no database."""
    header, trace, scope = found.header, found.trace, found.scope
    checks, exact = list(found.checks), None
    if header and trace and scope:
        with checking(checks, "chunks", "each candidate's text is the text that was embedded"):
            _check_chunks(connection, scope, trace)
        with checking(checks, "scores", f"each candidate scores the same, to {SCORE_TOLERANCE}"):
            _check_scores(connection, scope, trace, found.purged)
        if worst(checks) is None:
            with checking(checks, "signals", "the query and first pass give the gate's signals"):
                _check_signals(connection, scope, trace)
        checks += check_decisions(header, trace, scope.collection.policy)
        if exact_search and worst(checks) is None:
            exact = _search_exactly(connection, reader, scope, trace)
    return Replay(found.record.id, worst(checks) or "reproduced", checks, exact)


def check_vectors(embedders: Embedders, trace: Trace, policy: Policy) -> list[Check]:
    checks: list[Check] = []
    with checking(checks, "vectors", "the recorded texts embed to the recorded vectors"):
        used = [passage for passage in trace.hypotheticals if passage.vector]
        expansion = policy.expansion
        texts = texts_to_embed(trace.searched, [passage.searched for passage in used], expansion)
        try:
            embedder = embedders.get(trace.embedder.spec)
            if embedder.identity != trace.embedder:
                raise Skipped("the embedder of that name now has other weights")
            fresh = [
                *embedder.embed([trace.searched], "query"),
                *embedder.embed(texts, expansion.encode_as),
            ]
        except GatewayError:
            raise Skipped("that embedder is not at hand") from None
        recorded = [trace.passes[0].vector, *(passage.vector or b"" for passage in used)]
        if min(map(np.dot, fresh, map(dense.unpack_vector, recorded))) < SAME_TEXT_COSINE:
            if trace.embedder.digest is None:
                raise Skipped("the embedding server gives other vectors, as a new model would")
            raise Diverged("a recorded vector does not belong to its recorded text")
    return checks


def _check_chunks(connection: Connection, scope: Scope, trace: Trace) -> None:
    rows = connection.execute(
        """select c.id, c.digest, v.title, c.section, c.text
        from chunks c join versions v on v.id = c.version_id
        where c.collection_id = %s and c.id = any(%s::int[]) order by c.id""",
        [scope.collection.id, dense.array_literal(candidates(trace))],
    )
    for chunk_id, digest, *parts in rows:
        if hashlib.sha256(searched_text(*parts).encode()).digest() != digest:
            raise InvalidProof(f"the text of chunk {chunk_id} has changed since it was loaded")


def _check_scores(
    connection: Connection, scope: Scope, trace: Trace, purged: frozenset[int]
) -> None:
    """Chunks and vectors are immutable, so another score means that one was edited."""
    for searched in trace.passes:
        scores = rescore(connection, scope, searched, searched.chunk_ids)
        for id_, *recorded in zip(
            searched.chunk_ids, searched.dense, searched.lexical, strict=True
        ):
            if id_ in purged:
                continue
            if id_ not in scores:
                raise InvalidProof(f"chunk {id_} is missing, or out of the recorded scope")
            for leg, then, now in zip(("cosine", "BM25"), recorded, scores[id_], strict=True):
                if not math.isclose(then, now, rel_tol=SCORE_TOLERANCE, abs_tol=SCORE_TOLERANCE):
                    raise InvalidProof(f"the {leg} of chunk {id_} was {then}, and is now {now}")


def _check_signals(connection: Connection, scope: Scope, trace: Trace) -> None:
    first = trace.passes[0]
    leading = rank([first], scope.collection.policy)[: gate.HIT_WITHIN]
    results = read_results(connection, scope, dense.unpack_vector(first.vector), leading)
    if gate.read_signals(trace.searched, first.dense, leading_texts(results)) != trace.gate.signals:
        raise Diverged("the query and the first pass give the gate other signals")


def _search_exactly(
    connection: Connection, reader: Reader, scope: Scope, trace: Trace
) -> ExactSearch:
    missed = [missed_by_index(connection, scope, searched, trace.k) for searched in trace.passes]
    readable = readable_sources(connection, reader, scope.collection.id, set().union(*missed))
    served, completed = (
        [chunk_id for chunk_id, _ in rank(passes, scope.collection.policy)[: trace.k]]
        for passes in (trace.passes, list(map(with_candidates, trace.passes, missed)))
    )
    return ExactSearch(
        [
            Miss(number, id_, cosine, readable[id_].document_id if id_ in readable else None)
            for number, chunks in enumerate(missed, start=1)
            for id_, (cosine, _) in sorted(chunks.items())
        ],
        served != completed,
    )
