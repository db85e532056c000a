"""What is known of each English word: whether it names a person or a place.

`python -m ops.name_lexicon` compiles the data. It is fixed, so queries add nothing to memory.
"""

import unicodedata
import zlib
from importlib.resources import files

import msgspec
import numpy as np

DATA = files("gateway.privacy") / "data"
SPELLING_BUCKETS = 1 << 17
# Probabilities are stored as whole log-odds, and spelling weights in these steps.
SPELLING_STEP = 1 / 16


class Kind:
    """The lists that a word is on, as bits of `Entry.flags`."""

    GIVEN = 1
    SURNAME = 2
    COMMON_GIVEN = 4
    COMMON_SURNAME = 8
    REGION = 16
    STATE = 32
    CITY = 64


_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe", "ı": "i", "’": "'"}
)


class Entry(msgspec.Struct, frozen=True, gc=False):
    """Evidence about one word. Odds are natural log-odds."""

    capitalised: float
    """Odds that it is a person's name when capitalised in mid-sentence."""
    uncased: float
    """Odds that it is a person's name when its case says nothing."""
    place: float
    """Odds that it is a place when capitalised."""
    ordinary: float
    """Odds that edited text has it in lower case, as it has ordinary words."""
    flags: int
    known: bool = True


def fold(word: str) -> str:
    """Drop case and accents."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word.casefold().translate(_PLAIN))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def spelling_features(word: str) -> list[int]:
    """Hash every run of two to five letters, marking the word's ends."""
    padded = f"^{word}$".encode()
    return [
        zlib.crc32(padded[start : start + size]) % SPELLING_BUCKETS
        for size in range(2, 6)
        for start in range(len(padded) - size + 1)
    ]


class Lexicon:
    def __init__(self) -> None:
        with (DATA / "english.npz").open("rb") as file, np.load(file) as data:
            words = data["words"].tobytes().decode().split("\n")
            self._rows = dict(zip(words, range(len(words)), strict=True))
            self._columns = data["columns"]
            self._spelling = data["spelling"]
            self._bias = float(data["bias"])

    def look_up(self, word: str) -> Entry:
        """Describe a folded word; one that is not listed is judged by its spelling."""
        if (row := self._rows.get(word)) is not None:
            return Entry(*self._columns[:, row].tolist())
        odds = self._bias + SPELLING_STEP * int(self._spelling[spelling_features(word)].sum())
        odds = min(max(odds, -6.0), 5.0)
        return Entry(odds, odds, -1.0, -odds, 0, known=False)
