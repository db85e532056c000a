"""A transformer encoder on ONNX Runtime, in process.

Each text is a run of its own on one thread. int8 models scale activations by the whole input, so
in a batch a vector would depend on its neighbours; and single runs waste nothing on padding.
"""

import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from tokenizers import Tokenizer

from gateway.inference.backend import Pooling, Vectors, weights_digest

# More texts than a query and its hypotheticals are an ingest.
_INTERACTIVE_TEXTS = 16
_INGEST_NICENESS = 10


class _Config(msgspec.Struct, frozen=True):
    max_position_embeddings: int | None = None
    model_type: str = ""


def _yield_to_queries() -> None:
    # Only Linux gives a thread a priority of its own.
    if sys.platform == "linux":
        with suppress(OSError):
            thread = threading.get_native_id()
            priority = os.getpriority(os.PRIO_PROCESS, thread) + _INGEST_NICENESS
            os.setpriority(os.PRIO_PROCESS, thread, priority)


def _load_tokenizer(path: Path) -> Any:
    whole_texts = msgspec.json.decode(path.read_bytes()) | {"padding": None, "truncation": None}
    tokenizer = Tokenizer.from_str(msgspec.json.encode(whole_texts).decode())
    # tokenizers 1 encodes only once compiled; the sentence-transformers extra installs 0.x.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


class OnnxBackend:
    def __init__(self, folder: Path, weights: str, pooling: Pooling) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            folder / weights, options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [self._session.get_outputs()[0].name]
        self._pooling = pooling
        self._ingest = ThreadPoolExecutor(os.cpu_count(), "embed", _yield_to_queries)

        self._tokenizer = _load_tokenizer(folder / "tokenizer.json")
        specials, word = (self._tokenizer.encode(text).ids for text in ("", "a"))
        self.special_tokens = len(specials)
        self._closing_ids = [token for i, token in enumerate(specials) if token != word[i]]

        config = msgspec.json.decode((folder / "config.json").read_bytes(), type=_Config)
        self.token_limit = config.max_position_embeddings
        # These families number positions from 2.
        if self.token_limit and config.model_type.endswith(("roberta", "mpnet", "camembert")):
            self.token_limit -= 2
        self.digest: str | None = weights_digest([folder / weights])

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(self._tokenizer.encode(text, add_special_tokens=False)) for text in texts]

    def encode(self, texts: Sequence[str], max_tokens: int) -> Vectors:
        run = partial(self._run, max_tokens)
        if len(texts) <= _INTERACTIVE_TEXTS:
            return np.array([run(text) for text in texts])
        return np.array(list(self._ingest.map(run, texts)))

    def _run(self, max_tokens: int, text: str) -> Vectors:
        encoded = self._tokenizer.encode(text).ids
        if len(encoded) > max_tokens:
            encoded = encoded[: max_tokens - len(self._closing_ids)] + self._closing_ids
        ids = np.array([encoded], dtype=np.int64)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        [[tokens]] = self._session.run(self._outputs, {name: known[name] for name in self._inputs})
        vector: Vectors = tokens[0].copy() if self._pooling == "cls" else tokens.mean(axis=0)
        return vector
