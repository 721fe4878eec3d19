"""The runs that an iteration is likely to buy, found by putting drawn results through its own schedule."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from skill_evals.analysis import scores
from skill_evals.analysis.sampling.schedule import schedule
from skill_evals.analysis.sampling.wants import Item, Place
from skill_evals.records import (
    OLD_SKILL,
    WITH_SKILL,
    WITHOUT_SKILL,
    Grade,
    Grading,
    Manifest,
    Purpose,
    Results,
    RunRecord,
    StoredRun,
)
from skill_evals.suites.model import Case

Maker = Callable[[Place, Purpose], StoredRun | None]
"""Gives the run that belongs in a place, or None if it cannot."""

# In published benchmarks, the skill passes nearly every assertion, and the agent alone about two in three.
_STEADY = 0.97
_PASSED_WITHOUT_SKILL = 2 / 3
_RIGHT_TRIGGER = 0.9
_WEIGHT_OF_TYPICAL = 0.1
"""In runs. What a skill was seen to do outweighs what is typical, but is never taken as certain."""
_TRIALS = 7
_MOST_ITEMS_DRAWN = 200
"""A large suite varies less from one trial to the next, and so gets fewer."""


class Habits:
    """How each assertion and each query fared, by arm, in the latest results that have it."""

    def __init__(self, newest_first: Iterable[Results] = ()) -> None:
        self._outcomes: dict[tuple[str, str, str | None], list[bool]] = {}
        self._by_itself: dict[tuple[str, str, str | None], list[bool]] = {}
        self._records: dict[tuple[str, str], RunRecord] = {}
        for results in newest_first:
            self._learn(results)

    def chance(self, prompt: str, arm: str, assertion: str | None, typical: float) -> float:
        """The chance that an assertion passes or, if none is named, that the skill loads.

        An old version that has not been seen is taken to do as the skill did when it was last measured by itself.
        What failed beside an older version may be a break, which takes the most runs, so it says nothing of that one.
        """
        seen = self._outcomes.get((prompt, arm, assertion), [])
        if arm == OLD_SKILL and not seen:
            seen = self._by_itself.get((prompt, WITH_SKILL, assertion), [])
        return (sum(seen) + _WEIGHT_OF_TYPICAL * typical) / (len(seen) + _WEIGHT_OF_TYPICAL)

    def usage(self, prompt: str, arm: str) -> dict[str, float | None]:
        """The cost and the time of a run, which a threshold may be set on."""
        record = self._records.get((prompt, arm))
        return {"cost_usd": record.cost_usd, "seconds": record.seconds} if record else {}

    def _learn(self, results: Results) -> None:
        prompts = _prompts(results.manifest)
        outcomes = defaultdict[tuple[str, str, str | None], list[bool]](list)
        for run in results.runs:
            item, arm, _ = Place.of(run.record)
            if scores.errored(run) or item not in prompts:
                continue
            self._records.setdefault((prompts[item], arm), run.record)
            if not run.record.forced:
                outcomes[prompts[item], arm, None].append(results.manifest.skill in run.record.triggered)
            for grade in run.grading.expectations if run.grading else ():
                outcomes[prompts[item], arm, grade.text].append(grade.passed)
        self._outcomes = outcomes | self._outcomes
        if results.manifest.baseline_arm != OLD_SKILL and results.manifest.pin is None:
            self._by_itself = outcomes | self._by_itself


class _Imitation:
    """Draws the runs of one trial."""

    def __init__(self, manifest: Manifest, habits: Habits, trial: int) -> None:
        self._manifest = manifest
        self._habits = habits
        self._random = random.Random(trial)
        self._cases = {case.key: case for case in manifest.cases}
        self._prompts = _prompts(manifest)
        self._should_trigger: dict[Item, bool | None] = {case.key: case.should_trigger for case in manifest.cases}
        self._should_trigger |= {query.number: query.should_trigger for query in manifest.queries}
        self._needs_skill = defaultdict[tuple[str, str], bool](lambda: self._random.random() > _PASSED_WITHOUT_SKILL)

    def run(self, place: Place, purpose: Purpose) -> StoredRun:
        item, arm, number = place
        record = RunRecord(
            case=item if isinstance(item, str) else None,
            query=item if isinstance(item, int) else None,
            arm=arm,
            number=number,
            purpose=purpose,
            status="completed",
            triggered=(self._manifest.skill,) if self._loads(item, arm) else (),
            provenance=self._manifest.provenance,
        ).model_copy(update=self._habits.usage(self._prompts[item], arm))
        grading = self.grading(self._cases[item], arm) if isinstance(item, str) else None
        return StoredRun(repr(place), record, grading)

    def grading(self, case: Case, arm: str) -> Grading:
        grades = []
        for check in case.checks:
            if not check.supported:
                continue
            fails_alone = arm == WITHOUT_SKILL and self._needs_skill[case.key, check.text]
            typical = 1 - _STEADY if fails_alone else _STEADY
            passed = self._random.random() < self._habits.chance(case.prompt, arm, check.text, typical)
            grades.append(
                Grade(text=check.text, passed=passed, evidence="", about_skill=check.about_skill, weight=check.weight)
            )
        return Grading.of(grades, [])

    def _loads(self, item: Item, arm: str) -> bool:
        typical = 1 - _RIGHT_TRIGGER if self._should_trigger[item] is False else _RIGHT_TRIGGER
        return self._random.random() < self._habits.chance(self._prompts[item], arm, None, typical)


def replay(manifest: Manifest, make: Maker) -> dict[Place, StoredRun | None]:
    """Ask the schedule for runs, as the run loop does, until it wants no new one. Returns all that it wanted."""
    wanted: dict[Place, StoredRun | None] = {}
    while True:
        known = len(wanted)
        runs = [run for run in wanted.values() if run]
        for want in schedule(Results("", manifest, runs)).wants:
            for place in want.places:
                if place not in wanted:
                    wanted[place] = make(place, want.purpose)
        if len(wanted) == known:
            return wanted


def likely_runs(manifest: Manifest, habits: Habits, stored: Mapping[Place, StoredRun]) -> Sequence[Place]:
    """The runs that the middle one of some seeded trials wants, confirmation included.

    The `stored` ones have their real results. They are in the answer too, if it wants them.
    """
    items = len(manifest.cases) + len(manifest.queries)
    number = max(1, min(_TRIALS, _MOST_ITEMS_DRAWN // max(1, items)))
    trials = [_trial(manifest, habits, stored, trial) for trial in range(number)]
    trials.sort(key=lambda places: _size([place for place in places if place not in stored]))
    return trials[number // 2]


def _trial(manifest: Manifest, habits: Habits, stored: Mapping[Place, StoredRun], trial: int) -> list[Place]:
    imitation = _Imitation(manifest, habits, trial)
    cases = {case.key: case for case in manifest.cases}

    def make(place: Place, purpose: Purpose) -> StoredRun:
        run = stored.get(place)
        if run is None:
            return imitation.run(place, purpose)
        if isinstance(place.item, str) and not (run.grading and run.grading.complete):
            return StoredRun(run.id, run.record, imitation.grading(cases[place.item], place.arm))
        return run

    return list(replay(manifest, make))


def _size(places: Sequence[Place]) -> tuple[int, int]:
    """Runs of cases count first, since they cost the most."""
    return sum(isinstance(place.item, str) for place in places), len(places)


def _prompts(manifest: Manifest) -> dict[Item, str]:
    """What each case and query asks, by which it is known once it is renumbered."""
    prompts: dict[Item, str] = {case.key: case.prompt for case in manifest.cases}
    return prompts | {query.number: query.text for query in manifest.queries}
