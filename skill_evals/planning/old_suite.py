"""The suite as an older version of the skill had it, set against today's."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.parts import Part, kind_of
from skill_evals.changes.suite_diff import SuiteDiff, diff_suites
from skill_evals.errors import InputError
from skill_evals.planning.checkout import exported_skill
from skill_evals.planning.versions import SkillVersion
from skill_evals.records import CaseDependencies, Fingerprint
from skill_evals.suites import read_suite
from skill_evals.suites.model import Suite
from skill_evals.wording import quote


def suite_edits(suite: Suite, old: SkillVersion) -> list[str]:
    """What was edited or removed in the suite since the old version. Both run on today's, so no score shows it.

    Empty if the old version has no suite of its own, as a snapshot has none.
    """
    with suppress(InputError):  # The old suite is not run, so a fault in it must not stop this one.
        if old.path:
            return _edits(old.path, suite)
        if old.version.commit:
            with exported_skill(suite, old.version.commit) as checkout:
                return _edits(checkout.skill, suite) if checkout else []
    return []


def is_only_renumbered(suite: Suite, commit: str) -> bool:
    """Whether the suite's own files can be shown to ask what they asked in that commit, whatever the ids and order."""
    with suppress(InputError), exported_skill(suite, commit) as checkout:
        if checkout is None:
            return False
        old = read_suite(checkout.skill)
        if old.errors or suite.errors or _how_it_counts(old) != _how_it_counts(suite):
            return False
        return diff_suites(*_comparable(old, suite)).is_unchanged
    return False


def _edits(place: Path, suite: Suite) -> list[str]:
    old = read_suite(place)
    diff = diff_suites(*_comparable(old, suite))
    edits = diff.edits()
    if suite.advisory and not old.advisory and old.cases:
        edits.insert(0, "the suite was made advisory, so it no longer fails the gate")
    return edits + _no_longer_critical(diff)


def _no_longer_critical(diff: SuiteDiff) -> list[str]:
    """A line for each assertion that lost its mark. The diff has none, as the mark changes no run and no grade."""
    lines = []
    for case in diff.cases.values():
        for name, check in case.after.assertions.items():
            earlier = case.before.assertions.get(case.assertions.unchanged.get(name, name))
            if earlier and earlier.critical and check and not check.critical:
                lines.append(f"{case.after.label}: {quote(name, 80)} is no longer critical")
    return lines


def _comparable(old: Suite, suite: Suite) -> tuple[MeasuredSuite, MeasuredSuite]:
    """Both suites, without the files that the old one may lack, being outside its skill. That is no edit."""
    before = DependencyReader(old).measured()
    known = _parts_of(before)
    unreadable = (Part.FIXTURES, Part.REFERENCE) if old.errors else ()

    def is_comparable(key: str) -> bool:
        if kind_of(key) in (Part.FILE, Part.FOLDER):
            return key in known
        return key not in unreadable

    def narrowed(fingerprint: Fingerprint) -> Fingerprint:
        return {key: value for key, value in fingerprint.items() if is_comparable(key)}

    def without_the_rest(side: MeasuredSuite) -> MeasuredSuite:
        cases = []
        for case in side.cases:
            assert case.dependencies is not None
            grades = {text: narrowed(parts) for text, parts in case.dependencies.grades.items()}
            cases.append(
                replace(case, dependencies=CaseDependencies(runs=narrowed(case.dependencies.runs), grades=grades))
            )
        queries = {
            key: replace(query, dependencies=narrowed(query.dependencies or {}))
            for key, query in side.queries.items()
            if not query.is_case
        }
        return MeasuredSuite(cases, queries, has_modes=False)

    return without_the_rest(before), without_the_rest(DependencyReader(suite).measured())


def _parts_of(suite: MeasuredSuite) -> set[str]:
    fingerprints = [query.dependencies or {} for query in suite.queries.values()]
    for case in suite.cases:
        if case.dependencies:
            fingerprints += [case.dependencies.runs, *case.dependencies.grades.values()]
    return {key for fingerprint in fingerprints for key in fingerprint}


def _how_it_counts(suite: Suite) -> object:
    """What can change the gate or the report without changing a run or a grade, in no particular order."""
    cases = []
    for case in suite.cases:
        about_skill = sorted(check.text for check in case.checks if check.about_skill)
        critical = sorted(check.text for check in case.checks if check.critical)
        cases.append(repr((case.prompt, case.skipped is None, case.split, len(case.checks), about_skill, critical)))
    queries = [repr((query.text, query.expected_skill, query.split)) for query in suite.queries]
    return suite.advisory, sorted(cases), sorted(queries)
