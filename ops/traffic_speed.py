"""How fast statistics and what-if answer on a large log.

python -m ops.traffic_speed
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from gateway.tuning.tallies import STEPS
from ops.log_fill import fill_log, full_length_passages, make_patterns
from ops.timing import Report, median
from tests.support.gateways import running_cluster, temporary_gateway
from tests.support.model_server import ModelServer

DOCS = "/v1/collections/docs"
# Within the longest period, so that it must count every retrieval.
DAYS = 80


def measure(gateway, entries, repeats):
    """Fill the log from the retrievals that it holds; return each call's median milliseconds."""

    def timed(method, path, body=None, **query):
        started = time.perf_counter()
        gateway.call(method, f"{DOCS}/{path}", body, **query)
        return 1000 * (time.perf_counter() - started)

    fill_log(gateway, entries, days=DAYS)
    while (summary := gateway.call("GET", f"{DOCS}/statistics", period="90d"))["uncounted_since"]:
        time.sleep(0.5)
    ((logged,),) = gateway.sql("select count(*) from entries where kind = 'retrieval'")
    assert summary["retrievals"] == logged, f"counted {summary['retrievals']} of {logged}"

    figures = {
        f"statistics, {period}": [timed("GET", "statistics", period=period) for _ in range(repeats)]
        for period in STEPS
    }
    candidate = {"policy": "gate: {open_below: 0.55}"}
    figures["what-if"] = [timed("POST", "policy/what-if", candidate) for _ in range(repeats)]
    return {name: median(times) for name, times in figures.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    entries, report = parser.parse_args().entries, Report()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_cluster(Path(folder) / "cluster") as cluster,
        ModelServer(full_length_passages) as generator,
        temporary_gateway(
            cluster, Path(folder) / "home", generator_url=(generator.url,)
        ) as gateway,
    ):
        make_patterns(gateway, documents=100)
        for name, ms in measure(gateway, entries, repeats=20).items():
            report.figure(f"{name}, median ms", ms, at_most=300 if name == "what-if" else 100)
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
