"""The inverted index: for each term, packed records of the chunks that hold it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateway.core.database import Connection

RECORD = np.dtype([("chunk", "<u4"), ("frequency", "<u2"), ("length", "<u2")])
# A row covers this many chunk ids, which bounds what an append has to rewrite.
BLOCK_CHUNKS = 16_384

Postings = NDArray[Any]


def pack(chunks: Iterable[tuple[int, Sequence[str]]]) -> dict[tuple[str, int], bytes]:
    """Records by term and block, for (chunk id, terms) pairs in order of id."""
    records: dict[tuple[str, int], list[tuple[int, int, int]]] = defaultdict(list)
    for chunk_id, terms in chunks:
        for term, frequency in Counter(terms).items():
            records[term, chunk_id // BLOCK_CHUNKS].append((chunk_id, frequency, len(terms)))
    return {key: np.array(rows, dtype=RECORD).tobytes() for key, rows in records.items()}


def append_postings(
    connection: Connection, collection_id: int, chunks: Iterable[tuple[int, Sequence[str]]]
) -> None:
    packed = pack(chunks)
    connection.execute(
        """insert into postings select %s, * from unnest(%b::text[], %b::int[], %b::bytea[])
        on conflict (collection_id, term, block)
        do update set records = postings.records || excluded.records""",
        [collection_id, [term for term, _ in packed], [b for _, b in packed], [*packed.values()]],
    )


def remove_postings(
    connection: Connection, collection_id: int, chunks: Iterable[tuple[int, Sequence[str]]]
) -> None:
    """Take these chunks' records out. Rows that this empties are the purge's to delete."""
    packed = pack(chunks)
    keys = [[term for term, _ in packed], [block for _, block in packed]]
    rows = connection.execute(
        """select (
            select records from postings p
            where (p.collection_id, p.term, p.block) = (%s, k.term collate "C", k.block)
        ) from unnest(%b::text[], %b::int[]) with ordinality k (term, block, place)
        order by place""",
        [collection_id, *keys],
        binary=True,
    )
    kept = []
    for (records,), removed in zip(rows, packed.values(), strict=True):
        held, gone = np.frombuffer(records or b"", RECORD), np.frombuffer(removed, RECORD)
        kept.append(held[~np.isin(held["chunk"], gone["chunk"])].tobytes())
    connection.execute(
        """insert into postings select %s, * from unnest(%b::text[], %b::int[], %b::bytea[])
        on conflict (collection_id, term, block) do update set records = excluded.records""",
        [collection_id, *keys, kept],
    )


def read_postings(
    connection: Connection, collection_id: int, terms: Iterable[str], chunk_count: int
) -> dict[str, Postings]:
    """For each term that chunks 1 to `chunk_count` hold, its records in order of id."""
    rows = connection.execute(
        """select term, records from postings
        where collection_id = %s and term = any(string_to_array(%s, ' ')) order by term, block""",
        [collection_id, " ".join(terms)],
        binary=True,
    ).fetchall()
    blocks: dict[str, list[bytes]] = defaultdict(list)
    for term, records in rows:
        blocks[term].append(records)
    found = {}
    for term, parts in blocks.items():
        records = np.frombuffer(b"".join(parts), RECORD)
        if known := np.searchsorted(records["chunk"], chunk_count, side="right"):
            found[term] = records[:known]
    return found
