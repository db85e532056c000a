"""Downloads, and the embedded PostgreSQL and Ollama."""
