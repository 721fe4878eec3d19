"""The binary search. It decides from the runs alone, so stored runs replay it for free."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from skill_evals.analysis import stats
from skill_evals.analysis.scores import Marks
from skill_evals.errors import CommandStopped
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.records import Purpose, Version
from skill_evals.studies.bisect.analysis import BisectionStep, Fall, worst_fall
from skill_evals.studies.replay import RunSource
from skill_evals.studies.scores import first_gap, marks_by_case
from skill_evals.suites.model import Case
from skill_evals_runner.data import Data
from skill_evals_runner.job import Bundle

FRESH_RUNS = 8
MOST_ROUNDS = 3
"""A version whose score is ambiguous gets `--runs` again, up to this many times in all."""


class Revision(Data):
    """One version in the search. The manifest keeps these, since git may not."""

    version: Version
    diff: str
    """From the one before."""
    untested: Sequence[str]
    """The commits just before it in which the skill cannot be read."""


class CommitSearch:
    """Finds the first revision in which a case is broken. A replay needs no `skills`, as it makes no run."""

    def __init__(
        self, cases: Sequence[Case], revisions: Sequence[Revision], runs: int, skills: Sequence[Bundle] = ()
    ) -> None:
        self._cases = cases
        self._revisions = revisions
        self._runs = runs
        by_hash = {skill.hash: skill for skill in skills}
        self._arms = [Arm(f"version-{r.version.hash}", by_hash.get(r.version.hash)) for r in revisions]
        self._seen: dict[int, list[Marks]] = {}  # The broken case's runs, by revision.
        self._followed: tuple[Case, Fall] | None = None
        self._conclusion: dict[str, Any] = {"result": "unfinished"}

    def first_requests(self) -> list[RunRequest]:
        return self._requests(self._cases, (0, -1), range(1, self._runs + 1))

    async def run(self, source: RunSource) -> None:
        self._source = source
        self._conclusion = await self._search()

    def findings(self) -> dict[str, Any]:
        """Return the fields of a `Bisection`, however the search ended."""
        if not self._followed:
            return self._conclusion
        case, fall = self._followed
        steps = [
            BisectionStep(version=self._revisions[place].version, runs=len(marks), pass_rate=fmean(fall.scores(marks)))
            for place, marks in sorted(self._seen.items())
            if marks
        ]
        return self._conclusion | {"case": case.name, "assertions": fall.assertions, "steps": steps}

    async def _search(self) -> dict[str, Any]:
        low = 0
        high = len(self._revisions) - 1
        good, bad = await self._measure(self._cases, (low, high), range(1, self._runs + 1))
        fall = worst_fall(good, bad)
        if not fall:
            return {"result": "not_broken"}
        case = next(case for case in self._cases if case.key == fall.case)
        self._seen = {low: good[case.key], high: bad[case.key]}
        self._followed = case, fall
        # A fall that may be chance is not worth a search.
        may_be_chance = fall.p_value(good[case.key], bad[case.key]) > stats.LEVEL
        if may_be_chance and await self._confirm(case, fall, low, high) > stats.LEVEL:
            return {"result": "not_broken"}
        while high - low > 1:
            middle = (low + high) // 2
            if await self._is_bad(case, fall, middle):
                high = middle
            else:
                low = middle
        p_value = await self._confirm(case, fall, low, high)
        first_bad = self._revisions[high]
        return {
            "result": "found" if p_value <= stats.LEVEL else "unconfirmed",
            "first_bad": first_bad.version,
            "last_good": self._revisions[low].version,
            "p_value": p_value,
            "diff": first_bad.diff,
            "untested": first_bad.untested,
        }

    async def _is_bad(self, case: Case, fall: Fall, place: int) -> bool:
        runs = self._runs
        marks = self._seen.setdefault(place, [])
        for done in range(0, MOST_ROUNDS * runs, runs):
            (more,) = await self._measure([case], [place], range(done + 1, done + runs + 1))
            marks += more[case.key]
            if fall.is_clear(marks):
                break
        return fall.is_bad(marks)

    async def _confirm(self, case: Case, fall: Fall, good: int, bad: int) -> float:
        """Return the p-value of the fall between two revisions, on runs that took no part in the search."""
        first = MOST_ROUNDS * self._runs + 1
        sides = await self._measure([case], (good, bad), range(first, first + FRESH_RUNS), "confirmation")
        return fall.p_value(*(side[case.key] for side in sides))

    async def _measure(
        self, cases: Sequence[Case], places: Sequence[int], numbers: range, purpose: Purpose = "requested"
    ) -> list[dict[str, list[Marks]]]:
        runs = await self._source(self._requests(cases, places, numbers, purpose))
        if gap := first_gap(runs):
            raise CommandStopped(f"A version could not be measured, so the search cannot go on ({gap}). Try --resume.")
        return [marks_by_case(runs, self._arms[place].name) for place in places]

    def _requests(
        self, cases: Sequence[Case], places: Sequence[int], numbers: range, purpose: Purpose = "requested"
    ) -> list[RunRequest]:
        arms = {self._arms[place].name: self._arms[place] for place in places}  # A revert brings a version back.
        return [RunRequest(case, list(arms.values()), numbers, purpose) for case in cases]
