"""Finds personal data in text and masks it."""

import os

# Presidio imports tldextract, which reads this once, and otherwise downloads a list on first use.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
