import random
import re

import pytest

from gateway.policy.files import shipped_policy
from gateway.privacy.rules import STAND_INS, Scrubbing
from tests.privacy.cases import CLEAN, PERSONAL

DEFAULT = Scrubbing()
STRICT = Scrubbing(entities=tuple(STAND_INS), threshold=0.4)


def lines(text):
    return [line.strip() for line in text.strip().split("\n")]


MARKED = [(entity, line) for entity, text in PERSONAL.items() for line in lines(text)]


def unmarked(line):
    return re.sub("[«»]", "", line)


@pytest.mark.parametrize(("entity", "line"), MARKED)
def test_exactly_the_identifier_is_masked(scrubber, entity, line):
    assert scrubber.scrub(unmarked(line), DEFAULT).text == re.sub("«.*?»", f"<{entity}>", line)


@pytest.mark.parametrize("query", lines(CLEAN))
def test_a_clean_question_is_unchanged(scrubber, query):
    scrubbed = scrubber.scrub(query, DEFAULT)
    assert scrubbed.text == scrubbed.search_text == scrubbed.prompt_text == query
    assert scrubbed.entities == {}


@pytest.mark.parametrize("start", ["", "> ", "  * "])
def test_an_address_is_masked_across_lines(scrubber, start):
    address = f"\n{start}".join(["17 Mill Lane", "Leeds", "United Kingdom 75419"])
    assert scrubber.scrub(f"insure {address}", DEFAULT).text == "insure <STREET_ADDRESS>"


@pytest.mark.parametrize("disguise", ["hidden characters", "full width", "odd spaces"])
def test_a_disguise_hides_nothing(scrubber, disguise):
    rng = random.Random(disguise)

    def disguised(character):
        if disguise == "hidden characters":
            return character + rng.choice(["", "", "\u200b", "\u2060", "\u00ad", "\ufe0f"])
        if disguise == "full width":
            return chr(ord(character) + 0xFEE0) if "!" <= character <= "~" else character
        return rng.choice(["\u00a0", "\u3000", "\t", "   "]) if character == " " else character

    for _, line in MARKED:
        # With every gap disguised twice, nothing shows where these words end.
        if "j o h n" in line or "john\u200bsmith" in line:
            continue
        pieces = ["".join(map(disguised, piece)) for piece in re.split("[«»]", line)]
        spans = scrubber.scrub("".join(pieces), DEFAULT).spans
        masked = {index for span in spans for index in range(span.start, span.end)}
        secret = [n % 2 and c.isalnum() for n, piece in enumerate(pieces) for c in piece]
        assert masked >= {index for index, hidden in enumerate(secret) if hidden}, line


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            "admitted to St Mary's Hospital in Springfield on 3 March 2024",
            "admitted to <FACILITY> in <PLACE> on <DATE>",
        ),
        ("from mayo clinic to boston on 03/04/2024", "from <FACILITY> to <PLACE> on <DATE>"),
        ("can Cook County use Riverside Medical Center", "can <PLACE> use <FACILITY>"),
        ("横浜市のみなと中央病院に3月5日に入院", "<PLACE>の<FACILITY>に<DATE>に入院"),
        ("2024年3月5日在北京协和医院住院，来自杭州", "<DATE>在<FACILITY>住院，来自<PLACE>"),
    ],
)
def test_dates_places_and_facilities_are_masked_on_request(scrubber, query, expected):
    assert scrubber.scrub(query, STRICT).text == expected


@pytest.mark.parametrize(
    "query",
    [
        "hospital visiting hours in the intensive care unit",
        "is Lyme disease common in Germany in March 2023",
        "refer to the diabetes clinic or Emergency Department",
        "医院的探视时间",
    ],
)
def test_years_countries_and_unnamed_facilities_stay_under_strict_rules(scrubber, query):
    assert scrubber.scrub(query, STRICT).text == query


def test_a_date_long_past_beside_a_name_is_a_birth_date(scrubber):
    assert scrubber.scrub("Jane Doe (03/02/1961)", DEFAULT).text == "<PERSON> (<DATE_OF_BIRTH>)"
    assert scrubber.scrub("Jane Doe, 3 May 2025", DEFAULT).text == "<PERSON>, 3 May 2025"


@pytest.mark.parametrize(
    "line",
    lines("""
        «DATE:令和6年3月5日»に手術
        «DATE:R6.3.5»に入院
        «DATE:3/5»に入院した
        «FACILITY:さくらクリニック»の紹介状
        «FACILITY:国立がん研究センター»に紹介
        «FACILITY:慶應義塾大学病院»、紹介状
        «PLACE:名古屋»から来た患者
        «PLACE:さいたま市»に住む患者
        «PLACE:軽井沢»在住の患者
        総合病院への紹介基準
        市区町村への届出
        医療区分の判定方法
        川崎病の治療は1/2錠から
    """),
)
def test_the_healthcare_policy_covers_japanese(scrubber, line):
    scrubbed = scrubber.scrub(
        re.sub("«[A-Z]+:|»", "", line), shipped_policy("healthcare").scrubbing
    )
    assert scrubbed.text == re.sub("«([A-Z]+):.*?»", r"<\1>", line)
