"""benchmark.json: everything that is known about one iteration, and all that reports show."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from skill_evals.analysis import falls, findings, gaps, scores
from skill_evals.analysis.activity.model import Activity
from skill_evals.analysis.advice.next_step import NextStep
from skill_evals.analysis.cases import CaseRow, RunRow, RunSummary, case_row, run_rows, run_summary, sampled_baseline
from skill_evals.analysis.conditions import models_seen
from skill_evals.analysis.findings import Finding
from skill_evals.analysis.gaps import RunError
from skill_evals.analysis.gate.checks import Gate
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.regression import Regression
from skill_evals.analysis.gate.rule import Evidence, gate
from skill_evals.analysis.imported import about_import
from skill_evals.analysis.judging import Judging, judging
from skill_evals.analysis.routing import Routing, routing
from skill_evals.analysis.sampling.schedule import Sampling, sampling
from skill_evals.analysis.sensitivity import Sensitivity, sensitivity
from skill_evals.analysis.spend import Spend, spend_by_role, total_spend
from skill_evals.analysis.status.state import Status, status_of
from skill_evals.analysis.triggers import Triggers
from skill_evals.analysis.verdict import (
    Group,
    Slice,
    Verdict,
    groups,
    overall_verdict,
    slices,
)
from skill_evals.records import Calibration, Results, Stop, Version, Versioned
from skill_evals_runner.data import Data


class Metadata(Data):
    """What an iteration tested, and under which conditions."""

    skill_name: str
    executor_model: str | None = None
    timestamp: datetime | None = None
    evals_run: tuple[int | str, ...] = ()
    runs_per_configuration: int | None = None
    """The with-skill runs that every case got. Under `--runs auto`, some may have more."""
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
    stop: Stop | None = None
    absent_runs: int = 0
    """Planned and never made."""
    sampling: Sampling = Sampling()
    status: Status = Status()
    verdict: Verdict
    pass_rate: float | None = None
    """With the skill, over every case that it measured, whether or not the baseline did."""
    gate: Gate = Gate()
    run_summary: RunSummary = RunSummary()
    triggers: Triggers = Triggers()
    routing: Routing | None = None
    regression: Regression | None = None
    fall: str | None = None
    """In a matrix, how it fell short of the first model, if it did so significantly."""
    lost_cases: tuple[str, ...] = ()
    """In a matrix, those with an assertion that always passed on the first model, and never on this one."""
    reworded_falls: tuple[str, ...] = ()
    """Assertions that broke against the pin before they were reworded, and still fail."""
    diff: str | None = None
    sensitivity: Sensitivity | None = None
    slices: tuple[Slice, ...] = ()
    groups: tuple[Group, ...] = ()
    judging: Judging = Judging()
    spend: Spend | None = None
    spend_by_role: tuple[Spend, ...] = ()
    activity: Activity | None = None
    """What the runs did. Null if no case has a finished run with a transcript of ours."""
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    """The findings, one line each."""
    errors: tuple[RunError, ...] = ()
    cases: tuple[CaseRow, ...] = ()
    runs: tuple[RunRow, ...] = ()
    next_step: NextStep | None = None
    """Null if the state is `helps`, `improved` or `held`."""
    fallen: tuple[falls.Item, ...] = Field(default=(), exclude=True)
    """If it is broken, the assertions and queries that fell."""

    @classmethod
    def unmeasured(cls, skill: str, message: str, *, is_unreadable: bool) -> "Benchmark":
        """The entry for a skill that could not be run at all. It is `invalid` if its own files are the reason."""
        benchmark = cls(
            metadata=Metadata(skill_name=skill),
            complete=False,
            verdict=Verdict(reason="not_measured"),
            gate=Gate(complete=False),
            errors=(RunError(run=None, kind="input", message=message),),
        )
        status = Status(state="invalid" if is_unreadable else "incomplete", reason=status_of(benchmark).reason)
        return benchmark.model_copy(update={"status": status})

    def with_status(self) -> "Benchmark":
        return self.model_copy(update={"status": status_of(self)})

    def with_calibration(self, calibration: Calibration | None) -> "Benchmark":
        """With a calibration of its judge that was made after its runs, if there is one."""
        if calibration is None or not self.judging.used:
            return self
        return self.model_copy(update={"judging": self.judging.model_copy(update={"calibration": calibration})})


def analyse(
    results: Results,
    reference: Reference | None = None,
    policy: Policy | None = None,
    *,
    together: Sequence[Results] = (),
) -> Benchmark:
    """Work out all that is known about an iteration.

    It is compared with `reference` and gated by `policy`, which default to those that it was run under. `together`
    holds the iterations of the skills that competed with it.
    """
    manifest = results.manifest
    reference = reference or Reference.of(manifest, results.first_model)
    policy = policy or Policy.of(manifest)
    evidence = Evidence.of(results, reference, policy)
    cases = evidence.cases

    overall = overall_verdict(cases, manifest.baseline_arm)
    rows = tuple(case_row(manifest, case) for case in cases)
    summary = run_summary(sampled_baseline(manifest), cases, overall.lift)
    judged = judging(results, cases)
    gated = gate(evidence, reference, policy)
    beside_first_model = falls.from_first_model(results, reference.first_model)
    reworded = falls.reworded(results, cases)

    errors = tuple(gaps.errors(results, cases))
    absent = gaps.absent_runs(cases, evidence.triggers)
    has_unmade_checks = gated.strict and not gated.advisory and not gated.complete
    has_unjudged_pairs = judged.pairwise is not None and judged.pairwise.unjudged > 0
    found = (
        *findings.about_set_up(results),
        *findings.about_the_edit(manifest),
        *findings.from_notes(manifest),
        *about_import(results, cases, summary),
        *findings.about_old_suite(manifest),
        *findings.about_pin(results, evidence.covered, evidence.trigger_changes),
        *findings.about_held_out(cases, overall),
        *findings.about_cases(rows, reference, manifest.sampling),
        *findings.about_runs(results, cases),
        *findings.about_the_judge(judged.pairwise),
        *findings.about_cost(summary, overall.lift),
    )
    return Benchmark(
        metadata=metadata(results),
        complete=not any([errors, absent, manifest.stop, has_unmade_checks, has_unjudged_pairs]),
        stopped=manifest.stopped,
        stop=manifest.stop,
        absent_runs=absent,
        sampling=sampling(results),
        verdict=overall,
        pass_rate=scores.pass_rate(cases),
        gate=gated,
        run_summary=summary,
        triggers=evidence.triggers,
        routing=routing(results, together),
        regression=evidence.regression,
        fall=beside_first_model.sentence,
        lost_cases=beside_first_model.lost_cases,
        reworded_falls=tuple(name for _, name in reworded),
        fallen=(*falls.from_older(evidence, overall, policy), *reworded, *beside_first_model.items),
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
    ).with_status()


def as_reported(results: Results, reported: Benchmark | None, *, together: Sequence[Results] = ()) -> Benchmark:
    """Analyse an iteration, keeping what only its benchmark.json records.

    That is the gate of a later `report --strict`, which stands until a result changes, and a later calibration.
    """
    if reported is None:
        return analyse(results, together=together)
    policy = Policy.of(results.manifest)
    if reported.gate.strict:
        policy = policy.made_strict()
    current = analyse(results, policy=policy, together=together)
    if reported.metadata.judge_model == current.metadata.judge_model:
        current = current.with_calibration(reported.judging.calibration)
    if reported.gate.strict and _what_the_gate_saw(reported) == _what_the_gate_saw(current):
        return current.model_copy(update={"gate": reported.gate, "complete": reported.complete}).with_status()
    return current


def _what_the_gate_saw(benchmark: Benchmark) -> tuple[object, ...]:
    # An older report lacks these fields, which the rest determines.
    added: dict[str, Any] = {"rose": True, "confirmations": {"__all__": {"counts", "in_doubt"}}}
    regression = benchmark.regression and benchmark.regression.model_dump(exclude=added)
    return benchmark.runs, benchmark.triggers, regression, benchmark.errors, benchmark.stopped


def metadata(results: Results) -> Metadata:
    """What the manifest says of an iteration and, where they know better, its runs."""
    manifest = results.manifest
    records = [run.record for run in results.runs]
    judge_models = _distinct(run.grading.judge_model for run in results.runs if run.grading)
    agent_versions = _distinct(record.provenance.agent_version for record in records)
    return Metadata(
        skill_name=manifest.skill,
        effort=", ".join(_distinct(record.effort for record in records)) or None,
        executor_model=models_seen(results.runs) or manifest.provenance.model,
        timestamp=manifest.created_at,
        evals_run=tuple(case.id for case in manifest.cases),
        runs_per_configuration=_runs_of_every_case(results),
        iteration=results.name,
        kind=manifest.kind,
        skill_path=manifest.skill_path,
        version=manifest.version,
        old_version=manifest.old_version,
        baseline_arm=manifest.baseline_arm,
        suite_hash=manifest.suite_hash,
        agent=manifest.provenance.agent,
        agent_version=", ".join(agent_versions) or manifest.provenance.agent_version,
        agent_details=manifest.provenance.details,
        judge_model=", ".join(judge_models) or manifest.judge_model,
        activation=manifest.activation,
        context=manifest.context,
        neighbours=manifest.neighbours,
        sandboxes=_distinct(record.sandbox for record in records),
        settings=manifest.settings,
        tool_version=manifest.tool_version,
    )


def _runs_of_every_case(results: Results) -> int:
    manifest = results.manifest
    if manifest.sampling == "fixed":
        return manifest.runs
    return min((case.new.planned for case in scores.by_case(results)), default=manifest.runs)


def _distinct(values: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(sorted({value for value in values if value}))
