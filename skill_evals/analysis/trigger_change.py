"""Whether an edit of the frontmatter made the skill load for the wrong requests more often than the old version."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skill_evals.analysis import scores, stats
from skill_evals.analysis.triggers import QueryRow, majority, query_rows
from skill_evals.records import OLD_SKILL, WITH_SKILL, Manifest, Results


@dataclass(frozen=True)
class TriggerChange:
    """Of the queries that should trigger, or of those that should not."""

    should_trigger: bool
    old_rate: float | None
    """The share of runs that were right, on the queries that both versions ran."""
    new_rate: float | None
    p_value: float
    worse: tuple[str, ...]
    complete: bool


def compares_triggers(manifest: Manifest) -> bool:
    return manifest.frontmatter_changed and manifest.baseline_arm == OLD_SKILL


def in_doubt(results: Results) -> list[QueryRow]:
    """The queries to put to the old version. An accuracy of 100% has not fallen, so that kind is left out."""
    if not compares_triggers(results.manifest):
        return []
    rows = query_rows(results)
    kinds = {row.should_trigger for row in rows if row.correct is False}
    return [row for row in rows if row.should_trigger in kinds]


def trigger_changes(results: Results) -> Iterator[TriggerChange]:
    # Whether a query gets further runs depends on these, so those would bias the test.
    rows, wanted_runs = in_doubt(results), majority(results.manifest.runs)
    fired = defaultdict[tuple[str | None, int | None, str], list[bool]](list)
    for run in results.runs if rows else ():
        if (record := run.record).number <= wanted_runs and not scores.errored(run):
            fired[record.case, record.query, record.arm].append(results.manifest.skill in record.triggered)

    def marks(row: QueryRow, arm: str) -> list[float]:
        return [float(each == row.should_trigger) for each in fired[row.case, row.number, arm]]

    for kind in (True, False):
        if own := [(r.query, marks(r, WITH_SKILL), marks(r, OLD_SKILL)) for r in rows if r.should_trigger == kind]:
            yield _change(kind, own, wanted_runs)


def _change(kind: bool, queries: Sequence[tuple[str, list[float], list[float]]], runs: int) -> TriggerChange:
    paired = [(text, new, old) for text, new, old in queries if new and old]
    return TriggerChange(
        should_trigger=kind,
        old_rate=stats.mean(stats.mean(old) for _, _, old in paired),
        new_rate=stats.mean(stats.mean(new) for _, new, _ in paired),
        p_value=stats.permutation_p([(new, old) for _, new, old in paired], "less"),
        worse=tuple(text for text, new, old in paired if sum(new) / len(new) < sum(old) / len(old)),
        complete=all(len(old) == runs for _, _, old in queries),
    )
