"""Turns found spans into the three texts that the rest of the gateway sees."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import msgspec
import regex

from gateway.core.errors import Refused
from gateway.privacy.rules import STAND_INS, UNCOVERED_SCRIPT

_WORD = regex.compile(r"[\p{L}\p{N}]")
# Takes the possessive along, so that "Ann's claim" is searched as "claim".
_POSSESSIVE = regex.compile(r"\A['’][sS]\b")


class Span(msgspec.Struct, frozen=True):
    """Where an entity was found, in code points of the text as given."""

    entity: str
    start: int
    end: int
    score: float


class Scrubbed(msgspec.Struct, frozen=True):
    """A text with its personal data masked. No field holds anything that was masked."""

    text: str
    """With placeholders such as `<PERSON>`; this is what is logged and shown."""
    search_text: str
    """With nothing in place of each span, so that masks match no document."""
    prompt_text: str
    """With plain words such as "someone", which a generator reads as prose."""
    entities: dict[str, int]
    refused: tuple[str, ...]
    spans: tuple[Span, ...]

    def require_searchable(self) -> None:
        """Raise `Refused` if the policy turns this query down or nothing is left of it."""
        if self.refused:
            raise Refused(
                f"the policy refuses queries that hold {', '.join(self.refused)}; "
                "remove that and ask again"
            )
        if not self.spans or _WORD.search(self.search_text):
            return
        if UNCOVERED_SCRIPT in self.entities:
            raise Refused(
                "the query is in a script that none of the policy's languages covers, so all "
                "of it was masked; ask in one of the policy's languages"
            )
        raise Refused(
            f"nothing is left of the query after masking {', '.join(self.entities)}; "
            "ask about a topic, not a person or a number"
        )


def mask(text: str, found: Iterable[Span], refuse: Sequence[str] = ()) -> Scrubbed:
    """Mask the union of `found`, which may overlap."""
    found = list(found)
    spans = _merge(found)
    if not spans:
        return Scrubbed(text, text, text, {}, (), ())
    starts = (0, *(span.end for span in spans))
    ends = (*(span.start for span in spans), len(text))
    kept = [text[start:end] for start, end in zip(starts, ends, strict=True)]

    def joined(stand_in: Callable[[str], str]) -> str:
        rest = (stand_in(span.entity) + after for span, after in zip(spans, kept[1:], strict=True))
        return kept[0] + "".join(rest)

    searched = " ".join((kept[0], *(_POSSESSIVE.sub("", after) for after in kept[1:])))
    return Scrubbed(
        text=joined(lambda entity: f"<{entity}>"),
        search_text=" ".join(searched.split()),
        prompt_text=joined(lambda entity: STAND_INS.get(entity, "something")),
        entities=dict(Counter(span.entity for span in spans)),
        # Judged before merging: a longer span must not hide a refused one inside it.
        refused=tuple(sorted({span.entity for span in found} & set(refuse))),
        spans=spans,
    )


def _merge(found: list[Span]) -> tuple[Span, ...]:
    """Join overlapping spans under the entity of the longest, then the surest."""
    groups: list[list[Span]] = []
    ends: list[int] = []
    for span in sorted(found, key=lambda span: span.start):
        if groups and span.start < ends[-1]:
            groups[-1].append(span)
            ends[-1] = max(ends[-1], span.end)
        else:
            groups.append([span])
            ends.append(span.end)
    merged = []
    for group, end in zip(groups, ends, strict=True):
        lead = max(group, key=lambda span: (span.end - span.start, span.score, span.entity))
        merged.append(Span(lead.entity, group[0].start, end, lead.score))
    return tuple(merged)
