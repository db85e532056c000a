"""Large collections grown from real chunks, without embedding each one.

The real chunks come first. Each further chunk joins the first half of one real chunk's words to
the second half of another's, one of its 50 nearest; its vector is a random mix of theirs plus
noise. So topics keep their sizes, and no two vectors are equal. Rows are written directly, as the
superuser: searches behave as after a load, but the log doesn't vouch for them.
"""

import json
from dataclasses import dataclass
from uuid import UUID, uuid4

import numpy as np
import psycopg
from pgvector import HalfVector
from pgvector.psycopg import register_vector

from gateway.corpus.chunking import chunk_document
from gateway.corpus.documents import Document
from gateway.corpus.postings import BLOCK_CHUNKS, append_postings
from gateway.corpus.revisions import add_vectors
from gateway.corpus.terms import analyse
from gateway.inference.embedders import EmbedderSpec
from ops.vector_cache import remembered_vectors
from tests.support.gateways import DATA

NOBODY = UUID(int=0)
NEIGHBOURS = 50
NOISE = 0.3


@dataclass
class Material:
    texts: list[str]
    vectors: np.ndarray


def obliqa_lines(name):
    return [json.loads(line)["text"] for line in (DATA / "obliqa" / name).read_bytes().splitlines()]


def material_of(gateway, passages):
    embedder = gateway.services.embedders.get(EmbedderSpec())
    documents = (Document("any", text) for text in passages if text.strip())
    texts = [
        chunk.text
        for document in documents
        for chunk in chunk_document(document, embedder.count_tokens, embedder.window)
    ]
    with remembered_vectors():
        return Material(texts, embedder.embed(texts, "document"))


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def grown(real, size, seed=0):
    random, count = np.random.default_rng(seed), len(real.texts)
    if size <= count:
        return Material(real.texts[:size], real.vectors[:size])
    near = min(NEIGHBOURS, count - 1)
    neighbours = np.concatenate(
        [
            np.argpartition(-real.vectors[start : start + 1000] @ real.vectors.T, near)[:, :near]
            for start in range(0, count, 1000)
        ]
    )
    first = random.integers(count, size=size - count)
    second = neighbours[first, random.integers(near, size=len(first))]
    share = random.uniform(0.3, 0.7, (len(first), 1)).astype(np.float32)
    vectors = unit(share * real.vectors[first] + (1 - share) * real.vectors[second])
    vectors += NOISE * unit(random.standard_normal(vectors.shape, np.float32))
    words = [text.split() for text in real.texts]
    texts = [
        " ".join(words[a][: len(words[a]) // 2 + 1] + words[b][len(words[b]) // 2 :])
        for a, b in zip(first, second, strict=True)
    ]
    return Material(real.texts + texts, np.concatenate([real.vectors, unit(vectors)]))


def write_collection(gateway, name, material):
    """A new collection with one document a chunk. Chunk n has the metadata `bucket`: n % 1000."""
    gateway.call("PUT", f"/v1/collections/{name}", {})
    with psycopg.connect(gateway.superuser_url) as connection:
        register_vector(connection)
        collection, embedding, offset = connection.execute(
            """select c.id, e.id, (select coalesce(max(id), 0) from versions)
            from collections c join embeddings e on e.collection_id = c.id where name = %s""",
            [name],
        ).fetchone()
        index = f"vectors_{embedding}_hnsw"
        (definition,) = connection.execute(
            "select pg_get_indexdef(%s::regclass)", [index]
        ).fetchone()
        connection.execute(f"drop index {index}")
        size = len(material.texts)
        _write_documents(connection, collection, offset, size)
        term_count = _write_chunks(connection, collection, offset, material.texts)
        rows = ((n, offset + n, HalfVector(v)) for n, v in enumerate(material.vectors, start=1))
        add_vectors(connection, embedding, rows, NOBODY)
        connection.execute(
            "insert into revisions values (%s, 1, %s, %s, %s, %s)",
            [collection, embedding, size, term_count, uuid4()],
        )
        connection.execute("set local maintenance_work_mem = '4GB'")
        connection.execute(definition)
    gateway.sql("vacuum analyze")
    return collection, offset


def _write_documents(connection, collection, offset, size):
    values = {"collection": collection, "offset": offset, "size": size, "entry": NOBODY}
    for target, columns in [
        ("documents (id, collection_id, name", "%(offset)s + n, %(collection)s, n::text"),
        (
            "versions (id, document_id, label, metadata, effective_from, digest",
            "%(offset)s + n, %(offset)s + n, '1', jsonb_build_object('bucket', n %% 1000), "
            "'2020-01-01', ''",
        ),
        (
            "spans (collection_id, document_id, version_id, valid_from, withdrawn, began",
            "%(collection)s, %(offset)s + n, %(offset)s + n, '2020-01-01', false, 1",
        ),
    ]:
        connection.execute(
            f"""insert into {target}, entry_id) overriding system value
            select {columns}, %(entry)s from generate_series(1, %(size)s::int) n""",
            values,
        )


def _write_chunks(connection, collection, offset, texts):
    term_count = 0
    columns = "collection_id, id, version_id, entry_id, digest, text, terms"
    for start in range(0, len(texts), BLOCK_CHUNKS):
        block = list(enumerate(texts[start : start + BLOCK_CHUNKS], start=start + 1))
        terms = {n: analyse(text, "english") for n, text in block}
        with connection.cursor().copy(f"copy chunks ({columns}) from stdin") as copy:
            for n, text in block:
                digest = (offset + n).to_bytes(8)
                copy.write_row(
                    (collection, n, offset + n, NOBODY, digest, text, " ".join(terms[n]))
                )
        append_postings(connection, collection, terms.items())
        term_count += sum(map(len, terms.values()))
    return term_count
