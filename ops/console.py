"""Timing every page of the console, for `ops.large_log`."""

import time
from datetime import UTC, datetime, timedelta

from ops.log_fill import fill_log, user_name
from tests.support import console, sample

TARGET_MS = 300


def grow(gateway, entries):
    """Fill the log of a gateway that has answered some queries, and return the pages to time."""
    gateway.load(sample.DOCUMENTS)
    queries = [("claiming for a trip", "expenses"), ("days off", "leave")]
    report_id = console.evaluate(gateway, "docs", queries, arms=["hyde-hybrid"], seeds=1)
    trace_id = gateway.retrieve("money back for a trip", expand="always")["trace_id"]
    fill_log(gateway, entries)
    while gateway.call("GET", "/v1/collections/docs/statistics")["uncounted_since"]:
        time.sleep(0.5)
    long_ago = datetime.now(UTC).date() - timedelta(days=80)
    searches = {
        "a common user": {"user": user_name(0)},
        "a rare user": {"user": user_name(19_000)},
        "an app and route": {"app": "app-19", "route": "expanded"},
        "a past day": {"since": str(long_ago), "until": str(long_ago)},
        "a question": {"question": "money back for a trip"},
        "no match": {"route": "fallback"},
    }
    return {
        **console.every_page("docs", trace_id, report_id, "expenses", "2020-01-01"),
        **{f"search, {name}": ("/console/traces", form) for name, form in searches.items()},
        "bundle": ("/console/traces/bundle", {"trace_ids": trace_id}),
    }


def time_pages(gateway, pages, repeats):
    """Milliseconds for each visit of each page, over HTTP. The first visit is among them."""
    times = {name: [] for name in pages}
    with console.signed_in(gateway, gateway.key) as visitor:
        for _ in range(repeats):
            for name, page in pages.items():
                started = time.perf_counter()
                reply = visitor.open(*page)
                times[name].append(1000 * (time.perf_counter() - started))
                assert reply.status_code == 200, (name, reply.status_code)
    return times
