"""Verifying the whole log, with a read-only database role and public keys alone."""
