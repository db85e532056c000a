"""Finds places smaller than a country, and named facilities, for policies that mask them."""

from collections.abc import Iterator

from gateway.privacy.eponyms import is_eponym
from gateway.privacy.findings import probability
from gateway.privacy.lexicon import Kind
from gateway.privacy.masking import Span
from gateway.privacy.words import CALENDAR, FUNCTION_WORDS, Word, Words, word_set

_FACILITIES = word_set("""
    hospital hospitals clinic infirmary hospice center centre pharmacy surgery practice institute
    university college school home house lodge laboratory laboratories labs health healthcare
    memorial general prison
""")
_ALWAYS_FACILITIES = word_set("hospital clinic infirmary hospice")
_DESCRIPTIONS = word_set("""
    medical general memorial regional community university children childrens women womens care
    nursing health cancer dental family royal county city district veterans rehabilitation teaching
""")
_NAME_OPENERS = word_set("st saint mount mt mercy royal sacred holy good")
_PLACE_OPENERS = word_set("new san santa los las st saint fort port mount north south east west el")
_PLACE_ENDINGS = word_set("county city town township village borough parish springs falls beach")
_PREPOSITIONS = word_set("in at near from to of outside around")
_COUNTRIES = word_set("""
    states kingdom america england scotland wales britain korea zealand arabia emirates lanka rica
    uk usa uae eu europe african american european asian
""")


def find_places(words: Words) -> Iterator[Span]:
    for index, word in enumerate(words):
        if word.key in _FACILITIES and (span := _facility(words, index)):
            yield span
        if word.key in FUNCTION_WORDS or word.key in CALENDAR or word.key in _COUNTRIES:
            continue
        entry, before, after = word.entry, words.at(index - 1), words.at(index + 1)
        if word.numeric or word.acronym or entry.flags & Kind.REGION or len(word.key) < 3:
            continue
        first = index - (before.key in _PLACE_OPENERS and word.gap in (" ", ". "))
        last = index + (after.key in _PLACE_ENDINGS and after.gap == " ")
        odds = entry.place + (3 if entry.flags & (Kind.CITY | Kind.STATE) else 0) - 0.5
        if not word.proper and entry.ordinary > -2:
            odds -= 4 + max(entry.ordinary, 0)
        if words.at(first - 1).key in _PREPOSITIONS:
            odds += 2
        if first < last and (word.proper or entry.ordinary <= -2):
            odds += 4
        if odds > -2.5 and (first < last or not is_eponym(words, index, index)):
            yield Span("PLACE", words[first].start, words[last].end, probability(odds))


def _facility(words: Words, index: int) -> Span | None:
    """ "St Mary's Hospital" or "Clinic of Springfield", given its last or first word."""
    head = words[index]
    first = index
    for start in range(index - 1, max(-1, index - 6), -1):
        word = words[start]
        if words[start + 1].gap not in (" ", "-", ". ", "' ", " & ") or word.key in FUNCTION_WORDS:
            break
        if _names_it(word, head) or word.key in _NAME_OPENERS:
            first = start
        elif word.key not in _DESCRIPTIONS:
            break
    last = index
    if words.at(index + 1).key == "of" and _names_it(words.at(index + 2), head):
        last = index + 2
    described = words.at(index - 1).key in _DESCRIPTIONS
    if first < last and (head.key in _ALWAYS_FACILITIES or head.proper or described):
        return Span("FACILITY", words[first].start, words[last].end, 0.8)
    return None


def _names_it(word: Word, head: Word) -> bool:
    if not word.key or word.numeric or word.key in FUNCTION_WORDS:
        return False
    entry = word.entry
    rare = entry.ordinary < 0 and max(entry.place, entry.capitalised) > -4
    return word.proper or rare or (word.capitalised and head.proper)
