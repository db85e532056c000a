"""Reads files into documents, in two stages so that a sync can skip what has not changed.

`discover` lists files with a cheap `fingerprint()`; `read` parses one. `read_bytes` is for uploads.
A file that can't be loaded is yielded as a `Problem`, and the rest go on.
"""

from gateway.corpus.files.options import MAX_FILE_BYTES, Problem, ReadOptions
from gateway.corpus.files.sources import SourceFile, discover, read, read_bytes

__all__ = [
    "MAX_FILE_BYTES",
    "Problem",
    "ReadOptions",
    "SourceFile",
    "discover",
    "read",
    "read_bytes",
]
