"""Why a trace did or didn't return a document, version by version."""

from collections.abc import Collection
from datetime import UTC, date, datetime
from uuid import UUID

import msgspec

from gateway.core.database import Connection
from gateway.core.decoding import Label
from gateway.core.errors import NotFound
from gateway.evidence.auditor import Auditor
from gateway.evidence.exclusions import Standing, read_standings
from gateway.evidence.passages import readable_document
from gateway.evidence.rescoring import depth_of, rescore
from gateway.evidence.search import DocumentId
from gateway.retrieval import dense
from gateway.retrieval.fusion import rank
from gateway.retrieval.scope import Scope
from gateway.retrieval.trace import Trace

NEAREST_COUNTED = 1000

_EXCLUDED = {
    "not_yet_loaded": "It was not loaded until revision {loaded_in}{when}; the search knew "
    "revision {revision}.",
    "corrected": "A correction with the same effective date had replaced it.",
    "withdrawn": "It had been withdrawn.",
    "not_yet_in_force": "Its first day in force is {start}; the search was as of {as_of}.",
    "superseded": "The next version superseded it on {end}; the search was as of {as_of}.",
    "expired": "It was no longer in force from {end}; the search was as of {as_of}.",
    "other_version": "The request named another version.",
    "no_access": "The reader was in none of the document's groups.",
    "filtered": "Its metadata did not pass the request's filter.",
}


class Question(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    document_id: DocumentId
    version: Label | None = None


class Placing(msgspec.Struct, frozen=True):
    """Where one pass put the version's best chunk."""

    chunk_id: int
    rank: int | None
    """In the fused order; None if it was no candidate."""
    cosine_rank: int | None
    """Among all in scope, by an exact search; None beyond the nearest 1,000."""
    dense: float
    lexical: float


class Fate(msgspec.Struct, frozen=True):
    version: str
    effective_from: date
    effective_to: date | None
    loaded_in: int
    loaded_at: datetime | None
    reason: str
    """`docs/auditing.md` lists them."""
    explanation: str
    """It also gives any further reasons."""
    passes: list[Placing] = []
    moved: int | None = None
    """Places gained from the first pass to the second, if it was a candidate of both."""


class Explanation(msgspec.Struct, frozen=True):
    trace_id: UUID
    document_id: str
    returned: bool
    versions: list[Fate]


def explain(auditor: Auditor, trace_id: UUID, question: Question) -> Explanation:
    with auditor.examining([trace_id]) as (connection, (found,)):
        _, trace, scope = found.require_search()
        document = readable_document(
            connection, auditor.reader, scope.collection.id, question.document_id
        )
        chunks: dict[int, list[int]] = dict(
            connection.execute(
                """select id, array(select id from chunks where version_id = v.id) from versions v
                where document_id = %s and label = coalesce(%s, label)""",
                [document, question.version],
            ).fetchall()
        )
        if not chunks:
            raise NotFound("the document has no version of that name")
        fates = [
            _excluded(standing, scope)
            if standing.reasons
            else _ranked(connection, standing, trace, scope, chunks[id_], found.results)
            for id_, standing in read_standings(connection, scope, chunks).items()
        ]
    auditor.note("trace.explained", found, document=document)
    returned = any(fate.reason == "returned" for fate in fates)
    return Explanation(trace_id, question.document_id, returned, fates)


def _excluded(standing: Standing, scope: Scope) -> Fate:
    loaded = standing.loaded_at
    text = " ".join(_EXCLUDED[reason] for reason in standing.reasons).format(
        loaded_in=standing.loaded_in,
        when=f", on {loaded.astimezone(UTC):%Y-%m-%d at %H:%M} UTC" if loaded else "",
        revision=scope.collection.revision,
        start=standing.effective_from,
        end=standing.effective_to,
        as_of=scope.as_of,
    )
    return _fate(standing, standing.reasons[0], text, [])


def _place(connection: Connection, scope: Scope, trace: Trace, chunks: list[int]) -> list[Placing]:
    placings = []
    for number, searched in enumerate(trace.passes, start=1):
        vector = dense.unpack_vector(searched.vector)
        fused = rank(trace.passes[:number], scope.collection.policy)
        ranks = {id_: place for place, (id_, _) in enumerate(fused, start=1)}
        nearest = list(dense.exact(connection, scope, vector, NEAREST_COUNTED))
        cosines = dense.cosines(connection, scope, vector, chunks)
        best = min((ranks.get(id_, len(ranks) + 1), -cosines[id_], id_) for id_ in cosines)[2]
        exact = nearest.index(best) + 1 if best in nearest else None
        scores = rescore(connection, scope, searched, [best])[best]
        placings.append(Placing(best, ranks.get(best), exact, *scores))
    return placings


def _ranked(
    connection: Connection,
    standing: Standing,
    trace: Trace,
    scope: Scope,
    chunks: list[int],
    served: Collection[int],
) -> Fate:
    returned = [chunk_id for chunk_id in chunks if chunk_id in served]
    passes = _place(connection, scope, trace, returned or chunks)
    last, depth = passes[-1], depth_of(scope, trace.k)
    if returned:
        reason, text = "returned", f"It {_position(last)} and was returned."
    elif last.rank and last.rank <= trace.k:
        reason = "below_min_similarity"
        text = f"It {_position(last)}, but its similarity was below {trace.min_similarity}."
    elif last.rank:
        reason, text = "outranked", f"It {_position(last)}; the request asked for {trace.k}."
    elif last.cosine_rank and last.cosine_rank <= depth:
        reason = "missed_by_index"
        text = f"The vector index missed it: it {_position(last)}, and {depth} are taken."
    else:
        reason, text = "too_distant", f"It {_position(last)}; each leg takes the best {depth}."
    if len(passes) > 1:
        text += f" Before the hypotheticals it {_position(passes[0])}."
    return _fate(standing, reason, text, passes)


def _fate(standing: Standing, reason: str, text: str, passes: list[Placing]) -> Fate:
    ranks = [placing.rank for placing in passes if placing.rank]
    return Fate(
        standing.version,
        standing.effective_from,
        standing.effective_to,
        standing.loaded_in,
        standing.loaded_at,
        reason,
        text,
        passes,
        ranks[0] - ranks[1] if len(ranks) == 2 else None,
    )


def _position(placing: Placing) -> str:
    if placing.rank:
        return f"ranked {_ordinal(placing.rank)}"
    if placing.cosine_rank:
        return f"was no candidate, and {_ordinal(placing.cosine_rank)} by cosine"
    return f"was no candidate, nor among the {NEAREST_COUNTED:,} nearest by cosine"


def _ordinal(number: int) -> str:
    suffixes = {} if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"
