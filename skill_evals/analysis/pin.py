"""The scores that later runs are held to, and the conditions under which two results can be compared."""

from skill_evals.analysis import gaps, scores, wording
from skill_evals.analysis.triggers import triggers
from skill_evals.errors import InputError
from skill_evals.records import WITH_SKILL, Manifest, Pin, PinnedCase, Results

Conditions = dict[str, str | None]


def conditions(made: Manifest | Pin) -> Conditions:
    return {
        "agent": made.provenance.agent,
        "agent version": made.provenance.agent_version,
        "model": made.provenance.model,
        "judge": made.judge_model,
        "activation": made.activation,
    }


def differing(before: Conditions, after: Conditions) -> list[str]:
    return [
        f"the {name} differs: {was or 'none recorded'}, then {after[name] or 'none recorded'}"
        for name, was in before.items()
        if was != after[name]
    ]


def make_pin(results: Results) -> Pin:
    """Refuses an iteration whose with-skill arm lacks runs or grades, which would weaken every later check unseen."""
    manifest, cases = results.manifest, scores.by_case(results)
    refusal = f"{manifest.skill}/{results.name} cannot be pinned"
    if manifest.version is None or manifest.suite_hash is None:
        raise InputError(f"{refusal}: it does not record the skill and suite that it tested. Pin a `skill-lift run`.")
    counted, found = [case for case in cases if case.in_lift], triggers(results)
    if not counted:
        raise InputError(f"{refusal}: it has no case with assertions. Pin a `skill-lift run` that has.")
    confirming = {run.id for case in cases for run in case.fresh_new.runs}
    missing = len({e.run for e in gaps.errors(results, cases) if e.arm == WITH_SKILL and e.run not in confirming})
    missing += sum(case.new.absent for case in cases) + sum(query.absent for query in found.queries)
    if missing:
        raise InputError(
            f"{refusal}: {wording.count(missing, 'with-skill run')} errored, went ungraded or never ran. "
            "Finish it with `skill-lift run --resume`."
        )
    runs = scores.with_skill_runs(cases)
    return Pin(
        skill=manifest.skill,
        version=manifest.version,
        created_at=manifest.created_at,
        provenance=manifest.provenance,
        judge_model=manifest.judge_model,
        activation=manifest.activation,
        suite_hash=manifest.suite_hash,
        pass_rate=scores.pass_rate(cases),
        trigger_accuracy=found.trigger_accuracy,
        no_trigger_accuracy=found.no_trigger_accuracy,
        queries_hash=found.queries_hash,
        cost_usd=scores.mean_cost(runs),
        seconds=scores.mean_seconds(runs),
        cases={
            case.case.key: PinnedCase(input_hash=manifest.case_hashes[case.case.key], runs=tuple(case.new.marks))
            for case in counted
        },
    )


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
