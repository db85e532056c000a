"""The pure parts of ranking."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.policy.schema import Policy
from gateway.retrieval.expansion import mean_vector
from gateway.retrieval.fusion import Pass, rank
from gateway.retrieval.gate import identifiers
from gateway.retrieval.lexical import top


@given(st.integers(0, 2**32), st.integers(1, 5000), st.integers(1, 20), st.floats(0, 1))
def test_top_is_a_full_sort_cut_short(seed, size, count, density):
    random = np.random.default_rng(seed)
    scores = (random.integers(1, 50, size) * (random.random(size) < density)).astype(np.float32)
    expected = sorted(np.flatnonzero(scores).tolist(), key=lambda id_: (-scores[id_], id_))
    assert top(scores, count) == expected[:count]


def test_ties_break_by_chunk_id():
    candidates = Pass(b"", (), (9, 4, 7), dense=(0.5, 0.5, 0.1), lexical=(2.0, 2.0, 0.0))
    assert rank([candidates], Policy()) == [(4, 1.0), (9, 1.0), (7, 0.0)]


def test_the_papers_mean_counts_the_query_as_one_more_passage():
    vectors = np.eye(4, dtype=np.float32)
    assert mean_vector(vectors[0], vectors[1:], None) == pytest.approx([0.5] * 4)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("what is PAY-4012?", ["pay-4012"]),
        ("procedure 6033391 and rule 4.2.1", ["6033391", "4.2.1"]),
        ("the “cooling  off” period", ["cooling off"]),
        ("a 30-day limit of £25000 or 10000 at 19.9% on the 21st in 2024", []),
    ],
)
def test_identifiers_are_codes_and_quotes_but_not_quantities(query, expected):
    assert identifiers(query) == expected
