"""Critical assertions, which no run of the skill may fail, whatever an older version did.

The mark is no part of a run or of a grade. Like a threshold, it is read from today's suite wherever that is at hand.
"""

from collections.abc import Iterable, Iterator

from skill_evals import wording
from skill_evals.analysis.gate.checks import CRITICAL, GateCheck, Outcome
from skill_evals.analysis.gate.policy import Critical, marked_critical
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.titles import quoted_title
from skill_evals.changes.suite_diff import SuiteDiff
from skill_evals.records import Manifest

CRITICAL_RUNS = 3
"""Under `--runs auto`, a case with a critical assertion gets at least so many."""


def critical_today(manifest: Manifest, diff: SuiteDiff) -> Critical:
    """What is critical now, by the keys and names of an iteration. `diff` leads from its suite to today's.

    What today's suite does not have, or cannot grade, keeps the mark that it had.
    """
    critical = set(marked_critical(manifest.cases))
    for key, case in diff.by_earlier_key.items():
        critical -= {(key, name) for name in case.before.assertions}
        for name, check in case.after.assertions.items():
            if check and check.critical:
                critical.add((key, case.assertions.unchanged.get(name, name)))
    return frozenset(critical)


def critical_checks(cases: Iterable[CaseRuns], critical: Critical) -> Iterator[GateCheck]:
    """A check of each critical assertion, on every with-skill run of its case, those for confirmation included."""
    for case in cases:
        for key, name in sorted(critical):
            if key == case.case.key:
                yield _check(case, name)


def _check(case: CaseRuns, name: str) -> GateCheck:
    arms = (case.new, case.fresh_new)
    marks = [grade.passed for arm in arms for grade in arm.grades.get(name, ())]
    planned = sum(len(arm.runs) + arm.absent for arm in arms)
    assertion = f"the critical assertion {quoted_title(name)}"

    outcome: Outcome
    if not all(marks):
        outcome = "failed"
        found = f"failed {assertion} in {marks.count(False)} of {wording.count(len(marks), 'run')}."
    elif not marks or len(marks) < planned:
        outcome = "not_measured"
        found = f"has no grade for {assertion} in {planned - len(marks)} of {wording.count(planned, 'run')}."
    elif case.new.adaptive and len(marks) < CRITICAL_RUNS:  # The mark is newer than the runs.
        outcome = "not_measured"
        found = f"has {len(marks)} of the {CRITICAL_RUNS} runs that {assertion} needs."
    else:
        outcome = "passed"
        found = f"passed {assertion} in {len(marks)} of {wording.count(planned, 'run')}."
    message = f"Case {wording.quote(case.label)} {found}"
    return GateCheck(name=CRITICAL, outcome=outcome, message=message, case=case.case.key, assertion=name)
