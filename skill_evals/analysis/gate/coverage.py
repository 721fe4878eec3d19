"""What of a result its pin still speaks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from skill_evals.analysis.scores import CaseRuns, Marks
from skill_evals.analysis.triggers import Triggers
from skill_evals.changes.measured import MeasuredSuite, QueryKey
from skill_evals.changes.parts import as_used_by, changed_staged, portable
from skill_evals.changes.suite_diff import SuiteDiff, diff_suites
from skill_evals.checks import Check, Sentence
from skill_evals.records import Manifest, Pin
from skill_evals.suites.model import Case
from skill_evals_runner.data import is_same_hash


@dataclass(frozen=True)
class Coverage:
    """The assertions and queries that a pin guards in one result, and what it has ceased to guard."""

    pin: Pin
    marks: Mapping[str, Sequence[Marks]]
    """The pinned runs' marks on the assertions that still measure the same thing, by the result's keys and names."""
    queries: set[QueryKey]
    differences: Sequence[str]
    """All the rest, and all that the pin holds and the suite no longer has."""
    same_skill: bool

    def guards(self, case: str, assertion: str) -> bool:
        return any(assertion in marks for marks in self.marks.get(case, ()))


def coverage(pin: Pin, manifest: Manifest, cases: Sequence[CaseRuns], triggers: Triggers) -> Coverage:
    """Compare what the pin measured with these cases and queries. `manifest` is of the iteration that ran them."""
    asked = MeasuredSuite.of_manifest(manifest)
    pinned = MeasuredSuite.of_pin(pin)
    measured_cases = [case.measured for case in cases]
    if pin.queries is not None and manifest.triggers:
        measured_queries = {row.key: asked.queries[row.key] for row in triggers.queries if row.key in asked.queries}
        diff = diff_suites(pinned, MeasuredSuite(measured_cases, measured_queries, asked.left_out))
    else:
        without_queries = MeasuredSuite(pinned.cases, has_modes=False)
        diff = diff_suites(without_queries, MeasuredSuite(measured_cases, left_out=asked.left_out))

    marks = _pinned_marks(pin, diff, cases)
    queries = diff.same_queries
    doubts = []
    # A pin that holds only the two accuracies knows its queries as a whole.
    if pin.queries is None and pin.queries_hash == triggers.queries_hash:
        queries = {row.key for row in triggers.queries}
    elif pin.queries is None and (triggers.queries or (manifest.triggers and _has_accuracies(pin))):
        doubts.append("trigger and no-trigger accuracy: the queries changed")
    in_doubt = [case.label for case in cases if case.case.key in marks and _may_be_edited(case.case, pin, manifest)]
    if in_doubt:
        doubts.append(f"{', '.join(in_doubt)}: the pin is too old to show whether its typed checks were edited")

    runs = [run for case in cases for run in case.new.runs]
    same_skill = not changed_staged(pin.staged, as_used_by(runs, portable(manifest.dependencies.staged)))
    return Coverage(pin, marks, queries, [*diff.edits(), *doubts, *diff.additions()], same_skill)


def _pinned_marks(pin: Pin, diff: SuiteDiff, cases: Sequence[CaseRuns]) -> dict[str, list[Marks]]:
    marks = {}
    for case in cases:
        continued = diff.cases.get(case.case.key)
        if not continued or not continued.comparable:
            continue
        runs = []
        for run in pin.cases[continued.before.key].runs:
            passed = {now: run[was] for now, was in continued.comparable.items() if was in run}
            runs.append(Marks(passed, case.weights))
        marks[case.case.key] = runs
    return marks


def _has_accuracies(pin: Pin) -> bool:
    return pin.trigger_accuracy is not None or pin.no_trigger_accuracy is not None


def _may_be_edited(case: Case, pin: Pin, manifest: Manifest) -> bool:
    """Whether a check may differ under the same name, which a pin without fingerprints cannot show."""
    if any(pinned.dependencies for pinned in pin.cases.values()):
        return False

    def may_differ(check: Check) -> bool:
        if check.commands or check.references:  # The suite's hash covers no file that a check reads.
            return True
        return not is_same_hash(pin.suite_hash, manifest.suite_hash) and not isinstance(check, Sentence)

    return any(map(may_differ, case.checks))
