"""hyde-gateway: audited, privacy-preserving HyDE retrieval."""
