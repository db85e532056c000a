"""Finds people's names in Latin script, in any case.

Each word gets log-odds from the lexicon, adjusted by how it is typed and by its neighbours.
Words with good enough odds then take in the words beside them that can be parts of a name.
"""

from collections.abc import Iterator

from gateway.privacy.eponyms import THINGS, is_eponym, set_phrases
from gateway.privacy.findings import probability
from gateway.privacy.lexicon import Kind
from gateway.privacy.masking import Span
from gateway.privacy.name_parts import (
    ADDRESSING,
    COMMON_KINDS,
    DOINGS,
    IMPOSSIBLE,
    NAME_KINDS,
    NAME_WORDS,
    NEVER,
    PARTICLES,
    ROLES,
    TITLES,
    as_part,
    extend,
    is_initial,
    is_symbol,
)
from gateway.privacy.words import CALENDAR, DETERMINERS, FUNCTION_WORDS, Word, Words, word_set

# These have other senses, such as MS the disease, and count as titles only before a likely name.
_DOUBTFUL_TITLES = word_set("ms miss mx rev")
_VERBS = word_set("is was has had will can would does did and")
_SPOKEN_TO = word_set("i you what why can could please")
_NAME_PARTS = word_set("first last middle maiden family given")
_STAGE_TITLES = word_set("lil dj")
_BEFORE_VERBS = word_set("i we you they not cannot")
_TAKING = word_set("taking takes prescribe prescribing using use install brand")
_DOSING = word_set(
    "mg dose doses dosage dosing pill tablets injection infusion therapy app software login"
)
_NOT_OF_PEOPLE = word_set("""
    brand drug product company business trade file field domain generic plan fund form table host
    bank firm legal scientific chemical gene policy
""")
_PRONOUNS = word_set("he she him his her hers himself herself")
_PLACE_WORDS = word_set("in near across within throughout outside")
_DIRECTIONS = word_set("to from of new north south east west central southeast")
_GEOGRAPHY = word_set("country state sanctions law laws resident residents branch office")
_NAMES_AND_LANDS = word_set("chad georgia jordan virginia")
_LANDS = Kind.REGION | Kind.STATE

_LEAST_REPORTED = -2.5


def find_names(words: Words) -> Iterator[Span]:
    phrases = set_phrases(words)
    personal = 0.5 * any(word.key in _PRONOUNS for word in words)
    odds, introduced = [], []
    for index, word in enumerate(words):
        introduced.append(_introduced(words, index))
        if introduced[index]:
            odds.append(3.0)
        elif index in phrases or word.key in THINGS or not _may_be_name(words, index):
            odds.append(IMPOSSIBLE)
        else:
            alone = _alone(word) + personal
            if alone > -7:
                alone += _setting(words, index)
            odds.append(alone)
    _weigh_neighbours(words, odds)

    named: dict[str, float] = {}
    for index, value in enumerate(odds):
        if value < _LEAST_REPORTED:
            continue
        first, last = extend(words, index, -1), extend(words, index, 1)
        if introduced[index] or _has_role(words, first, last) or not is_eponym(words, first, last):
            yield Span("PERSON", words[first].start, words[last].end, probability(value))
            if value >= 0:
                named.update((_spelling(word), value) for word in words[first : last + 1])
    # A word that is a name once is a name throughout.
    for word, value in zip(words, odds, strict=True):
        if IMPOSSIBLE < value < 0 and (found := named.get(_spelling(word))) is not None:
            yield Span("PERSON", word.start, word.end, probability(found))


def _spelling(word: Word) -> str:
    """Case tells "Bill" from "bill", but not "Remy" from "remy"."""
    return word.key if word.entry.ordinary < 0 else word.text


def _has_role(words: Words, first: int, last: int) -> bool:
    """ "Patient Okafor's disease" is no eponym."""
    return words.at(first - 1).key in ROLES and words[first].gap == " " and words[last].possessive


def _may_be_name(words: Words, index: int) -> bool:
    word, after = words[index], words.at(index + 1)
    if word.key in NEVER:
        return word.key in ("will", "may") and word.proper
    return len(word.key) > 1 and not word.numeric and not (after.gap == "-" and after.numeric)


def _alone(word: Word) -> float:
    """The odds that a word is a name, from its spelling and its case."""
    entry = word.entry
    odds = entry.capitalised if word.proper else entry.uncased
    if word.proper:
        odds += (
            2
            if entry.ordinary <= -2 or entry.flags & Kind.COMMON_GIVEN or not entry.known
            else -0.5
        )
        if entry.place > entry.capitalised and not entry.flags & COMMON_KINDS:
            odds -= 1
        # Contracts and rulebooks capitalise their defined terms.
        if entry.known and entry.ordinary >= -1 and not entry.flags & NAME_KINDS:
            odds -= 3
        elif entry.known and entry.ordinary >= 1 and not entry.flags & COMMON_KINDS:
            odds -= 2
    elif word.capitalised and entry.flags & COMMON_KINDS:
        odds = (entry.capitalised + entry.uncased) / 2
    elif word.capitalised and entry.ordinary <= -2:
        odds += 0.5
    elif entry.known and entry.ordinary >= -2 and not word.capitalised:
        odds -= 1.5
    if not entry.known:
        odds += -1 if word.text.isascii() else 2
    if word.acronym:
        odds -= 5 if len(word.key) <= 3 else 2.5 if len(word.key) == 4 else 0.5
    elif len(word.key) <= 3 and not (word.proper or entry.flags & COMMON_KINDS):
        odds -= 2
    if len(word.key) == 2:
        odds -= 1.5
    if word.key in CALENDAR:
        odds = min(odds, 1) - 2.5 if entry.flags & Kind.COMMON_GIVEN else -6
    if is_symbol(word):
        odds = min(odds, 0) - 2
    return odds - 0.25


def _setting(words: Words, index: int) -> float:
    """How much the words around one speak for a person."""
    word, before, after = words[index], words.at(index - 1), words.at(index + 1)
    entry, odds = word.entry, 0.0
    nameable = word.proper or entry.ordinary < 0 or entry.flags & Kind.COMMON_GIVEN
    if word.gap in (" ", ", ", ": "):
        if before.key in ROLES or before.key in ADDRESSING:
            odds += 2 if nameable and not word.acronym else 0
        elif nameable and (
            before.key in ("im", "am") or (before.key == "i" and word.start - before.end > 1)
        ):
            odds += 1.5
        elif before.key in DETERMINERS and word.gap == " ":
            odds -= 1 if entry.flags & NAME_KINDS and entry.ordinary <= -3 else 2.5
        elif before.key in _PLACE_WORDS and not word.possessive:
            odds -= 2
    if entry.flags & _LANDS:
        listed = any(words.at(index + n).entry.flags & _LANDS for n in (-2, -1, 1, 2))
        placed = listed or before.key in _PLACE_WORDS or before.key in _DIRECTIONS
        placed = placed or any(w.key in _GEOGRAPHY for w in words[index + 1 : index + 6])
        personal = before.key in ROLES or after.key in DOINGS or word.key in _NAMES_AND_LANDS
        odds -= 1.5 if personal and not placed else 9
    elif entry.flags & Kind.CITY:
        listed = any(words.at(index + n).entry.flags & Kind.CITY for n in (-2, -1, 1, 2))
        odds -= 2 * listed + 2 * (before.key in _PLACE_WORDS)
        odds -= 0 if entry.flags & Kind.COMMON_GIVEN else 1.5
    if not entry.flags & COMMON_KINDS and (before.key in _TAKING or after.key in _DOSING):
        odds -= 3
    if word.acronym and (before.acronym or after.acronym) and entry.flags & NAME_KINDS:
        odds += 1
    # "Can I sue", "how to mark": a verb's place.
    if word.text.islower() and entry.ordinary >= -1 and before.text.lower() in _BEFORE_VERBS:
        odds -= 3
    if word.key in CALENDAR and (after.numeric or before.numeric or before.key in FUNCTION_WORDS):
        odds -= 3
    if word.capitalised and word.opens and entry.ordinary >= -1 and entry.flags & NAME_KINDS:
        # "Grant is away" names someone; "Grant access to" and "Bill payment" do not.
        subject = word.possessive or after.key in _VERBS or after.key in DOINGS or after.gap != " "
        subject = subject or after.key in _SPOKEN_TO
        odds += 1.5 if subject else -3
    if (word.possessive and nameable) or (
        after.key in DOINGS and after.gap in (" ", ", ") and nameable
    ):
        odds += 1.5
    elif nameable and after.key == "and" and words.at(index + 2).key in ("i", "me"):
        odds += 2.5
    elif "-" in (word.gap, after.gap):
        odds -= 2
    return odds


def _introduced(words: Words, index: int) -> bool:
    """Whether the words before this one say that it is a name: "Mrs", "my name is"."""
    word, before = words[index], words.at(index - 1)
    if not word.key or word.numeric or len(word.gap) > 4:
        return False
    entry = word.entry
    if word.key in NEVER and not (word.proper and entry.flags & NAME_KINDS):
        return False
    plausible = word.proper or entry.ordinary < 0 or not entry.known
    if len(before.key) == 1 and before.key.isalpha() and words.at(index - 2).key in TITLES:
        before = words[index - 2]
    if before.key in TITLES and word.gap in (" ", ". ", ".", " . "):
        if before.key in _DOUBTFUL_TITLES or before.acronym:
            written = before.capitalised and not before.opens and word.capitalised
            return (
                written
                or entry.capitalised >= 0
                or (before.key == "ms" and word.capitalised and not before.acronym)
            )
        return plausible or word.capitalised or bool(entry.flags) or before.key in ("mr", "mrs")
    if word.key in _STAGE_TITLES and word.text[0].isupper():
        after = words.at(index + 1)
        return after.gap == " " and after.capitalised and after.key not in NEVER
    plausible = plausible or word.capitalised or bool(entry.flags & COMMON_KINDS)
    if before.key in _STAGE_TITLES and before.text[0].isupper():
        return word.gap == " " and word.capitalised
    second, third = words.at(index - 2), words.at(index - 3)
    if before.key in NAME_WORDS:
        labelled = word.gap.strip(" \n\"'") in (":", "=", "?") or before.possessive
        labelled = labelled or (second.text in _NAME_PARTS and word.proper and entry.flags > 0)
        return second.key not in _NOT_OF_PEOPLE and (
            (labelled and plausible) or (word.gap == " " and entry.capitalised >= 0 and plausible)
        )
    if before.key in ("is", "was") and second.key in NAME_WORDS:
        own = third.key in ("my", "his", "her") and entry.capitalised > -5
        return (plausible or own) and third.key not in _NOT_OF_PEOPLE
    if before.key in ("me", "him", "her") and second.key in ("call", "calls", "called", "named"):
        return plausible and word.key not in CALENDAR and entry.capitalised > -3
    return False


def _weigh_neighbours(words: Words, odds: list[float]) -> None:
    """Raise the odds of words in a pair, beside an initial, or in a list of names."""
    alone = odds.copy()
    for index, word in enumerate(words):
        if alone[index] == IMPOSSIBLE:
            continue
        before = words.at(index - 1)
        if is_initial(words, index - 1) and word.gap in (" ", ". ", "."):
            spelled = "." in word.gap and not _is_abbreviation(words, index - 1)
            if spelled or words.at(index - 2).entry.flags & Kind.GIVEN:
                odds[index] = max(odds[index], as_part(word) - (0.5 if spelled else 1.5))
        other = (
            index - 2
            if before.key in PARTICLES | {"and"} or is_initial(words, index - 1)
            else index - 1
        )
        if other < 0 or alone[other] == IMPOSSIBLE or words[other].possessive:
            continue
        if word.gap == ", " or before.key == "and":
            if word.gap in (" ", ", ") and word.capitalised == words[other].capitalised:
                for one, two in ((index, other), (other, index)):
                    if alone[two] >= 0.5 and words[one].entry.ordinary < 1:
                        odds[one] = max(odds[one], alone[one] + 2)
        elif word.gap == "-" and words[other].entry.flags & word.entry.flags & Kind.GIVEN:
            # "Min-ji Park": the two halves count only with a surname after them.
            surname = words.at(index + 1)
            if surname.gap == " " and surname.entry.flags & Kind.COMMON_SURNAME:
                odds[index] = max(odds[index], min(as_part(words[other]), as_part(word)))
        elif word.gap in (" ", ". ") and (word.gap == " " or len(before.key) == 1):
            pair = _pair(words[other], word)
            if before.gap == " " or other == index - 1:
                if words.at(other - 1).key in DETERMINERS and words[other].entry.ordinary > -3:
                    pair -= 2
                odds[index], odds[other] = max(odds[index], pair), max(odds[other], pair)


def _pair(first: Word, second: Word) -> float:
    one, two = as_part(first), as_part(second)
    if first.opens and first.capitalised and second.proper:
        one += 1.5
    odds = min(one, two) + max(0, min(max(one, two), 4)) / 2 - 0.75
    if first.entry.flags & Kind.COMMON_GIVEN and second.entry.flags & Kind.COMMON_SURNAME:
        odds += 3 if first.text[0].isupper() and second.text[0].isupper() else 1.5
    elif (
        first.entry.flags & Kind.GIVEN
        and second.entry.flags & Kind.SURNAME
        and first.proper
        and second.proper
    ):
        odds += 0.5
    elif all(word.entry.ordinary >= -1 and word.entry.known for word in (first, second)):
        odds -= 1.5 if first.capitalised and second.capitalised else 3
    # A listed given name and then a word that only people use: "blessing eze".
    if first.entry.flags & Kind.GIVEN and second.entry.ordinary <= -2 and two >= 2 and one > -5:
        odds = max(odds, 0.5)
    if any(word.acronym and len(word.key) <= 4 for word in (first, second)):
        odds -= 1 if first.acronym and second.acronym else 3
    if (
        first.entry.flags & second.entry.flags & NAME_KINDS == 0
        and first.capitalised > second.capitalised
    ):
        odds -= 1
    return odds


def _is_abbreviation(words: Words, index: int) -> bool:
    """Whether a letter is part of "e.g.", "U.S." or "hepatitis B." and so no initial."""
    word, before = words[index], words.at(index - 1)
    if word.gap == ".":
        return before.numeric or before.key + word.key in ("eg", "ie", "us", "uk", "am", "pm")
    return before.key in ("hepatitis", "vitamin", "type", "part", "schedule", "class", "appendix")
