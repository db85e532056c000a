"""Checking the inverted index against the chunks' terms, one block of chunks at a time."""

from collections import defaultdict
from itertools import islice

import numpy as np

from gateway.core.database import Connection
from gateway.corpus.postings import BLOCK_CHUNKS, RECORD, pack
from gateway.evidence.verifier.report import Findings
from gateway.evidence.verifier.rows import stream

_BLOCKS = f"""
    select collection_id, id / {BLOCK_CHUNKS} from chunks
    union select collection_id, block from postings order by 1, 2
"""
_TERMS = """
    select id, terms from chunks
    where collection_id = %s and id >= %s::bigint and id < %s::bigint order by id
"""
_POSTINGS = "select term, records from postings where collection_id = %s and block = %s"
_ENTRY = """
    select entry_id, position from chunks left join leaves using (entry_id)
    where collection_id = %s and id = %s::bigint
"""


def check_postings(connection: Connection, findings: Findings) -> None:
    for collection_id, block in connection.execute(_BLOCKS).fetchall():
        chunk_id = _first_bad_chunk(connection, collection_id, block)
        if chunk_id is not None:
            entry = connection.execute(_ENTRY, [collection_id, chunk_id]).fetchone()
            entry_id, position = entry or (None, None)
            detail = f"postings of chunk {chunk_id} in collection {collection_id} are not its terms"
            findings.add("table", entry_id, position, detail)


def _first_bad_chunk(connection: Connection, collection_id: int, block: int) -> int | None:
    first = block * BLOCK_CHUNKS
    expected: dict[str, bytes] = defaultdict(bytes)
    chunks = stream(connection, _TERMS, [collection_id, first, first + BLOCK_CHUNKS])
    while some := [(id_, terms.split()) for id_, terms in islice(chunks, 2000)]:
        try:
            for (term, _), records in pack(some).items():
                expected[term] += records
        except OverflowError:
            return int(max(some, key=lambda chunk: len(chunk[1]))[0])
    bad = [
        _first_difference(stored, wanted, first)
        for term, stored in stream(connection, _POSTINGS, [collection_id, block], size=100)
        if stored != (wanted := expected.pop(term, b""))
    ]
    return min([*bad, *(_first_difference(b"", r, first) for r in expected.values())], default=None)


def _first_difference(stored: bytes, wanted: bytes, otherwise: int) -> int:
    """The lowest chunk whose record differs; `otherwise` if only order or padding does."""
    left, right = (
        set(np.frombuffer(records, RECORD, len(records) // RECORD.itemsize).tolist())
        for records in (stored, wanted)
    )
    return min((int(record[0]) for record in left ^ right), default=otherwise)
