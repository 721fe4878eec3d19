"""The with-skill runs of two iterations, case by case, on what the two have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from skill_evals.analysis import scores, stats
from skill_evals.analysis.gate.case_pairs import CasePair, Flip
from skill_evals.analysis.looks import ArmPair
from skill_evals.analysis.scores import CaseRuns, Marks
from skill_evals.analysis.verdict import Verdict, decide
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.suite_diff import SuiteDiff, diff_suites
from skill_evals.records import Results


@dataclass(frozen=True)
class Pairing:
    """Two iterations, the earlier and the later. Where a mapping is of both, its keys are the later one's."""

    before: Mapping[str, CaseRuns]
    after: Mapping[str, CaseRuns]
    diff: SuiteDiff

    @classmethod
    def of(cls, earlier: Results, later: Results) -> "Pairing":
        before = {case.case.key: case for case in scores.by_case(earlier)}
        after = {case.case.key: case for case in scores.by_case(later)}
        sides = [_measured(earlier, before), _measured(later, after)]
        if not all(side.queries for side in sides):  # One that ran no queries has not removed them.
            sides = [replace(side, queries={}) for side in sides]
        return cls(before, after, diff_suites(*sides))

    def earlier(self, key: str) -> CaseRuns | None:
        """The earlier case that this later one continues."""
        return self.before[self.diff.cases[key].before.key] if key in self.diff.cases else None

    @cached_property
    def shared(self) -> dict[str, ArmPair]:
        """The later runs and the earlier ones, with only the grades that mean the same in both."""
        pairs = {}
        for key, case in self.diff.cases.items():
            if case.comparable:
                new = self.after[key].new.narrowed({name: name for name in case.comparable})
                old = self.before[case.before.key].new.narrowed({was: now for now, was in case.comparable.items()})
                pairs[key] = (new, old)
        return pairs

    @cached_property
    def scored(self) -> dict[str, ArmPair]:
        """Those of `shared` that count towards the lift on both sides."""
        pairs = {}
        for key, pair in self.shared.items():
            earlier = self.earlier(key)
            if earlier and earlier.in_lift and self.after[key].in_lift:
                pairs[key] = pair
        return pairs

    @property
    def marks(self) -> list[CasePair]:
        return [CasePair(self.after[key], new.marks, old.marks) for key, (new, old) in self.scored.items()]

    @property
    def flips(self) -> list[Flip]:
        """The assertions that passed in most runs of one iteration, and failed in most runs of the other."""
        found = []
        for key in self.scored:
            case = self.diff.cases[key]
            new = _voting_marks(self.after[key], {name: name for name in case.comparable})
            old = _voting_marks(self.before[case.before.key], {was: now for now, was in case.comparable.items()})
            found += CasePair(self.after[key], new, old).flips
        return found

    @cached_property
    def verdict(self) -> Verdict:
        return decide(list(self.scored.values()))

    @property
    def pass_rates(self) -> tuple[float | None, float | None]:
        """The earlier and the later, over the cases that have scores in both."""
        measured = [(new, old) for new, old in self.scored.values() if new.scores and old.scores]
        before = stats.mean(stats.mean(old.scores) for _, old in measured)
        after = stats.mean(stats.mean(new.scores) for new, _ in measured)
        return before, after


def _voting_marks(case: CaseRuns, names: Mapping[str, str]) -> list[Marks]:
    """The with-skill marks that say whether an assertion usually passes, narrowed to `names`.

    Under `--runs auto` a case may have one requested run. So the runs that followed a failure vote too, or a slip that
    they cleared would be called a break.
    """
    marks = case.new.narrowed(names).marks
    if case.new.adaptive:
        return [*marks, *case.fresh_new.narrowed(names).marks]
    return marks


def _measured(results: Results, cases: Mapping[str, CaseRuns]) -> MeasuredSuite:
    """With the assertions that only its grades name, as in another tool's workspace."""
    return replace(MeasuredSuite.of_manifest(results.manifest), cases=[case.measured for case in cases.values()])
