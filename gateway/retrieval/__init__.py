"""One retrieval: scrub, search, gate, expand, record."""
