"""`compare`: two iterations side by side."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from skill_evals.analysis import Comparison, compare
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.records import WITH_SKILL
from skill_evals.store.imported import read_results
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.workflows.locate import find_any_iteration


def comparison(a: Path, b: Path | None, config: Config) -> Comparison:
    """Compare two iterations or, without `b`, the last two of a skill that can be compared."""
    first = find_any_iteration(a, config)
    sides = [first, find_any_iteration(b, config)] if b else last_comparable(SkillFolder.of(first).iterations())
    if not sides:
        raise InputError(f"{a}: has no two iterations that graded the same case. Edit the skill, and run it again.")
    results = list(map(read_results, sides))
    compared = compare(*results)
    gaps = [f"{each.name}: {gap}" for each in results if each.imported for gap in each.imported.gaps]
    return compared.model_copy(update={"warnings": (*compared.warnings, *gaps)})


@dataclass(frozen=True)
class _Graded:
    """An iteration, with the keys of the cases that it has with-skill grades for."""

    iteration: Iteration
    suite: MeasuredSuite
    keys: set[str | None]
    was_stopped: bool

    @classmethod
    def read(cls, iteration: Iteration) -> "_Graded":
        results = read_results(iteration)
        keys = {run.record.case for run in results.runs if run.grading and run.record.arm == WITH_SKILL}
        return cls(iteration, MeasuredSuite.of_manifest(results.manifest), keys, results.manifest.stop is not None)

    def shares_a_case_with(self, later: "_Graded") -> bool:
        cases = diff_suites(self.suite, later.suite).cases.values()
        return any(case.before.key in self.keys and case.after.key in later.keys for case in cases)


def last_comparable(iterations: Sequence[Iteration]) -> list[Iteration]:
    """The latest two that graded a case in common, the older first. One that was stopped is a last resort."""
    newest_first: list[_Graded] = []
    for iteration in reversed(iterations):
        with suppress(InputError):
            older = _Graded.read(iteration)
            for newer in newest_first:
                if not older.was_stopped and not newer.was_stopped and older.shares_a_case_with(newer):
                    return [older.iteration, newer.iteration]
            newest_first.append(older)
    for newer, older in combinations(newest_first, 2):
        if older.shares_a_case_with(newer):
            return [older.iteration, newer.iteration]
    return []
