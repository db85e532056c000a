"""The slow part of a load, done before any lock is taken: chunks, terms and vectors."""

import hashlib
from collections.abc import Sequence

import msgspec
from pgvector import HalfVector

from gateway.core.database import Database
from gateway.corpus.chunking import Chunk, chunk_document, searched_text
from gateway.corpus.collections import Collection
from gateway.corpus.documents import Document
from gateway.corpus.terms import analyse
from gateway.inference.embedders import Embedder


class PreparedChunk(msgspec.Struct, frozen=True):
    chunk: Chunk
    digest: bytes
    terms: list[str]
    vector: HalfVector


def prepare(
    database: Database, collection: Collection, embedder: Embedder, documents: Sequence[Document]
) -> list[list[PreparedChunk]]:
    """Chunk each document. Only text that the collection has never embedded is embedded."""
    chunked = [
        [
            (chunk, searched_text(document.title, chunk.section, chunk.text))
            for chunk in chunk_document(document, embedder.count_tokens, embedder.window)
        ]
        for document in documents
    ]
    digests = {
        text: hashlib.sha256(text.encode()).digest() for chunks in chunked for _, text in chunks
    }
    vectors = stored_vectors(database, collection, list(digests.values()))
    missing = [text for text, digest in digests.items() if digest not in vectors]
    for text, vector in zip(missing, embedder.embed(missing, "document"), strict=True):
        vectors[digests[text]] = HalfVector(vector)
    return [
        [
            PreparedChunk(
                chunk, digests[text], analyse(text, collection.language), vectors[digests[text]]
            )
            for chunk, text in chunks
        ]
        for chunks in chunked
    ]


def stored_vectors(
    database: Database, collection: Collection, digests: list[bytes]
) -> dict[bytes, HalfVector]:
    with database.connection() as connection:
        # OFFSET makes the digest's index the only way in. Otherwise a collection that the
        # statistics don't know yet looks tiny, and is read whole for every chunk.
        rows = connection.execute(
            """select wanted, found.vector from unnest(%b::bytea[]) wanted, lateral (
                select v.vector
                from (select collection_id, id from chunks where digest = wanted offset 0) c,
                    lateral (
                        select vector from vectors
                        where embedding_id = %s and chunk_id = c.id offset 0
                    ) v
                where c.collection_id = %s limit 1
            ) found""",
            [digests, collection.embedding_id, collection.id],
            binary=True,
            prepare=False,
        )
        return dict(rows.fetchall())
