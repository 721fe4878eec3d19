"""How two results were made differently, apart from the skill and the suite: the agent, the judge and the options."""

from collections.abc import Iterable

from skill_evals.analysis import scores
from skill_evals.changes.parts import changed_parts, describe, is_of_the_version, portable
from skill_evals.records import Fingerprint, Manifest, Pin, Results, StoredRun

Conditions = dict[str, str | None]
SCORE_OPTIONS = ("timeout", "max_turns", "trigger_turns", "judge_votes", "env")
"""The options that can move a score without changing what a case asks."""


def models_seen(runs: Iterable[StoredRun]) -> str | None:
    """The models that the runs reported. Only they know what an alias or a default turned out to be."""
    models = {model for run in runs if not scores.errored(run) for model in run.record.models}
    return ", ".join(sorted(models)) or None


def conditions_of(made: Manifest | Pin) -> Conditions:
    return {
        "agent": made.provenance.agent,
        "agent version": made.provenance.agent_version,
        "model": made.provenance.model,
        "judge": made.judge_model,
        "activation": made.activation,
        "context": made.context,
    }


def differing(before: Conditions, after: Conditions) -> list[str]:
    """A line for each condition that differs."""
    lines = []
    for name, was in before.items():
        if was != after[name]:
            lines.append(f"the {name} differs: {was or 'none recorded'}, then {after[name] or 'none recorded'}")
    return lines


def differing_options(before: Manifest | Pin, after: Manifest | Pin) -> list[str]:
    """A line for each option, and each neighbouring skill, that differs. What is not recorded is not compared."""
    lines = []
    for name in SCORE_OPTIONS:
        if name in before.settings and name in after.settings and before.settings[name] != after.settings[name]:
            flag = "--" + name.replace("_", "-")
            lines.append(f"{flag} differs: {shown(before.settings[name])}, then {shown(after.settings[name])}")
    if _staged(before) and _staged(after):
        parts = changed_parts(_staged(before), _staged(after))
        lines += [f"{describe(part)} differs" for part in parts if not is_of_the_version(part)]
    return lines


def differing_from_pin(results: Results, pin: Pin) -> list[str]:
    """How an iteration was made differently from its pin."""
    manifest = results.manifest
    then = conditions_of(pin)
    today = conditions_of(manifest)
    seen = models_seen(results.runs)
    if pin.models_seen and seen:
        then["model"] = pin.models_seen
        today["model"] = seen
    if not manifest.cases:
        del then["judge"], then["activation"]
    return [*differing(then, today), *differing_options(pin, manifest)]


def shown(value: object) -> str:
    """The value of an option, as a message gives it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        value = ", ".join(value)
    return "unset" if value in (None, "") else str(value)


def _staged(made: Manifest | Pin) -> Fingerprint:
    return made.staged if isinstance(made, Pin) else portable(made.dependencies.staged)
