"""What a policy holds. `docs/policies.md` describes each setting."""

from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, Struct

from gateway.core.decoding import Label, Note
from gateway.privacy.rules import Scrubbing
from gateway.proofs.entries import canonical_json, digest_bytes

Share = Annotated[float, Meta(ge=0, le=1)]
Cosine = Annotated[float, Meta(ge=-1, le=1)]
Expand = Literal["auto", "always", "never"]

MAX_TOKENS = 1024
QUERY_SLOT = "{query}"
DEFAULT_PROMPT = (
    "Write a short passage from a reference document that answers the question. "
    "Use the formal terms that such a document would use.\nQuestion: {query}\nPassage:"
)


class Ranking(Struct, frozen=True, forbid_unknown_fields=True):
    depth: Annotated[int, Meta(ge=10, le=500)] = 30
    """Candidates taken from each leg, or k if that is more."""
    dense_weight: Share = 0.5
    k1: Annotated[float, Meta(ge=0, le=10)] = 0.7
    b: Share = 0.6


class Gate(Struct, frozen=True, forbid_unknown_fields=True):
    expand: Expand = "auto"
    """What a request's `expand: auto` means."""
    open_below: Cosine = 0.55
    strong_from: Cosine = 0.6
    short_query_words: Annotated[int, Meta(ge=0, le=50)] = 3
    calibrated: bool = False

    def __post_init__(self) -> None:
        if self.open_below > self.strong_from:
            raise ValueError("open_below must not be above strong_from")


class Example(Struct, frozen=True, forbid_unknown_fields=True):
    query: Note
    passage: Note


class Expansion(Struct, frozen=True, forbid_unknown_fields=True):
    prompt: Annotated[str, Meta(max_length=16_000)] = DEFAULT_PROMPT
    examples: Annotated[tuple[Example, ...], Meta(max_length=8)] = ()
    """Shown to the generator first, each as the prompt and then its passage."""
    n: Annotated[int, Meta(ge=1, le=16)] = 2
    max_tokens: Annotated[int, Meta(ge=8, le=MAX_TOKENS)] = 64
    temperature: Annotated[float, Meta(ge=0, le=2)] = 0.7
    seed: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    deadline: Annotated[float, Meta(gt=0, le=300)] | None = None
    """Seconds; None for the deadline that suits the generator in use."""
    dense: Literal["mean", "concatenate"] = "mean"
    encode_as: Literal["document", "query"] = "document"
    query_share: Share | None = 0.5
    """The query's share of the mean vector; None for the HyDE paper's 1/(N+1)."""
    query_repeats: Annotated[int, Meta(ge=1, le=20)] = 1
    """How often the query counts in a concatenation."""
    lexical: Literal["terms", "concatenate", "off"] = "terms"
    terms: Annotated[int, Meta(ge=1, le=500)] = 24
    terms_weight: Annotated[float, Meta(gt=0, le=10)] = 0.5
    """The added terms' total weight, as a multiple of the query's."""
    first_pass_weight: Share = 0.0

    def __post_init__(self) -> None:
        if QUERY_SLOT not in self.prompt:
            raise ValueError(f"the prompt must hold {QUERY_SLOT}, where the scrubbed query goes")


class Policy(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """A stored policy has every default filled in, so later defaults never change its meaning."""

    name: Label = "default"
    require_end_user: bool = False
    scrubbing: Scrubbing = Scrubbing()
    ranking: Ranking = Ranking()
    gate: Gate = Gate()
    expansion: Expansion = Expansion()

    @cached_property
    def body(self) -> bytes:
        return canonical_json(self)

    @cached_property
    def digest(self) -> str:
        return digest_bytes(self.body)
