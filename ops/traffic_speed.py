"""How fast statistics and what-if answer, for `ops.large_log`."""

import time

from gateway.tuning.tallies import STEPS
from ops.log_fill import fill_log
from ops.timing import median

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
