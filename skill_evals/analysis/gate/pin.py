"""The scores that later runs are held to, and what of today's suite they still speak for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from skill_evals import wording
from skill_evals.analysis import gaps, scores
from skill_evals.analysis.scores import CaseRuns, Marks
from skill_evals.analysis.triggers import QueryRow, Triggers, first_marks, triggers
from skill_evals.changes.suite_diff import (
    Differences,
    MeasuredCase,
    MeasuredQuery,
    QueryKey,
    match_cases,
    match_queries,
)
from skill_evals.checks import Check, Sentence
from skill_evals.errors import InputError
from skill_evals.records import (
    FILE_MODES,
    UNFINISHED_GRADING,
    WITH_SKILL,
    Manifest,
    Pin,
    PinnedCase,
    PinnedQuery,
    Results,
    StoredRun,
    changed_parts,
)

Conditions = dict[str, str | None]
_OPTIONS = ("timeout", "max_turns", "trigger_turns", "judge_votes", "env")
"""Those that can move a score without changing what a case asks."""


def _conditions(made: Manifest | Pin) -> Conditions:
    return {
        "agent": made.provenance.agent,
        "agent version": made.provenance.agent_version,
        "model": made.provenance.model,
        "judge": made.judge_model,
        "activation": made.activation,
        "context": made.context,
    }


def differing(before: Conditions, after: Conditions) -> list[str]:
    return [
        f"the {name} differs: {was or 'none recorded'}, then {after[name] or 'none recorded'}"
        for name, was in before.items()
        if was != after[name]
    ]


def differing_options(before: Manifest | Pin, after: Manifest) -> Iterator[str]:
    """With what was staged beside the skill. What either side does not record is not compared."""
    for name in _OPTIONS:
        if name in before.settings and (was := before.settings[name]) != (now := after.settings.get(name, was)):
            shown = (", ".join(value) if isinstance(value, list) else value for value in (was, now))
            yield "--{} differs: {}, then {}".format(name.replace("_", "-"), *(value or "unset" for value in shown))
    then, today = (side.staged if isinstance(side, Pin) else _staged(side) for side in (before, after))
    if then and today:
        yield from (f"{part} differs" for part in changed_parts(then, today) if part not in ("the skill", FILE_MODES))


def other_conditions(results: Results) -> list[str]:
    """How an iteration was made differently from its pin."""
    manifest = results.manifest
    if (pin := manifest.pin) is None:
        return []
    then, today = _conditions(pin), _conditions(manifest)
    if pin.models_seen and (seen := models_seen(results.runs)):
        then["model"], today["model"] = pin.models_seen, seen
    if not manifest.cases:
        del then["judge"], then["activation"]
    return [*differing(then, today), *differing_options(pin, manifest)]


def _staged(manifest: Manifest) -> dict[str, str]:
    staged = manifest.dependencies.staged if manifest.dependencies else {}
    return {part: value for part, value in staged.items() if part != FILE_MODES}


def models_seen(runs: Iterable[StoredRun]) -> str | None:
    """The runs know what an alias or a default turned out to be."""
    models = {run.record.provenance.model for run in runs if not scores.errored(run)}
    return ", ".join(sorted(filter(None, models))) or None


def measured_cases(manifest: Manifest, cases: Iterable[CaseRuns]) -> dict[str, MeasuredCase]:
    dependencies = manifest.dependencies.cases if manifest.dependencies else {}
    return {
        (key := case.case.key): MeasuredCase(
            case.label, case.assertions, dependencies.get(key), manifest.case_hashes.get(key)
        )
        for case in cases
    }


def measured_queries(manifest: Manifest, rows: Iterable[QueryRow]) -> dict[QueryKey, MeasuredQuery]:
    def measured(row: QueryRow) -> MeasuredQuery:
        if not (known := manifest.dependencies):
            return MeasuredQuery(None, row.case is not None)
        if row.case is None:
            return MeasuredQuery(known.queries.get(str(row.number)), is_case=False)
        return MeasuredQuery(known.cases[row.case].runs, is_case=True)

    return {row.key: measured(row) for row in rows}


def make_pin(results: Results) -> Pin:
    """Refuses an iteration whose with-skill arm lacks runs or grades, which would weaken every later check unseen."""
    manifest, cases = results.manifest, scores.by_case(results)
    refusal = f"{manifest.skill}/{results.name} cannot be pinned"
    if manifest.version is None or manifest.suite_hash is None:
        raise InputError(f"{refusal}: it does not record the skill and suite that it tested. Pin a `skill-lift run`.")
    found = triggers(results)
    if not any(case.in_lift for case in cases):
        raise InputError(f"{refusal}: it has no case with assertions. Pin a `skill-lift run` that has.")
    confirming = {run.id for case in cases for run in case.fresh_new.runs}
    missing = len({e.run for e in gaps.errors(results, cases) if e.arm == WITH_SKILL and e.run not in confirming})
    missing += sum(case.new.absent for case in cases) + sum(query.absent for query in found.queries)
    if missing:
        raise InputError(
            f"{refusal}: {wording.count(missing, 'with-skill run')} errored, went ungraded or never ran. "
            "Finish it with `skill-lift run --resume`."
        )
    if manifest.stopped == UNFINISHED_GRADING:
        raise InputError(f"{refusal}. {manifest.stopped}")
    runs, marks = scores.with_skill_runs(cases), first_marks(results, WITH_SKILL)
    of_cases, of_queries = measured_cases(manifest, cases), measured_queries(manifest, found.queries)
    return Pin(
        skill=manifest.skill,
        version=manifest.version,
        created_at=manifest.created_at,
        provenance=manifest.provenance,
        models_seen=models_seen(results.runs),
        judge_model=manifest.judge_model,
        activation=manifest.activation,
        settings={name: manifest.settings[name] for name in _OPTIONS if name in manifest.settings},
        staged=_staged(manifest),
        context=manifest.context,
        suite_hash=manifest.suite_hash,
        pass_rate=scores.pass_rate(cases),
        trigger_accuracy=found.trigger_accuracy,
        no_trigger_accuracy=found.no_trigger_accuracy,
        queries_hash=found.queries_hash,
        cost_usd=scores.mean_cost(runs),
        seconds=scores.mean_seconds(runs),
        cases={
            (key := case.case.key): PinnedCase(
                name=case.label,
                input_hash=manifest.case_hashes[key],
                dependencies=of_cases[key].dependencies,
                runs=tuple(case.new.all_marks),
            )
            for case in cases
            if case.new.all_marks
        },
        queries=tuple(
            PinnedQuery(
                text=row.query,
                should_trigger=row.should_trigger,
                is_case=row.case is not None,
                dependencies=of_queries[row.key].dependencies,
                correct=bool(row.correct),
                runs=tuple(marks(row)),
            )
            for row in found.queries
        ),
    )


def pinned_marks(
    manifest: Manifest, cases: Sequence[CaseRuns], differences: Differences | None = None
) -> dict[str, list[Marks]]:
    """By today's keys and names, the pinned runs' marks on the assertions that still measure the same thing."""
    if (pin := manifest.pin) is None:
        return {}
    before = {
        key: MeasuredCase(case.name or f"case {key}", list(scores.tally(case.runs)), case.dependencies, case.input_hash)
        for key, case in pin.cases.items()
    }
    unselected = manifest.unselected.cases if manifest.unselected else dict.fromkeys(pin.cases, "")
    matches = match_cases(before, measured_cases(manifest, cases), differences or Differences(), unselected)
    return {
        key: [
            {now: run[was] for now, was in match.assertions.items() if was in run} for run in pin.cases[match.key].runs
        ]
        for key, match in matches.items()
        if match.assertions
    }


@dataclass(frozen=True)
class Coverage:
    """What of an iteration its pin speaks for."""

    assertions: dict[str, set[str]]
    """By case key."""
    queries: set[QueryKey]
    differences: Sequence[str]
    """All the rest, and all that the pin holds and the suite no longer has."""
    same_skill: bool


def coverage(manifest: Manifest, cases: Sequence[CaseRuns], found: Triggers) -> Coverage | None:
    if (pin := manifest.pin) is None:
        return None
    differences, queries = Differences(), set[QueryKey]()
    marks = pinned_marks(manifest, cases, differences)
    if pin.queries is not None and manifest.triggers:
        before = {(q.text, q.should_trigger): MeasuredQuery(q.dependencies, q.is_case) for q in pin.queries}
        queries = match_queries(before, measured_queries(manifest, found.queries), differences)
    elif pin.queries_hash == found.queries_hash:
        queries = {row.key for row in found.queries}
    elif found.queries or (manifest.triggers and (pin.trigger_accuracy, pin.no_trigger_accuracy) != (None, None)):
        differences.add("trigger and no-trigger accuracy", "the queries changed")
    assertions = {key: set(scores.tally(runs)) for key, runs in marks.items()}
    if not any(case.dependencies for case in pin.cases.values()):
        for case in cases:
            if any(_may_differ(manifest, pin, check) for check in case.case.checks) and case.case.key in marks:
                differences.add(case.label, "the pin is too old to show whether its typed checks were edited")
    then, today = pin.staged, _staged(manifest)
    same_skill = (
        then == today if then and today else bool(manifest.version and manifest.version.hash == pin.version.hash)
    )
    return Coverage(assertions, queries, differences.lines(), same_skill)


def _may_differ(manifest: Manifest, pin: Pin, check: Check) -> bool:
    """Under the same name, when the pin has no fingerprints. The suite's hash covers no file that a check reads."""
    reads_files = bool(check.commands or check.references)
    return reads_files or (pin.suite_hash != manifest.suite_hash and not isinstance(check, Sentence))


def lowered(old: Pin, new: Pin) -> list[str]:
    """The rates that a new pin holds lower than the one that it replaces."""
    rates = (
        ("pass rate", old.pass_rate, new.pass_rate),
        ("trigger accuracy", old.trigger_accuracy, new.trigger_accuracy),
        ("no-trigger accuracy", old.no_trigger_accuracy, new.no_trigger_accuracy),
    )
    return [
        f"{name} {wording.percent(was)} to {'unguarded' if now is None else wording.percent(now)}"
        for name, was, now in rates
        if was and (now is None or now < was)
    ]
