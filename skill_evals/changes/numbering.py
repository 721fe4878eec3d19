"""Giving today's cases and queries the numbers under which an iteration stored their runs."""

from collections import defaultdict
from collections.abc import Sequence

from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.measured import MeasuredSuite, QueryKey
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.records import Manifest
from skill_evals.suites.model import Case, Query, Suite


def numbered_as(manifest: Manifest, suite: Suite) -> Suite:
    """Today's suite, with the ids and in the order that the iteration knew.

    `grade` and `--resume` add to stored runs, whose folders are named after those ids.
    """
    cases = _cases_as_stored(manifest, suite)
    renamed = {today: case.key for today, case in cases.items()}
    problems = [problem.model_copy(update={"case": renamed.get(problem.case or "")}) for problem in suite.problems]
    changes = {
        "cases": tuple(cases.values()),
        "queries": _queries_as_stored(manifest.queries, suite.queries),
        "problems": tuple(problems),
    }
    return suite.model_copy(update=changes)


def _cases_as_stored(manifest: Manifest, suite: Suite) -> dict[str, Case]:
    """By today's keys. The cases that the iteration did not run come last."""
    diff = diff_suites(MeasuredSuite.of_manifest(manifest), DependencyReader(suite).measured())
    today = {case.key: case for case in suite.cases}
    cases = {}
    for stored in manifest.cases:
        if continued := diff.by_earlier_key.get(stored.key):
            cases[continued.after.key] = _with_id_of(stored, today[continued.after.key])

    # One of the others may now have a key that a stored case has taken back. It gets a key that was given up.
    taken = {case.key for case in cases.values()}
    given_up = [today[key] for key in cases if key not in taken]
    for key, case in today.items():
        if key not in cases:
            cases[key] = _with_id_of(given_up.pop(), case) if key in taken else case
    return cases


def _with_id_of(other: Case, case: Case) -> Case:
    if (other.id, other.key) == (case.id, case.key):
        return case
    return case.model_copy(update={"id": other.id, "key": other.key, "name": other.name})


def _queries_as_stored(stored: Sequence[Query], today: Sequence[Query]) -> tuple[Query, ...]:
    """Today's queries in the stored order, if that is all that differs."""
    waiting = defaultdict[QueryKey, list[Query]](list)
    for query in today:
        waiting[query.text, query.should_trigger].append(query)
    reordered = []
    for query in stored:
        if alike := waiting[query.text, query.should_trigger]:
            reordered.append(alike.pop(0).model_copy(update={"number": query.number}))
    return tuple(reordered if len(reordered) == len(today) else today)
