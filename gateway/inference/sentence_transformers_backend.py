"""Any sentence-transformers model, through the optional extra of that name."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from gateway.core.errors import SetupError
from gateway.inference.backend import Vectors, weights_digest

_BATCH = 16
_NO_NETWORK = ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK")


class SentenceTransformersBackend:
    def __init__(self, folder: Path) -> None:
        os.environ.update(dict.fromkeys((*_NO_NETWORK, "HF_HUB_DISABLE_PROGRESS_BARS"), "1"))
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise SetupError(
                "this embedder needs `pip install 'hyde-gateway[sentence-transformers]'`"
            ) from None
        self._model = SentenceTransformer(
            str(folder), local_files_only=True, trust_remote_code=False
        )
        # The model and its tokenizer keep state between calls, so one thread makes them all. Its
        # queue is first come, first served: a query waits for one batch of an ingest, not for all.
        self._thread = ThreadPoolExecutor(1, "embed")
        self.token_limit: int | None = self._model.max_seq_length
        self.special_tokens: int = self._model.tokenizer.num_special_tokens_to_add()
        files = sorted(folder.rglob("*.safetensors"))
        self.digest = weights_digest(files) if files else None

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        if not texts:
            return []
        call = self._thread.submit(
            self._model.tokenizer, list(texts), add_special_tokens=False, verbose=False
        )
        return [len(ids) for ids in call.result()["input_ids"]]

    def encode(self, texts: Sequence[str], max_tokens: int) -> Vectors:
        # Texts of like length share a batch, which saves padding.
        order = np.argsort([len(text) for text in texts])
        batches = [
            self._thread.submit(
                self._run, [texts[i] for i in order[start : start + _BATCH]], max_tokens
            ).result()
            for start in range(0, len(texts), _BATCH)
        ]
        return np.concatenate(batches)[np.argsort(order)]

    def _run(self, texts: list[str], max_tokens: int) -> Vectors:
        self._model.max_seq_length = max_tokens
        # The spec's prefixes are the only prompts, so that the identity tells the whole story.
        vectors = self._model.encode(texts, prompt="", show_progress_bar=False)
        return np.asarray(vectors, dtype=np.float32)
