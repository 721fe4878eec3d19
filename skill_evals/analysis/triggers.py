"""Whether the skill loads for the right requests."""

from collections import Counter
from collections.abc import Callable, Sequence

from skill_evals.analysis import scores, stats
from skill_evals.analysis.grouping import grouped
from skill_evals.records import WITH_SKILL, Manifest, Results, StoredRun
from skill_evals.suites.model import Query
from skill_evals_runner.data import Data, digest


class QueryRow(Data):
    """Whether one query triggered the skill, over all of its runs."""

    query: str
    should_trigger: bool
    triggered: bool | None
    """What over half of its usable runs did. Null for a tie, and when there is no such run."""
    runs: int
    """Usable ones, so without `errors`."""
    fired: int
    errors: int
    correct: bool | None
    """A tie is a miss, unless a run that errored or was never made could have broken it. Null is in no rate."""
    went_to: str | None
    """The skill that its runs most often asked for first."""
    expected_skill: str | None
    split: str | None
    number: int | None
    case: str | None
    """The key of the case that it is, if it is one."""
    absent: int
    """Runs that it needed and that were never made."""

    @property
    def key(self) -> tuple[str, bool]:
        return self.query, self.should_trigger


class Accuracy(Data):
    """A share of right outcomes, with its interval."""

    correct: int
    queries: int
    rate: float | None
    interval: stats.Interval | None
    """Wilson's, at 95%."""

    @classmethod
    def of(cls, correct: int, queries: int) -> "Accuracy":
        rate, interval = stats.share(correct, queries), stats.wilson(correct, queries)
        return cls(correct=correct, queries=queries, rate=rate, interval=interval)


class Triggers(Data):
    """Trigger and no-trigger accuracy, and each query's result."""

    trigger_accuracy: float | None = None
    no_trigger_accuracy: float | None = None
    queries: tuple[QueryRow, ...] = ()
    should_trigger: Accuracy | None = None
    should_not_trigger: Accuracy | None = None

    @classmethod
    def of(cls, rows: Sequence[QueryRow]) -> "Triggers":
        def accuracy(should_trigger: bool) -> Accuracy | None:
            outcomes = [row.correct for row in rows if row.should_trigger == should_trigger]
            if not outcomes:
                return None
            return Accuracy.of(outcomes.count(True), len(outcomes) - outcomes.count(None))

        positive = accuracy(True)
        negative = accuracy(False)
        return cls(
            trigger_accuracy=positive.rate if positive else None,
            no_trigger_accuracy=negative.rate if negative else None,
            queries=tuple(rows),
            should_trigger=positive,
            should_not_trigger=negative,
        )

    @property
    def wrong_first(self) -> list[QueryRow]:
        """The queries that went wrong, then those that were not measured, and then the rest."""
        return sorted(self.queries, key=lambda row: (False, None, True).index(row.correct))

    @property
    def queries_hash(self) -> str:
        return digest(*sorted(f"{row.should_trigger} {row.query}" for row in self.queries))


def majority(planned: int) -> int:
    """How many alike runs settle a query, and so how many every query gets."""
    return planned // 2 + 1


def case_runs(manifest: Manifest) -> int:
    """How many runs a case is sure of, if it counts as a query."""
    runs = majority(manifest.runs)
    return runs if manifest.sampling == "fixed" else min(runs, manifest.max_runs)


def most_runs(results: Results) -> dict[bool, int]:
    """The most runs that a query gets, by whether it should trigger.

    The lazy gate asks only whether an accuracy has fallen. If every query of a kind is right at once, it has not, so
    they get no repeats. One miss brings repeats for the whole kind, since the test needs as many runs of each.
    """
    manifest = results.manifest
    limits = {True: manifest.runs, False: manifest.runs}
    if manifest.query_plan != "screened":
        return limits
    labels: dict[object, bool | None] = {query.number: query.should_trigger for query in manifest.queries}
    labels |= {case.key: case.should_trigger for case in manifest.cases}
    repeated = set()
    for run in results.runs:
        record = run.record
        if record.arm == WITH_SKILL and record.number == 1 and not (record.forced or scores.errored(run)):
            should_trigger = labels.get(record.query if record.case is None else record.case)
            if should_trigger != (manifest.skill in record.triggered):
                repeated.add(should_trigger)
    if manifest.thresholds.min_trigger_accuracy is not None:
        repeated.add(True)
    if manifest.thresholds.min_no_trigger_accuracy is not None:
        repeated.add(False)
    return {kind: runs if kind in repeated else 1 for kind, runs in limits.items()}


def is_tied(skill: str, runs: Sequence[StoredRun]) -> bool:
    """Whether just half of the usable runs asked for the skill."""
    fired = [skill in run.record.triggered for run in runs if not scores.errored(run)]
    return bool(fired) and 2 * sum(fired) == len(fired)


def query_row(
    manifest: Manifest, query: Query, runs: Sequence[StoredRun], case: str | None = None, planned: int | None = None
) -> QueryRow:
    """One query's result over these runs. `case` is the key of the case that it is, if it is one.

    `planned` is the most runs that it could get, where that is not the manifest's number.
    """
    skill = manifest.skill
    planned = planned or manifest.runs
    usable = [run.record.triggered for run in runs if not scores.errored(run)]
    fired = sum(skill in asked for asked in usable)
    quiet = len(usable) - fired
    triggered = None if fired == quiet else fired > quiet
    # Repeats stop once the majority is settled, and a case's own runs are counted with the cases.
    settled = case is not None or manifest.kind == "imported" or max(fired, quiet) >= majority(planned)
    absent = 0 if settled else max(0, planned - len(runs))
    undecided = triggered is None and (not usable or len(usable) < planned)
    owner = skill if query.should_trigger else query.expected_skill
    firsts = Counter(asked[0] if asked else None for asked in usable)
    # As with accuracy, a tie goes against the skill.
    went_to = max(firsts, key=lambda to: (firsts[to], to != owner, to == skill, to or ""), default=None)
    return QueryRow(
        query=query.text,
        should_trigger=query.should_trigger,
        triggered=triggered,
        runs=len(usable),
        fired=fired,
        errors=len(runs) - len(usable),
        correct=None if undecided else triggered == query.should_trigger,
        went_to=went_to,
        expected_skill=query.expected_skill,
        split=query.split,
        number=None if case else query.number,
        case=case,
        absent=absent,
    )


def query_rows(results: Results) -> list[QueryRow]:
    manifest = results.manifest
    if not manifest.triggers:
        return []
    requested = (run for run in results.runs if run.record.arm == WITH_SKILL and run.record.purpose != "confirmation")
    runs = grouped(requested, lambda run: (run.record.case, run.record.query))
    limits = most_runs(results)
    rows = []
    for query in manifest.asked_queries:
        rows.append(query_row(manifest, query, runs[None, query.number], planned=limits[query.should_trigger]))
    for case in manifest.cases:
        made = runs[case.key, None]
        if case.should_trigger is not None and not any(run.record.forced for run in made):
            query = Query(number=0, text=case.prompt, should_trigger=case.should_trigger, split=case.split)
            rows.append(_case_row(results, query, made, case.key))
    return rows


def _case_row(results: Results, query: Query, runs: Sequence[StoredRun], key: str) -> QueryRow:
    """Under `--runs auto` a case may have any number of runs. Its first fresh run breaks a tie, or else it is open."""
    manifest = results.manifest
    if manifest.sampling == "fixed":
        return query_row(manifest, query, runs, key)
    if is_tied(manifest.skill, runs):
        place = (key, WITH_SKILL, manifest.first_fresh_run)
        fresh = [run for run in results.runs if (run.record.case, run.record.arm, run.record.number) == place]
        runs = [*runs, *fresh]
    return query_row(manifest, query, runs, key, planned=len(runs) + 1)


def first_marks(results: Results, arm: str) -> Callable[[QueryRow], list[bool]]:
    """Whether each run that every query gets was right. Further runs depend on these, and would bias a test."""
    manifest = results.manifest
    first = (r for r in results.runs if r.record.arm == arm and r.record.number <= majority(manifest.runs))
    runs = grouped((run.record for run in first if not scores.errored(run)), lambda run: (run.case, run.query))
    return lambda row: [(manifest.skill in run.triggered) == row.should_trigger for run in runs[row.case, row.number]]


def triggers(results: Results) -> Triggers:
    return Triggers.of(query_rows(results))
