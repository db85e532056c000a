"""Small versions of `ops.scrubbing` and `ops.scrubbing_limits`."""

import sys

import pytest

from ops import scrubbing, scrubbing_limits
from ops.scrubbing_limits import AWKWARD, EVERYTHING
from ops.scrubbing_sets import DATA, leaks, load, template

needs_data = pytest.mark.skipif(
    not (DATA / "pii-presidio").is_dir(), reason="the shared data sets are absent"
)


def test_a_span_leaks_if_any_word_but_a_title_or_initial_survives():
    text, span = "ask Dr. Ann B. Lee", {"start": 4, "end": 18}
    assert not leaks(text, span, [(8, 11), (15, 18)])
    assert leaks(text, span, [(8, 11)])
    assert leaks(text, span, [(8, 17)])


@needs_data
def test_no_template_is_in_both_halves():
    development, held_out = (
        {template(row).lower() for row in load("pii-presidio", half)}
        for half in ("development", "held-out")
    )
    assert development
    assert held_out
    assert development.isdisjoint(held_out)


@needs_data
def test_the_benchmark_s_fixed_targets_are_met():
    rows = scrubbing.compare(scrubbing.our_spans(), lambda text: [], "development", 300)
    fixed = [row for row in rows if isinstance(row["most"], int)]
    assert len(fixed) == 7
    assert [row["measure"] for row in fixed if not row["met"]] == []
    assert fixed[0]["stock"] > 95


def test_memory_stays_flat_over_distinct_queries(scrubber):
    assert scrubbing_limits.new_blocks(scrubber, 1_000) < 500


def test_calls_grow_in_proportion_to_the_text(scrubber):
    def calls(text):
        count = 0

        def tally(*_):
            nonlocal count
            count += 1

        sys.setprofile(tally)
        try:
            scrubber.scrub(text, EVERYTHING)
        finally:
            sys.setprofile(None)
        return count

    scrubber.prepare(EVERYTHING)
    for unit in AWKWARD:
        text = unit * (200 // len(unit))
        assert calls(text * 4) < 6 * calls(text), unit
