"""Whether later runs of an unchanged skill have put an end to a break."""

from skill_evals.analysis.benchmark import Benchmark
from skill_evals.analysis.gate import ACCURACIES

_Key = tuple[str | None, str]
"""An assertion, by its case and its text; or a query, which has no case."""


def is_mended(broken: Benchmark, since: Benchmark) -> bool:
    """All that fell must have done better and now pass in most runs, unless it is no longer asked.

    The skill is the same in both, so a pass rate that is a little higher is more likely luck than a cure.
    """
    then, now = _shares(broken), _shares(since)
    return since.complete and all(now[key] > max(then.get(key, 0), 0.5) for key in _fallen(broken) & now.keys())


def _fallen(broken: Benchmark) -> set[_Key]:
    """As exactly as the result tells: the assertions that turned, else those that failed in a lost case, else all."""
    change = broken.regression
    failed = {key for key, share in _shares(broken).items() if share < 1}
    fallen: set[_Key] = {(item.case, item.assertion) for item in (change.broken if change else ())}
    lost: set[str | None] = {*broken.lost_cases, *(item.case for item in (change.confirmed if change else ()))}
    if any(check.name in ACCURACIES and check.outcome == "failed" for check in broken.gate.checks):
        lost.add(None)
    lost -= {case for case, _ in fallen}
    fallen |= {(case, text) for case, text in failed if case in lost}
    return fallen or {(case, text) for case, text in failed if case is not None}


def _shares(benchmark: Benchmark) -> dict[_Key, float]:
    """How often each assertion passed. A query is either right or wrong."""
    shares: dict[_Key, float] = {(None, row.query): float(bool(row.correct)) for row in benchmark.triggers.queries}
    for case in benchmark.cases:
        counts = {row.text: row.with_skill for row in case.assertions if row.with_skill.graded}
        shares |= {(case.name, text): count.passed / count.graded for text, count in counts.items()}
    return shares
