"""Prometheus metrics. Every label is one of a few fixed words, never a caller's text."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

RETRIEVALS = Counter("gateway_retrievals", "Retrievals served", ["route", "gate"])
FALLBACKS = Counter("gateway_fallbacks", "Expansions that fell back to the first pass", ["cause"])
MASKED = Counter("gateway_masked_queries", "Queries in which something was masked")
GENERATED_TOKENS = Counter("gateway_generated_tokens", "Tokens that the generator wrote")
APPEND_FAILURES = Counter("gateway_append_failures", "Retrievals refused for want of a record")
ERRORS = Counter("gateway_errors", "Error replies", ["status"])
STAGE_SECONDS = Histogram(
    "gateway_stage_seconds",
    "Time in each stage; `retrieval` is the whole",
    ["stage"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
)


def exposition() -> bytes:
    """The metrics of this process or, with several workers, of them all."""
    if SHARED_FOLDER not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
