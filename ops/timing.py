"""Timing retrievals over HTTP with a client light enough not to compete for the cores."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np


class Target:
    """A retrieve endpoint, on one kept-alive connection."""

    def __init__(self, url, path, key="", **options):
        self.url, self.path, self.key, self.options = url, path, key, options
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)

    def clone(self, **options):
        return Target(self.url, self.path, self.key, **self.options | options)

    def ask(self, query):
        """The milliseconds that one retrieval took, and its reply."""
        body = json.dumps({"query": query, **self.options})
        headers = {"authorization": f"Bearer {self.key}", "content-type": "application/json"}
        started = time.perf_counter()
        self._connection.request("POST", self.path, body, headers)
        reply = self._connection.getresponse()
        content = reply.read()
        spent = 1000 * (time.perf_counter() - started)
        assert reply.status == 200, content[:300]
        return spent, content

    def times(self, queries):
        return [self.ask(query)[0] for query in queries]

    def throughput(self, queries, clients):
        """Retrievals a second, with each client asking again as soon as it is answered."""
        remaining = iter(queries)
        started = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(lambda _: self.clone().times(remaining), range(clients)))
        return len(queries) / (time.perf_counter() - started)


def side_by_side(targets, queries, block=20):
    """Each target's times for the same queries, taking turns so that drift hits all alike."""
    times = [[] for _ in targets]
    for start in range(0, len(queries), block):
        for target, own in zip(targets, times, strict=True):
            own += target.times(queries[start : start + block])
    return times


def median(times):
    return float(np.median(times))


def p95(times):
    return float(np.percentile(times, 95))


def resident_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


class Report:
    """Prints figures beside their targets, and remembers whether any was missed."""

    def __init__(self):
        self.missed = False

    def figure(self, name, value, at_most=None, at_least=None, detail=""):
        met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
        self.missed |= not met
        bound = f"<= {at_most}" if at_most is not None else f">= {at_least}"
        verdict = "" if at_most is at_least is None else f" ({bound}: {'met' if met else 'MISSED'})"
        print(f"{name}: {value:.3f}{verdict} {detail}".rstrip(), flush=True)

    def ratio(self, name, ours, theirs, unit, **bound):
        self.figure(name, ours / theirs, detail=f"{ours:.1f} against {theirs:.1f} {unit}", **bound)
