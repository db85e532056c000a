"""JSON logs and OpenTelemetry spans. Both carry ids, counts and error classes, never text."""

import logging
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from uuid import UUID

import httpx
import structlog
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from structlog.typing import EventDict, Processor

from gateway.core import perimeter
from gateway.core.settings import Settings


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
    return {"cause": type(error).__name__, "frames": [f"{f.filename}:{f.lineno}" for f in frames]}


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


def tracer_provider(settings: Settings) -> TracerProvider | None:
    """Exports spans to the configured collector. With none configured, no span is made."""
    if settings.otlp_url is None:
        return None
    provider = TracerProvider(resource=Resource.create({"service.name": "hyde-gateway"}))
    provider.add_span_processor(BatchSpanProcessor(_OtlpExporter(settings, settings.otlp_url)))
    return provider


class _OtlpExporter(SpanExporter):
    """OTLP over HTTP, through the perimeter's client: the stock one follows ambient proxies."""

    def __init__(self, settings: Settings, url: str) -> None:
        perimeter.check_url(url, settings)
        self._url = f"{url.rstrip('/').removesuffix('/v1/traces')}/v1/traces"
        self._client = perimeter.client(settings, api_key=settings.otlp_api_key, timeout=5)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

        try:
            self._client.post(
                self._url,
                content=encode_spans(spans).SerializeToString(),
                headers={"content-type": "application/x-protobuf"},
            ).raise_for_status()
        except httpx.HTTPError as error:
            structlog.get_logger().warning("spans_not_exported", cause=type(error).__name__)
            return SpanExportResult.FAILURE
        return SpanExportResult.SUCCESS

    def shutdown(self) -> None:
        self._client.close()


class Stages:
    """One retrieval's spans, and the milliseconds that each stage took."""

    def __init__(self, trace_id: UUID, tracer: trace.Tracer | None = None) -> None:
        self.timings: dict[str, float] = {}
        self._trace_id = trace_id
        self._tracer = tracer

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            with self._span(self._tracer, stage) if self._tracer else nullcontext():
                yield
        finally:
            spent = (time.perf_counter() - started) * 1000
            self.timings[stage] = round(self.timings.get(stage, 0) + spent, 2)

    @contextmanager
    def _span(self, tracer: trace.Tracer, stage: str) -> Iterator[None]:
        with tracer.start_as_current_span(
            stage,
            attributes={"gateway.trace_id": str(self._trace_id)},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Exception as error:
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                raise
