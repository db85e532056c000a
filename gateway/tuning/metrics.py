"""Scores from trec_eval, and how sure their means are. Scores run from 0 to 100."""

import threading
from collections.abc import Mapping, Sequence

import numpy as np
import pytrec_eval
from numpy.typing import NDArray

from gateway.tuning.reports import Estimate

NDCG_AT = 10
Numbers = NDArray[np.float64]
Documents = tuple[str, ...]

_FLIPS = 2000
# trec_eval keeps a measure's parameters in globals.
_trec_eval = threading.Lock()


def score(
    rankings: Sequence[Documents], grades: Mapping[str, int], k: int
) -> dict[Documents, tuple[float, float, float]]:
    """nDCG@10, recall@k and reciprocal rank of each ranking of one query's documents."""
    distinct = {str(index): ranking for index, ranking in enumerate(set(rankings)) if ranking}
    runs = {
        name: {document: -float(place) for place, document in enumerate(ranking)}
        for name, ranking in distinct.items()
    }
    qrels = {name: dict(grades) for name in runs}
    measures = (f"ndcg_cut_{NDCG_AT}", f"recall_{k}", "recip_rank")
    scores: dict[Documents, tuple[float, float, float]] = {(): (0, 0, 0)}
    if runs:
        with _trec_eval:
            found = pytrec_eval.RelevanceEvaluator(qrels, measures).evaluate(runs)
        for name, ranking in distinct.items():
            ndcg, recall, reciprocal_rank = (100 * found[name][measure] for measure in measures)
            scores[ranking] = (ndcg, recall, reciprocal_rank)
    return scores


def estimate(values: Numbers) -> Estimate:
    """The mean of two or more values, with Student's 95% interval."""
    # SciPy is slow to import, and a gateway that only serves never needs it.
    from scipy.special import stdtrit

    mean = float(values.mean())
    margin = float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))
    return Estimate(round(mean, 2), round(mean - margin, 2), round(mean + margin, 2))


def chance_of_best(gains: Numbers) -> float:
    """How often the best of these rows would look as good if none had any effect.

    A row holds one setting's gain for each query. Flipping each query's sign at random keeps the
    rows' correlation, so the result allows for exactly as much choice as there was (Westfall and
    Young's max-T).
    """
    spread = np.sqrt((gains**2).sum(axis=1, keepdims=True))
    scaled = gains / np.where(spread > 0, spread, 1)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (gains.shape[1], _FLIPS))
    as_good = (scaled @ signs).max(axis=0) >= scaled.sum(axis=1).max() - 1e-9
    return (1 + int(as_good.sum())) / (1 + _FLIPS)
