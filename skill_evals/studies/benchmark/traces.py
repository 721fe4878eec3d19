"""`--otel`: send what a command has reported on, and a collector does not have yet."""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from skill_evals import wording
from skill_evals.analysis import Benchmark
from skill_evals.errors import InputError
from skill_evals.progress import Progress
from skill_evals.report.traces import spans_of
from skill_evals.settings import Settings
from skill_evals.store.iteration import Iteration

if TYPE_CHECKING:
    from skill_evals.report.otlp import SpanCollector

BATCH = 200


def open_collector(settings: Iterable[Settings]) -> "SpanCollector | None":
    """Return the collector, or None if no skill's settings ask for traces.

    It sends nothing, so it can be called before anything is spent.
    """
    if all(of_skill.otel == "off" for of_skill in settings):
        return None
    if not re.match(r"https?://[^/\s]", _variable("ENDPOINT")):
        raise InputError("--otel has no default host: set OTEL_EXPORTER_OTLP_ENDPOINT to your collector's http(s) URL")
    if _variable("PROTOCOL") == "grpc":
        raise InputError("--otel does not speak gRPC: set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, and an HTTP port")
    try:
        from skill_evals.report.otlp import SpanCollector
    except ImportError as error:
        raise InputError("--otel needs an extra: pip install 'skill-lift[otel]'") from error
    try:
        return SpanCollector()
    except Exception as error:
        raise InputError(f"--otel: the OTEL_EXPORTER_OTLP_* variables cannot be used: {error}") from error


def export(collector: "SpanCollector", measured: Iterable[tuple[Benchmark, Settings]], progress: Progress) -> None:
    """Send the spans that the collector lacks.

    Whatever goes wrong here is only a warning, as the measurement stands.
    """
    sent = 0
    address = _variable("ENDPOINT") + _variable("HEADERS")
    try:
        for benchmark, settings in measured:
            if settings.otel == "off":
                continue
            iteration = Iteration(Path(benchmark.path or ""))
            accepted = iteration.exported_spans(address)
            pending = (span for span in spans_of(iteration, benchmark) if span.id not in accepted)
            while batch := list(islice(pending, BATCH)):
                collector.send(batch, content=settings.otel == "content")
                iteration.add_exported_spans(address, (span.id for span in batch))
                sent += len(batch)
    except Exception as error:
        progress.note(
            f"warning: traces were not delivered: {wording.clip(str(error) or repr(error), 300)}\n"
            "`skill-lift report ITERATION --otel MODE` sends what is missing."
        )
    else:
        progress.note(f"Sent {wording.count(sent, 'new span')}.")


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
