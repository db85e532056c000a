"""Finds people's names in Latin script, in any case.

Each word gets log-odds from the lexicon, adjusted by how it is typed and by its neighbours.
Words with good enough odds then take in the words beside them that can be parts of a name.
"""

from collections.abc import Iterator

from gateway.privacy.eponyms import is_eponym, set_phrases
from gateway.privacy.findings import probability
from gateway.privacy.lexicon import Kind
from gateway.privacy.masking import Span
from gateway.privacy.words import CALENDAR, DETERMINERS, FUNCTION_WORDS, Word, Words, word_set

_TITLES = word_set("mr mrs ms mx miss dr prof sir dame madam mme herr frau sra shri smt sheikh rev")
# These have other senses, such as MS the disease, and count as titles only before a likely name.
_DOUBTFUL_TITLES = word_set("ms miss mx rev")
_ROLES = word_set("""
    customer client patient pt member employee colleague manager supervisor boss applicant borrower
    claimant beneficiary policyholder holder cardholder insured tenant landlord guarantor payee user
    doctor nurse professor judge officer agent adviser advisor analyst director ceo president
    senator pastor coach son daughter wife husband spouse partner mother father mom mum dad brother
    sister child kid baby friend uncle aunt cousin grandmother grandfather grandson granddaughter
    niece nephew neighbor neighbour mister lord lady saint st
""")
_ADDRESSING = word_set("""
    dear hi hello hey thanks regards sincerely attn cc ask asked tell told call called email emailed
    contact meet met pay paid thank remind ping signed says said named add invite refer
""")
_DOINGS = word_set("""
    said says asked asks called calls wants wanted told tells wrote emailed phoned complained
    thinks thought lives lived works worked died resigned retired left joined needs owes signed
    approve approved approves submitted filed applied who whose born aged dob
""")
_NAME_WORDS = word_set("name names surname firstname lastname forename nickname fullname alias")
_NOT_OF_PEOPLE = word_set("""
    brand drug product company business trade file field domain generic plan fund form table host
    bank firm legal scientific chemical gene policy
""")
_PRONOUNS = word_set("he she him his her hers himself herself")
_PARTICLES = word_set("""
    van von der den de del della di da das dos du la le el al bin bint ibn ben abu ter ten op mc mac
    st y
""")
_SUFFIXES = word_set("jr sr ii iii")
_ALSO_NAMES = word_set("will may an do he so")
_NEVER = (FUNCTION_WORDS | _TITLES | _ROLES | _NAME_WORDS | _SUFFIXES) - {"lord", "judge"}
_PLACE_WORDS = word_set("in near across within throughout outside")
_NAME_KINDS = Kind.GIVEN | Kind.SURNAME
_COMMON_KINDS = Kind.COMMON_GIVEN | Kind.COMMON_SURNAME

_IMPOSSIBLE = -20.0
_LEAST_REPORTED = -2.5
_REACH = 4


def find_names(words: Words) -> Iterator[Span]:
    phrases = set_phrases(words)
    personal = 0.5 * any(word.key in _PRONOUNS for word in words)
    odds, introduced = [], []
    for index, word in enumerate(words):
        introduced.append(_introduced(words, index))
        if introduced[index]:
            odds.append(3.0)
        elif index in phrases or not _may_be_name(words, index):
            odds.append(_IMPOSSIBLE)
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
        first, last = _extend(words, index, -1, phrases), _extend(words, index, 1, phrases)
        if introduced[index] or not is_eponym(words, first, last):
            yield Span("PERSON", words[first].start, words[last].end, probability(value))
            if value >= 0:
                named.update((word.text, value) for word in words[first : last + 1])
    # A word that is a name once is a name throughout.
    for word, value in zip(words, odds, strict=True):
        if _IMPOSSIBLE < value < 0 and word.text in named:
            yield Span("PERSON", word.start, word.end, probability(named[word.text]))


def _may_be_name(words: Words, index: int) -> bool:
    word, after = words[index], words.at(index + 1)
    if word.key in _NEVER:
        return word.key in ("will", "may") and word.proper
    return len(word.key) > 1 and not word.numeric and not (after.gap == "-" and after.numeric)


def _alone(word: Word) -> float:
    """The odds that a word is a name, from its spelling and its case."""
    entry = word.entry
    odds = entry.capitalised if word.proper else entry.uncased
    if word.proper:
        odds += 1.5 if entry.ordinary <= -2 or entry.flags & Kind.COMMON_GIVEN else -0.5
    elif entry.known and entry.ordinary >= -2 and not word.capitalised:
        odds -= 1.5
    if not entry.known:
        odds += -1 if word.text.isascii() else 2
    if word.acronym:
        odds -= 5 if len(word.key) <= 3 else 2.5 if len(word.key) == 4 else 0.5
    elif len(word.key) <= 3 and not (word.proper or entry.flags & _COMMON_KINDS):
        odds -= 2
    if len(word.key) == 2:
        odds -= 1.5
    if word.key in CALENDAR:
        odds = min(odds, 1) - 2.5 if entry.flags & Kind.COMMON_GIVEN else -6
    if _is_symbol(word):
        odds -= 4
    return odds - 0.25


def _is_symbol(word: Word) -> bool:
    """Mixed case as in "miRNA", "MafA" or "CEOs", and not as in "McKay" or "JohnSmith"."""
    text = word.text
    return not text.isupper() and (
        text[-1].isupper() or text[-2:-1].isupper() or text[:3].isalpha() and text[:3].isupper()
    )


def _setting(words: Words, index: int) -> float:
    """How much the words around one speak for a person."""
    word, before, after = words[index], words.at(index - 1), words.at(index + 1)
    entry, odds = word.entry, 0.0
    nameable = word.proper or entry.ordinary < 0 or entry.flags & Kind.COMMON_GIVEN
    if word.gap in (" ", ", ", ": "):
        if before.key in _ROLES or before.key in _ADDRESSING:
            odds += 2 if nameable and not word.acronym else 0
        elif before.text.lower() in ("i", "im", "am") and nameable:
            odds += 1.5
        elif before.key in DETERMINERS and word.gap == " ":
            odds -= 1 if entry.flags & _NAME_KINDS and entry.ordinary <= -3 else 2.5
        elif before.key in _PLACE_WORDS and not word.possessive:
            odds -= 2
    if entry.flags & (Kind.REGION | Kind.STATE):
        listed = any(words.at(index + n).entry.flags & Kind.REGION for n in (-2, -1, 1, 2))
        odds -= 6 if listed or before.key in _PLACE_WORDS | {"to", "from", "of"} else 1.5
    elif entry.flags & Kind.CITY and not entry.flags & _COMMON_KINDS:
        odds -= 1.5
    if word.key in CALENDAR and (after.numeric or before.numeric or before.key in FUNCTION_WORDS):
        odds -= 3
    if word.possessive and nameable:
        odds += 1.5
    elif after.key in _DOINGS and after.gap in (" ", ", ") and nameable:
        odds += 1.5
    elif "-" in (word.gap, after.gap):
        odds -= 2
    return odds


def _introduced(words: Words, index: int) -> bool:
    """Whether the words before this one say that it is a name: "Mrs", "my name is"."""
    word, before = words[index], words.at(index - 1)
    if not word.key or word.numeric or len(word.gap) > 4:
        return False
    entry = word.entry
    if word.key in _NEVER and not (word.proper and entry.flags & _NAME_KINDS):
        return False
    plausible = word.proper or entry.ordinary < 0 or not entry.known
    if before.key in _TITLES and word.gap in (" ", ". ", "."):
        if before.key in _DOUBTFUL_TITLES or before.acronym:
            written = before.capitalised and not before.opens and word.capitalised
            return (
                written
                or entry.capitalised >= 0
                or (before.key == "ms" and word.capitalised and not before.acronym)
            )
        return plausible or word.capitalised or bool(entry.flags) or before.key in ("mr", "mrs")
    plausible = plausible or word.capitalised or bool(entry.flags & _COMMON_KINDS)
    second, third = words.at(index - 2), words.at(index - 3)
    if before.key in _NAME_WORDS:
        labelled = word.gap.strip(" \n\"'") in (":", "=", "?") or before.possessive
        return second.key not in _NOT_OF_PEOPLE and (
            (labelled and plausible) or (word.gap == " " and entry.capitalised >= 0 and plausible)
        )
    if before.key in ("is", "was") and second.key in _NAME_WORDS:
        own = third.key in ("my", "his", "her") and entry.capitalised > -5
        return (plausible or own) and third.key not in _NOT_OF_PEOPLE
    if before.key in ("me", "him", "her") and second.key in ("call", "calls", "called", "named"):
        return plausible and word.key not in CALENDAR and entry.capitalised > -3
    return False


def _as_part(word: Word) -> float:
    """The odds that a word is a name, given that the word beside it is one."""
    entry = word.entry
    if word.key in _NEVER or word.numeric or len(word.key) < 2:
        return _IMPOSSIBLE
    if word.proper:
        listed = 3 if entry.flags & _COMMON_KINDS else 1.5 if entry.flags & _NAME_KINDS else 0
        return entry.capitalised + listed + (2 if entry.ordinary < 0 or not entry.known else 0)
    if not entry.known:
        return entry.uncased + (1.5 if word.text.isascii() else 4)
    listed = 1.5 if entry.flags & _COMMON_KINDS else 0.5 if entry.flags & _NAME_KINDS else 0
    if entry.ordinary <= -2:
        return entry.uncased + listed + 1
    return (entry.capitalised + entry.uncased) / 2 + listed - 1


def _weigh_neighbours(words: Words, odds: list[float]) -> None:
    """Raise the odds of words in a pair, beside an initial, or in a list of names."""
    alone = odds.copy()
    for index, word in enumerate(words):
        if alone[index] == _IMPOSSIBLE:
            continue
        before = words.at(index - 1)
        if _is_initial(words, index - 1) and word.gap in (" ", ". ", "."):
            spelled = "." in word.gap and not _is_abbreviation(words, index - 1)
            if spelled or words.at(index - 2).entry.flags & Kind.GIVEN:
                odds[index] = max(odds[index], _as_part(word) - (0.5 if spelled else 1.5))
        other = (
            index - 2 if before.key in _PARTICLES | {"and"} or len(before.key) == 1 else index - 1
        )
        if other < 0 or alone[other] == _IMPOSSIBLE or words[other].possessive:
            continue
        if word.gap == ", " or before.key == "and":
            if word.gap in (" ", ", ") and word.capitalised == words[other].capitalised:
                for one, two in ((index, other), (other, index)):
                    if alone[two] >= 0.5 and words[one].entry.ordinary < 1:
                        odds[one] = max(odds[one], alone[one] + 2)
        elif word.gap in (" ", ". ") and (word.gap == " " or len(before.key) == 1):
            pair = _pair(words[other], word)
            if before.gap == " " or other == index - 1:
                if words.at(other - 1).key in DETERMINERS and words[other].entry.ordinary > -3:
                    pair -= 2
                odds[index], odds[other] = max(odds[index], pair), max(odds[other], pair)


def _pair(first: Word, second: Word) -> float:
    one, two = _as_part(first), _as_part(second)
    if first.opens and first.capitalised and second.proper:
        one += 1.5
    odds = min(one, two) + max(0, min(max(one, two), 4)) / 2 - 0.75
    if first.entry.flags & Kind.COMMON_GIVEN and second.entry.flags & Kind.COMMON_SURNAME:
        odds += 3 if first.text[0].isupper() and second.text[0].isupper() else 1.5
    if any(word.acronym and len(word.key) <= 4 for word in (first, second)):
        odds -= 1 if first.acronym and second.acronym else 3
    if (
        first.entry.flags & second.entry.flags & _NAME_KINDS == 0
        and first.capitalised > second.capitalised
    ):
        odds -= 1
    return odds


def _is_initial(words: Words, index: int) -> bool:
    word = words.at(index)
    if len(word.key) != 1 or not word.key.isalpha() or word.possessive or word.gap.endswith("("):
        return False
    return (
        word.key not in ("a", "i")
        or words.at(index + 1).gap.startswith(".")
        or (word.text == "A" and not word.opens)
    )


def _is_abbreviation(words: Words, index: int) -> bool:
    """Whether a letter is part of "e.g.", "U.S." or "hepatitis B." and so no initial."""
    word, before = words[index], words.at(index - 1)
    if word.gap == ".":
        return before.numeric or before.key + word.key in ("eg", "ie", "us", "uk", "am", "pm")
    return before.key in ("hepatitis", "vitamin", "type", "part", "schedule", "class", "appendix")


def _extend(words: Words, seed: int, step: int, phrases: set[int]) -> int:
    """The furthest word in one direction that belongs to the same name as `seed`."""
    edge = index = seed
    for _ in range(_REACH):
        index += step
        word = words.at(index)
        left, right = words.at(min(index, index - step)), words.at(max(index, index - step))
        gap = right.gap
        joined = gap in (" ", "-", "_", ".") or (gap in (". ", " . ") and len(left.key) == 1)
        inverted = gap in (", ", ",") and index == seed + step
        if not word.key or left.possessive or index in phrases or not (joined or inverted):
            break
        if inverted:
            if not _is_inverted(left, right, words.at(max(index, seed) + 1), word):
                break
            edge = index
        elif _is_initial(words, index) or (step > 0 and word.key in _SUFFIXES):
            edge = index
        elif _continues(word, words[edge], gap, step, crowded=abs(edge - seed) > 0):
            edge = index
        elif word.key in _PARTICLES:
            edge = index if step < 0 else edge
        else:
            break
    return edge


def _is_inverted(surname: Word, given: Word, following: Word, candidate: Word) -> bool:
    """Whether two words around a comma read as "Okafor, Grace" or "Weber, T."."""
    if len(given.key) == 1:
        return given.text.isupper() and given.key not in ("a", "i") or following.gap.startswith(".")
    if candidate.entry.flags & Kind.REGION or candidate.key in _NEVER:
        return False
    if surname.capitalised != given.capitalised:
        return False
    if candidate is given:
        return bool(given.entry.flags & Kind.GIVEN) and _as_part(given) >= -1
    return bool(given.entry.flags & Kind.GIVEN) and (
        _as_part(surname) >= 0 or bool(surname.entry.flags & Kind.COMMON_SURNAME)
    )


def _continues(word: Word, name: Word, gap: str, step: int, crowded: bool) -> bool:
    """Whether `word`, just before or after `name`, is another part of it."""
    entry = word.entry
    alike = word.text[0].isupper() == name.text[0].isupper()
    if word.key in _ALSO_NAMES:
        if word.proper:
            return True
        return (
            step < 0
            and alike
            and word.key in ("will", "may")
            and not name.entry.flags & Kind.COMMON_GIVEN
        )
    if word.key in _NEVER or word.numeric or len(word.key) < 2:
        return False
    if word.key in CALENDAR and step > 0 and word.key.endswith("day"):
        return False
    if name.capitalised and word.text.islower():
        return _as_part(word) >= 0.5 and entry.ordinary < 0
    if word.acronym and not name.acronym:
        return _as_part(word) >= 1
    if word.key in _ADDRESSING or word.key in _DOINGS:
        return False
    if step > 0 and word.proper and name.entry.flags & Kind.GIVEN and not crowded:
        return True
    if entry.flags & (Kind.COMMON_SURNAME if step > 0 else Kind.COMMON_GIVEN) and not crowded:
        return step < 0 or gap == "-" or bool(name.entry.flags & Kind.GIVEN)
    if not entry.known or entry.ordinary <= -3:
        return _as_part(word) >= -2.5
    return _as_part(word) >= -0.5
