"""Collections, versions, file readers and chunking."""
