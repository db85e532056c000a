"""Embedders: how a collection names one, how it is loaded, and what every vector satisfies."""

import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from cachetools import LRUCache, cached
from msgspec import Struct

from gateway.core.errors import GatewayError, InvalidInput, SetupError, Unavailable
from gateway.core.settings import Settings
from gateway.inference.backend import Backend, Pooling, TextRejected, Vectors
from gateway.inference.onnx_backend import OnnxBackend
from gateway.inference.openai_backend import OpenAIBackend
from gateway.inference.sentence_transformers_backend import SentenceTransformersBackend
from gateway.local.artifacts import HubModel, fetch, fetch_repo

Side = Literal["query", "document"]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = {"int8": "onnx/model_quantized.onnx", "fp32": "onnx/model.onnx"}
_DEFAULT_PINS = {
    "config.json": "7135149f7cffa1a573466c6e4d8423ed73b62fd2332c575bf738a0d033f70df7",
    "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    _WEIGHTS["int8"]: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    _WEIGHTS["fp32"]: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
}

_LOCAL_NAME = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", re.ASCII)
_SERVED_NAME = re.compile(r"\w[\w.:@-]{0,95}(/\w[\w.:@-]{0,95}){0,3}", re.ASCII)
_PREFIX = re.compile(r"[^\x00\ud800-\udfff]{0,500}")
_MIN_WINDOW = 16


class EmbedderSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """An editor's choice of embedder. It names a model, never a URL or a path.

    `weights` and `pooling` are for `onnx`. `max_tokens` includes prefix and special tokens, and
    a local model's own limit lowers it.
    """

    kind: Literal["onnx", "openai", "sentence-transformers"] = "onnx"
    model: str = DEFAULT_MODEL
    query_prefix: str = ""
    document_prefix: str = ""
    max_tokens: int = 256
    weights: Literal["int8", "fp32"] = "int8"
    pooling: Pooling = "mean"

    def __post_init__(self) -> None:
        if not (_SERVED_NAME if self.kind == "openai" else _LOCAL_NAME).fullmatch(self.model):
            raise InvalidInput("an embedder's `model` is a name like `owner/model`, not a path")
        if not (_PREFIX.fullmatch(self.query_prefix) and _PREFIX.fullmatch(self.document_prefix)):
            raise InvalidInput("an embedder's prefix is text of at most 500 characters")
        if not 32 <= self.max_tokens <= 8192:
            raise InvalidInput("an embedder's `max_tokens` must be from 32 to 8192")
        if self.kind != "onnx" and (self.weights, self.pooling) != ("int8", "mean"):
            raise InvalidInput("`weights` and `pooling` apply only to embedders of kind `onnx`")


class EmbedderIdentity(Struct, frozen=True):
    """Vectors are comparable only if these are equal. A server's weights `digest` is unknown."""

    spec: EmbedderSpec
    dimension: int
    digest: str | None


class Embedder:
    """A model with a spec's prefixes and window. Calls block, and any thread may make them."""

    def __init__(self, spec: EmbedderSpec, backend: Backend) -> None:
        self._backend = backend
        self._prefixes = {"query": spec.query_prefix, "document": spec.document_prefix}
        self._max_tokens = min(spec.max_tokens, backend.token_limit or spec.max_tokens)
        self._text_tokens = self._max_tokens - backend.special_tokens
        query_prefix, document_prefix = backend.count_tokens(list(self._prefixes.values()))
        if self._text_tokens - max(query_prefix, document_prefix) < _MIN_WINDOW:
            raise InvalidInput("the embedder's prefix leaves no room for text; raise `max_tokens`")
        #: How many tokens of a document's text reach the model.
        self.window = self._text_tokens - document_prefix
        dimension = backend.encode(["dimension"], self._max_tokens).shape[1]
        self.identity = EmbedderIdentity(spec, dimension, backend.digest)

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Count whole texts in the units of `window`; for a server, a high estimate."""
        return self._backend.count_tokens(texts)

    def embed(self, texts: Sequence[str], side: Side) -> Vectors:
        """Return a unit row for each text, or raise `Unavailable`. Text past the window is cut."""
        if not texts:
            return np.empty((0, self.identity.dimension), dtype=np.float32)
        prefixed = [self._prefixes[side] + text for text in texts]
        try:
            vectors = self._backend.encode(prefixed, self._max_tokens)
        except TextRejected:
            if side == "document":
                raise
            # No tokenizer makes more tokens than there are bytes.
            cut = [text.encode()[: self._text_tokens].decode(errors="ignore") for text in prefixed]
            vectors = self._backend.encode(cut, self._max_tokens)
        if vectors.shape[1] != self.identity.dimension:
            raise Unavailable(
                f"the embedder returned {vectors.shape[1]} dimensions instead of "
                f"{self.identity.dimension}; serve the model that the collection was made with"
            )
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(norms) & (norms > 0)).all():
            raise Unavailable("the embedder returned a zero or non-finite vector")
        return np.asarray(vectors / norms, dtype=np.float32)


class Embedders:
    """Loads each model once; specs that differ only in prefixes or window share it."""

    def __init__(self, settings: Settings) -> None:
        # With a condition, a slow load holds up only the callers who want that same model.
        @cached(LRUCache(8), condition=threading.Condition())
        def backend(model: EmbedderSpec) -> Backend:
            return _load(model, settings)

        @cached(LRUCache(256), condition=threading.Condition())
        def embedder(spec: EmbedderSpec) -> Embedder:
            model = EmbedderSpec(spec.kind, spec.model, weights=spec.weights, pooling=spec.pooling)
            return Embedder(spec, backend(model))

        self._embedder = embedder

    def get(self, spec: EmbedderSpec) -> Embedder:
        """The first call for a model blocks while it loads. Only the default is ever downloaded."""
        return self._embedder(spec)


def fetch_embedder(spec: EmbedderSpec, settings: Settings) -> Path:
    """Return a local model's folder: the operator's own, else the hub's, downloaded if absent."""
    if spec.kind == "openai":
        raise InvalidInput("an embedder of kind `openai` runs on its server and has no files")
    own = settings.models / "embedders" / spec.model
    if spec.model != DEFAULT_MODEL and own.is_dir():
        return own
    if spec.kind == "onnx":
        return fetch(_onnx_files(spec), settings)
    return fetch_repo(spec.model, settings)


def _onnx_files(spec: EmbedderSpec) -> HubModel:
    pins = _DEFAULT_PINS if spec.model == DEFAULT_MODEL else {}
    names = ("config.json", "tokenizer.json", _WEIGHTS[spec.weights])
    return HubModel(spec.model, {name: pins.get(name) for name in names})


ARTIFACTS = (_onnx_files(EmbedderSpec()),)


def _load(spec: EmbedderSpec, settings: Settings) -> Backend:
    if spec.kind == "openai":
        return OpenAIBackend(settings, spec.model)
    folder = _installed(spec, settings)
    try:
        if spec.kind == "onnx":
            return OnnxBackend(folder, _WEIGHTS[spec.weights], spec.pooling)
        return SentenceTransformersBackend(folder)
    except GatewayError:
        raise
    # The libraries share no base class for a missing or damaged file.
    except Exception as error:
        raise SetupError(
            f"the files of {spec.model} do not load as kind `{spec.kind}` "
            f"({type(error).__name__}); remove its folder and fetch it again"
        ) from error


def _installed(spec: EmbedderSpec, settings: Settings) -> Path:
    if spec.kind == "onnx" and _onnx_files(spec) in ARTIFACTS:
        return fetch_embedder(spec, settings)
    try:
        return fetch_embedder(spec, settings.model_copy(update={"offline": True}))
    except SetupError:
        options = f" --kind {spec.kind}" * (spec.kind != "onnx")
        options += f" --weights {spec.weights}" * (spec.weights != "int8")
        raise InvalidInput(
            "this embedder is not installed; an operator can add it with "
            f"`gateway models fetch --embedder {spec.model}{options}`"
        ) from None
