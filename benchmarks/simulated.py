"""An iteration with no agent: the product's own schedule says which runs to make, and their grades are drawn."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache

from skill_evals.analysis.sampling.forecast import replay
from skill_evals.analysis.sampling.wants import Place
from skill_evals.checks import Sentence
from skill_evals.records import Grade, Grading, Manifest, Provenance, Purpose, Results, RunRecord, StoredRun, Version
from skill_evals.suites.model import Case, Query

SKILL = "simulated"
AGENT = Provenance(agent="simulated")
Draw = Callable[[Place], tuple[bool, ...]]
"""Whether each assertion passes in a run of a case. For a query it is one value: whether the skill loads."""


@cache
def manifest_of(assertions: tuple[int, ...], queries: int = 0) -> Manifest:
    """Cases "0", "1" and so on, each with so many assertions. The first half of the queries should trigger."""
    cases = []
    for index, count in enumerate(assertions):
        key = str(index)
        sentences = tuple(Sentence(text=f"a{place}") for place in range(count))
        cases.append(Case(id=key, key=key, name=key, prompt=key, assertions=sentences))
    return Manifest(
        skill=SKILL,
        created_at=datetime(2026, 1, 1, tzinfo=UTC),
        provenance=AGENT,
        version=Version(hash="version"),
        suite_hash="suite",
        runs=3,
        cases=tuple(cases),
        case_hashes={case.key: case.key for case in cases},
        queries=tuple(Query(number=n, text=str(n), should_trigger=n < queries / 2) for n in range(queries)),
    )


def simulate(manifest: Manifest, draw: Draw, stored: Sequence[StoredRun] = ()) -> Results:
    """Make the runs that the schedule wants, as the run loop does, until it wants no more."""
    kept = {Place.of(run.record): run for run in stored}
    wanted = replay(manifest, lambda place, purpose: kept.get(place) or stored_run(place, purpose, draw(place)))
    return Results("simulated", manifest, [run for run in (kept | wanted).values() if run])


@cache
def stored_run(place: Place, purpose: Purpose, marks: tuple[bool, ...]) -> StoredRun:
    item, arm, number = place
    record = RunRecord(arm=arm, number=number, purpose=purpose, status="completed", provenance=AGENT)
    run_id = f"{item!r}/{arm}/{number}"
    if isinstance(item, int):
        return StoredRun(run_id, record.model_copy(update={"query": item, "triggered": (SKILL,) * marks[0]}))
    return StoredRun(run_id, record.model_copy(update={"case": item}), _grading(marks))


@cache
def _grading(marks: tuple[bool, ...]) -> Grading:
    return Grading.of([Grade(text=f"a{index}", passed=mark, evidence="") for index, mark in enumerate(marks)], [])
