"""Comparing strategies and tuning on labelled queries, and the reports that the log keeps."""

import asyncio
from collections.abc import AsyncIterator, Callable
from datetime import UTC, date, datetime
from typing import Annotated
from uuid import UUID

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from gateway.access.callers import Caller, EndUser, Reader
from gateway.audit.log import AuditLog, new_entry_id
from gateway.core.decoding import Label
from gateway.core.errors import InvalidInput, NotFound
from gateway.core.jobs import Job
from gateway.core.settings import Settings
from gateway.corpus.collections import Collection, open_collection
from gateway.inference.embedders import Embedders
from gateway.policy.files import parse_policy, policy_yaml
from gateway.policy.schema import Policy, Share
from gateway.privacy.scrubber import Scrubber
from gateway.retrieval.hypotheticals import Writer
from gateway.retrieval.scope import Scope
from gateway.tuning import sweep
from gateway.tuning.comparison import Trial, compare
from gateway.tuning.drafts import runs_user
from gateway.tuning.feedback import labelled_queries
from gateway.tuning.labels import MAX_QUERIES, LabelledQuery
from gateway.tuning.metrics import NDCG_AT
from gateway.tuning.reports import Event, Findings, Kind, Listed, Report
from gateway.tuning.runs import Case, Plan, Run, fit_to_recorded
from gateway.tuning.strategies import BASELINE, STRATEGIES, Strategy, apply_strategy
from gateway.tuning.whatif import threshold_for_rate

STARTED = "evaluation.started"
REPORTED = "evaluation.reported"
CALIBRATED = "evaluation.calibrated"
LISTED = 50


class Study(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    queries: Annotated[list[LabelledQuery], Meta(max_length=MAX_QUERIES)] | None = None
    """If left out, the queries that apps gave feedback on."""
    dataset: Label = "feedback"
    """A name for the report."""
    policy: str | None = None
    """A policy file to vary in place of the active one. Scrubbing stays the collection's."""
    as_of: date | None = None
    on_behalf_of: EndUser | None = None
    fresh: bool = False
    """Write passages again, although earlier runs left some."""


class Comparison(Study, frozen=True):
    arms: Annotated[tuple[Strategy, ...], Meta(max_length=len(STRATEGIES))] = ()
    """If left out, all. The first pass, `hybrid`, is always measured."""
    seeds: Annotated[int, Meta(ge=1, le=10)] = 3
    k: Annotated[int, Meta(ge=1, le=100)] = NDCG_AT
    """For recall."""


class Sweep(Study, frozen=True):
    budget: sweep.Budget = sweep.Budget()


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    expanded: Share


class Calibrated(msgspec.Struct, frozen=True):
    policy: str
    """The policy file to apply."""
    traces: int
    expanded: float
    tokens: float


class _Stored(msgspec.Struct, frozen=True):
    reader: Reader
    report: Report


class _Payload(msgspec.Struct, frozen=True):
    record: _Stored


class Evaluations:
    def __init__(
        self, log: AuditLog, embedders: Embedders, scrubber: Scrubber, writer: Writer
    ) -> None:
        self.jobs: list[Job] = []
        self._log = log
        self._embedders = embedders
        self._scrubber = scrubber
        self._writer = writer
        # All runs together take one thread and one of the generator's slots, and leave the rest
        # to retrievals.
        self._turn = asyncio.Lock()

    def compare(
        self, caller: Caller, name: str, study: Comparison, settings: Settings
    ) -> AsyncIterator[Event]:
        """Check and log the request, which blocks. The work is done as the events are read."""
        scope, cases, base = self._open(caller, name, study, least=2)
        spec = scope.collection.embedder.spec
        # Without prefixes, a text has one vector whichever side it is encoded as.
        same = {"hyde-mean-as-query"} if spec.query_prefix == spec.document_prefix else set()
        arms = study.arms or tuple(arm for arm in STRATEGIES if arm not in same)
        policies = {arm: apply_strategy(arm, base) for arm in (BASELINE, *arms)}
        sizes = [p.expansion.n for p in policies.values() if p.gate.expand != "never"]
        passages, generator = study.seeds * max(sizes, default=0), _generator(cases, settings)
        plan = Plan(
            base, list(policies.values()), study.k, study.seeds, passages, generator, study.fresh
        )

        def conclude(trials: list[Trial]) -> Findings:
            return compare(dict(zip(policies, trials, strict=True)))

        return self._start(caller, "comparison", study, scope, cases, plan, conclude)

    def tune(
        self, caller: Caller, name: str, study: Sweep, settings: Settings
    ) -> AsyncIterator[Event]:
        """As `compare`, but the report holds a policy."""
        scope, cases, base = self._open(caller, name, study, least=sweep.MIN_QUERIES)
        passages = max(len(case.labelled.passages) for case in cases) or max(
            sweep.MOST_PASSAGES if base.expansion.temperature else 1, base.expansion.n
        )
        policies = sweep.grid(base, passages)
        plan = Plan(base, policies, NDCG_AT, 1, passages, _generator(cases, settings), study.fresh)

        def conclude(trials: list[Trial]) -> Findings:
            return sweep.tune(base, trials, study.budget)

        return self._start(caller, "tuning", study, scope, cases, plan, conclude)

    def calibrate(self, caller: Caller, name: str, target: Target) -> Calibrated:
        """With no labels: the threshold at which logged traffic would meet the target."""
        collection = self._collection(caller, name)
        found = threshold_for_rate(self._log.database, collection, target.expanded)
        result = Calibrated(
            policy_yaml(found.policy), found.traces, found.share_expanded, found.tokens_per_query
        )
        self._log.record(caller, CALIBRATED, result, collection=collection.id)
        return result

    def get(self, caller: Caller, name: str, id_: UUID) -> Report:
        for report in self._reports(caller, name, id_):
            return report
        raise NotFound("the collection has no report with that id that this key may read")

    def _reports(self, caller: Caller, name: str, id_: UUID | None = None) -> list[Report]:
        """Scores show what was found, so a report is for those who may see all that it searched."""
        collection, own = self._collection(caller, name), caller.reader()
        with self._log.database.connection() as connection:
            rows = connection.execute(
                f"""select p.body from entries e join payloads p on p.entry_id = e.id
                where e.kind = '{REPORTED}' and e.collection_id = %s
                    and e.id = coalesce(%s::uuid, e.id)
                order by e.id desc limit {LISTED}""",
                [collection.id, id_],
                binary=True,
            ).fetchall()
        stored = (msgspec.json.decode(body, type=_Payload).record for (body,) in rows)
        return [
            each.report
            for each in stored
            if own.all_documents
            or (
                not each.reader.all_documents
                and (caller.assert_users or set(each.reader.groups) <= set(own.groups))
            )
        ]

    def _collection(self, caller: Caller, name: str) -> Collection:
        with self._log.database.connection() as connection:
            return open_collection(connection, caller, name)

    def _open(
        self, caller: Caller, name: str, study: Study, least: int
    ) -> tuple[Scope, list[Case], Policy]:
        reader = caller.reader(study.on_behalf_of)
        collection = self._collection(caller, name)
        scope = Scope(collection, study.as_of or collection.today(), reader)
        if study.queries is None:
            given = self._feedback(scope, study.as_of)
        else:
            given = [Case(query, scope) for query in study.queries]
        cases = [case for case in given if any(case.labelled.relevant.values())]
        if len(cases) < least:
            raise InvalidInput(
                f"{len(cases)} queries have a relevant document, and this takes at least {least}; "
                "about 100 are needed to tell a gain from noise"
            )
        base = active = collection.policy
        if study.policy is not None:
            base = replace(parse_policy(study.policy, active), scrubbing=active.scrubbing)
        if any(case.labelled.passages for case in cases):
            base = fit_to_recorded(base, cases)
        return scope, cases, base

    def _feedback(self, scope: Scope, as_of: date | None) -> list[Case]:
        """Each is searched with its trace's date and filter, but with the caller's groups."""
        return [
            Case(
                LabelledQuery(str(each.trace_id), each.search_text, each.relevance),
                replace(each.scope, reader=scope.reader, as_of=as_of or each.scope.as_of),
                each.trace_id,
            )
            for each in labelled_queries(self._log.database, scope.collection)
        ]

    def _start(
        self,
        caller: Caller,
        kind: Kind,
        study: Study,
        scope: Scope,
        cases: list[Case],
        plan: Plan,
        conclude: Callable[[list[Trial]], Findings],
    ) -> AsyncIterator[Event]:
        collection, log = scope.collection, self._log
        embedder = collection.load_embedder(self._embedders)
        run = Run(log, self._scrubber, self._writer, embedder, caller, cases, plan)

        def record(entry_kind: str, content: object, entry_id: UUID) -> None:
            log.record(
                caller,
                entry_kind,
                content,
                entry_id=entry_id,
                user=scope.reader.user or runs_user(collection),
                collection=collection.id,
                revision=collection.revision,
            )

        def finish() -> Report:
            notes = run.notes()
            if skipped := len(study.queries or cases) - len(cases):
                notes.append(f"{skipped} queries have no relevant document and were left out.")
            report = Report(
                id=new_entry_id(),
                time=datetime.now(UTC),
                kind=kind,
                collection=collection.name,
                revision=collection.revision,
                policy=policy_yaml(plan.base),
                dataset=study.dataset,
                generator=", ".join(sorted(run.models)) or None,
                k=plan.k,
                query_ids=[case.labelled.id for case in cases],
                notes=notes,
                **asdict(conclude(run.trials())),
            )
            record(REPORTED, _Stored(scope.reader, report), report.id)
            return report

        async def events() -> AsyncIterator[Event]:
            for done in range(len(cases)):
                yield Event(done, len(cases))
                async with self._turn:
                    await run.measure_next()
            yield Event(len(cases), len(cases), await asyncio.to_thread(finish))

        started = {"kind": kind, "dataset": study.dataset, "queries": len(cases)}
        record(STARTED, started | {"reader": scope.reader}, new_entry_id())
        return events()

    def list(self, caller: Caller, name: str) -> list[Listed]:
        """The newest reports, newest first."""
        return [
            Listed(r.id, r.time, r.kind, r.dataset, len(r.query_ids), r.verdict)
            for r in self._reports(caller, name)
        ]


def _generator(cases: list[Case], settings: Settings) -> str | None:
    if cases[0].labelled.passages:
        return None
    return f"{settings.generator_model or settings.generator_url} {settings.generator_digest}"
