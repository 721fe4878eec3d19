"""Goes through an iteration's transcripts, one at a time, and sums up what the runs did."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from skill_evals.analysis import scores
from skill_evals.analysis.activity.errors import errors_in
from skill_evals.analysis.activity.files import SkillFiles
from skill_evals.analysis.activity.model import Activity, RecurringError
from skill_evals.analysis.activity.steps import CallStep, steps_of
from skill_evals.analysis.activity.usage import SKILL_FILES, ToolTally, UsageComparison
from skill_evals.records import WITH_SKILL, Results, StoredRun
from skill_evals_runner.events import Event

_RUNS_TO_RECUR = 2


class ActivitySurvey:
    """Give it each of `runs` with its transcript, and then ask for the `activity`. It keeps no transcript."""

    def __init__(self, results: Results, files: SkillFiles, body_tokens: int | None) -> None:
        self._manifest = results.manifest
        self._files = files
        self._body_tokens = body_tokens
        self._cases = scores.by_case(results)
        usable = [run for case in self._cases for arm in case.arms for run in arm.usable]
        self.runs = [run for run in usable if run.record.arm in self._manifest.arms]
        self._new = [run for run in self.runs if run.record.arm == WITH_SKILL]
        self._met = defaultdict[str, list[StoredRun]](list)
        self._met_in_baseline = Counter[str]()
        self._tallies: dict[str, ToolTally] = {}
        self._gaps: list[str] = []
        """Why a with-skill run's record is not complete."""

    def add(self, run: StoredRun, events: Sequence[Event], gap: str | None) -> None:
        """Take in one run. `gap` says why its transcript may lack a call or a result, if it may."""
        steps = steps_of(events)
        if gap is None:
            self._tallies[run.id] = self._tally(events, steps)
        if run.record.arm != WITH_SKILL:
            self._met_in_baseline.update(errors_in(steps))
            return
        for error in errors_in(steps):
            self._met[error].append(run)
        self._files.see(steps)
        if gap:
            self._gaps.append(gap)

    def activity(self) -> Activity:
        unknown = self._why_unopened_is_unknown() if self._files.paths else None
        return Activity(
            runs=len(self._new),
            baseline_runs=len(self.runs) - len(self._new),
            recurring_errors=self._recurring_errors(),
            unopened_files=None if unknown else tuple(self._files.unopened()),
            unopened_unknown=unknown,
            usage=UsageComparison(self._cases, self._tallies).usage(self._body_tokens),
        )

    def _tally(self, events: Sequence[Event], steps: Sequence[CallStep]) -> ToolTally:
        tally = ToolTally(model_turns=max((event.step or 0 for event in events), default=0) or None)
        for step in steps:
            if step.call.parent is None:
                is_of_the_skill = step.call.loads_skill or self._files.is_read_by(step)
                tally.add(step, SKILL_FILES if is_of_the_skill else step.tool)
        return tally

    def _why_unopened_is_unknown(self) -> str | None:
        if self._gaps:
            return self._gaps[0]
        arms = [arm for case in self._cases for arm in (case.new, case.fresh_new)]
        if any(arm.absent or len(arm.usable) < len(arm.runs) for arm in arms):
            return "Some runs with the skill errored, or were never made."
        if not any(run.record.forced or self._manifest.skill in run.record.loaded for run in self._new):
            return "No run loaded the skill."
        return None

    def _recurring_errors(self) -> tuple[RecurringError, ...]:
        baseline = [run for run in self.runs if run.record.arm != WITH_SKILL]
        is_on_record = bool(baseline) and all(run.id in self._tallies for run in baseline)
        errors = []
        for message, runs in self._met.items():
            if len(runs) >= _RUNS_TO_RECUR:
                in_baseline = self._met_in_baseline[message]
                first = runs[0].record
                error = RecurringError(
                    message=message,
                    runs=tuple(run.id for run in runs),
                    baseline_runs=in_baseline if in_baseline or is_on_record else None,
                    case=first.case or "",
                    run_number=first.number,
                )
                errors.append(error)

        def added_by_the_skill(error: RecurringError) -> tuple[float, int]:
            without = (error.baseline_runs or 0) / max(1, len(baseline))
            return len(error.runs) / len(self._new) - without, len(error.runs)

        return tuple(sorted(errors, key=added_by_the_skill, reverse=True))
