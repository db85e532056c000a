"""Small versions of the log's full-size checks."""

import pytest

from ops import log_crash, log_fill, log_speed


def test_acknowledged_traces_survive_kills(tmp_path):
    figures = log_crash.run(tmp_path, rounds=1, clients=1)
    assert (figures["findings"], figures["uncovered"]) == ([], 0)
    assert figures["receipts"] == figures["acknowledged"] >= 70
    assert figures["failed_calls"] > 0


@pytest.fixture
def filled(gateway, generator):
    generator.reply = log_fill.full_length_passages
    log_fill.make_patterns(gateway, documents=100, questions=5)
    return gateway


def test_a_filled_log_verifies_and_traces_stay_small(cluster, filled):
    options = {"appends": 100, "entries": 2600, "stored": 150, "processes": 1, "threads": 2}
    figures = log_speed.measure(cluster, filled, **options)
    assert figures["verified_entries"] >= 2600
    assert {
        name: figures[name] for name, most in log_speed.AT_MOST.items() if figures[name] > most
    } == {}
    ((keys, users, routes),) = filled.sql(
        """select count(distinct key_id), count(distinct user_hash), count(distinct route)
        from entries join payloads on entry_id = id where time < now() - interval '1 day'"""
    )
    assert (keys, routes) == (20, 2)
    assert users > 500
