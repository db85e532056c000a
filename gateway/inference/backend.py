"""What a kind of embedder provides. Prefixes, checks and normalising are done above it."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from gateway.core.errors import Unavailable

Vectors = NDArray[np.float32]
Pooling = Literal["mean", "cls"]


class TextRejected(Unavailable):
    """A server turned the input down, which mostly means that it counted more tokens than we."""


class Backend(Protocol):
    """A loaded model, safe to share between threads."""

    digest: str | None
    token_limit: int | None
    special_tokens: int

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Count each whole text, without special tokens."""

    def encode(self, texts: Sequence[str], max_tokens: int) -> Vectors:
        """Return a row for each text, cut to `max_tokens` with special tokens included."""


def weights_digest(files: Iterable[Path]) -> str:
    """The SHA-256 of the files joined in order: for one file, what `sha256sum` prints."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
