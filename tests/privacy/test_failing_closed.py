"""Presidio fails open in four ways; `test_rules.py` covers a policy's unknown entities."""

import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import SetupError, Unavailable
from gateway.privacy import analyzer, findings, rules
from gateway.privacy.rules import CustomPattern, Scrubbing
from gateway.privacy.scrubber import Scrubber
from ops.scrubbing_limits import AWKWARD, EVERYTHING, distinct_queries


def test_a_pattern_that_times_out_fails_the_text(scrubber, monkeypatch):
    monkeypatch.setattr(findings, "TIMEOUT_SECONDS", 0.05)
    slow = Scrubbing(patterns=(CustomPattern("CODE", r"(a|aa)+\1$"),))
    with pytest.raises(Unavailable, match="ran out of time"):
        scrubber.scrub("a" * 200 + "!", slow)


def test_an_entity_without_a_recognizer_fails_at_start_up(monkeypatch):
    monkeypatch.setitem(rules.STAND_INS, "BLOOD_TYPE", "a blood type")
    unsupported, scrubber = Scrubbing(entities=("PERSON", "BLOOD_TYPE")), Scrubber()
    with pytest.raises(SetupError, match="BLOOD_TYPE"):
        scrubber.prepare(unsupported)
    with pytest.raises(Unavailable):
        scrubber.scrub("type O", unsupported)


@pytest.mark.parametrize("domain", ["hr.corp", "a.internal", "b.local", "c.example", "intranet"])
def test_an_email_needs_no_public_suffix(scrubber, domain):
    assert scrubber.scrub(f"mail x9@{domain} now", Scrubbing()).text == "mail <EMAIL_ADDRESS> now"


def test_no_configuration_file_is_read_and_no_connection_is_made():
    script = """
import re, sys

def refuse(event, arguments):
    reads_yaml = event == "open" and re.search(r"presidio.*[.]ya?ml$", str(arguments[0]))
    if reads_yaml or event in ("socket.connect", "socket.getaddrinfo"):
        print(event, arguments[0])
        raise OSError

sys.addaudithook(refuse)
from gateway.core.settings import Settings
from gateway.privacy.rules import Scrubbing
from gateway.privacy.scrubber import Scrubber

print(Scrubber().scrub("Priya Nair: p@example.com", Scrubbing()).text)
import tldextract.tldextract
print(tldextract.tldextract.TLD_EXTRACTOR.suffix_list_urls)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout == "<PERSON>: <EMAIL_ADDRESS>\n()\n"


def test_a_failure_carries_none_of_the_text(scrubber, monkeypatch, caplog):
    def broken(words):
        raise ValueError(f"cannot read {words}")

    monkeypatch.setattr(analyzer, "find_names", broken)
    with caplog.at_level(logging.DEBUG), pytest.raises(Unavailable, match="ValueError") as failure:
        scrubber.scrub("limit for Priya Nair", Scrubbing())
    assert failure.value.__context__ is None
    assert failure.value.__cause__ is None
    assert "Priya" not in f"{failure.value} {caplog.text}"


PIECES = st.sampled_from([*AWKWARD, "\ud800", "\x00", "\n", "'s", ", ", " and ", "of ", "Hospital"])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(PIECES | st.text(max_size=3), max_size=12).map("".join))
def test_any_text_is_analysed_into_ordered_spans(scrubber, text):
    spans = scrubber.scrub(text, EVERYTHING).spans
    edges = [0, *(edge for span in spans for edge in (span.start, span.end)), len(text)]
    assert edges == sorted(edges)
    assert all(span.start < span.end for span in spans)


def test_threads_get_the_same_results_as_one(scrubber):
    queries, shared = list(distinct_queries(100, seed=2)), Scrubber()
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda query: shared.scrub(query, EVERYTHING), queries))
    assert together == [scrubber.scrub(query, EVERYTHING) for query in queries]
