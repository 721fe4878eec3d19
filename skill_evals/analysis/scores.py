"""Stored runs sorted by case and arm, and what each scored. Every rate starts here."""

from collections import defaultdict
from collections.abc import Callable, Collection, ItemsView, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from skill_evals.analysis import stats
from skill_evals.changes.measured import MeasuredCase, numbered
from skill_evals.records import OLD_SKILL, WITH_SKILL, CaseDependencies, Grade, Results, StoredRun
from skill_evals.suites.model import Case

T = TypeVar("T")


class Marks(Mapping[str, bool]):
    """Whether each assertion passed in one run, by its name, and what each weighs in the run's pass rate."""

    def __init__(self, passed: Mapping[str, bool], weights: Mapping[str, float] | None = None) -> None:
        self._passed = passed
        self._weights = weights or {}

    @classmethod
    def of(cls, grades: Mapping[str, Grade]) -> "Marks":
        passed = {name: grade.passed for name, grade in grades.items()}
        weights = {name: grade.weight for name, grade in grades.items()}
        return cls(passed, weights)

    def __getitem__(self, name: str) -> bool:
        return self._passed[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._passed)

    def __len__(self) -> int:
        return len(self._passed)

    def items(self) -> ItemsView[str, bool]:
        return self._passed.items()

    def only(self, names: Collection[str]) -> "Marks":
        return Marks({name: passed for name, passed in self.items() if name in names}, self._weights)

    @property
    def total_weight(self) -> float:
        return sum(self._weights.get(name, 1) for name in self._passed)

    @property
    def passed_weight(self) -> float:
        return sum(self._weights.get(name, 1) for name, passed in self.items() if passed)


def rate(marks: Marks, only: Collection[str] | None = None) -> float | None:
    """One run's weighted pass rate, over all its assertions or only these. None if it has none of them."""
    counted = marks if only is None else marks.only(only)
    return counted.passed_weight / counted.total_weight if counted else None


def rates(runs: Iterable[Marks], only: Collection[str] | None = None) -> list[float]:
    """The pass rate of each run that has one."""
    found = (rate(marks, only) for marks in runs)
    return [value for value in found if value is not None]


def tally(runs: Iterable[Mapping[str, T]]) -> dict[str, list[T]]:
    """Each assertion's results over these runs."""
    results = defaultdict(list)
    for marks in runs:
        for text, result in marks.items():
            results[text].append(result)
    return dict(results)


def named_grades(run: StoredRun) -> dict[str, Grade]:
    grades = run.grading.expectations if run.grading else ()
    return dict(zip(numbered(grade.text for grade in grades), grades, strict=True))


def errored(run: StoredRun) -> bool:
    return run.record.status == "error"


def all_marks(run: StoredRun) -> Marks:
    return Marks.of(named_grades(run))


def lift_marks(run: StoredRun) -> Marks:
    """A run's marks on the assertions that count towards the lift."""
    return Marks.of({name: grade for name, grade in named_grades(run).items() if not grade.about_skill})


def passed_whole(run: StoredRun) -> bool | None:
    """Whether every assertion that either arm could pass did. None if a missing grade would decide it."""
    marks = lift_marks(run)
    if not all(marks.values()):
        return False
    return True if marks and not _ungraded_weight(run) else None


def _ungraded_weight(run: StoredRun) -> float:
    ungraded = run.grading.ungraded if run.grading else ()
    return sum(item.weight for item in ungraded if not (item.unsupported or item.about_skill))


@dataclass
class ArmRuns:
    """The runs of one case in one arm."""

    planned: int = 0
    runs: list[StoredRun] = field(default_factory=list)
    adaptive: bool = False
    """Whether the results decided how many runs were made. A test must then allow for that."""

    @cached_property
    def usable(self) -> list[StoredRun]:
        return [run for run in self.runs if not errored(run)]

    @cached_property
    def marks(self) -> list[Marks]:
        """Of each graded run, on the assertions that count towards the lift."""
        return [marks for _, marks in self._numbered_marks]

    @cached_property
    def _numbered_marks(self) -> list[tuple[int, Marks]]:
        found = [(run.record.number, lift_marks(run)) for run in self.usable]
        return [(number, marks) for number, marks in found if marks]

    @cached_property
    def all_marks(self) -> list[Marks]:
        """Of each graded run, with the assertions that are outside the lift."""
        return [marks for marks in map(all_marks, self.usable) if marks]

    @cached_property
    def grades(self) -> dict[str, list[Grade]]:
        return tally(map(named_grades, self.usable))

    @cached_property
    def scores(self) -> list[float]:
        return rates(self.marks)

    def scores_through(self, last_number: int) -> list[float]:
        """The scores of the runs up to this number."""
        numbered_scores = zip(self._numbered_marks, self.scores, strict=True)
        return [score for (number, _), score in numbered_scores if number <= last_number]

    def through(self, last_number: int) -> "ArmRuns":
        """The arm as it was when only the runs up to this number had been asked for."""
        runs = [run for run in self.runs if run.record.number <= last_number]
        return replace(self, planned=min(self.planned, last_number), runs=runs)

    @property
    def last_number(self) -> int:
        return max((run.record.number for run in self.runs), default=0)

    @property
    def absent(self) -> int:
        return max(0, self.planned - len(self.runs))

    def narrowed(self, names: Mapping[str, str]) -> "ArmRuns":
        """The same runs with only the assertions in `names`, renamed as given there."""

        def narrowed(run: StoredRun) -> StoredRun:
            if run.grading is None:
                return run
            kept = []
            for name, grade in named_grades(run).items():
                if name in names:
                    kept.append(grade.model_copy(update={"text": names[name]}))
            ungraded = tuple(item for item in run.grading.ungraded if item.text in names)
            grading = run.grading.model_copy(update={"expectations": tuple(kept), "ungraded": ungraded})
            return replace(run, grading=grading)

        return replace(self, runs=[narrowed(run) for run in self.runs])

    def filled(self, passed: bool) -> list[float]:
        """The scores if every missing grade, and every run that errored or was never made, had gone one way."""
        scores = [float(passed)] * self.absent
        for run in self.runs:
            if errored(run) or run.grading is None:
                scores.append(float(passed))
                continue
            marks = lift_marks(run)
            ungraded = _ungraded_weight(run)
            if marks or ungraded:
                gained = ungraded if passed else 0
                scores.append((marks.passed_weight + gained) / (marks.total_weight + ungraded))
        return scores


@dataclass
class CaseRuns:
    """One case with its runs, sorted by arm."""

    case: Case
    new: ArmRuns
    """The with-skill runs that the user asked for."""
    base: ArmRuns
    first_fresh_run: int
    """The number at which confirmation runs begin."""
    fresh_new: ArmRuns = field(default_factory=ArmRuns)
    """Confirmation runs, as are `fresh_old`."""
    fresh_old: ArmRuns = field(default_factory=ArmRuns)
    probes: ArmRuns = field(default_factory=ArmRuns)
    """Runs of the older version that the lazy gate made because this case failed. They are no sample of its rate."""
    dependencies: CaseDependencies | None = None
    input_hash: str | None = None

    @property
    def arms(self) -> tuple[ArmRuns, ...]:
        return self.new, self.base, self.fresh_new, self.fresh_old, self.probes

    @property
    def label(self) -> str:
        return self.case.label

    @cached_property
    def measured(self) -> MeasuredCase:
        """What it asked. An imported case may have grades and no assertions, so the grades' names count too."""
        written = MeasuredCase.of(self.case, self.dependencies, self.input_hash)
        only_graded = [name for name in self.new.grades if name not in written.assertions]
        return replace(written, assertions={**written.assertions, **dict.fromkeys(only_graded)})

    def without(self, assertions: Collection[str]) -> "CaseRuns":
        """The same runs, as if these assertions had never been graded."""
        names = {name: name for name in self.measured.assertions if name not in assertions}
        new, base, fresh_new, fresh_old, probes = (arm.narrowed(names) for arm in self.arms)
        return replace(self, new=new, base=base, fresh_new=fresh_new, fresh_old=fresh_old, probes=probes)

    @property
    def weights(self) -> dict[str, float]:
        """Of its assertions, by name."""
        return {name: check.weight for name, check in self.measured.assertions.items() if check}

    @cached_property
    def graded(self) -> bool:
        """Its runs should have grades. An imported case may have grades and no assertions."""
        return any(check.supported for check in self.case.checks) or bool(self.new.grades or self.base.grades)

    @cached_property
    def in_lift(self) -> bool:
        if self.case.scored:
            return True
        return self.case.should_trigger is not False and bool(self.new.marks or self.base.marks)

    @property
    def paired(self) -> bool:
        return self.in_lift and bool(self.new.scores and self.base.scores)


def by_case(results: Results) -> list[CaseRuns]:
    """An iteration's runs, sorted by case and arm."""
    manifest = results.manifest
    planned = 0 if manifest.kind == "imported" else manifest.runs
    # The lazy gate may run a pinned version, which is no baseline.
    other_arm = OLD_SKILL if manifest.sampling == "lazy" else manifest.baseline_arm
    cases = sort_runs(manifest.cases, results.runs, planned, WITH_SKILL, other_arm)
    for case in cases:
        case.first_fresh_run = manifest.first_fresh_run
        case.dependencies = manifest.dependencies.cases.get(case.case.key)
        case.input_hash = manifest.case_hashes.get(case.case.key)
        if manifest.sampling == "lazy":
            case.probes = ArmRuns(runs=case.base.runs)
            case.base = ArmRuns()
    if manifest.sampling != "fixed":
        _plan_what_was_begun(cases, has_pairs=manifest.sampling == "rounds")
    return cases


def _plan_what_was_begun(cases: Sequence[CaseRuns], has_pairs: bool) -> None:
    """Under `--runs auto`, a run is missing only if it is a case's first, or the rest of its round was made."""
    for case in cases:
        rounds = max(1, case.base.last_number)
        case.base.planned = rounds if has_pairs else 0
        case.new.planned = max(rounds, case.new.last_number)
        case.new.adaptive = True
        case.base.adaptive = has_pairs


def sort_runs(
    cases: Sequence[Case], runs: Iterable[StoredRun], planned: int, new_arm: str, base_arm: str | None
) -> list[CaseRuns]:
    """Sort the runs of two arms by case. `planned` is how many each arm was to get, apart from confirmation."""
    by_key = {}
    for each in cases:
        by_key[each.key] = CaseRuns(each, ArmRuns(planned), ArmRuns(planned if base_arm else 0), planned + 1)
    for run in sorted(runs, key=lambda run: run.record.number):
        record = run.record
        if record.case is None or record.case not in by_key:
            continue
        case = by_key[record.case]
        if record.purpose == "confirmation":
            arm = case.fresh_new if record.arm == new_arm else case.fresh_old
            arm.runs.append(run)
        elif record.arm == new_arm:
            case.new.runs.append(run)
        elif record.arm == base_arm:
            case.base.runs.append(run)
    return list(by_key.values())


def pass_rate(cases: Iterable[CaseRuns]) -> float | None:
    """The with-skill arm's, over every case that it measured."""
    return stats.mean(stats.mean(case.new.scores) for case in cases if case.in_lift)


def mean_per_run(arms: Sequence[ArmRuns], of_run: Callable[[StoredRun], float | None]) -> float | None:
    """The mean over the usable runs of some cases. A case that was given more runs does not weigh more for that."""
    if len({arm.planned for arm in arms}) == 1:
        return stats.mean(of_run(run) for arm in arms for run in arm.usable)
    return stats.mean(stats.mean(map(of_run, arm.usable)) for arm in arms)


def mean_cost(arms: Sequence[ArmRuns]) -> float | None:
    """Unknown if any run's is: the unpriced ones may be the dear ones."""
    if any(cost(run) is None for arm in arms for run in arm.usable):
        return None
    return mean_per_run(arms, cost)


def cost(run: StoredRun) -> float | None:
    return run.record.cost_usd


def seconds(run: StoredRun) -> float | None:
    return run.record.seconds


def tokens(run: StoredRun) -> int | None:
    return run.record.tokens.total if run.record.tokens else None
