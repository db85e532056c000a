"""Whatever the text and wherever it stops, scrubbing gives an answer."""

import random
from importlib.resources import files

import msgspec
import pytest

from gateway.core.errors import Unavailable
from gateway.privacy import addresses, eponyms, name_parts, names, places, words
from gateway.privacy.rules import Scrubbing
from tests.privacy.cases import PERSONAL

# Each list is drawn from equally often, so the short ones meet each other too.
RULE_WORDS = [
    sorted(value)
    for module in (addresses, eponyms, name_parts, names, places, words)
    for value in vars(module).values()
    if isinstance(value, frozenset) and all(isinstance(word, str) for word in value)
]
EXAMPLES = "".join(PERSONAL.values()).replace("«", " ").replace("»", " ").split()
FILLERS = ["12", "5b", "2024", "75002", "J", "a", "Okafor", "John", "Leeds", "Pivovarská", "O'Neil"]
GAPS = [" "] * 8 + [", ", ". ", ".", "-", "\n", ": ", "'s ", "'", " #", "(", "", "\u200b"]
BLOCKS = [(0, 0x80), (0x80, 0x700), (0x2000, 0x3400), (0x4E00, 0x9FFF), (0xD7F0, 0xE010)]
BLOCKS += [(0x3040, 0x3100), (0xFB00, 0x10000), (0, 0x110000)]


@pytest.fixture(params=["default", "healthcare"])
def rules(request):
    source = (files("gateway.policy") / "shipped" / f"{request.param}.yaml").read_bytes()
    return msgspec.convert(msgspec.yaml.decode(source).get("scrubbing", {}), Scrubbing)


def assert_answers(scrubber, rules, text):
    try:
        spans = scrubber.scrub(text, rules).spans
    except Unavailable as error:
        pytest.fail(f"{text!r}: {error}")
    assert all(0 <= span.start < span.end <= len(text) for span in spans), repr(text)


def sentence(rng):
    pools = rng.choices([FILLERS, EXAMPLES, None], [3, 1, 6], k=rng.randint(2, 7))
    chosen = (rng.choice(pool or rng.choice(RULE_WORDS)) for pool in pools)
    cases = [str, str, str.title, str.upper]
    return "".join(rng.choice(cases)(word) + rng.choice(GAPS) for word in chosen)


def test_a_text_may_start_or_end_with_any_rule_word(scrubber, rules):
    for word in sorted({word for listed in RULE_WORDS for word in listed}):
        assert_answers(scrubber, rules, f"{word.title()} 12 Okafor {word}")


def test_a_sentence_may_stop_anywhere(scrubber, rules):
    rng = random.Random(1)
    for _ in range(100):
        text = sentence(rng)
        for end in range(len(text) + 1):
            assert_answers(scrubber, rules, text[:end])


def test_a_text_may_hold_any_character(scrubber, rules):
    rng = random.Random(2)
    for _ in range(1000):
        odd = (chr(rng.randrange(*rng.choice(BLOCKS))) for _ in range(rng.randint(1, 8)))
        text = "".join(c + rng.choice(["", "", " ", rng.choice(EXAMPLES)]) for c in odd)
        assert_answers(scrubber, rules, text)
