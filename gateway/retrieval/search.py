"""The passes of one search. Serving, evaluation and comparison all search through this."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gateway.core.database import Database
from gateway.core.telemetry import Stages
from gateway.corpus.postings import Postings, read_postings
from gateway.corpus.terms import analyse
from gateway.inference.embedders import Embedder
from gateway.policy.schema import Expand, Policy
from gateway.retrieval import dense, gate, lexical, memory
from gateway.retrieval.expansion import expanded_terms, mean_vector, texts_to_embed
from gateway.retrieval.fusion import Pass, rank
from gateway.retrieval.results import Result, read_results
from gateway.retrieval.scope import Scope

# From this many chunks, each leg takes long enough to be worth running beside the other.
SIDE_BY_SIDE_FROM = 100_000
_dense_legs = ThreadPoolExecutor(thread_name_prefix="dense")


class Search:
    """Searches one scope for one scrubbed query. It writes nothing, and its calls block."""

    def __init__(
        self,
        database: Database,
        embedder: Embedder,
        scope: Scope,
        query: str,
        k: int,
        stages: Stages,
    ) -> None:
        self.scope = scope
        self.query = query
        self.k = k
        self.database = database
        self._embedder = embedder
        self._stages = stages
        self._terms = Counter(analyse(query, scope.collection.language))
        self._postings: dict[str, Postings] = {}
        self._looked_up: set[str] = set()
        with stages("embed"):
            self.vector: dense.Vector = embedder.embed([query], "query")[0]

    def first_pass(self, policy: Policy) -> Pass:
        with self._stages("first_pass"):
            return self._pass(self.vector, self._terms, policy)

    def decide(
        self, first: Pass, policy: Policy, expand: Expand
    ) -> tuple[gate.Decision, list[Result]]:
        """The gate's decision on a first pass, and that pass's results."""
        results = self.results([first], policy, max(self.k, gate.HIT_WITHIN))
        with self._stages("gate"):
            signals = gate.read_signals(self.query, first.dense, leading_texts(results))
            return gate.decide(signals, policy.gate, expand), results[: self.k]

    def embed_hypotheticals(self, hypotheticals: Sequence[str], policy: Policy) -> dense.Vector:
        with self._stages("embed_hypotheticals"):
            texts = texts_to_embed(self.query, hypotheticals, policy.expansion)
            return self._embedder.embed(texts, policy.expansion.encode_as)

    def second_pass(
        self, hypotheticals: Sequence[str], vectors: dense.Vector, policy: Policy
    ) -> Pass:
        """`vectors` are what `embed_hypotheticals` gave for these texts."""
        collection = self.scope.collection
        with self._stages("second_pass"):
            counts = Counter(
                t for text in hypotheticals for t in analyse(text, collection.language)
            )
            idf = {
                term: lexical.idf(len(records), collection.chunk_count)
                for term, records in self._read_postings(counts).items()
            }
            return self._pass(
                mean_vector(self.vector, vectors, policy.expansion.query_share),
                expanded_terms(self._terms, counts, idf, policy.expansion),
                policy,
            )

    def results(self, passes: Sequence[Pass], policy: Policy, k: int | None = None) -> list[Result]:
        with self._stages("results"), self.database.connection() as connection:
            return read_results(
                connection, self.scope, self.vector, rank(passes, policy)[: k or self.k]
            )

    def _pass(self, vector: dense.Vector, weights: Mapping[str, float], policy: Policy) -> Pass:
        depth = max(policy.ranking.depth, self.k)
        nearest = partial(self._nearest, vector, depth)
        large = self.scope.collection.chunk_count >= SIDE_BY_SIDE_FROM
        dense_leg = _dense_legs.submit(nearest).result if large else nearest
        postings = self._read_postings(weights)
        terms = lexical.known_terms(weights, postings)
        scores = lexical.bm25(terms, postings, self.scope.collection, policy.ranking)
        with self.database.connection() as connection:
            lexical_leg = lexical.best(connection, self.scope, scores, vector, depth)
        cosines = dense_leg() | lexical_leg
        return Pass(
            vector=dense.pack_vector(vector),
            terms=terms,
            chunk_ids=tuple(cosines),
            dense=tuple(cosines.values()),
            lexical=tuple(scores[list(cosines)].astype(float).round(4).tolist()),
        )

    def _nearest(self, vector: dense.Vector, depth: int) -> dense.Scores:
        with self.database.connection() as connection:
            return dense.nearest(connection, self.scope, vector, depth)

    def _read_postings(self, terms: Mapping[str, float]) -> dict[str, Postings]:
        collection, unread = self.scope.collection, set()
        for term in terms.keys() - self._looked_up:
            if (records := memory.recall(collection, term)) is None:
                unread.add(term)
            else:
                self._postings[term] = records
        if unread:
            with self.database.connection() as connection:
                found = read_postings(connection, collection.id, unread, collection.chunk_count)
            for term, records in found.items():
                memory.keep(collection, term, records)
            self._postings |= found
        self._looked_up |= terms.keys()
        return self._postings


def leading_texts(results: Sequence[Result]) -> list[str]:
    """Where the gate looks for a query's identifiers."""
    return [
        f"{result.title or ''}\n{result.section or ''}\n{result.text}"
        for result in results[: gate.HIT_WITHIN]
    ]
