"""The corpus tables, as the log vouches for them. Postings are derived from `chunks.terms`."""

from gateway.audit.facts import Fact

COLLECTIONS = Fact("collections", "id, name, timezone, language")
EMBEDDINGS = Fact("embeddings", "id, collection_id, identity")
REVISIONS = Fact("revisions", "collection_id, revision, embedding_id, chunk_count, term_count")
DOCUMENTS = Fact("documents", "id, collection_id, name, salt")
VERSIONS = Fact(
    "versions",
    "id, document_id, label, title, source, metadata, effective_from, effective_to, digest",
)
SPANS = Fact(
    "spans",
    "id, collection_id, document_id, version_id, valid_from, valid_to, groups, withdrawn, began",
)
SPAN_ENDS = Fact(
    "span_ends", "id, ended", "spans", entry_column="ended_entry_id", condition="ended is not null"
)
CHUNKS = Fact("chunks", "collection_id, id, version_id, page, digest, section, text, terms")
VECTORS = Fact("vectors", "embedding_id, chunk_id, version_id, sha256(halfvec_send(vector))")
PURGED_ROWS = Fact("purged_rows", "fact, row_entry_id, digest")
PURGED_CHUNKS = Fact("purged_chunks", "collection_id, chunk_id")
PURGED_ACCESS = Fact("purged_access", "collection_id, name_hash, revision, groups")
REEMBEDDING_STEPS = Fact("reembedding_steps", "embedding_id, reached, split")
CANCELLED_EMBEDDINGS = Fact("cancelled_embeddings", "embedding_id")

CONTENT = (REVISIONS, DOCUMENTS, VERSIONS, SPANS, SPAN_ENDS, CHUNKS, VECTORS)
FACTS = (
    COLLECTIONS,
    EMBEDDINGS,
    *CONTENT,
    PURGED_ROWS,
    PURGED_CHUNKS,
    PURGED_ACCESS,
    REEMBEDDING_STEPS,
    CANCELLED_EMBEDDINGS,
)
