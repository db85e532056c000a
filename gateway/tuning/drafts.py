"""The passages of a run: written or supplied once, scrubbed, and kept in the log for later runs.

They and their vectors are kept nowhere but in payloads, so an erasure takes them like any trace.
"""

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from uuid import UUID

import msgspec
import numpy as np
import regex
from msgspec.structs import replace

from gateway.access.callers import Caller
from gateway.audit.log import AuditLog
from gateway.core.errors import NotFound, Unavailable
from gateway.corpus.collections import Collection
from gateway.inference.embedders import Embedder, Side
from gateway.inference.passages import read_passage
from gateway.policy.schema import MAX_TOKENS, Expansion, Policy
from gateway.proofs.entries import digest_json
from gateway.retrieval.dense import Vector
from gateway.retrieval.expansion import write_prompt
from gateway.retrieval.hypotheticals import Writer
from gateway.retrieval.trace import Hypothetical
from gateway.tuning.derived import read_served, record_about

PASSAGES = "evaluation.passages"

# Quality is measured without the policy's deadline; the report shows the time beside it.
_DEADLINE = 120
_PAUSES = (0, 0.5, 2)
_CHARACTERS_PER_TOKEN = 5
_UNSPACED_PER_TOKEN = 1.5
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")


class Draft(msgspec.Struct, frozen=True):
    """A scrubbed passage as it is searched, empty if it was unusable, and what it cost."""

    text: str
    tokens: float
    ms: float = 0
    model: str | None = None

    def within(self, cap: int) -> "Draft":
        """About what a generator would have written under a lower cap."""
        if self.tokens <= cap:
            return self
        share = cap / self.tokens
        cut = read_passage(self.text[: round(len(self.text) * share)], "length", cap)
        return Draft(cut.text, cap, self.ms * share, self.model)


class Embedded(msgspec.Struct, frozen=True, array_like=True):
    vector: bytes
    ms: float


class Kept(msgspec.Struct):
    """What is held for one query, and a payload's record. Keys digest all that shaped a value."""

    drafts: dict[str, list[Draft]] = {}
    vectors: dict[str, Embedded] = {}


class _Payload(msgspec.Struct, frozen=True):
    record: Kept


def estimate_tokens(text: str) -> float:
    """The gateway doesn't have the generator's tokenizer."""
    unspaced = len(_UNSPACED.findall(text))
    return unspaced / _UNSPACED_PER_TOKEN + (len(text) - unspaced) / _CHARACTERS_PER_TOKEN


def runs_user(collection: Collection) -> str:
    """The end user that runs are logged under, so that an erasure can name them."""
    return f"evaluation:{collection.name}"


def find_kept(
    log: AuditLog, collection: Collection, queries: Iterable[str]
) -> dict[bytes, list[UUID]]:
    """By the hash of each query, the entries that hold passages for it, oldest first."""
    with log.database.connection() as connection:
        rows = connection.execute(
            f"""select p.query_hash, array_agg(e.id order by e.id)
            from entries e join payloads p on p.entry_id = e.id
            where e.kind = '{PASSAGES}' and e.collection_id = %s and p.query_hash = any(%s::bytea[])
            group by 1""",
            [collection.id, [log.secrets.keyed_hash("query", query) for query in queries]],
        )
        return dict(rows.fetchall())


class Drafts:
    """One query's passages and their vectors. What is new is held until `save`."""

    def __init__(
        self, log: AuditLog, writer: Writer, collection: Collection, entries: Sequence[UUID]
    ) -> None:
        self._log = log
        self._writer = writer
        self._collection = collection
        self._kept, self._new = Kept(), Kept()
        self._embedder_digest = digest_json(collection.embedder)
        with log.database.connection() as connection:
            rows = connection.execute(
                "select body from payloads where entry_id = any(%s::uuid[]) order by entry_id",
                [list(entries)],
                binary=True,
            ).fetchall()
        for (body,) in rows:
            record = msgspec.json.decode(body, type=_Payload).record
            self._kept.drafts |= record.drafts
            self._kept.vectors |= record.vectors

    def supplied(self, passages: Sequence[str], policy: Policy) -> list[Draft]:
        source = digest_json([passages, policy.scrubbing])
        key = self._log.secrets.keyed_hash("passages", source).hex()
        if key not in self._kept.drafts:
            read = [read_passage(text, "stop", MAX_TOKENS) for text in passages]
            texts = _searched(self._writer.scrub(read, policy))
            tokens = map(estimate_tokens, passages)
            self._kept.drafts[key] = self._new.drafts[key] = list(map(Draft, texts, tokens))
        return self._kept.drafts[key]

    async def generated(
        self, query: str, policy: Policy, count: int, generator: str
    ) -> list[Draft]:
        """At least `count` passages, asked for in calls of the policy's own size."""
        expansion = policy.expansion
        drafts: list[Draft] = []
        # At temperature 0, every further passage would be the same.
        for start in range(0, count if expansion.temperature else 1, expansion.n):
            # Passage i of a call is sampled with seed + i, so calls must not overlap.
            call = replace(expansion, seed=start, deadline=_DEADLINE)
            sampling = [call.n, call.max_tokens, call.temperature, call.seed]
            key = digest_json([write_prompt(query, call), sampling, generator, policy.scrubbing])
            if key not in self._kept.drafts:
                written = await self._write(query, replace(policy, expansion=call))
                self._kept.drafts[key] = self._new.drafts[key] = written
            drafts += self._kept.drafts[key]
        return drafts

    def embed(self, embedder: Embedder, texts: Sequence[str], side: Side) -> tuple[Vector, float]:
        """The texts' vectors, and the milliseconds that they took when they were made."""
        spec = embedder.identity.spec
        prefix = spec.query_prefix if side == "query" else spec.document_prefix
        found = []
        for text in texts:
            key = digest_json([self._embedder_digest, prefix, text])
            if key not in self._kept.vectors:
                started = time.perf_counter()
                vector = embedder.embed([text], side).astype("<f4").tobytes()
                made = Embedded(vector, milliseconds_since(started))
                self._kept.vectors[key] = self._new.vectors[key] = made
            found.append(self._kept.vectors[key])
        vectors = np.array([np.frombuffer(each.vector, "<f4") for each in found])
        return vectors, sum(each.ms for each in found)

    def save(self, caller: Caller, query_hash: bytes, trace_id: UUID | None) -> None:
        log, new = self._log, self._new
        if not (new.drafts or new.vectors):
            return
        if trace_id is None:
            fields = {"user": runs_user(self._collection), "collection": self._collection.id}
            log.record(caller, PASSAGES, new, query_hash=query_hash, **fields)
            return
        with log.database.connection() as connection:
            traces = read_served(connection, [trace_id])
        # Nothing is kept for a trace that was erased while the run went on.
        with suppress(NotFound):
            for served in traces.values():
                record_about(log, caller, PASSAGES, new, served, query_hash=query_hash)

    async def _write(self, query: str, policy: Policy) -> list[Draft]:
        tenant = self._log.secrets.keyed_hash("tenant", self._collection.name).hex()
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            started = time.perf_counter()
            written = await self._writer.write(query, policy, tenant)
            generation = written.generation
            if generation.failure in (None, "unusable"):
                texts = _searched(written.hypotheticals)
                sizes = [estimate_tokens(passage.text) or 1 for passage in written.hypotheticals]
                scale = generation.completion_tokens / sum(sizes) or 1
                ms = milliseconds_since(started)
                return [
                    Draft(text, size * scale, ms, generation.model)
                    for text, size in zip(texts, sizes, strict=True)
                ]
        raise Unavailable(
            f"the generator failed ({generation.failure}); run this again once it works, and the "
            "passages written so far are reused"
        )


def draws(
    drafts: Sequence[Draft], expansion: Expansion, written_under: int, seeds: int
) -> list[tuple[Draft, ...]]:
    """Each seed's passages: its own where there are enough, and otherwise a rotation."""
    n = min(expansion.n, len(drafts))
    if expansion.max_tokens < written_under:
        drafts = [draft.within(expansion.max_tokens) for draft in drafts]
    step = n if n * seeds <= len(drafts) else 1
    places = (sorted((seed * step + i) % len(drafts) for i in range(n)) for seed in range(seeds))
    return [tuple(drafts[place] for place in chosen) for chosen in places]


def milliseconds_since(started: float) -> float:
    return (time.perf_counter() - started) * 1000


def _searched(hypotheticals: Sequence[Hypothetical]) -> list[str]:
    if any(passage.dropped == "scrubber_failed" for passage in hypotheticals):
        raise Unavailable("a passage could not be scrubbed; run this again to resume")
    return ["" if passage.dropped else passage.searched for passage in hypotheticals]
