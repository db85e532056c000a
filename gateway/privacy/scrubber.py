"""The scrubber: the last place that sees a raw query."""

import regex

from gateway.core.settings import Settings
from gateway.privacy.masking import Scrubbed, Span, mask
from gateway.privacy.rules import Scrubbing

__all__ = ["ARTIFACTS", "Scrubbed", "Scrubber", "Span"]

ARTIFACTS = ()

_PATTERNS = {
    "EMAIL_ADDRESS": regex.compile(r"[\w.+-]++@[\w.-]+\w"),
    "NATIONAL_ID": regex.compile(r"\b\d{3}-?\d\d-?\d{4}\b"),
    "CREDIT_CARD": regex.compile(r"\b\d(?:[ -]?\d){12,18}\b"),
    "PERSON": regex.compile(r"(?<=\w )\p{Lu}\p{L}+ \p{Lu}\p{L}+"),
}


class Scrubber:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def prepare(self, rules: Scrubbing) -> None:
        """Load and warm what `rules` need."""
        self.scrub("warm up", rules)

    def scrub(self, text: str, rules: Scrubbing) -> Scrubbed:
        found = (
            Span(entity, *match.span(), 1.0)
            for entity, pattern in _PATTERNS.items()
            if rules.enabled and entity in rules.entities
            for match in pattern.finditer(text)
        )
        return mask(text, found, rules.refuse)
