"""JSON logs and OpenTelemetry spans. Both carry ids, counts and error classes, never text."""

import logging
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

import structlog
from opentelemetry import trace
from structlog.typing import EventDict, Processor

from gateway.core.settings import Settings

_tracer = trace.get_tracer("hyde-gateway")


def configure_logging(settings: Settings, *, quiet: bool = False) -> None:
    """Send this process's logs, its libraries' warnings included, to standard error as JSON.

    `quiet` is for commands that print for a person: only errors, unless a level is set.
    """
    level = (
        "error" if quiet and "log_level" not in settings.model_fields_set else settings.log_level
    )
    stamp: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    render = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*stamp, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[_without_text, *stamp], processor=render
        )
    )
    handler.setLevel(level.upper())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def describe_failure(error: BaseException) -> dict[str, object]:
    """What may be logged of an exception: its class and where it arose, but not its message."""
    frames = traceback.extract_tb(error.__traceback__)[-8:]
    return {"cause": type(error).__name__, "stack": [f"{f.filename}:{f.lineno}" for f in frames]}


def _without_text(_logger: object, _method: str, event: EventDict) -> EventDict:
    """Reduce a library's record to where it was logged: its message may quote any input."""
    record: logging.LogRecord = event["_record"]
    failure = record.exc_info and record.exc_info[1]
    return {
        "event": "library_message",
        "logger": record.name,
        "at": f"{record.module}.{record.funcName}:{record.lineno}",
        **(describe_failure(failure) if failure else {}),
        "_record": record,
        "_from_structlog": False,
    }


class Stages:
    """One retrieval's spans, and the milliseconds that each stage took."""

    def __init__(self, trace_id: UUID) -> None:
        self.timings: dict[str, float] = {}
        self._trace_id = str(trace_id)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        with _tracer.start_as_current_span(
            stage,
            attributes={"gateway.trace_id": self._trace_id},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Exception as error:
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                raise
            finally:
                self.timings[stage] = round((time.perf_counter() - started) * 1000, 2)
