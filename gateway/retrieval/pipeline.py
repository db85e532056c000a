"""One retrieval, from a raw query to results whose trace is committed."""

from datetime import date
from functools import partial
from typing import Annotated, Literal
from uuid import UUID

import msgspec
import structlog
from msgspec import Meta
from msgspec.structs import replace
from opentelemetry.trace import Tracer

from gateway.access.callers import Caller, EndUser, Reader
from gateway.audit.log import AuditLog, new_entry_id
from gateway.core import metrics
from gateway.core.decoding import Label
from gateway.core.errors import Refused, Unavailable
from gateway.core.telemetry import Stages
from gateway.core.workers import Workers
from gateway.corpus.collections import Collection, collection_at, open_collection
from gateway.inference.embedders import Embedders
from gateway.policy.schema import Expand
from gateway.privacy.scrubber import Scrubbed, Scrubber
from gateway.proofs.entries import Receipt, digest_json
from gateway.retrieval.dense import pack_vector
from gateway.retrieval.filters import Filter
from gateway.retrieval.fusion import RANKING_VERSION, Pass
from gateway.retrieval.gate import Decision
from gateway.retrieval.hypotheticals import Writer, Written
from gateway.retrieval.results import Result
from gateway.retrieval.scope import Scope
from gateway.retrieval.search import Search
from gateway.retrieval.standby import Replicas
from gateway.retrieval.trace import RETRIEVAL, Trace

MAX_QUERY_CHARS = 2000
MAX_K = 200

Query = Annotated[str, Meta(max_length=MAX_QUERY_CHARS, pattern=r"^[^\x00]*$")]
Route = Literal["first_pass", "expanded", "fallback"]

log = structlog.get_logger()


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    query: Query
    k: Annotated[int, Meta(ge=1, le=MAX_K)] = 10
    as_of: date | None = None
    """Today in the collection's time zone, if left out."""
    version: Label | None = None
    """Search the versions of this name, whenever they were in force."""
    filter: Filter | None = None
    min_similarity: Annotated[float, Meta(ge=-1, le=1)] | None = None
    """Leave out those of the k results whose `similarity` is lower."""
    on_behalf_of: EndUser | None = None
    expand: Expand = "auto"

    def __post_init__(self) -> None:
        if not any(letter.isprintable() and not letter.isspace() for letter in self.query):
            raise ValueError("query is blank")
        if self.as_of and self.version:
            raise ValueError("give as_of or version, not both")


class Reply(msgspec.Struct, frozen=True):
    trace_id: UUID
    revision: int
    route: Route
    receipt: Receipt
    results: list[Result]


class _Asked(msgspec.Struct, frozen=True):
    """A request that has been scrubbed and admitted."""

    trace_id: UUID
    caller: Caller
    reader: Reader
    request: Request
    interface: str
    stages: Stages
    scrubbed: Scrubbed


class _Draft(msgspec.Struct):
    """A retrieval after its first pass."""

    asked: _Asked
    search: Search
    passes: tuple[Pass, ...]
    decision: Decision
    results: list[Result]
    written: Written | None = None


class Pipeline:
    def __init__(
        self,
        audit: AuditLog,
        replicas: Replicas,
        workers: Workers,
        scrubber: Scrubber,
        embedders: Embedders,
        writer: Writer,
        tracer: Tracer | None,
    ) -> None:
        self._audit = audit
        self._replicas = replicas
        self._database = replicas.primary
        self._workers = workers
        self._scrubber = scrubber
        self._embedders = embedders
        self._writer = writer
        self._tracer = tracer

    async def retrieve(
        self, caller: Caller, collection: str, request: Request, interface: str = "rest"
    ) -> Reply:
        """Only `_record` makes a reply, and only after the commit.

        No thread or connection is held while the generator works, so a stalled one can't slow
        the retrievals whose gate stays closed.
        """
        trace_id = new_entry_id()
        stages = Stages(trace_id, self._tracer)

        def begin() -> tuple[_Draft, Reply | None]:
            reader = caller.reader(request.on_behalf_of)
            with self._database.connection() as connection:
                opened = open_collection(connection, caller, collection)
            with stages("scrub"):
                scrubbed = self._scrubber.scrub(request.query, opened.policy.scrubbing)
            asked = _Asked(trace_id, caller, reader, request, interface, stages, scrubbed)
            self._admit(asked, opened)
            draft = self._first_pass(asked, opened)
            return draft, None if draft.decision.open else self._record(draft, "first_pass")

        def finish(draft: _Draft, written: Written) -> tuple[_Draft, Reply]:
            # A restriction or withdrawal that was committed during generation applies already.
            pinned = draft.search.scope.collection
            with self._database.connection() as connection:
                newest = collection_at(connection, pinned.id)
            if newest.revision != pinned.revision:
                draft = self._first_pass(draft.asked, replace(newest, policy=pinned.policy))
            draft.written = written
            if not draft.decision.open:
                return draft, self._record(draft, "first_pass")
            return draft, self._expand(draft, written)

        with stages("retrieval"):
            draft, reply = await self._workers.run(begin)
            if reply is None:
                with stages("generate"):
                    written = await self._writer.write_cached(
                        draft.asked.scrubbed.prompt_text,
                        draft.search.scope.collection.policy,
                        self._audit.secrets.keyed_hash("tenant", collection).hex(),
                    )
                draft, reply = await self._workers.run(partial(finish, draft, written))
        _observe(draft, reply)
        return reply

    def _first_pass(self, asked: _Asked, collection: Collection) -> _Draft:
        request, policy = asked.request, collection.policy
        as_of = request.as_of or collection.today()
        search = Search(
            self._database,
            collection.load_embedder(self._embedders),
            Scope(collection, as_of, asked.reader, request.filter, request.version),
            asked.scrubbed.search_text,
            request.k,
            asked.stages,
        )

        def step() -> _Draft:
            first = search.first_pass(policy)
            return _Draft(asked, search, (first,), *search.decide(first, policy, request.expand))

        return self._replicas.run(search, step)

    def _admit(self, asked: _Asked, collection: Collection) -> None:
        """Raise `Refused`, and log that, if the policy turns the request down."""
        reader, scrubbed = asked.reader, asked.scrubbed
        try:
            if collection.policy.require_end_user and reader.user is None:
                raise Refused("the policy requires an end user: send on_behalf_of or their token")
            scrubbed.require_searchable()
        except Refused as refusal:
            self._audit.record(
                asked.caller,
                "refusal",
                {"cause": str(refusal), "reader": reader, "masked": scrubbed.entities},
                user=reader.user,
                query_hash=self._audit.secrets.keyed_hash("query", asked.request.query),
                collection=collection.id,
                policy=collection.policy.digest,
            )
            raise

    def _expand(self, draft: _Draft, written: Written) -> Reply:
        search, policy = draft.search, draft.search.scope.collection.policy
        if not written.usable:
            return self._record(draft, "fallback")
        try:
            vectors = search.embed_hypotheticals(written.usable, policy)
        except Unavailable:
            failed = replace(written.generation, failure="embedder_failed")
            draft.written = replace(written, generation=failed)
            return self._record(draft, "fallback")
        packed = map(pack_vector, vectors)
        draft.written = replace(
            written,
            hypotheticals=tuple(
                passage if passage.dropped else replace(passage, vector=next(packed))
                for passage in written.hypotheticals
            ),
        )
        run = partial(self._replicas.run, search)
        draft.passes += (run(lambda: search.second_pass(written.usable, vectors, policy)),)
        draft.results = run(lambda: search.results(draft.passes, policy))
        return self._record(draft, "expanded")

    def _record(self, draft: _Draft, route: Route) -> Reply:
        scope, floor = draft.search.scope, draft.asked.request.min_similarity
        collection = scope.collection
        results = [r for r in draft.results if floor is None or r.similarity >= floor]
        with metrics.APPEND_FAILURES.count_exceptions(), draft.asked.stages("append"):
            receipt = self._audit.record(
                draft.asked.caller,
                RETRIEVAL,
                _trace(draft),
                entry_id=draft.asked.trace_id,
                user=scope.reader.user,
                query_hash=self._audit.secrets.keyed_hash("query", draft.asked.request.query),
                collection=collection.id,
                revision=collection.revision,
                policy=collection.policy.digest,
                route=route,
                results=tuple((result.chunk_id, result.score) for result in results),
                served=digest_json(results),
            )
        return Reply(draft.asked.trace_id, collection.revision, route, receipt, results)


def _observe(draft: _Draft, reply: Reply) -> None:
    metrics.RETRIEVALS.labels(reply.route, draft.decision.reason).inc()
    if draft.asked.scrubbed.entities:
        metrics.MASKED.inc()
    if draft.written:
        metrics.GENERATED_TOKENS.inc(draft.written.generation.completion_tokens)
        if reply.route == "fallback":
            metrics.FALLBACKS.labels(draft.written.generation.failure).inc()
    for stage, milliseconds in draft.asked.stages.timings.items():
        metrics.STAGE_SECONDS.labels(stage).observe(milliseconds / 1000)
    log.info(
        "retrieval_completed",
        trace_id=str(reply.trace_id),
        collection_id=draft.search.scope.collection.id,
        route=reply.route,
        gate=draft.decision.reason,
        results=len(reply.results),
        stages_ms=draft.asked.stages.timings,
    )


def _trace(draft: _Draft) -> Trace:
    request, scrubbed, scope = draft.asked.request, draft.asked.scrubbed, draft.search.scope
    return Trace(
        interface=draft.asked.interface,
        reader=scope.reader,
        query=scrubbed.text,
        search_text=None if scrubbed.search_text == scrubbed.text else scrubbed.search_text,
        masked=scrubbed.entities,
        as_of=scope.as_of,
        version=scope.version,
        k=request.k,
        filter=scope.filter,
        min_similarity=request.min_similarity,
        expand=request.expand,
        embedder=scope.collection.embedder,
        chunk_count=scope.collection.chunk_count,
        term_count=scope.collection.term_count,
        ranking_version=RANKING_VERSION,
        passes=draft.passes,
        gate=draft.decision,
        generation=draft.written.generation if draft.written else None,
        hypotheticals=draft.written.hypotheticals if draft.written else (),
        similarities=tuple(result.similarity for result in draft.results),
        timings=dict(draft.asked.stages.timings),
    )
