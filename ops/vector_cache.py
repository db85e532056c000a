"""Remembers the vectors of bulk loads between runs of the relevance checks.

Embedding a collection takes far longer than measuring it. A vector depends only on the weights,
the window and the text, so a remembered one is the one that the model would give again. Never use
this where time is measured.
"""

import hashlib
import os
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from gateway.inference.onnx_backend import OnnxBackend
from gateway.inference.sentence_transformers_backend import SentenceTransformersBackend

CACHE = Path(os.environ.get("OPS_CACHE") or Path.home() / ".cache/hyde-gateway-ops")
BATCH = 128


def vector_key(digest, max_tokens, text):
    return hashlib.sha256(f"{digest} {max_tokens} {text}".encode()).digest()


def open_cache():
    CACHE.mkdir(parents=True, exist_ok=True)
    cache = sqlite3.connect(CACHE / "vectors.sqlite", timeout=600)
    cache.execute("pragma journal_mode = wal")
    cache.execute("pragma synchronous = off")
    cache.execute("create table if not exists vectors (key blob primary key, vector blob)")
    return cache


def _remembering(encode):
    def remembered(backend, texts, max_tokens):
        keys = {text: vector_key(backend.digest, max_tokens, text) for text in texts}
        with closing(open_cache()) as cache:
            read = "select vector from vectors where key = ?"
            found = {text: cache.execute(read, [key]).fetchone() for text, key in keys.items()}
            missing = [text for text, row in found.items() if row is None]
            for start in range(0, len(missing), BATCH):
                batch = missing[start : start + BATCH]
                vectors = encode(backend, batch, max_tokens).astype(np.float32)
                found |= {text: (v.tobytes(),) for text, v in zip(batch, vectors, strict=True)}
                with cache:
                    rows = [(keys[text], found[text][0]) for text in batch]
                    cache.executemany("insert or ignore into vectors values (?, ?)", rows)
        return np.array([np.frombuffer(found[text][0], np.float32) for text in texts])

    return remembered


@contextmanager
def remembered_vectors():
    """Within the block, this process's local embedders compute each text once, ever."""
    onnx, torch = OnnxBackend, SentenceTransformersBackend
    with (
        patch.object(onnx, "encode", _remembering(onnx.encode)),
        patch.object(torch, "encode", _remembering(torch.encode)),
    ):
        yield
