"""Embedders and the generator."""
