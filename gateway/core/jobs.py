"""Work that repeats in the background for as long as a gateway runs."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import msgspec
import structlog

from gateway.core.telemetry import describe_failure

log = structlog.get_logger()


class Job(msgspec.Struct, frozen=True):
    """Every process runs every job, so one that must not overlap takes a database lock."""

    name: str
    interval: float
    run: Callable[[], object]
    on_exit: bool = False
    """Also run once at shutdown, to leave nothing half done."""
    serving_only: bool = False
    """Skip it in the private gateway of a short command."""


@contextmanager
def running_jobs(jobs: Iterable[Job]) -> Iterator[None]:
    """Run each job in its own thread, first after one interval. A failure is logged and retried."""
    stop, jobs = threading.Event(), list(jobs)

    def repeat(job: Job) -> None:
        while not stop.wait(job.interval):
            _attempt(job)

    for job in jobs:
        threading.Thread(target=repeat, args=(job,), name=job.name, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
        for job in reversed(jobs):
            if job.on_exit:
                _attempt(job)


def _attempt(job: Job) -> None:
    try:
        job.run()
    except Exception as error:
        log.error("job_failed", job=job.name, **describe_failure(error))
