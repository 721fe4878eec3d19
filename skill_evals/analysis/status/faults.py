"""Whether later runs of an unchanged skill have put an end to a break."""

from skill_evals.analysis.benchmark import Benchmark
from skill_evals.analysis.cases import CaseRow, Count

_ENOUGH_RUNS = 3
"""One lucky run must not outweigh the several that showed a break."""
_Key = tuple[str | None, str]
"""An assertion, by its case and its text; or a query, which has no case."""


def is_mended(broken: Benchmark, since: Benchmark) -> bool:
    """All that fell must have done better and now pass in most runs, unless it is no longer asked.

    The skill is the same in both, so a pass rate that is a little higher is more likely luck than a cure.
    """
    then, now = _counts(broken), _counts(since)
    pairs = ((then[key], now.get(heir)) for key in _fallen(broken) & then.keys() for heir in _heirs(key, broken, since))
    return since.complete and all(_has_recovered(was, today) for was, today in pairs if today)


def _heirs(key: _Key, broken: Benchmark, since: Benchmark) -> list[_Key]:
    """What asks the same thing today. Renaming a case or rewording its assertion does not mend the skill."""
    name, text = key
    if (was := next((case for case in broken.cases if case.name == name), None)) is None:
        return [key]

    def likeness(case: CaseRow) -> tuple[bool, ...]:
        return case.prompt == was.prompt, case.key == was.key, case.name == was.name

    if (case := max(since.cases, key=likeness, default=None)) is None or not any(likeness(case)):
        return []
    texts = {row.text for row in case.assertions if row.with_skill.graded}
    heirs = {text} & texts or texts - {row.text for row in was.assertions}
    return [(case.name, heir) for heir in heirs]


def _has_recovered(then: Count, now: Count) -> bool:
    is_better = now.passed * then.graded > then.passed * now.graded
    return now.mostly_passed and is_better and now.graded >= min(then.graded, _ENOUGH_RUNS)


def _fallen(broken: Benchmark) -> set[_Key]:
    """As exactly as the result tells: the assertions that turned, else those that failed in a lost case, else all."""
    change = broken.regression
    failed = {key for key, count in _counts(broken).items() if count.passed < count.graded}
    fallen: set[_Key] = {(item.case, item.assertion) for item in (change.broken if change else ())}
    lost: set[str | None] = {*broken.lost_cases, *(item.case for item in (change.confirmed if change else ()))}
    if broken.gate.fallen_accuracies:
        lost.add(None)
    lost -= {case for case, _ in fallen}
    fallen |= {(case, text) for case, text in failed if case in lost}
    return fallen or {(case, text) for case, text in failed if case is not None}


def _counts(benchmark: Benchmark) -> dict[_Key, Count]:
    """How often each assertion passed. A query counts once, as right or wrong."""
    counts: dict[_Key, Count] = {(None, row.query): Count.of([bool(row.correct)]) for row in benchmark.triggers.queries}
    for case in benchmark.cases:
        counts |= {(case.name, row.text): row.with_skill for row in case.assertions if row.with_skill.graded}
    return counts
