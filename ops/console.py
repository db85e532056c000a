"""Time every page of the console with a large log, or take the README's screenshots.

python -m ops.console [--entries 1000000]
python -m ops.console --screenshots docs/images
"""

import argparse
import csv
import io
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec import to_builtins
from PIL import Image

from gateway.core.telemetry import configure_logging
from gateway.demo import COLLECTION, QUESTIONS, tour
from ops.log_fill import fill_log, full_length_passages, make_patterns, user_name
from ops.timing import Report, median, p95
from ops.vector_cache import remembered_vectors
from tests.support import console, sample
from tests.support.gateways import running_cluster, temporary_gateway
from tests.support.model_server import ModelServer

TARGET_MS = 300

VAGUE = "what do we charge Marlene Okafor when she goes into the red"
# Model-written, for the stand-in generator to serve.
PASSAGES = [
    "An unarranged overdraft arises when an account is overdrawn without an agreed limit. "
    "Interest accrues daily, and a fee may apply to refused items.",
    "Customers whose current account is overdrawn pay overdraft interest at the published rate. "
    "Interest and charges are subject to a monthly cap.",
]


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


def stage_demo(gateway, generator):
    """Load the demo's corpus and ask its questions. Returns the id of an expanded trace."""
    generator.reply = lambda _: PASSAGES
    with remembered_vectors():
        tour.load_corpus(lambda verb, path, body: gateway.call(verb, path, to_builtins(body)))
    with QUESTIONS.open(encoding="utf-8") as file:
        queries = [row["query"] for row in csv.DictReader(file)]
    app = gateway.client(gateway.new_key("app", name="branch-assistant", assert_users=True))
    user = {"user": "staff-3", "groups": ["branch"]}
    for query in [*queries, VAGUE]:
        request = {"query": query, "k": 4, "on_behalf_of": user}
        reply = app.post(f"{tour.PATH}/retrieve", json=request).raise_for_status()
    return reply.json()["trace_id"]


def take_screenshots(gateway, trace_id, folder):
    pages = console.every_page(COLLECTION, trace_id, None, None, None)
    key = gateway.new_key("app", "auditor", "operator", name="demo-staff")
    with console.running_chromium() as browser, console.signed_in_tab(browser, gateway, key) as tab:
        for name, height in (("trace", 884), ("gate", 640)):
            tab.set_viewport_size(console.LAPTOP | {"height": height})
            console.open_in_tab(tab, *pages[name])
            if name == "gate":
                tab.get_by_role("slider").fill("0.38")
                tab.get_by_role("slider").blur()
            image = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
            image.quantize(dither=Image.Dither.NONE).save(folder / f"{name}.png", optimize=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=21)
    parser.add_argument("--screenshots", type=Path, metavar="FOLDER")
    options, report = parser.parse_args(), Report()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_cluster(Path(folder, "cluster")) as cluster,
        ModelServer(full_length_passages) as generator,
        temporary_gateway(
            cluster, Path(folder, "home"), generator_url=(generator.url,), verify_interval=10**6
        ) as gateway,
    ):
        configure_logging(gateway.settings, quiet=True)
        if options.screenshots:
            take_screenshots(gateway, stage_demo(gateway, generator), options.screenshots)
            return False
        make_patterns(gateway)
        pages = grow(gateway, options.entries)
        print(f"{gateway.services.tree.status().size:,} entries; 95th percentiles in ms")
        for name, times in time_pages(gateway, pages, options.repeats).items():
            detail = f"median {median(times):.0f}, slowest {max(times):.0f}"
            report.figure(name, p95(times), at_most=TARGET_MS, detail=detail)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
