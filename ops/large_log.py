"""Every timing that needs a large log, on one that is filled once. Exits with 1 on a missed target.

python -m ops.large_log [--entries 1000000]
"""

import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from gateway.core.telemetry import configure_logging
from ops import console, trace_search, traffic_speed
from ops.log_fill import demo_sentences, fill_log, full_length_passages, make_patterns
from ops.timing import Report, Target, median, p95, side_by_side
from tests.support.gateways import running_cluster, temporary_gateway
from tests.support.model_server import ModelServer


@contextmanager
def two_logs(entries):
    """Two gateways on one corpus: one with `entries` in its log, and one with next to none."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(running_cluster(folder / "cluster"))
        generator = stack.enter_context(ModelServer(full_length_passages))
        settings = {"generator_url": (generator.url,), "verify_interval": 10**6}
        large, empty = (
            stack.enter_context(temporary_gateway(cluster, folder / name, **settings))
            for name in ("large", "empty")
        )
        configure_logging(large.settings, quiet=True)
        for gateway in (large, empty):
            make_patterns(gateway)
        fill_log(large, entries, days=traffic_speed.DAYS)
        while large.call("GET", f"{traffic_speed.DOCS}/statistics", period="90d")[
            "uncounted_since"
        ]:
            time.sleep(2)
        empty.sql("vacuum analyze")
        yield large, empty


def measure(large, empty, entries, repeats=11):
    report, path = Report(), f"{traffic_speed.DOCS}/retrieve"
    for name, ms in traffic_speed.measure(large, entries, repeats).items():
        report.figure(f"{name}, median ms", ms, at_most=console.TARGET_MS)
    for name, matches, ms in trace_search.measure(large, repeats):
        found = f"{matches:,} matches"
        report.figure(
            f"Search: {name}, median ms", ms, at_most=trace_search.TARGET_MS, detail=found
        )
    for name, times in console.time_pages(large, console.grow(large, entries), repeats).items():
        detail = f"median {median(times):.0f}"
        report.figure(f"Page: {name}, p95 ms", p95(times), at_most=console.TARGET_MS, detail=detail)
    targets = [Target(g.url, path, g.key, expand="never") for g in (large, empty)]
    medians = map(median, side_by_side(targets, demo_sentences()[-200:]))
    report.ratio("Median retrieval over that with an empty log", *medians, "ms", at_most=1.1)
    return report


@click.command(help=__doc__)
@click.option("--entries", default=1_000_000, show_default=True)
def main(entries):
    with two_logs(entries) as gateways:
        sys.exit(measure(*gateways, entries).missed)


if __name__ == "__main__":
    main()
