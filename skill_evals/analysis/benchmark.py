"""benchmark.json: everything that is known about one iteration, and all that reports show."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from skill_evals.analysis import findings, gaps, scores
from skill_evals.analysis.cases import CaseRow, RunRow, RunSummary, case_row, run_rows, run_summary
from skill_evals.analysis.findings import Finding
from skill_evals.analysis.gaps import RunError
from skill_evals.analysis.gate import pin
from skill_evals.analysis.gate.regression import Regression, regression
from skill_evals.analysis.gate.rule import Gate, gate
from skill_evals.analysis.gate.trigger_change import trigger_changes
from skill_evals.analysis.judging import Judging, judging
from skill_evals.analysis.spend import Spend, spend_by_role, total_spend
from skill_evals.analysis.status.state import Status, status_of
from skill_evals.analysis.triggers import Routing, Triggers, routing, triggers
from skill_evals.analysis.verdict import Group, Sensitivity, Slice, Verdict, groups, sensitivity, slices, verdict
from skill_evals.records import Results, Version, Versioned
from skill_evals_runner.data import Data


class Metadata(Data):
    """What an iteration tested, and under which conditions."""

    skill_name: str
    executor_model: str | None = None
    timestamp: datetime | None = None
    evals_run: tuple[int | str, ...] = ()
    runs_per_configuration: int | None = None
    iteration: str | None = None
    kind: str | None = None
    """The command that made it, or `imported`."""
    skill_path: str | None = None
    version: Version | None = None
    old_version: Version | None = None
    baseline_arm: str | None = None
    suite_hash: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    effort: str | None = None
    agent_details: dict[str, str] = Field(default_factory=dict)
    judge_model: str | None = None
    activation: str | None = None
    context: str | None = None
    neighbours: dict[str, str] = Field(default_factory=dict)
    sandboxes: tuple[str, ...] = ()
    settings: dict[str, Any] = Field(default_factory=dict)
    tool_version: str | None = None


class Benchmark(Versioned):
    """The figures, findings and gate of one iteration, from which every report is made."""

    remedy = "Give its folder to `skill-lift report`, which writes it again."
    metadata: Metadata
    path: str | None = None
    """The iteration's folder."""
    complete: bool
    """False if a run errored or is absent, a grade is missing, or `--strict` could not make one of its checks."""
    stopped: str | None = None
    absent_runs: int = 0
    """Planned and never made."""
    status: Status = Status()
    verdict: Verdict
    pass_rate: float | None = None
    """With the skill, over every case that it measured, whether or not the baseline did."""
    gate: Gate = Gate()
    run_summary: RunSummary = RunSummary()
    triggers: Triggers = Triggers()
    routing: Routing | None = None
    regression: Regression | None = None
    lost_cases: tuple[str, ...] = ()
    """In a matrix, those with an assertion that always passed on the first model, and never on this one."""
    diff: str | None = None
    sensitivity: Sensitivity | None = None
    slices: tuple[Slice, ...] = ()
    groups: tuple[Group, ...] = ()
    judging: Judging = Judging()
    spend: Spend | None = None
    spend_by_role: tuple[Spend, ...] = ()
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    """The findings, one line each."""
    errors: tuple[RunError, ...] = ()
    cases: tuple[CaseRow, ...] = ()
    runs: tuple[RunRow, ...] = ()

    @classmethod
    def unmeasured(cls, skill: str, kind: str, message: str) -> "Benchmark":
        """The entry for a skill that could not be read or run at all."""
        benchmark = cls(
            metadata=Metadata(skill_name=skill),
            complete=False,
            verdict=Verdict(reason="not_measured"),
            gate=Gate(complete=False),
            errors=(RunError(run=None, kind=kind, message=message),),
        )
        return benchmark.with_status()

    def with_status(self, fall: str | None = None) -> "Benchmark":
        return self.model_copy(update={"status": status_of(self, fall)})


def metadata(results: Results) -> Metadata:
    manifest, records = results.manifest, [run.record for run in results.runs]

    def seen(values: list[str | None]) -> tuple[str, ...]:
        return tuple(sorted({value for value in values if value}))

    versions = ", ".join(seen([record.provenance.agent_version for record in records]))
    return Metadata(
        skill_name=manifest.skill,
        effort=", ".join(seen([record.effort for record in records])) or None,
        executor_model=pin.models_seen(results.runs) or manifest.provenance.model,
        timestamp=manifest.created_at,
        evals_run=tuple(case.id for case in manifest.cases),
        runs_per_configuration=manifest.runs,
        iteration=results.name,
        kind=manifest.kind,
        skill_path=manifest.skill_path,
        version=manifest.version,
        old_version=manifest.old_version,
        baseline_arm=manifest.baseline_arm,
        suite_hash=manifest.suite_hash,
        agent=manifest.provenance.agent,
        agent_version=versions or manifest.provenance.agent_version,
        agent_details=manifest.provenance.details,
        judge_model=", ".join(seen([r.grading.judge_model for r in results.runs if r.grading])) or manifest.judge_model,
        activation=manifest.activation,
        context=manifest.context,
        neighbours=manifest.neighbours,
        sandboxes=seen([record.sandbox for record in records]),
        settings=manifest.settings,
        tool_version=manifest.tool_version,
    )


def analyse(results: Results, *, together: Sequence[Results] = ()) -> Benchmark:
    """`together` holds the iterations of the skills that competed with this one."""
    manifest, cases = results.manifest, scores.by_case(results)
    overall = verdict(cases) if manifest.baseline_arm else Verdict(reason="no_baseline" if cases else "not_measured")
    rows = tuple(case_row(manifest, case) for case in cases)
    summary = run_summary(manifest, cases, overall.lift)
    queries, change, judged = triggers(results), regression(manifest, cases), judging(results, cases)
    covered = pin.coverage(manifest, cases, queries)
    changes = list(trigger_changes(results, covered))
    gated = gate(manifest, cases, rows, queries, change, changes, covered)
    errors = tuple(gaps.errors(results, cases))
    absent = sum(case.new.absent + case.base.absent for case in cases) + sum(row.absent for row in queries.queries)
    unchecked = gated.strict and not gated.advisory and not gated.complete
    unjudged = judged.pairwise and judged.pairwise.unjudged
    found = (
        *findings.about_set_up(results),
        *(Finding(kind="note", message=note) for note in manifest.notes),
        *findings.about_old_suite(manifest),
        *findings.about_pin(results, covered, changes),
        *findings.about_held_out(cases, overall),
        *findings.about_cases(manifest, rows),
        *findings.about_runs(results, cases),
        *findings.about_the_judge(judged.pairwise),
        *findings.about_cost(summary, overall.lift),
    )
    return Benchmark(
        metadata=metadata(results),
        complete=not (errors or absent or manifest.stopped or unchecked or unjudged),
        stopped=manifest.stopped,
        absent_runs=absent,
        verdict=overall,
        pass_rate=scores.pass_rate(cases),
        gate=gated,
        run_summary=summary,
        triggers=queries,
        routing=routing(results, together),
        regression=change,
        lost_cases=manifest.lost_cases,
        diff=manifest.diff,
        sensitivity=sensitivity(cases),
        slices=slices(cases),
        groups=groups(cases),
        judging=judged,
        spend=total_spend(results.calls) if results.calls else None,
        spend_by_role=spend_by_role(results.calls),
        findings=found,
        notes=tuple(finding.line for finding in found),
        errors=errors,
        cases=rows,
        runs=run_rows(manifest, cases),
    ).with_status(manifest.fall)
