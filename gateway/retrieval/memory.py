"""Arrays that a revision fixes and that are slow to read again: postings, and narrow scopes.

Keys are terms of the corpus and digests of scopes. No chunk is served on the strength of these.
"""

import threading
from collections.abc import Hashable
from typing import Any

from cachetools import TTLCache
from numpy.typing import NDArray

from gateway.corpus.collections import Collection

MAX_BYTES = 256 * 2**20
# So that what is left of a purged document doesn't stay.
SECONDS = 600
_KEY_BYTES = 600

_lock = threading.Lock()
_arrays: TTLCache[Hashable, NDArray[Any]] = TTLCache(
    MAX_BYTES, SECONDS, getsizeof=lambda array: array.nbytes + _KEY_BYTES
)


def recall(collection: Collection, key: Hashable) -> NDArray[Any] | None:
    with _lock:
        return _arrays.get((collection.id, collection.entry_id, key))


def keep(collection: Collection, key: Hashable, array: NDArray[Any]) -> None:
    # Kept by the revision's entry, because a restored database uses its number again.
    if array.nbytes < MAX_BYTES // 4:
        with _lock:
            _arrays[collection.id, collection.entry_id, key] = array
