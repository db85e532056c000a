"""The `scrubbing:` section of a policy: what to look for, and what to do on finding it."""

from collections.abc import Iterable

import msgspec
import regex

# Each entity, and the words that stand for it in the generator's prompt.
STAND_INS = {
    "PERSON": "someone",
    "STREET_ADDRESS": "an address",
    "POSTCODE": "a postcode",
    "PHONE_NUMBER": "a phone number",
    "EMAIL_ADDRESS": "an email address",
    "CREDIT_CARD": "a card number",
    "IBAN_CODE": "an IBAN",
    "NATIONAL_ID": "an identity number",
    "ACCOUNT_NUMBER": "a given number",
    "DATE_OF_BIRTH": "a given date",
    "IP_ADDRESS": "an IP address",
    "SECRET": "a secret",
    "DATE": "a given date",
    "PLACE": "a given place",
    "FACILITY": "a given facility",
}
DEFAULT_ENTITIES = tuple(name for name in STAND_INS if name not in ("DATE", "PLACE", "FACILITY"))

# These two are masked whatever `entities` lists.
DENIED_TERM = "DENIED_TERM"
UNCOVERED_SCRIPT = "UNCOVERED_SCRIPT"

# The languages that names can be found in, and the Unicode scripts of each.
SCRIPTS = {"en": ("Latin",), "zh": ("Han",), "ja": ("Han", "Hiragana", "Katakana")}


class Threshold(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The least score at which one entity is acted on."""

    entity: str
    score: float

    def __post_init__(self) -> None:
        _require_score(self.score)


class CustomPattern(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A regular expression whose matches are `entity`; a group named `value` narrows the mask."""

    entity: str
    regex: str

    def __post_init__(self) -> None:
        if not regex.fullmatch(r"[A-Z][A-Z0-9_]{0,39}", self.entity):
            raise ValueError(
                f"pattern entity {self.entity!r} must be up to 40 capitals, digits or underscores"
            )
        try:
            compiled = regex.compile(self.regex)
        except regex.error as error:
            raise ValueError(f"the pattern for {self.entity} is not valid: {error}") from None
        if compiled.fullmatch(""):
            raise ValueError(f"the pattern for {self.entity} matches empty text")


class Scrubbing(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Scrubbing rules; `docs/scrubbing.md` describes each field."""

    enabled: bool = True
    languages: tuple[str, ...] = ("en", "zh", "ja")
    entities: tuple[str, ...] = DEFAULT_ENTITIES
    threshold: float = 0.5
    thresholds: tuple[Threshold, ...] = ()
    refuse: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    patterns: tuple[CustomPattern, ...] = ()

    def __post_init__(self) -> None:
        _require_known("language", self.languages, SCRIPTS)
        _require_known("entity", self.entities, STAND_INS)
        _require_known("entity in thresholds", (t.entity for t in self.thresholds), self.sought)
        _require_known("entity in refuse", self.refuse, self.sought)
        _require_score(self.threshold)
        if not self.languages or not self.entities:
            raise ValueError(
                "scrubbing needs at least one language and one entity; "
                "to switch it off, set enabled: false"
            )
        if len({t.entity for t in self.thresholds}) < len(self.thresholds):
            raise ValueError("thresholds names an entity twice")
        if not all(regex.search(r"[\p{L}\p{N}]", term) for term in self.allow + self.deny):
            raise ValueError("each term in allow and deny needs a letter or a digit")

    @property
    def sought(self) -> tuple[str, ...]:
        """Every entity that these rules can report."""
        custom = (pattern.entity for pattern in self.patterns)
        return tuple(dict.fromkeys((*self.entities, *custom, DENIED_TERM, UNCOVERED_SCRIPT)))

    def threshold_for(self, entity: str) -> float:
        return next((t.score for t in self.thresholds if t.entity == entity), self.threshold)


def _require_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(names) - set(known)):
        raise ValueError(f"unknown {kind}: {', '.join(unknown)}; choose from {', '.join(known)}")


def _require_score(score: float) -> None:
    if not 0 < score <= 1:
        raise ValueError(f"a threshold must be above 0 and at most 1, got {score}")
