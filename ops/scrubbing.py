"""Leaks, altered queries and time of the default scrubber, beside stock Presidio.

    python -m ops.scrubbing [--half development] [--limit N] [--json]

Exits 1 if a target is missed. Stock Presidio needs `en_core_web_lg`, a 310 MB download.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

from gateway.core.settings import load_settings
from gateway.privacy.rules import Scrubbing
from gateway.privacy.scrubber import Scrubber
from ops.scrubbing_sets import DATA, DIRECT, STRUCTURED, leaks, load, recased
from ops.stock_presidio import stock_analyzer

TIMED_QUERIES = 500


def our_spans():
    scrubber, rules = Scrubber(), Scrubbing()
    scrubber.prepare(rules)
    return lambda text: [(span.start, span.end) for span in scrubber.scrub(text, rules).spans]


def stock_spans(settings):
    analyzer = stock_analyzer(settings)
    analyzer.analyze("Ann Lee wrote from ann@example.com", "en")
    return lambda text: [(found.start, found.end) for found in analyzer.analyze(text, "en")]


def leaked(find, rows, labels):
    """The percentage of spans with these labels that leak, and how many there are."""
    verdicts = []
    for row in rows:
        if spans := [span for span in row["spans"] if span["label"] in labels]:
            masked = find(row["text"])
            verdicts += (leaks(row["text"], span, masked) for span in spans)
    return 100 * sum(verdicts) / max(len(verdicts), 1), len(verdicts)


def altered(find, rows):
    return 100 * sum(bool(find(row["text"])) for row in rows) / len(rows), len(rows)


def milliseconds(find, rows):
    """The median time for one text."""
    times = []
    for row in rows[:TIMED_QUERIES]:
        started = time.perf_counter()
        find(row["text"])
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times), len(times)


def compare(ours, stock, half, limit=None, data=DATA):
    """One row for each measure: its size, both figures, and the most that ours may be."""
    pii, noisy, obliqa, scifact, stard = (
        load(name, half, data)[:limit]
        for name in ("pii-presidio", "pii-noisy-names", "obliqa", "scifact", "stard-zh")
    )
    lower, upper = ([recased(row, change) for row in pii] for change in (str.lower, str.upper))

    def of_stock(figure):
        return 0.6 * figure

    measures = [
        ("Direct identifiers leaked, %", 7, leaked, pii, DIRECT),
        ("Names leaked, as written, %", 6, leaked, pii, ["PERSON"]),
        ("Names leaked, lower case, %", 12, leaked, lower, ["PERSON"]),
        ("Names leaked, capitals, %", 12, leaked, upper, ["PERSON"]),
        ("Street addresses leaked, %", None, leaked, pii, ["STREET_ADDRESS"]),
        ("Phone numbers leaked, %", None, leaked, pii, ["PHONE_NUMBER"]),
        ("Emails, cards, IBANs, SSNs, IPs leaked, %", 0, leaked, pii, STRUCTURED),
        ("Names leaked in noisy text, %", of_stock, leaked, noisy, ["person"]),
        ("ObliQA queries altered, %", 2, altered, obliqa),
        ("SciFact queries altered, %", 5, altered, scifact),
        ("STARD (Chinese) queries altered, %", None, altered, stard),
        ("Median ms, ObliQA query", of_stock, milliseconds, obliqa),
        ("Median ms, text with personal data", of_stock, milliseconds, pii),
    ]
    for name, target, measure, *arguments in measures:
        (figure, size), (theirs, _) = measure(ours, *arguments), measure(stock, *arguments)
        most = target(theirs) if callable(target) else target
        met = most is None or figure <= most
        yield {
            "measure": name,
            "n": size,
            "stock": theirs,
            "ours": figure,
            "most": most,
            "met": met,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--half", choices=("held-out", "development"), default="held-out")
    parser.add_argument("--limit", type=int, help="use only this many texts of each set")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder that holds the sets")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if not (options.data / "pii-presidio").is_dir():
        parser.error(f"{options.data} has no pii-presidio folder; name the right one with --data")
    settings = load_settings()
    ours, stock = our_spans(), stock_spans(settings)
    rows = list(compare(ours, stock, options.half, options.limit, options.data))
    if options.json:
        print(json.dumps(rows, indent=2))
    else:
        print(
            f"| {options.half} half | n | Stock Presidio | Gateway | Target |\n" + "|---" * 5 + "|"
        )
        for row in rows:
            target = "" if row["most"] is None else f"≤ {row['most']:.1f}"
            verdict = "" if row["met"] else " MISSED"
            print(
                f"| {row['measure']} | {row['n']} | {row['stock']:.1f} | {row['ours']:.1f} "
                f"| {target}{verdict} |"
            )
    return int(not all(row["met"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
