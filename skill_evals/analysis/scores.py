"""Stored runs sorted by case and arm, and what each scored. Every rate starts here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from skill_evals.analysis import stats
from skill_evals.checks import Check
from skill_evals.records import WITH_SKILL, Grade, Results, StoredRun
from skill_evals.suites.model import Case

T = TypeVar("T")
Marks = Mapping[str, bool]
"""Whether each assertion passed in one run."""


class Weighted(str):
    """The name of an assertion that has a weight, which so goes wherever its marks do."""

    weight: float


def weight_of(name: str) -> float:
    return name.weight if isinstance(name, Weighted) else 1


def rate(marks: Marks, only: Collection[str] | None = None) -> float | None:
    counted = [(weight_of(text), passed) for text, passed in marks.items() if only is None or text in only]
    return sum(weight for weight, passed in counted if passed) / sum(w for w, _ in counted) if counted else None


def rates(runs: Iterable[Marks], only: Collection[str] | None = None) -> list[float]:
    return [value for marks in runs if (value := rate(marks, only)) is not None]


def tally(runs: Iterable[Mapping[str, T]]) -> dict[str, list[T]]:
    """Each assertion's results over these runs."""
    results = defaultdict(list)
    for marks in runs:
        for text, result in marks.items():
            results[text].append(result)
    return dict(results)


def numbered(texts: Iterable[str]) -> list[str]:
    """Assertions are known by their text, so a repeated text gets a number."""
    seen: dict[str, int] = {}
    names = []
    for text in texts:
        seen[text] = place = seen.get(text, 0) + 1
        names.append(text if place == 1 else f"{text} ({place})")
    return names


def names_of(rows: Sequence[Check | Grade]) -> list[str]:
    names = numbered(row.text for row in rows)
    for place, row in enumerate(rows):
        if row.weight != 1:
            names[place] = name = Weighted(names[place])
            name.weight = row.weight
    return names


def named_grades(run: StoredRun) -> dict[str, Grade]:
    grades = run.grading.expectations if run.grading else ()
    return dict(zip(names_of(grades), grades, strict=True))


def errored(run: StoredRun) -> bool:
    return run.record.status == "error"


def all_marks(run: StoredRun) -> dict[str, bool]:
    return {text: grade.passed for text, grade in named_grades(run).items()}


def lift_marks(run: StoredRun) -> dict[str, bool]:
    return {text: grade.passed for text, grade in named_grades(run).items() if not grade.about_skill}


def passed_whole(run: StoredRun) -> bool | None:
    """Whether every assertion that either arm could pass did. None if a missing grade would decide it."""
    marks = lift_marks(run)
    if not all(marks.values()):
        return False
    return True if marks and not _gaps(run) else None


def _gaps(run: StoredRun) -> float:
    ungraded = run.grading.ungraded if run.grading else ()
    return sum(item.weight for item in ungraded if not (item.unsupported or item.about_skill))


@dataclass
class ArmRuns:
    """The runs of one case in one arm."""

    planned: int = 0
    runs: list[StoredRun] = field(default_factory=list)

    @cached_property
    def usable(self) -> list[StoredRun]:
        return [run for run in self.runs if not errored(run)]

    @cached_property
    def marks(self) -> list[dict[str, bool]]:
        return [marks for run in self.usable if (marks := lift_marks(run))]

    @cached_property
    def all_marks(self) -> list[dict[str, bool]]:
        """With the assertions that are outside the lift."""
        return [marks for run in self.usable if (marks := all_marks(run))]

    @cached_property
    def grades(self) -> dict[str, list[Grade]]:
        return tally(map(named_grades, self.usable))

    @cached_property
    def scores(self) -> list[float]:
        return rates(self.marks)

    @property
    def absent(self) -> int:
        return max(0, self.planned - len(self.runs))

    def filled(self, passed: bool) -> list[float]:
        """The scores if every missing grade, and every run that errored or was never made, had gone one way."""
        scores = [float(passed)] * self.absent
        for run in self.runs:
            if errored(run) or run.grading is None:
                scores.append(float(passed))
            elif total := sum(map(weight_of, marks := lift_marks(run))) + _gaps(run):
                scores.append((sum(weight_of(name) for name in marks if marks[name]) + passed * _gaps(run)) / total)
        return scores


@dataclass
class CaseRuns:
    """One case with its runs, sorted by arm."""

    case: Case
    new: ArmRuns
    """The with-skill runs that the user asked for."""
    base: ArmRuns
    fresh_new: ArmRuns = field(default_factory=ArmRuns)
    """Confirmation runs, as are `fresh_old`."""
    fresh_old: ArmRuns = field(default_factory=ArmRuns)

    @property
    def arms(self) -> tuple[ArmRuns, ...]:
        return self.new, self.base, self.fresh_new, self.fresh_old

    @property
    def label(self) -> str:
        return self.case.name or str(self.case.id)

    @property
    def assertions(self) -> list[str]:
        """The names of those that can be graded. An imported case may have grades and no assertions."""
        written = names_of([check for check in self.case.checks if check.supported])
        return list(dict.fromkeys([*written, *(name for marks in self.new.all_marks for name in marks)]))

    @cached_property
    def graded(self) -> bool:
        """Its runs should have grades. An imported case may have grades and no assertions."""
        return any(check.supported for check in self.case.checks) or bool(self.new.grades or self.base.grades)

    @cached_property
    def in_lift(self) -> bool:
        return self.case.scored or (self.case.should_trigger is not False and bool(self.new.marks or self.base.marks))

    @property
    def paired(self) -> bool:
        return self.in_lift and bool(self.new.scores and self.base.scores)


def by_case(results: Results) -> list[CaseRuns]:
    manifest = results.manifest
    planned = 0 if manifest.kind == "imported" else manifest.runs
    cases = {
        case.key: CaseRuns(case, ArmRuns(planned), ArmRuns(planned if manifest.baseline_arm else 0))
        for case in manifest.cases
    }
    for run in sorted(results.runs, key=lambda run: run.record.number):
        record = run.record
        if record.case is None or (case := cases.get(record.case)) is None:
            continue
        if record.purpose == "confirmation":
            (case.fresh_new if record.arm == WITH_SKILL else case.fresh_old).runs.append(run)
        elif record.arm == WITH_SKILL:
            case.new.runs.append(run)
        elif record.arm == manifest.baseline_arm:
            case.base.runs.append(run)
    return list(cases.values())


def pass_rate(cases: Iterable[CaseRuns]) -> float | None:
    """The with-skill arm's, over every case that it measured."""
    return stats.mean(stats.mean(case.new.scores) for case in cases if case.in_lift)


def mean_cost(runs: Iterable[StoredRun]) -> float | None:
    """Unknown if any run's is: the unpriced ones may be the dear ones."""
    costs = [run.record.cost_usd for run in runs]
    return None if None in costs else stats.mean(costs)


def mean_seconds(runs: Iterable[StoredRun]) -> float | None:
    return stats.mean(run.record.seconds for run in runs)


def tokens(run: StoredRun) -> int | None:
    return run.record.tokens.total if run.record.tokens else None


def with_skill_runs(cases: Iterable[CaseRuns]) -> list[StoredRun]:
    return [run for case in cases for run in case.new.usable]
