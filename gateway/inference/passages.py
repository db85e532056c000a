"""Turn what a generator wrote into a passage: clean, within the cap, or dropped with a reason."""

from itertools import accumulate, islice, takewhile
from typing import Literal

import regex
from msgspec import Struct

Dropped = Literal["empty", "refusal", "reasoning", "unfinished", "babble"]


class Passage(Struct, frozen=True):
    """One choice of a reply. `truncated`: the server or the gateway stopped it at the cap."""

    text: str
    finish_reason: str
    truncated: bool = False
    dropped: Dropped | None = None


_FINISHED = ("stop", "length")
_UNFINISHED = ("content_filter", "abort", "error", "tool_calls")

# The gateway lacks the generator's tokenizer, so it cuts only what no tokenizer fits in the cap:
# more words than tokens, or more characters than the densest tokens hold.
_CHARACTERS_PER_TOKEN = 8
_SPARE_CHARACTERS = 32
_DENSE_WEIGHT = 3
_DENSE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_WORD = regex.compile(r"\S+")

_UNSTORABLE = regex.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]+")
_THINKING_TAG = regex.compile(r"<(/?)think(?:ing)?>", regex.IGNORECASE)

# The last place where text can end without ending inside an email, a number, a name or an address.
_SAFE_END = regex.compile(
    r"""
      (?<!\S) (?<!\d\S{0,8}\s) [\p{Ll}\p{Lo}\p{M}]{1,40} [,;:]? (?=\s)  # a plain word
    | (?<!\S) \p{L}{4,40} [.!?] (?=\s)                               # a sentence's end
    | [\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}。！？]  # no spaces
    """,
    regex.VERBOSE | regex.REVERSE,
)

# Only the model declining its task, in the first person and at the start. Policies are full of
# "cannot", and declarations of "I cannot accept".
_REFUSAL = regex.compile(
    r"""
    \W* (?:
        (?: (?: (?:I['’]m|I\ am)\ (?:\w+\ )?(?:sorry|afraid) | sorry | I\ apologi[sz]e
              | (?:my\ )?apologies | unfortunately ) [^.!?\n]{0,60}? [.!]? \s* )?
        I (?: \ can(?:not|['’]t|\ not) | \ won['’]t | \ will\ not
            | (?:['’]m|\ am)\ (?:unable|not\ able)\ to )
        \ (?: help | assist | answer | comply | fulfill? | write | generate | do\ (?:that|this)
            | (?:provide|give|offer|share|create) \ (?:\w+\ ){0,4}
              (?:that|this|you|information|advice|assistance|guidance|answer|passage|response)
            ) \b
      | (?: (?:I['’]m|I\ am)\ sorry | I\ apologi[sz]e ) [\w\ ]{0,30} ,?\ but\ (?:I|as\ an?)\b
      | I\ (?:do\ not|don['’]t)\ have\ (?:access|(?:\w+\ ){0,2}information)\b
      | I\ must\ (?:respectfully\ )?decline\ (?:to\ answer|(?:this|that|your)\ request)
      | as\ an?\ (?:AI|artificial\ intelligence|(?:large\ )?language\ model) [\w\ ]{0,24} ,\ I\b
      | (?:很|非常)? (?:抱歉|对不起) [^。]{0,20}? (?:无法|不能)
      | 我 (?:无法|不能) (?:回答|提供|协助|帮)
      | 作为 (?:一个|一名)? (?:AI|人工智能) [^。]{0,12}? 我
    )
    """,
    regex.VERBOSE | regex.IGNORECASE,
)


def read_passage(
    content: str,
    finish_reason: str | None,
    max_tokens: int,
    *,
    reasoned: bool = False,
    refused: bool = False,
) -> Passage:
    """Judge one choice. `reasoned` and `refused` are what the server said beside the content."""
    # A server's own words are never kept: they could repeat the prompt.
    reason = finish_reason or "stop"
    if reason not in _FINISHED + _UNFINISHED:
        reason = "other"
    written = _UNSTORABLE.sub("", content).strip()
    answer = _without_thinking(written).strip()
    text = _within_cap(answer, max_tokens)
    truncated = reason == "length" or text != answer
    if truncated or reason != "stop":
        end = _SAFE_END.search(text)
        text = text[: end.end()] if end else ""

    dropped: Dropped | None = None
    if refused or reason == "content_filter" or _REFUSAL.match(answer[:300]):
        dropped = "refusal"
    elif reason not in _FINISHED:
        dropped = "unfinished"
    elif not answer:
        dropped = "reasoning" if reasoned or written else "empty"
    elif not any(character.isalnum() for character in text):
        dropped = "babble" if truncated else "empty"
    return Passage(text, reason, truncated, dropped)


def _without_thinking(text: str) -> str:
    """Keep what follows the last closing tag, up to any block that was never closed.

    Some chat templates put the opening tag in the prompt, so a closing tag can stand alone.
    """
    start, end = 0, len(text)
    for tag in _THINKING_TAG.finditer(text):
        start, end = (tag.end(), len(text)) if tag[1] else (start, min(end, tag.start()))
    return text[start:end]


def _within_cap(text: str, max_tokens: int) -> str:
    budget = max_tokens * _CHARACTERS_PER_TOKEN + _SPARE_CHARACTERS
    text = text[:budget]
    if _DENSE.search(text):
        spent = accumulate(_DENSE_WEIGHT if _DENSE.match(c) else 1 for c in text)
        text = text[: sum(1 for _ in takewhile(lambda total: total <= budget, spent))]
    excess = next(islice(_WORD.finditer(text), max_tokens, None), None)
    return text[: excess.start()] if excess else text
