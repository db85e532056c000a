"""Finds personal data in text and masks it."""
