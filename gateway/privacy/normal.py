"""Plain views of a text, in which unusual digits, spaces and hidden characters hide nothing."""

import unicodedata
from collections.abc import Sequence

import msgspec
import regex

_HIDDEN = r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cs}\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f]"
_HAS_HIDDEN = regex.compile(_HIDDEN)
_SPELLED_OUT = regex.compile(
    r"(?<![^\W_])(?:[a-zA-Z@.] ){3,}[a-zA-Z](?![^\W_])|\p{Han}(?: \p{Han})+"
)
_IRREGULAR = regex.compile(r"[^\n!-~ ]|  ")
_LOOKALIKES = {
    **dict.fromkeys("‐‑‒–—―−⁃", "-"),
    **dict.fromkeys("‘’ʼ´", "'"),
    **dict.fromkeys("\r\v\f\x85\u2028\u2029", "\n"),
    **dict.fromkeys("\t\u1680\u2800", " "),
    "∆": "Δ",
}
_VOICING = {"ﾞ": "\u3099", "ﾟ": "\u309a", "\u3099": "\u3099", "\u309a": "\u309a"}


class View(msgspec.Struct, frozen=True):
    text: str
    origins: Sequence[int]
    """For each character, its index in the original; then the original's length."""

    def original(self, start: int, end: int) -> tuple[int, int]:
        """The same span in the original, with the marks that were dropped from its end."""
        return self.origins[start], max(self.origins[end], self.origins[end - 1] + 1)


def views(text: str) -> list[View]:
    """Each way of reading `text`; whatever is found in any of them is masked."""
    plain = _plain(text, hidden_as="", boundaries=True)
    found = [plain]
    # A hidden character may split a word, or may stand for the space between two.
    if _HAS_HIDDEN.search(text):
        found.append(_plain(text, hidden_as=" ", boundaries=True))
    gaps = {
        index
        for match in _SPELLED_OUT.finditer(plain.text, concurrent=False)
        for index in range(match.start() + 1, match.end(), 2)
        # Between letters, a wider gap is the one that parts two words.
        if plain.origins[index + 1] - plain.origins[index] == 1 or not match[0].isascii()
    }
    if gaps:
        kept = [index for index in range(len(plain.text)) if index not in gaps]
        origins = [*(plain.origins[index] for index in kept), len(text)]
        found.append(View("".join(plain.text[index] for index in kept), origins))
    return found


def literal_views(text: str) -> list[View]:
    """The text as typed and with no spaces added, which is how a policy's author thinks of it."""
    return [View(text, range(len(text) + 1)), _plain(text, hidden_as="", boundaries=False)]


def _meet(han: str, other: str) -> bool:
    return "\u3041" <= han <= "\u9fff" and other.isascii() and other.isalnum()


def _plain(text: str, hidden_as: str, boundaries: bool) -> View:
    if not _IRREGULAR.search(text, concurrent=False):
        return View(text, range(len(text) + 1))
    characters: list[str] = []
    origins = []
    last = "\n"
    for index, given in enumerate(text):
        if given in _VOICING and characters:
            # Half-width and decomposed kana write ガ as カ and a mark.
            characters[-1] = unicodedata.normalize("NFC", characters[-1] + _VOICING[given])[0]
            continue
        for character in given if " " <= given <= "~" else _simplify(given, hidden_as):
            if character == last == " ":
                continue
            # Japanese keyboards give the long vowel mark for a hyphen.
            if character == "ー" and last.isdigit():
                character = "-"
            # Chinese and Japanese have no spaces, and patterns need a word boundary around numbers.
            if boundaries and (_meet(last, character) or _meet(character, last)):
                characters.append(" ")
                origins.append(index)
            characters.append(last := character)
            origins.append(index)
    return View("".join(characters), [*origins, len(text)])


def _simplify(character: str, hidden_as: str) -> str:
    if character in _LOOKALIKES:
        return _LOOKALIKES[character]
    if _HAS_HIDDEN.match(character, concurrent=False):
        return hidden_as
    if unicodedata.category(character).startswith("M") or character in "™®©":
        return ""
    if (digit := unicodedata.digit(character, None)) is not None:
        return str(digit)
    # A few ligatures stand for a whole phrase, and would multiply the text's length.
    expanded = unicodedata.normalize("NFKC", character)
    return expanded.replace("‐", "-") if len(expanded) <= 3 else character
