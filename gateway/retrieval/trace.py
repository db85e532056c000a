"""The payload of a retrieval's entry. Stored traces are permanent: only add optional fields."""

from datetime import date

import msgspec

from gateway.access.callers import Reader
from gateway.inference.embedders import EmbedderIdentity
from gateway.policy.schema import Expand
from gateway.retrieval.filters import Filter
from gateway.retrieval.fusion import Pass
from gateway.retrieval.gate import Decision

RETRIEVAL = "retrieval"


class Hypothetical(msgspec.Struct, frozen=True):
    """A scrubbed passage that a model wrote. It is never evidence."""

    text: str
    search_text: str | None = None
    """What was searched, where masking made that differ from `text`."""
    finish_reason: str | None = None
    truncated: bool = False
    dropped: str | None = None
    """Why it was not used."""
    vector: bytes | None = None

    @property
    def searched(self) -> str:
        return self.text if self.search_text is None else self.search_text


class Generation(msgspec.Struct, frozen=True):
    """The call to the generator."""

    prompt: str
    deadline: float
    failure: str | None = None
    cached: bool = False
    model: str | None = None
    digest: str | None = None
    fingerprint: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    sampling: dict[str, float | None] = {}


class Trace(msgspec.Struct, frozen=True, kw_only=True):
    interface: str
    """The way in: `rest`, `openai`, `mcp` and so on."""
    reader: Reader
    query: str
    search_text: str | None = None
    masked: dict[str, int]
    """How many spans of each entity the scrubber masked."""
    as_of: date
    version: str | None = None
    k: int
    filter: Filter | None = None
    min_similarity: float | None = None
    expand: Expand
    embedder: EmbedderIdentity
    chunk_count: int
    term_count: int
    ranking_version: int
    passes: tuple[Pass, ...]
    gate: Decision
    generation: Generation | None = None
    hypotheticals: tuple[Hypothetical, ...] = ()
    similarities: tuple[float, ...]
    """Of the first k in the final order, before `min_similarity` removed any."""
    timings: dict[str, float]

    @property
    def searched(self) -> str:
        return self.query if self.search_text is None else self.search_text
