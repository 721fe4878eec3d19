"""A stored iteration as spans. The same files always give the same ids.

Each run is a trace of its own, which is what Langfuse needs of an experiment's item. Tokens and cost are on the
spans of model requests and nowhere else, so that any sum over spans is right.

A collector is sent each id once. So after a later `grade` a run's root keeps its first pass rate, while a run that is
made again gets a second trace, and an iteration whose result has changed gets a second span.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from skill_evals.analysis import Benchmark
from skill_evals.analysis.grouping import grouped
from skill_evals.records import WITH_SKILL, Call, Grade, Manifest, Results, RunRecord, StoredRun
from skill_evals.store.iteration import Iteration
from skill_evals_runner.calls.exchanges import exchanges
from skill_evals_runner.calls.standard_form import standardised
from skill_evals_runner.data import digest
from skill_evals_runner.events import Event, ToolResult, Usage

Attributes = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Span:
    """One timed step of a trace, in a form that needs no OpenTelemetry library."""

    name: str
    trace: str
    id: str
    parent: str | None = None
    start: datetime
    end: datetime
    attributes: Attributes
    """Never what a user, an agent or a judge wrote. That goes in `content`."""
    content: dict[str, str | None] = field(default_factory=dict)
    grades: Sequence[tuple[Attributes, Attributes]] = ()
    """The attributes and the content of each."""
    error: str | None = None
    link: "Span | None" = None


def spans_of(iteration: Iteration, benchmark: Benchmark) -> Iterator[Span]:
    """Yield the iteration's own span, and then the trace of each of its runs."""
    results = iteration.results()
    iteration_span = _iteration_span(results, benchmark)
    yield iteration_span
    calls = grouped(results.calls, lambda call: None if call.cut_off else call.run)
    for run in results.runs:
        yield from _RunTrace(iteration, results, run, iteration_span).spans(calls.pop(run.id, []))
    # A run that was interrupted is not stored, but it may have been paid for.
    for unstored in calls.values():
        yield from (_request(call, n, call.at, iteration_span, {}) for n, call in enumerate(unstored))


def _identity(results: Results) -> Attributes:
    manifest = results.manifest
    return {
        "skill_lift.skill": manifest.skill,
        "skill_lift.iteration": results.name,
        # The arguments of a `cmd:` agent may hold a key.
        "gen_ai.agent.name": manifest.provenance.agent.partition(":")[0],
    }


def _iteration_span(results: Results, benchmark: Benchmark) -> Span:
    manifest = results.manifest
    verdict = benchmark.verdict
    attributes = _identity(results) | {
        "skill_lift.skill_hash": manifest.version and manifest.version.hash,
        "skill_lift.suite_hash": manifest.suite_hash,
        "skill_lift.verdict": verdict.result,
        "skill_lift.lift": verdict.lift,
        "skill_lift.interval": verdict.interval,
        "skill_lift.p_value": verdict.p_value,
        "skill_lift.trigger_accuracy": benchmark.triggers and benchmark.triggers.trigger_accuracy,
        "skill_lift.no_trigger_accuracy": benchmark.triggers and benchmark.triggers.no_trigger_accuracy,
        "skill_lift.complete": benchmark.complete,
    }
    if benchmark.sampling.plan == "auto":
        attributes["skill_lift.sampling_ended"] = benchmark.sampling.ended
    key = digest(manifest.skill, results.name, manifest.created_at.isoformat())
    return Span(
        name=f"iteration {manifest.skill}",
        trace=key + digest(key),
        id=digest(key, json.dumps(attributes)),
        start=manifest.created_at,
        end=max([manifest.created_at, *(call.at for call in results.calls)]),
        attributes=attributes,
    )


def _follows_a_failure(manifest: Manifest, record: RunRecord) -> bool:
    """Whether `--runs auto` made this run only because its case had failed, so that it belongs in no rate."""
    if manifest.sampling == "lazy" and record.arm != WITH_SKILL:
        return True
    return manifest.sampling != "fixed" and record.purpose == "confirmation"


class _RunTrace:
    def __init__(self, iteration: Iteration, results: Results, run: StoredRun, iteration_span: Span) -> None:
        record = run.record
        self.run = run
        self.folder = iteration.folder_of(run)
        self.manifest = results.manifest
        self.iteration_span = iteration_span
        # A reused run's work belongs to the iteration that did it.
        self.worked = record.purpose != "reused"
        self.start = record.started_at if self.worked and record.started_at else iteration_span.start
        self.seconds = (record.seconds or 0) if self.worked else 0
        self.id = digest(iteration_span.trace, run.id, self.start.isoformat())
        if record.case is None:
            kind = "queries"
            item = f"query-{record.query}"
            part = "triggers" if record.arm == WITH_SKILL else f"triggers {record.arm}"
        else:
            kind = "cases"
            item = f"eval-{record.case}"
            part = record.arm
            if _follows_a_failure(self.manifest, record):  # A dashboard averages each experiment.
                part += " after a failure"
        self.shared = _identity(results) | {
            "skill_lift.run": run.id,
            "skill_lift.arm": record.arm,
            "langfuse.experiment.id": digest(iteration_span.trace, part),
            "langfuse.experiment.name": f"{self.manifest.skill} {results.name} {part} {iteration_span.trace[:6]}",
            "langfuse.experiment.dataset.id": f"{self.manifest.skill}/{kind}",
            "langfuse.experiment.item.id": f"{self.manifest.skill}/{item}/run-{record.number}",
            "langfuse.experiment.item.root_observation_id": self.id,
        }

    def spans(self, calls: Sequence[Call]) -> Iterator[Span]:
        root = self._root()
        yield root
        events = self.folder.events() if self.worked else []
        yield from self._tools(events, root)
        if judge := self._judge([call for call in calls if call.role != "agent"], root):
            yield judge
        # The cost log has every attempt's requests; the transcript knows when the last attempt's were answered.
        times = iter([event.at for event in events if isinstance(event, Usage)])
        for number, call in enumerate(calls):
            if call.role == "agent":
                at = next(times, None) if call.at >= self.start else None
                yield _request(call, number, call.at if at is None else self._time(at), root, self.shared)
            else:
                yield _request(call, number, call.at, judge or root, self.shared)

    def _time(self, at: float) -> datetime:
        return self.start + timedelta(seconds=min(max(0, at), self.seconds))

    def _root(self) -> Span:
        record = self.run.record
        grading = self.run.grading
        case = next((case for case in self.manifest.cases if case.key == record.case), None)
        query = next((query for query in self.manifest.queries if query.number == record.query), None)
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.request.model": record.provenance.model,
            "langfuse.observation.type": "agent",
            "skill_lift.case": record.case,
            "skill_lift.query": record.query,
            "skill_lift.purpose": record.purpose,
            "skill_lift.status": record.status,
            "skill_lift.skill_hash": record.skill_hash,
            "skill_lift.pass_rate": grading and grading.summary.pass_rate,
        }
        prompt = None
        if case:
            prompt = case.prompt
        elif query:
            prompt = query.text
        if query and not record.failure:
            attributes["skill_lift.should_trigger"] = query.should_trigger
            attributes["skill_lift.triggered"] = self.manifest.skill in record.triggered
        return Span(
            name=f"invoke_agent {self.shared['gen_ai.agent.name']}",
            trace=self.id + digest(self.id),
            id=self.id,
            start=self.start,
            end=self._time(self.seconds),
            attributes=self.shared | attributes,
            content={
                "langfuse.observation.input": prompt,
                "langfuse.observation.output": self.folder.answer() or None,
                "langfuse.experiment.item.expected_output": case.expected_output if case else None,
                "skill_lift.error_message": record.failure.message if record.failure else None,
            },
            error=record.failure.kind if record.failure else None,
            link=self.iteration_span,
        )

    def _tools(self, events: Sequence[Event], root: Span) -> Iterator[Span]:
        """A span for each thing that a call did, under the span of the call that it belongs to."""
        spans: dict[str | None, str] = {None: root.id}
        numbers = count()
        for own, result in exchanges(events):
            start = self._time(own.at or 0)
            for call in standardised(own):
                spans[call.id] = digest(root.id, "tool", str(next(numbers)))
                attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name}
                if call.by != "agent":
                    attributes["skill_lift.called_by"] = call.by
                yield Span(
                    name=f"execute_tool {call.name}",
                    trace=root.trace,
                    id=spans[call.id],
                    parent=spans.get(call.parent, root.id),
                    start=start,
                    end=max(start, self._time(result.at or 0)) if result else start,
                    attributes=self.shared | attributes,
                    content={
                        "gen_ai.tool.call.arguments": json.dumps(call.input, ensure_ascii=False),
                        "gen_ai.tool.call.result": result.output if result else None,
                    },
                    error=_tool_error(result),
                )

    def _judge(self, calls: Sequence[Call], root: Span) -> Span | None:
        grading = self.run.grading
        if not grading:
            return None
        times = [call.at for call in calls] or [root.end]
        attributes = {
            "langfuse.observation.type": "evaluator",
            "skill_lift.judge_model": grading.judge_model,
            "skill_lift.passed": grading.summary.passed,
            "skill_lift.failed": grading.summary.failed,
            "skill_lift.ungraded": len(grading.ungraded),
        }
        return Span(
            name="judge",
            trace=root.trace,
            id=digest(root.id, grading.model_dump_json()),
            parent=root.id,
            start=min(times),
            end=max(times),
            attributes=self.shared | attributes,
            grades=[_grade(grade) for grade in grading.expectations],
        )


def _tool_error(result: ToolResult | None) -> str | None:
    if result is None:
        return None
    if result.denied:
        return "denied"
    return "tool_error" if result.is_error else None


def _grade(grade: Grade) -> tuple[Attributes, Attributes]:
    attributes = {
        "gen_ai.evaluation.name": f"{grade.kind}-{digest(grade.text)[:8]}",
        "gen_ai.evaluation.score.value": float(grade.passed),
        "gen_ai.evaluation.score.label": "pass" if grade.passed else "fail",
    }
    return attributes, {"skill_lift.assertion": grade.text, "gen_ai.evaluation.explanation": grade.evidence}


def _request(call: Call, number: int, at: datetime, parent: Span, shared: Attributes) -> Span:
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.response.model": call.model,
        "gen_ai.usage.cost": call.cost_usd,
        "langfuse.observation.type": "generation",
        "skill_lift.role": call.role,
    }
    if tokens := call.tokens:
        attributes |= {
            "gen_ai.usage.input_tokens": tokens.input + tokens.cache_read + tokens.cache_write,
            "gen_ai.usage.output_tokens": tokens.output,
            "gen_ai.usage.cache_read.input_tokens": tokens.cache_read,
            "gen_ai.usage.cache_write.input_tokens": tokens.cache_write,
            # The conventions' earlier name for the same count, which dashboards and older collectors still read.
            "gen_ai.usage.cache_creation.input_tokens": tokens.cache_write,
        }
    return Span(
        name=f"chat {call.model or ''}".strip(),
        trace=parent.trace,
        id=digest(call.model_dump_json(), str(number)),
        parent=parent.id,
        start=at,
        end=at,
        attributes=shared | attributes,
    )
