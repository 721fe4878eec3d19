"""The two inputs of a skill's standing: each of its iterations, and the skill and suite as they are today."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from skill_evals.analysis.benchmark import Benchmark, as_reported
from skill_evals.analysis.status.state import Status
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.parts import Part, as_used_by, changed_version, is_same_skill, skill_edits
from skill_evals.errors import InputError
from skill_evals.records import Fingerprint, Manifest, Pin, Results
from skill_evals.settings import Thresholds
from skill_evals_runner.data import Data

Runner = tuple[str, str | None]
"""An agent and a model, as they were asked for. A run on one says nothing of another."""


class _GateInBrief(Data):
    strict: bool = False


class ReportInBrief(Data):
    """The few fields of a benchmark.json that a trend shows, and that say whether the rest or the runs need reading."""

    complete: bool = False
    pass_rate: float | None = None
    status: Status | None = None
    gate: _GateInBrief = _GateInBrief()

    @property
    def rules_out_a_fault(self) -> bool:
        return self.status is not None and self.status.state not in ("broken", "failing", "incomplete", "suspect")


@dataclass(eq=False)
class Measurement:
    """One iteration. Its runs and its report are read only when they are needed, since most of a long history is not.

    `read_results` raises `InputError` if a file is damaged. A report that cannot be read is None, and its brief empty.
    """

    name: str
    manifest: Manifest
    read_results: Callable[[], Results]
    read_report: Callable[[], Benchmark | None] = lambda: None
    read_brief: Callable[[], ReportInBrief] = ReportInBrief

    @classmethod
    def of(cls, results: Results) -> "Measurement":
        return cls(results.name, results.manifest, lambda: results)

    @property
    def runner(self) -> Runner:
        return self.manifest.runner

    @property
    def version(self) -> str | None:
        return self.manifest.version.hash if self.manifest.version else None

    @cached_property
    def suite(self) -> MeasuredSuite:
        return MeasuredSuite.of_manifest(self.manifest)

    @cached_property
    def results(self) -> Results:
        return self.read_results()

    @cached_property
    def benchmark(self) -> Benchmark:
        """Its analysis, under the gate of a later `report --strict` if there was one."""
        return as_reported(self.results, self.read_report() if self.brief.gate.strict else None)

    @cached_property
    def brief(self) -> ReportInBrief:
        return self.read_brief()

    @cached_property
    def benchmark_or_report(self) -> Benchmark | None:
        """Its analysis or, if runs are damaged or lost, its last report. That must not pass for a cure."""
        try:
            benchmark = self.benchmark
        except InputError:
            return self.read_report()
        has_gaps = not benchmark.complete or (benchmark.regression and benchmark.regression.has_open_suspects)
        report = self.read_report() if has_gaps else None
        if report and report.status.state in ("broken", "failing") and report.status.rank < benchmark.status.rank:
            return report
        return benchmark

    @property
    def may_have_a_fault(self) -> bool:
        """False if its report shows that it is complete and not broken, failing or suspect. That saves analysis."""
        if self.manifest.stop or self.manifest.matrix:  # The report may be older than its runs, or the first model's.
            return True
        return not self.brief.rules_out_a_fault

    @property
    def unknown_fault(self) -> str | None:
        """What is damaged, if it was held to something and neither its runs nor its report can say how it did."""
        manifest = self.manifest
        was_gated = manifest.strict or manifest.pin or manifest.old_version or manifest.matrix
        if not was_gated or not self.may_have_a_fault or self.benchmark_or_report:
            return None
        try:
            self.read_results()
        except InputError as error:
            return str(error)
        return None


@dataclass(frozen=True)
class Today:
    """What the results are held to now. Of a skill that is not on this machine, only the suite is known."""

    suite: MeasuredSuite
    staged: Mapping[str, Fingerprint] = field(default_factory=dict)
    """The skill without neighbours, by each context that it was run in."""
    thresholds: Thresholds | None = None
    pin: Pin | None = None
    skipped: frozenset[str] = frozenset()
    """The keys of the cases that cannot be run today. Their old scores do not count, but their faults stay."""
    suite_file: str | None = None
    """As a manifest would name it."""

    def is_tested_by(self, measurement: Measurement) -> bool:
        """Whether the iteration ran the skill as it is today. Where that is unknown, no edit can be shown."""
        if not self.staged:
            return True
        staged = self.staged.get(measurement.manifest.context)
        return staged is not None and is_same_skill(measurement.manifest, staged)

    def edits_since(self, measurement: Measurement) -> list[str]:
        """The edited parts that the iteration's results depend on. Unlike `is_tested_by`, it may read the runs."""
        staged = self.staged.get(measurement.manifest.context)
        if staged is None:
            return [Part.SKILL] if self.staged else []
        edits = skill_edits(measurement.manifest, staged)
        if edits or Part.OWN not in staged or staged[Part.SKILL] == measurement.version:
            return edits
        try:
            runs = measurement.results.runs
        except InputError:
            return [Part.SKILL]
        return skill_edits(measurement.manifest, as_used_by(runs, staged))

    def has_version(self, version: Fingerprint) -> bool:
        return any(not changed_version(version, staged) for staged in self.staged.values())
