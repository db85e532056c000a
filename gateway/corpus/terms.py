"""Turns text into BM25 terms, for chunks and queries alike."""

import threading
import unicodedata

import regex
import Stemmer

UNSTEMMED = ("chinese", "japanese", "korean", "none")
LANGUAGES = tuple(sorted({*Stemmer.algorithms(), *UNSTEMMED}))
MAX_TERM_CHARS = 64

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}ー"
_LETTER = rf"[\p{{L}}\p{{N}}\p{{M}}--[{_UNSPACED}]]"
_TOKEN = regex.compile(rf"([{_UNSPACED}]++)|({_LETTER}++)((?:[-./_]{_LETTER}++)*+)", regex.V1)
_JOINER = regex.compile(r"[-./_]")
_DIGIT = regex.compile(r"\d")
_HAN = regex.compile(r"\p{Han}")
_TURKISH_CAPITALS = str.maketrans("İI", "iı")
_HYPHENS = str.maketrans("‐‑‒–", "----", "\u00ad\u200b")

_ENGLISH_STOPWORDS = frozenset(
    """a about an and any are as at be been being but by can could did do does for from had has
    have how i if in into is it its me my of on or our s should so such t than that the their them
    then there these they this those to was we were what when where which who whom why will with
    would you your""".split()  # noqa: SIM905
)


class _Stemmers(threading.local):
    """A Snowball stemmer keeps state, so each thread has its own."""

    def __init__(self) -> None:
        self.by_language: dict[str, Stemmer.Stemmer] = {}


_stemmers = _Stemmers()


def fold(text: str) -> str:
    """Remove differences of case, width and kind of hyphen."""
    return unicodedata.normalize("NFKC", text).casefold().translate(_HYPHENS)


def analyse(text: str, language: str) -> list[str]:
    """Stems of words; bigrams of scripts without spaces; and codes like `pol-7.2` whole as well.

    A Han character can be a word by itself, so each is a term too.
    """
    if language == "turkish":
        text = unicodedata.normalize("NFC", text).translate(_TURKISH_CAPITALS)
    words: list[str] = []
    literal: list[str] = []
    for unspaced, first, rest in _TOKEN.findall(fold(text)):
        if unspaced:
            literal += [unspaced[i : i + 2] for i in range(max(1, len(unspaced) - 1))]
            literal += _HAN.findall(unspaced) if len(unspaced) > 1 else ()
        elif rest:
            words += _JOINER.split(first + rest)
            if _DIGIT.search(first + rest):
                literal.append(first + rest)
        else:
            words.append(first)
    if language == "english":
        words = [word for word in words if word not in _ENGLISH_STOPWORDS]
    if language not in UNSTEMMED:
        if language not in _stemmers.by_language:
            _stemmers.by_language[language] = Stemmer.Stemmer(language)
        words = _stemmers.by_language[language].stemWords(words)
    return [term[:MAX_TERM_CHARS] for term in words + literal if term]
