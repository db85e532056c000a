"""Any OpenAI-compatible `/v1/embeddings` server."""

import re
from collections.abc import Sequence
from itertools import islice

import httpx
import msgspec
import numpy as np

from gateway.core import perimeter
from gateway.core.errors import SetupError, Unavailable
from gateway.core.settings import Settings
from gateway.inference.backend import TextRejected, Vectors

_BATCH = 32
_MAX_REPLY_BYTES = 16 * 2**20
_BATCH_SECONDS = 60.0
_QUERY_SECONDS = 10.0

# The server's tokenizer is unknown, so count in pieces of UTF-8 that are smaller than most
# tokens: four letters, a capital, a digit, a sign, or two bytes of another script.
_PIECE = re.compile(rb"[A-Za-z][a-z]{0,3}|[\x80-\xff]{1,2}|[^ ]| {2,8}")


class _Embedding(msgspec.Struct, frozen=True):
    index: int
    embedding: list[float]


class _Reply(msgspec.Struct, frozen=True):
    data: list[_Embedding]


class OpenAIBackend:
    digest: str | None = None
    token_limit: int | None = None
    special_tokens = 2

    def __init__(self, settings: Settings, model: str) -> None:
        if settings.embedder_url is None:
            raise SetupError("an embedder of kind `openai` needs GATEWAY_EMBEDDER_URL")
        perimeter.check_url(settings.embedder_url, settings)
        self._url = f"{settings.embedder_url.rstrip('/')}/embeddings"
        self._model = model
        self._client = perimeter.client(
            settings, api_key=settings.embedder_api_key, max_reply_bytes=_MAX_REPLY_BYTES
        )

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(_PIECE.findall(text.encode())) for text in texts]

    def encode(self, texts: Sequence[str], max_tokens: int) -> Vectors:
        # Servers reject an empty string.
        inputs = [_cut(text, max_tokens - self.special_tokens) or " " for text in texts]
        rows = [
            row
            for start in range(0, len(inputs), _BATCH)
            for row in self._request(inputs[start : start + _BATCH])
        ]
        if len({len(row) for row in rows}) != 1:
            raise Unavailable("the embedding server returned vectors of different lengths")
        return np.stack(rows)

    def _request(self, inputs: list[str]) -> list[Vectors]:
        seconds = _QUERY_SECONDS if len(inputs) == 1 else _BATCH_SECONDS
        try:
            response = self._client.post(
                self._url,
                json={"model": self._model, "input": inputs, "encoding_format": "float"},
                timeout=httpx.Timeout(seconds, connect=perimeter.CONNECT_SECONDS),
            )
        except httpx.HTTPError as error:
            raise Unavailable(
                f"the embedding server at GATEWAY_EMBEDDER_URL failed ({type(error).__name__})"
            ) from None
        if not response.is_success:
            # The body is left unread: it can repeat the input.
            kind = TextRejected if response.status_code in (400, 413, 422) else Unavailable
            raise kind(
                f"the embedding server answered {response.status_code}; check that it serves "
                f"{self._model}, accepts GATEWAY_EMBEDDER_API_KEY and takes `max_tokens` tokens"
            )
        try:
            data = msgspec.json.decode(response.content, type=_Reply).data
        except (msgspec.DecodeError, RecursionError):
            raise Unavailable("the embedding server's reply is not a list of embeddings") from None
        data.sort(key=lambda item: item.index)
        if [item.index for item in data] != list(range(len(inputs))):
            raise Unavailable("the embedding server did not return one vector for each text")
        return [np.array(item.embedding, dtype=np.float32) for item in data]


def _cut(text: str, pieces: int) -> str:
    data = text.encode()
    excess = next(islice(_PIECE.finditer(data), pieces, None), None)
    return data[: excess.start()].decode(errors="ignore") if excess else text
