"""The absolute check of assertions: each that nothing else guards must pass in most of its with-skill runs.

Under `--runs auto` that is a vote. Two runs that agree settle it, as they would settle a majority of three. A split
goes on until one side leads by two, which is right more often than a third run alone.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from skill_evals import wording
from skill_evals.analysis import scores
from skill_evals.analysis.cases import Count
from skill_evals.analysis.gate.checks import GateCheck, Outcome
from skill_evals.analysis.gate.coverage import Coverage
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.scores import ArmRuns, CaseRuns
from skill_evals.analysis.titles import quoted_title
from skill_evals.records import StoredRun

LEAD = 2
_LEAST_LIMIT = 3
"""Whatever `--max-runs` is, one unlucky run can be outvoted."""


@dataclass(frozen=True)
class Scope:
    """What the absolute check covers. It follows from the suite, the pin and the thresholds, before any run is made."""

    assertions: Mapping[str, Collection[str]]
    """Their names, by the case's key."""
    is_whole: bool = False
    """It is what the cases are held to, and not a check of what some other basis leaves out."""
    only_collapse: bool = False
    """Whoever set only other bars did not ask for every assertion to pass, but would not call a collapse a pass."""

    @classmethod
    def of(
        cls, cases: Sequence[CaseRuns], reference: Reference, covered: Coverage | None, thresholds: Collection[str]
    ) -> "Scope":
        """`thresholds` has the names of those that the result is held to."""
        graded = [case for case in cases if case.graded]
        if "min_pass_rate" in thresholds or not graded:
            return cls({})
        scored = [case for case in cases if case.in_lift]
        if scored and reference.is_old_version:
            return cls({})
        if covered and any(covered.guards(case.case.key, name) for case in scored for name in _in_lift(case)):
            return cls(_outside_the_pin(graded, covered))
        everything = {case.case.key: case.measured.assertions.keys() for case in graded}
        only_collapse = bool(thresholds) and not (scored and reference.older)
        return cls(everything, is_whole=not only_collapse, only_collapse=only_collapse)

    def votes(self, cases: Sequence[CaseRuns], policy: Policy) -> list[tuple[CaseRuns, "Vote"]]:
        """The vote of each case that it covers. There is none if the check could not fail, whatever they gave."""
        covered = [case for case in cases if case.case.key in self.assertions]
        if self.only_collapse:
            grades = [each for case in covered for each in case.new.grades.values()]
            if not _is_most(sum(not all(grade.passed for grade in each) for each in grades), covered):
                return []
        return [(case, vote(case, self.assertions[case.case.key], policy)) for case in covered]

    def checks(self, cases: Sequence[CaseRuns], policy: Policy) -> list[GateCheck]:
        """A failure for each assertion that fails in most of its runs, and a gap for each that has too few to say."""
        found = [check for case, voted in self.votes(cases, policy) for check in _checks(case, voted)]
        gaps = [check for check in found if check.outcome == "not_measured"]
        if not self.only_collapse or _is_most(len(found) - len(gaps), cases):
            return found
        return gaps if _is_most(len(found), cases) else []


def _is_most(assertions: int, cases: Sequence[CaseRuns]) -> bool:
    return 2 * assertions > sum(len(case.new.grades) for case in cases)


def _in_lift(case: CaseRuns) -> list[str]:
    """The names of its assertions that count towards the lift."""
    if not case.in_lift:
        return []
    return [name for name, check in case.measured.assertions.items() if not (check and check.about_skill)]


def _outside_the_pin(cases: Sequence[CaseRuns], covered: Coverage) -> dict[str, list[str]]:
    """The assertions that the pin does not cover.

    Without a check of these, editing a case would hide a break. It is skipped if the skill is still the pinned version.
    """
    if covered.same_skill:
        return {}
    outside = {}
    for case in cases:
        # A pin that has only the two accuracies also has only the assertions that count towards the lift.
        names = _in_lift(case) if covered.pin.queries is None else case.measured.assertions
        if unguarded := [name for name in names if not covered.guards(case.case.key, name)]:
            outside[case.case.key] = unguarded
    return outside


@dataclass(frozen=True)
class Vote:
    """How far the absolute check of one case has come."""

    counts: dict[str, Count]
    """Of each assertion, in the runs that it has read."""
    fresh_runs: int = 0
    """Those that it has read or, while it is open, wants to read."""
    undecided: Sequence[str] = ()
    """The assertions that it wants them for."""

    @property
    def failed(self) -> list[str]:
        return [name for name, count in self.counts.items() if count.mostly_failed and name not in self.undecided]


def vote_limit(max_runs: int) -> int:
    """A vote ends at the first odd number of runs from this one. So it is also the most fresh runs that one takes."""
    return max(_LEAST_LIMIT, max_runs - 1)


def vote(case: CaseRuns, names: Collection[str], policy: Policy) -> Vote:
    """Read the case's own runs, then its fresh runs in order until these assertions are decided.

    Under `--runs N` there are no fresh runs. Otherwise a vote ends on an odd number, so that it cannot be tied.
    """
    runs = list(case.new.runs)
    if not policy.is_adaptive:
        return Vote(_counts(runs, names))
    limit = vote_limit(policy.max_runs)
    fresh = {run.record.number: run for run in case.fresh_new.runs}
    read = 0
    while True:
        counts = _counts(runs, names)
        undecided = [name for name, count in counts.items() if _is_close(count)]
        if not undecided or (len(runs) >= limit and len(runs) % 2):
            return Vote(counts, read)
        run = fresh.get(case.first_fresh_run + read)
        if run is None:
            # A tie takes two more runs to reach the lead, so they are wanted together.
            is_tie = any(2 * counts[name].passed == counts[name].graded for name in undecided)
            wanted = read + (LEAD if is_tie and len(runs) + LEAD <= limit else 1)
            # One that has a majority already is not in doubt without them.
            return Vote(counts, wanted, [name for name in undecided if _has_no_majority(counts[name])])
        read += 1
        runs.append(run)


def _counts(runs: Sequence[StoredRun], names: Collection[str]) -> dict[str, Count]:
    marks = scores.tally(ArmRuns(runs=list(runs)).all_marks)
    return {name: Count.of(passed) for name, passed in marks.items() if name in names}


def _is_close(count: Count) -> bool:
    failed = count.graded - count.passed
    return failed > 0 and abs(count.passed - failed) < LEAD


def _has_no_majority(count: Count) -> bool:
    return count.graded == 1 or not (count.mostly_passed or count.mostly_failed)


def _checks(case: CaseRuns, found: Vote) -> list[GateCheck]:
    checks = []
    for name in [*found.failed, *found.undecided]:
        count = found.counts[name]
        runs = f"{count.graded - count.passed} of {wording.count(count.graded, 'run')}"
        message = f"Case {wording.quote(case.label)} failed {quoted_title(name)} in {runs}"
        outcome: Outcome = "failed"
        if name in found.undecided:
            outcome = "not_measured"
            message += ", which is too few to tell."
        else:
            message += "."
        checks.append(GateCheck(name="assertion", outcome=outcome, message=message, case=case.case.key, assertion=name))
    return checks
