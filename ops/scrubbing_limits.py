"""Checks that scrubbing takes time in proportion to its input, and that memory stays flat.

    python -m ops.scrubbing_limits [--queries 100000]

Exits 1 if either check fails.
"""

import argparse
import gc
import random
import resource
import string
import sys
import time

from gateway.privacy.rules import STAND_INS, Scrubbing
from gateway.privacy.scrubber import Scrubber

EVERYTHING = Scrubbing(entities=tuple(STAND_INS), allow=("Acme Bank",), deny=("Project Falcon",))

# Each is repeated to fill a text, to make one recognizer or another work as hard as it can.
AWKWARD = (
    *("a", "1", " ", "a ", "1 ", "1-", "1.", "1:", "(1", "a.", "a@", "a@a.", "Aa1", "Aa1!", "a-"),
    *("John ", "John Smith, ", "J. ", "Mr ", "12 Mill Lane ", "Apt 1 ", "rue ", "corner of "),
    *("account ", "account 1", "password ", "password:", "born ", "GB12 ", "x", "a dot ", "://"),
    *("-----BEGIN KEY-----", "\u200b", "a\u200b", "ﷺ", "я", "aя ", "张", "张伟", "市路1号", "住"),
    *("ア", "あ", "ア・", "田中", "田中さん", "山あ", "東京都港区1-", "1丁目", "氏名:", "ｶﾞ", "様"),
    "What is the limit for a transfer? ",
)
GROWTH = 8
MOST_SLOWDOWN = 2.5 * GROWTH
MOST_NEW_BLOCKS = 2_000
MOST_NEW_MEGABYTES = 10


def cpu_seconds(scrubber, text):
    times = []
    for _ in range(3):
        started = time.process_time()
        scrubber.scrub(text, EVERYTHING)
        times.append(time.process_time() - started)
    return min(times)


def slowdowns(scrubber, length):
    """For each awkward text: seconds at `length`, and how many times that at `GROWTH` times it."""
    for unit in AWKWARD:
        text = unit * (length // len(unit))
        short = cpu_seconds(scrubber, text)
        yield unit, short, cpu_seconds(scrubber, text * GROWTH) / short


def distinct_queries(count, seed):
    rng = random.Random(seed)
    for _ in range(count):
        one, two = ("".join(rng.choices(string.ascii_lowercase, k=9)) for _ in range(2))
        han = "".join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(4))
        yield f"can {one.title()} {two} use account {rng.randrange(10**9)} {one}@{two}.corp {han}"


def new_blocks(scrubber, count):
    """How many more blocks Python holds after `count` distinct queries than before them."""

    def blocks_after(queries):
        for query in queries:
            scrubber.scrub(query, EVERYTHING)
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(distinct_queries(200, seed=0))
    return blocks_after(distinct_queries(count, seed=1)) - before


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--queries", type=int, default=100_000)
    parser.add_argument("--length", type=int, default=2_000, help="of the shorter awkward texts")
    options = parser.parse_args()
    scrubber = Scrubber()
    scrubber.prepare(EVERYTHING)

    before = peak_megabytes()
    blocks = new_blocks(scrubber, options.queries)
    grown = peak_megabytes() - before
    print(f"{options.queries} queries: {blocks:+} blocks, {grown:+.1f} MB on {before:.0f} MB")

    rows = list(slowdowns(scrubber, options.length))
    unit, seconds, _ = max(rows, key=lambda row: row[1])
    print(f"Slowest text of {options.length} characters: {1000 * seconds:.0f} ms, {unit!r}")
    unit, _, slowdown = max(rows, key=lambda row: row[2])
    print(f"Most time for {GROWTH} times the text: {slowdown:.1f} times, {unit!r}")
    return int(blocks > MOST_NEW_BLOCKS or grown > MOST_NEW_MEGABYTES or slowdown > MOST_SLOWDOWN)


if __name__ == "__main__":
    sys.exit(main())
