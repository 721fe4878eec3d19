"""Sending spans over OTLP/HTTP. Importing this needs the `otel` extra."""

import logging
import threading
import time
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from logging.handlers import BufferingHandler

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

from skill_evals.report.traces import Attributes, Span

REQUEST_SECONDS = 5
TOTAL_SECONDS = 10
TEXT_CHARS = 16_000


class SpanCollector:
    """The collector that the OTEL_EXPORTER_OTLP_* variables name. It gets `TOTAL_SECONDS` of a command's time."""

    def __init__(self) -> None:
        self._log = BufferingHandler(100)
        logging.getLogger("opentelemetry").addHandler(self._log)
        self._exporter = OTLPSpanExporter(timeout=REQUEST_SECONDS)
        self._resource = Resource.create({"service.name": "skill-lift"}).merge(OTELResourceDetector().detect())
        self._scope = InstrumentationScope("skill-lift", version("skill-lift"))
        self._seconds_left: float = TOTAL_SECONDS

    def send(self, spans: Sequence[Span], content: bool) -> None:
        """Send the spans, or raise an error that says why not. With `content`, prompts and answers go too."""
        batch = [self._readable(span, content) for span in spans]
        results: list[SpanExportResult | str] = []

        def export() -> None:
            try:
                results.append(self._exporter.export(batch))
            except Exception as error:  # Its message may quote a header, which holds the key.
                results.append(f"the exporter raised {type(error).__name__}")

        # The exporter's timeout covers neither a name lookup nor a reply that trickles in.
        sender = threading.Thread(target=export, daemon=True)
        started = time.monotonic()
        sender.start()
        sender.join(self._seconds_left)
        self._seconds_left -= time.monotonic() - started
        if not results:
            raise TimeoutError(f"the collector took more than {TOTAL_SECONDS} seconds")
        if isinstance(results[0], str):
            raise ConnectionError(results[0])
        if results != [SpanExportResult.SUCCESS]:
            # The library's other loggers may quote a header too.
            logged = (entry for entry in self._log.buffer if entry.name.startswith("opentelemetry.exporter"))
            raise ConnectionError(next((entry.getMessage() for entry in logged), "the collector refused them"))

    def _readable(self, span: Span, content: bool) -> ReadableSpan:
        def chosen(attributes: Attributes, texts: Attributes) -> Attributes:
            both = attributes | texts if content else attributes
            return {key: _fitted(value) for key, value in both.items() if value is not None}

        end = _nanoseconds(span.end)
        return ReadableSpan(
            name=span.name,
            context=_context(span.trace, span.id),
            parent=_context(span.trace, span.parent) if span.parent else None,
            resource=self._resource,
            instrumentation_scope=self._scope,
            attributes=chosen(span.attributes | {"error.type": span.error}, span.content),
            events=[Event("gen_ai.evaluation.result", chosen(*grade), end) for grade in span.grades],
            links=[Link(_context(span.link.trace, span.link.id))] if span.link else [],
            status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
            start_time=_nanoseconds(span.start),
            end_time=end,
        )


def _fitted(value: object) -> object:
    return value[:TEXT_CHARS] if isinstance(value, str) else value


def _context(trace: str, id: str) -> SpanContext:
    return SpanContext(int(trace, 16), int(id, 16), is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _nanoseconds(at: datetime) -> int:
    return round(at.timestamp() * 1e6) * 1000
