"""Decides how far a name reaches, given one word that is part of it."""

from gateway.privacy.lexicon import Kind
from gateway.privacy.words import CALENDAR, FUNCTION_WORDS, Word, Words, word_set

TITLES = word_set("mr mrs ms mx miss dr prof sir dame madam mme herr frau sra shri smt sheikh rev")
ROLES = word_set("""
    customer client patient pt member employee colleague manager supervisor boss applicant borrower
    claimant beneficiary policyholder holder cardholder insured tenant landlord guarantor payee user
    doctor nurse professor judge officer agent adviser advisor analyst director ceo president
    senator pastor coach son daughter wife husband spouse partner mother father mom mum dad brother
    sister child kid baby friend uncle aunt cousin grandmother grandfather grandson granddaughter
    niece nephew neighbor neighbour mister lord lady saint st
""")
ADDRESSING = word_set("""
    dear hi hello hey bye thanks regards sincerely attn cc ask asked tell told call called email
    emailed contact meet met pay paid thank remind ping signed says said named add invite refer
""")
DOINGS = word_set("""
    said says asked asks called calls wants wanted told tells wrote emailed phoned complained
    thinks thought lives lived works worked died resigned retired left joined needs owes signed
    approve approved approves submitted filed applied who whose born aged dob
""")
NAME_WORDS = word_set("name names surname firstname lastname forename nickname fullname alias")
PARTICLES = word_set("""
    van von der den de del della di da das dos du la le el al bin bint ibn ben abu ter ten op mc mac
    st y
""")
_SUFFIXES = word_set("jr sr ii iii")
_NOT_INITIALS = word_set("hr id gp uk eu vp qa rn re")
_ALSO_NAMES = word_set("will may an do he so")
NEVER = (FUNCTION_WORDS | TITLES | ROLES | NAME_WORDS | _SUFFIXES) - {"lord", "judge"}
NAME_KINDS = Kind.GIVEN | Kind.SURNAME
COMMON_KINDS = Kind.COMMON_GIVEN | Kind.COMMON_SURNAME
IMPOSSIBLE = -20.0
_REACH = 4


def extend(words: Words, seed: int, step: int) -> int:
    """The furthest word in one direction that belongs to the same name as `seed`."""
    edge = index = seed
    for _ in range(_REACH):
        index += step
        word = words.at(index)
        left, right = words.at(min(index, index - step)), words.at(max(index, index - step))
        gap = right.gap
        joined = gap in (" ", "-", "_", ".") or (gap in (". ", " . ") and len(left.key) == 1)
        inverted = gap in (", ", ",") and index == seed + step
        if not word.key or left.possessive or not (joined or inverted):
            break
        if inverted:
            if not _is_inverted(left, right, words.at(max(index, seed) + 1), word):
                break
            edge = index
        elif (
            (is_initial(words, index) and word.text != "v")
            or (step > 0 and word.key in _SUFFIXES)
            or (
                step < 0
                and len(words[edge].key) == 1
                and word.entry.flags & Kind.GIVEN
                and word.key not in NEVER
            )
            or _continues(word, words[edge], gap, step, crowded=abs(edge - seed) > 0)
        ):
            edge = index
        elif word.key in PARTICLES:
            edge = index if step < 0 else edge
        else:
            break
    return edge


def as_part(word: Word) -> float:
    """The odds that a word is a name, given that the word beside it is one."""
    entry = word.entry
    if word.key in NEVER or word.numeric or len(word.key) < 2:
        return IMPOSSIBLE
    if is_symbol(word) and not entry.flags & COMMON_KINDS:
        return -3
    if word.proper:
        listed = 3 if entry.flags & COMMON_KINDS else 1.5 if entry.flags & NAME_KINDS else 0
        return entry.capitalised + listed + (2 if entry.ordinary < 0 or not entry.known else 0)
    if not entry.known:
        return entry.uncased + (1.5 if word.text.isascii() else 4)
    listed = 1.5 if entry.flags & COMMON_KINDS else 0.5 if entry.flags & NAME_KINDS else 0
    if entry.ordinary <= -2:
        return entry.uncased + listed + 1
    return (entry.capitalised + entry.uncased) / 2 + listed - 1


def is_initial(words: Words, index: int) -> bool:
    word = words.at(index)
    if len(word.key) != 1 or not word.key.isalpha() or word.possessive or word.gap.endswith("("):
        return False
    return (
        word.key not in ("a", "i")
        or words.at(index + 1).gap.startswith(".")
        or (word.text == "A" and not word.opens)
    )


def is_symbol(word: Word) -> bool:
    """Mixed case as in "miRNA", "MafA" or "CEOs", and not as in "McKay" or "JohnSmith"."""
    text = word.text
    return not text.isupper() and (
        text[-1].isupper()
        or (len(text) > 2 and text[-2].isupper())
        or (text[:3].isupper() and text[1] != "'")
    )


def _is_inverted(surname: Word, given: Word, following: Word, candidate: Word) -> bool:
    """Whether two words around a comma read as "Okafor, Grace" or "Weber, T."."""
    if len(given.key) == 1:
        return (given.text.isupper() and given.key not in ("a", "i")) or following.gap.startswith(
            "."
        )
    cities = surname.entry.flags & given.entry.flags & Kind.CITY and surname.entry.place >= 0
    if cities or candidate.entry.flags & Kind.REGION or candidate.key in NEVER:
        return False
    if surname.capitalised != given.capitalised:
        return False
    if candidate is given:
        return bool(given.entry.flags & Kind.GIVEN) and as_part(given) >= -1
    return bool(given.entry.flags & Kind.GIVEN) and (
        as_part(surname) >= 0 or bool(surname.entry.flags & Kind.COMMON_SURNAME)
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
    if word.key in NEVER or word.numeric or len(word.key) < 2:
        return False
    if word.key in CALENDAR and step > 0 and word.key.endswith("day"):
        return False
    if step < 0 and word.capitalised and entry.flags & Kind.GIVEN and entry.capitalised >= -2:
        return True
    if step < 0 and len(word.key) == 2 and word.key.endswith("j"):
        return True
    if name.capitalised and word.text.islower():
        return as_part(word) >= 0.5 and entry.ordinary < 0
    if word.acronym and not name.acronym:
        if step < 0 and len(word.key) == 2 and word.key not in _NOT_INITIALS:
            return True
        return as_part(word) >= 1
    if word.key in ADDRESSING or word.key in DOINGS:
        return False
    if word.proper and not crowded and (step < 0 or name.entry.flags & Kind.GIVEN):
        return True
    if entry.flags & (Kind.COMMON_SURNAME if step > 0 else Kind.COMMON_GIVEN) and not crowded:
        return step < 0 or gap == "-" or bool(name.entry.flags & Kind.GIVEN)
    if not entry.known or entry.ordinary <= -3:
        return as_part(word) >= -2.5
    return as_part(word) >= -0.5
