"""One labelled query under many policies, through the same `Search` that serves requests."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from gateway.audit.log import new_entry_id
from gateway.core.database import Database
from gateway.core.telemetry import Stages
from gateway.inference.embedders import Embedder
from gateway.policy.schema import Expansion, Policy
from gateway.retrieval.dense import array_literal
from gateway.retrieval.expansion import texts_to_embed
from gateway.retrieval.fusion import Pass, rank
from gateway.retrieval.gate import Signals
from gateway.retrieval.scope import Scope
from gateway.retrieval.search import Search
from gateway.tuning.drafts import Draft, Drafts, draws, milliseconds_since
from gateway.tuning.metrics import NDCG_AT, Documents, score

_SEPARATOR = re.compile(r"\s*[;,|\n、；，]\s*")


class Outcome(msgspec.Struct, frozen=True):
    ndcg: float = 0
    recall: float = 0
    mrr: float = 0
    expanded: float = 0
    tokens: float = 0
    ms: float = 0


class Measured(msgspec.Struct, frozen=True):
    """One query under one policy: what the gate sees, and the outcome either way."""

    signals: Signals
    first: Outcome
    expanded: tuple[Outcome, ...]
    """One for each seed."""


class _Searched(msgspec.Struct, frozen=True):
    passes: tuple[Pass, ...]
    cost: Outcome


def refused(seeds: int) -> Measured:
    """A query that the policy turns down finds nothing, whatever the strategy."""
    return Measured(Signals(None, 0, False), Outcome(), (Outcome(),) * seeds)


def resolve_labels(
    database: Database, scope: Scope, labels: Mapping[str, int]
) -> tuple[dict[str, int], int]:
    """Grades by document id, and how many of the relevant documents are in scope.

    A label that is no document's id may be a list of them, as people type into one cell.
    """
    listed = {label: list(filter(None, _SEPARATOR.split(label))) for label in labels}
    tests, parameters = scope.sql()
    with database.connection() as connection:
        rows = connection.execute(
            f"""select name from documents d
            where collection_id = %(collection)s and name = any(%(names)s::text[])
                and exists (select from spans s where s.document_id = d.id and {tests})""",
            parameters | {"names": [*labels, *(id_ for ids in listed.values() for id_ in ids)]},
        )
        known = {name for (name,) in rows}
    grades = {
        id_: grade
        for label, grade in labels.items()
        for id_ in ([label] if label in known or known.isdisjoint(listed[label]) else listed[label])
    }
    return grades, sum(grade > 0 and id_ in known for id_, grade in grades.items())


class Bench:
    """Measures a run's policies, which differ from `base` only in fusion weight and expansion."""

    def __init__(
        self,
        database: Database,
        embedder: Embedder,
        base: Policy,
        policies: Sequence[Policy],
        k: int,
        seeds: int,
    ) -> None:
        self._database = database
        self._embedder = embedder
        self._base = base
        self._policies = policies
        self._k = k
        self._seeds = seeds
        self._depth = max(k, NDCG_AT)
        self._documents: dict[int, str] = {}

    def measure(
        self, scope: Scope, query: str, grades: Mapping[str, int], pool: list[Draft], kept: Drafts
    ) -> list[Measured]:
        """A result for each policy. Policies that search for the same thing share the search."""
        started = time.perf_counter()
        stages = Stages(new_entry_id())
        search = Search(self._database, self._embedder, scope, query, self._depth, stages)
        candidates = search.first_pass(self._base)
        first = _Searched((candidates,), Outcome(ms=milliseconds_since(started)))

        seconds: dict[tuple[Expansion, tuple[Draft, ...]], _Searched] = {}

        def expanded(policy: Policy) -> list[_Searched]:
            if policy.gate.expand == "never":
                return [first] * self._seeds
            searching = replace(policy.expansion, first_pass_weight=0)
            chosen = draws(pool, searching, self._base.expansion.max_tokens, self._seeds)
            for drafts in chosen:
                if (searching, drafts) not in seconds:
                    seconds[searching, drafts] = self._expand(search, first, drafts, policy, kept)
            return [seconds[searching, drafts] for drafts in chosen]

        searched = [expanded(policy) for policy in self._policies]
        self._name_documents(scope, (each.passes[-1] for each in (first, *seconds.values())))

        by_weight = {policy.ranking.dense_weight: policy for policy in self._policies}
        signals = {
            weight: search.decide(candidates, policy, "auto")[0].signals
            for weight, policy in by_weight.items()
        }
        firsts = {weight: self._ranking(first, policy) for weight, policy in by_weight.items()}
        rankings = [
            [self._ranking(each, policy) for each in seeds]
            for policy, seeds in zip(self._policies, searched, strict=True)
        ]
        scores = score([*firsts.values(), *(r for row in rankings for r in row)], grades, self._k)

        def outcome(found: _Searched, ranking: Documents) -> Outcome:
            return Outcome(*scores[ranking], found.cost.expanded, found.cost.tokens, found.cost.ms)

        return [
            Measured(
                signals[policy.ranking.dense_weight],
                outcome(first, firsts[policy.ranking.dense_weight]),
                tuple(map(outcome, seeds, ranked)),
            )
            for policy, seeds, ranked in zip(self._policies, searched, rankings, strict=True)
        ]

    def _expand(
        self,
        search: Search,
        first: _Searched,
        drafts: Sequence[Draft],
        policy: Policy,
        kept: Drafts,
    ) -> _Searched:
        """With no usable passage, the first pass stands, as it does in a retrieval."""
        passes, ms = first.passes, first.cost.ms + max(draft.ms for draft in drafts)
        if usable := [draft.text for draft in drafts if draft.text]:
            texts = texts_to_embed(search.query, usable, policy.expansion)
            vectors, embedding_ms = kept.embed(self._embedder, texts, policy.expansion.encode_as)
            started = time.perf_counter()
            passes += (search.second_pass(usable, vectors, policy),)
            ms += embedding_ms + milliseconds_since(started)
        tokens = sum(draft.tokens for draft in drafts)
        return _Searched(passes, Outcome(expanded=1, tokens=tokens, ms=ms))

    def _ranking(self, searched: _Searched, policy: Policy) -> Documents:
        """A document stands where its best chunk does."""
        ranked = (self._documents.get(chunk_id) for chunk_id, _ in rank(searched.passes, policy))
        return tuple(dict.fromkeys(filter(None, ranked)))[: self._depth]

    def _name_documents(self, scope: Scope, passes: Iterable[Pass]) -> None:
        unnamed = {id_ for each in passes for id_ in each.chunk_ids if id_ not in self._documents}
        with self._database.connection() as connection:
            rows = connection.execute(
                """select c.id, d.name from chunks c
                join versions v on v.id = c.version_id join documents d on d.id = v.document_id
                where c.collection_id = %s and c.id = any(%s::int[])""",
                [scope.collection.id, array_literal(unnamed)],
            )
            self._documents.update(rows.fetchall())
