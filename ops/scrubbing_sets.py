"""The scrubbing benchmark's data, its split into halves, and what counts as a leak."""

import hashlib
import json
import re
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

STRUCTURED = ("EMAIL_ADDRESS", "CREDIT_CARD", "IBAN_CODE", "US_SSN", "IP_ADDRESS")
DIRECT = ("PERSON", "STREET_ADDRESS", "PHONE_NUMBER", "US_DRIVER_LICENSE", *STRUCTURED)
_TITLES = {"mr", "mrs", "ms", "miss", "dr", "prof", "md", "dds", "dvm", "phd"}


def template(row):
    """A text with its labelled spans blanked."""
    text = row["text"]
    for span in sorted(row.get("spans", ()), key=lambda span: -span["start"]):
        text = f"{text[: span['start']]}_{text[span['end'] :]}"
    return text


def load(name, half, data=DATA):
    """The `development` or `held-out` half of a set, split by a hash of each text or template."""
    file = "spans.jsonl" if name.startswith("pii-") else "queries.jsonl"
    with (data / name / file).open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    keys = [template(row) if name == "pii-presidio" else row["text"] for row in rows]
    # Some templates also come in lower case; those go with the development copy.
    developed = {key.lower() for key in keys if hashlib.sha256(key.encode()).digest()[0] % 2 == 0}
    return [
        row
        for row, key in zip(rows, keys, strict=True)
        if (key.lower() in developed) == (half == "development")
    ]


def recased(row, change):
    """The row in another case, with offsets that follow letters which change in length."""
    text = row["text"]
    spans = [
        {**s, "start": len(change(text[: s["start"]])), "end": len(change(text[: s["end"]]))}
        for s in row["spans"]
    ]
    return {"text": change(text), "spans": spans}


def leaks(text, span, masked):
    """Whether any word of a labelled span, titles and single characters aside, survives.

    A word survives unless all of it lies in `masked`, a list of (start, end).
    """
    hidden = {index for start, end in masked for index in range(start, end)}
    words = re.compile(r"\w{2,}").finditer(text, span["start"], span["end"])
    return any(
        word[0].lower() not in _TITLES and not hidden.issuperset(range(*word.span()))
        for word in words
    )
