"""What the second pass searches for, given a query and its hypotheticals. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from gateway.policy.schema import QUERY_SLOT, Expansion
from gateway.retrieval.dense import Vector


def write_prompt(query: str, expansion: Expansion) -> str:
    shown = [
        f"{expansion.prompt.replace(QUERY_SLOT, example.query).rstrip()} {example.passage}"
        for example in expansion.examples
    ]
    return "\n\n".join([*shown, expansion.prompt.replace(QUERY_SLOT, query)])


def texts_to_embed(query: str, hypotheticals: Sequence[str], expansion: Expansion) -> list[str]:
    if expansion.dense == "concatenate":
        return [" ".join([query] * expansion.query_repeats + [text]) for text in hypotheticals]
    return list(hypotheticals)


def mean_vector(query: Vector, hypotheticals: Vector, query_share: float | None) -> Vector:
    """The unit vector along share × query + (1 − share) × the hypotheticals' mean.

    `hypotheticals` has a unit row for each. A share of None is the HyDE paper's 1/(N+1).
    """
    share = 1 / (len(hypotheticals) + 1) if query_share is None else query_share
    mean: Vector = share * query + (1 - share) * hypotheticals.mean(axis=0)
    norm = np.linalg.norm(mean)
    return mean / norm if norm else query


def expanded_terms(
    query: Mapping[str, float],
    hypotheticals: Counter[str],
    idf: Mapping[str, float],
    expansion: Expansion,
) -> dict[str, float]:
    """BM25 weights for the second pass. `idf` covers the terms that the corpus holds."""
    if expansion.lexical == "off":
        return dict(query)
    if expansion.lexical == "concatenate":
        repeated = {term: weight * expansion.query_repeats for term, weight in query.items()}
        return _sum(repeated, hypotheticals)
    salience = {term: count * idf[term] for term, count in hypotheticals.items() if term in idf}
    heaviest = sorted(salience, key=lambda term: (-salience[term], term))[: expansion.terms]
    budget = expansion.terms_weight * (sum(query.values()) or 1)
    total = sum(hypotheticals[term] for term in heaviest)
    return _sum(query, {term: budget * hypotheticals[term] / total for term in heaviest})


def _sum(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    return {term: first.get(term, 0) + second.get(term, 0) for term in {**first, **second}}
