"""What the old version's suite checked and today's does not. Both run on today's, so no score shows it."""

from contextlib import suppress
from pathlib import Path

from skill_evals.analysis.scores import numbered
from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.suite_diff import Differences, MeasuredCase, MeasuredQuery, match_cases, match_queries
from skill_evals.errors import InputError
from skill_evals.planning.checkout import exported_skill
from skill_evals.planning.versions import SkillVersion
from skill_evals.records import CaseDependencies, Fingerprint
from skill_evals.suites import read_suite
from skill_evals.suites.model import Case, Query, Suite


def suite_edits(suite: Suite, old: SkillVersion) -> list[str]:
    """Empty if the old version has no suite of its own, as a snapshot has none."""
    with suppress(InputError):  # The old suite is not run, so a fault in it must not stop this one.
        if old.path:
            return _edits(old.path, suite)
        if old.version.commit:
            with exported_skill(suite, old.version.commit) as found:
                return _edits(found.skill, suite) if found else []
    return []


def _edits(place: Path, suite: Suite) -> list[str]:
    old, differences = read_suite(place), Differences()
    then, today = DependencyReader(old), DependencyReader(suite)
    # The old version may lack what its suite names outside the skill, and that must not read as an edit.
    whole = not any(problem.severity == "error" for problem in old.problems)
    items: list[Case | Query] = [*old.cases, *old.queries]
    named = {part for item in items for part in then.of_runs(item)}
    named |= {part for case in old.cases for grade in then.of_grades(case).values() for part in grade}

    def comparable(parts: Fingerprint) -> Fingerprint:
        files = (part for part in parts if part.startswith(("the file ", "the folder ")) and part not in named)
        unknown = {*files, *(() if whole else ("the fixtures", "the reference file"))}
        return {part: value for part, value in parts.items() if part not in unknown}

    def measured(reader: DependencyReader, case: Case) -> MeasuredCase:
        grades = {text: comparable(parts) for text, parts in reader.of_grades(case).items()}
        dependencies = CaseDependencies(runs=comparable(reader.of_runs(case)), grades=grades)
        return MeasuredCase(case.name or str(case.id), numbered(check.text for check in case.checks), dependencies)

    sides = ((then, old), (today, suite))
    before, after = ({case.key: measured(reader, case) for case in side.cases} for reader, side in sides)
    match_cases(before, after, differences)
    asked_before, asked_after = (
        {(q.text, q.should_trigger): MeasuredQuery(comparable(reader.of_runs(q)), is_case=False) for q in side.queries}
        for reader, side in sides
    )
    match_queries(asked_before, asked_after, differences)
    return differences.lines(with_new=False)
