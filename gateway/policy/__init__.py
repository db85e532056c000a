"""Policies: their schema, the shipped ones, and which is active for each collection."""
