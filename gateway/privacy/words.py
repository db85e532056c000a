"""Splits text into words and attaches what the lexicon knows of each."""

import re

import msgspec

from gateway.privacy import foreign
from gateway.privacy.lexicon import Entry, Kind, Lexicon, fold

_TOKEN = re.compile(r"(?:[OoDd]'(?=[^\W\d_]{3}))?[^\W_]+(?:'[^\W\d_]{1,12})?")
_CONTRACTION = re.compile(r"'(?:s|ll|d|ve|re|m)$", re.IGNORECASE)
_TWO_WORDS = re.compile(r"([A-Za-z][a-z]{2,})([A-Z][a-z]+)")
_ENGLISH_ACCENTS = str.maketrans("àâçéèêïôû", "aaceeeiou")
_POSSESSIVE = re.compile(r" ?' ?[sS]\b")
_SENTENCE_BREAK = re.compile(r"[.?!:\n\"“]")
_NOT_A_WORD = Entry(-9, -9, -9, 0, 0)
_FOREIGN_WORD = Entry(-6, -7, -6, 3, 0)
_IRISH_SURNAME = Entry(4, 4, -4, -4, Kind.SURNAME)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


FUNCTION_WORDS = word_set("""
    a about above according across after again against all along also although always am among an
    and another any anyone anything are aren't around as at be because been before being below
    between both but by can can't cannot cant could couldn't did didn't didnt do does doesn't
    doesnt doing don't dont down during each either else even ever every everyone except few for
    from get gets got had has hasn't have haven't having he hello her here hers hey hi him his how
    however i if im in including instead into is isn't it its ive just let may me might mine more
    most much must my near neither never no nor not now of off oh ok okay on once only onto or
    other our out over per please pls re regarding same shall she should shouldn't since so some
    someone still such than thank thanks that the their them then there these they this those
    though through to today tomorrow too toward towards under unless until up upon us versus very
    via vs was wasn't we were what whats when where whether which while who whom whose why will
    with within without won't would yes yesterday yet you your
""")
DETERMINERS = word_set("a an the this these those any each every some its our your their my no")
CALENDAR = word_set("""
    january february march april may june july august september october november december
    jan feb mar apr jun jul aug sep sept oct nov dec
    monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur fri sat
""")


class Word(msgspec.Struct, frozen=True, gc=False):
    text: str
    key: str
    """Without case, accents or an ending such as 's."""
    start: int
    end: int
    gap: str
    """What lies between the word before and this one."""
    possessive: bool
    opens: bool
    """It opens a sentence or a line, so a capital may mean nothing."""
    proper: bool
    """It is capitalised in a place and a text where ordinary words are not."""
    acronym: bool
    """It is in capitals in a text that mostly is not."""
    entry: Entry

    @property
    def numeric(self) -> bool:
        return not self.key.isalpha() and any(map(str.isdigit, self.key))

    @property
    def capitalised(self) -> bool:
        return self.text[:1].isupper() and not self.text.isupper()


EDGE = Word("", "", 0, 0, "\n\n\n", False, True, False, False, _NOT_A_WORD)


class Words(list[Word]):
    def at(self, index: int) -> Word:
        """The word at `index`, or an empty one past either end."""
        return self[index] if 0 <= index < len(self) else EDGE


def _is_foreign_word(letters: str, entry: Entry) -> bool:
    if foreign.is_listed(letters):
        return not entry.flags & (Kind.COMMON_GIVEN | Kind.COMMON_SURNAME)
    return not entry.flags and entry.uncased < 2 and foreign.is_built_like_a_word(letters)


def _describe(token: str, key: str, lexicon: Lexicon) -> Entry:
    letters = key.replace("'", "")
    if not (letters.isalpha() and letters.isascii() and 1 < len(letters) < 40):
        return _NOT_A_WORD
    entry = lexicon.look_up(letters)
    if key.startswith("o'") and key != "o'clock":
        return _IRISH_SURNAME
    plain = token.lower().translate(_ENGLISH_ACCENTS).isascii()
    if (entry.ordinary < 0 or not (plain and entry.known)) and _is_foreign_word(letters, entry):
        return _FOREIGN_WORD
    # English keeps few accents, so "Bašić" is not "basic".
    if entry.ordinary >= 0 and not plain:
        return msgspec.structs.replace(entry, capitalised=0, uncased=-1, ordinary=-1, known=False)
    # "The Smiths", or "Johns claim" with the apostrophe left out.
    if (
        token.endswith("s")
        and not token[:-1].isupper()
        and entry.ordinary < 0
        and entry.uncased < 1
        and len(letters) > 4
    ):
        owner = lexicon.look_up(letters[:-1])
        if owner.flags & (Kind.COMMON_GIVEN | Kind.COMMON_SURNAME) and owner.ordinary <= -3:
            return owner
    if joined := _TWO_WORDS.fullmatch(token):
        given, surname = (lexicon.look_up(part.lower()) for part in joined.groups())
        if given.flags & Kind.GIVEN and min(given.uncased, surname.uncased) > 0:
            return surname
    return entry


def read_words(text: str, lexicon: Lexicon) -> Words:
    matches = list(_TOKEN.finditer(text))
    has_lower = any(match[0].islower() for match in matches)
    # In a heading, Every Word Has A Capital.
    headline = len(matches) > 3 and not has_lower
    words, end = Words(), 0
    for match in matches:
        token, gap = match[0], text[end : match.start()]
        start, end = match.span()
        ending = _CONTRACTION.search(token) if "'" in token else None
        if ending:
            token = token[: ending.start()]
        key = fold(token)
        opens = not words or (gap != " " and _SENTENCE_BREAK.search(gap) is not None)
        upper = token.isupper()
        words.append(
            Word(
                text=token,
                key=key,
                start=start,
                end=start + len(token),
                gap=gap,
                possessive=_POSSESSIVE.match(text, start + len(token)) is not None,
                opens=opens,
                proper=token[0].isupper() and not (upper or opens or headline),
                acronym=upper and has_lower,
                entry=_describe(token, key, lexicon),
            )
        )
    return words
