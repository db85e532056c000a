"""One run: its queries are scrubbed, given passages and measured, one after another."""

import asyncio
import math
from collections import Counter
from collections.abc import Sequence
from uuid import UUID

import msgspec
from msgspec.structs import replace

from gateway.access.callers import Caller
from gateway.audit.log import AuditLog
from gateway.core.errors import InvalidInput, Refused
from gateway.inference.embedders import Embedder
from gateway.policy.schema import MAX_TOKENS, Policy
from gateway.privacy.scrubber import Scrubbed, Scrubber
from gateway.retrieval.hypotheticals import Writer
from gateway.retrieval.scope import Scope
from gateway.tuning.comparison import Trial
from gateway.tuning.drafts import Draft, Drafts, estimate_tokens, find_kept
from gateway.tuning.labels import LabelledQuery
from gateway.tuning.measuring import Bench, Measured, refused, resolve_labels

_CAP_STEP = 16


class Case(msgspec.Struct, frozen=True):
    labelled: LabelledQuery
    scope: Scope
    trace_id: UUID | None = None
    """For a query from feedback: the trace with which all that is kept for it is erased."""


class Plan(msgspec.Struct, frozen=True):
    base: Policy
    policies: Sequence[Policy]
    k: int
    seeds: int
    passages: int
    """How many each query needs."""
    generator: str | None
    """Tells one generator's passages from another's; None if the passages are supplied."""
    fresh: bool


def fit_to_recorded(policy: Policy, cases: Sequence[Case]) -> Policy:
    """Supplied passages are taken whole, so the policy gets the N and cap that describe them."""
    recorded = [case.labelled.passages for case in cases]
    if not all(recorded):
        raise InvalidInput("supply passages for every query, or for none")
    longest = max(estimate_tokens(text) for passages in recorded for text in passages)
    cap = min(MAX_TOKENS, _CAP_STEP * max(1, math.ceil(longest / _CAP_STEP)))
    n = min(policy.expansion.n, max(map(len, recorded)))
    return replace(policy, expansion=replace(policy.expansion, n=n, max_tokens=cap))


class Run:
    """Making one checks its labels against the scope, so it blocks."""

    def __init__(
        self,
        log: AuditLog,
        scrubber: Scrubber,
        writer: Writer,
        embedder: Embedder,
        caller: Caller,
        cases: Sequence[Case],
        plan: Plan,
    ) -> None:
        self._cases = cases
        self._plan = plan
        self.models: set[str] = set()
        self._log = log
        self._scrubber = scrubber
        self._writer = writer
        self._caller = caller
        self._bench = Bench(log.database, embedder, plan.base, plan.policies, plan.k, plan.seeds)
        self._measured: list[list[Measured]] = []
        self._counts: Counter[str] = Counter()

        self._grades = []
        for case in cases:
            grades, found = resolve_labels(log.database, case.scope, case.labelled.relevant)
            self._grades.append(grades)
            self._counts.update(found=found, relevant=sum(map(bool, grades.values())))
        if not self._counts["found"]:
            raise InvalidInput(
                "none of the relevant documents is in force in this collection for this reader; "
                "labels must use the ids that the documents were loaded with"
            )
        queries = [] if plan.fresh else [case.labelled.query for case in cases]
        self._kept = find_kept(log, cases[0].scope.collection, queries)

    async def measure_next(self) -> None:
        case, plan = self._cases[len(self._measured)], self._plan
        query_hash = self._log.secrets.keyed_hash("query", case.labelled.query)
        try:
            scrubbed, drafts = await asyncio.to_thread(self._prepare, case, query_hash)
        except Refused:
            self._counts["refused"] += 1
            self._measured.append([refused(plan.seeds)] * len(plan.policies))
            return
        try:
            pool = await self._passages(case, scrubbed, drafts)
            self._measured.append(
                await asyncio.to_thread(
                    self._bench.measure,
                    case.scope,
                    scrubbed.search_text,
                    self._grades[len(self._measured)],
                    pool,
                    drafts,
                )
            )
        finally:
            await asyncio.to_thread(drafts.save, self._caller, query_hash, case.trace_id)
        self.models.update(draft.model for draft in pool if draft.model)
        self._counts.update(passages=len(pool), unusable=sum(not draft.text for draft in pool))

    def trials(self) -> list[Trial]:
        return list(map(Trial, self._plan.policies, zip(*self._measured, strict=True)))

    def notes(self) -> list[str]:
        counts, notes = self._counts, []
        if missing := counts["relevant"] - counts["found"]:
            notes.append(
                f"{missing} of {counts['relevant']} relevant documents are not in force in the "
                "collection for this reader, and count as missed."
            )
        if counts["refused"]:
            notes.append(f"The policy refuses {counts['refused']} queries, which score 0.")
        if counts["unusable"]:
            notes.append(f"{counts['unusable']} of {counts['passages']} passages were unusable.")
        if counts["passages"] and self._plan.generator is None:
            notes.append(
                "The passages were supplied: their tokens are estimated, the policy's cap was set "
                "to admit them, and times leave out generation."
            )
        return notes

    def _prepare(self, case: Case, query_hash: bytes) -> tuple[Scrubbed, Drafts]:
        scrubbed = self._scrubber.scrub(case.labelled.query, self._plan.base.scrubbing)
        scrubbed.require_searchable()
        entries = self._kept.get(query_hash, [])
        return scrubbed, Drafts(self._log, self._writer, case.scope.collection, entries)

    async def _passages(self, case: Case, scrubbed: Scrubbed, drafts: Drafts) -> list[Draft]:
        plan = self._plan
        if not plan.passages:
            return []
        if plan.generator is None:
            return await asyncio.to_thread(drafts.supplied, case.labelled.passages, plan.base)
        query = scrubbed.prompt_text
        return await drafts.generated(query, plan.base, plan.passages, plan.generator)
