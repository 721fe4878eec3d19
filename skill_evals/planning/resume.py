"""`--resume`: which iteration to take up again, and whether it still measures the same thing."""

from itertools import takewhile

from skill_evals.errors import InputError
from skill_evals.planning.agents import agent_configs
from skill_evals.planning.plan import Plan
from skill_evals.progress import Progress
from skill_evals.records import Dependencies, Fingerprint, Manifest, changed_parts
from skill_evals.settings import OPTIONS
from skill_evals.store.iteration import Iteration

_MAY_CHANGE = ("strict", "no_confirm", "thresholds", "pin", "env_hashes", "design", "stopped")


def iteration_to_resume(plan: Plan, progress: Progress | None = None) -> Iteration | None:
    """Raises `InputError` if the latest one measured something else. `progress` is told if there is none."""
    if not plan.settings.resume:
        return None
    stored = [pair for pair in plan.folder.readable_iterations(plan.prefix) if pair[1].kind == plan.manifest.kind]
    own = [pair for pair in stored if plan.agent.made(pair[1])]
    # Another agent's iteration shows that --agent changed, unless that agent is in this matrix too.
    others = [pair for pair in stored[:1] if not any(agent.made(pair[1]) for agent in agent_configs(plan.settings))]
    for iteration, manifest in (own or others)[:1]:
        for later in takewhile(iteration.__ne__, reversed(plan.folder.iterations(plan.prefix))):
            later.manifest()  # Raises if it is damaged, since it may be the one that was meant.
        if changes := _changes(manifest, plan.manifest):
            raise _refusal(iteration, "; ".join(changes))
        return iteration
    if progress:
        progress.note_once(f"{plan.manifest.skill}: nothing to resume, so this starts anew.")
    return None


def resume(iteration: Iteration, planned: Manifest, progress: Progress) -> None:
    """Check what only the agent itself can say. Agents update themselves, so only a gate refuses a new version."""
    stored = iteration.manifest()
    old, new = stored.provenance, planned.provenance
    if new.model not in (None, old.model):
        raise _refusal(iteration, f"the agent's model changed from {old.model or 'its default'} to {new.model}")
    before, after = ({"version": side.agent_version, **side.details} for side in (old, new))
    changes = [f"{name} {value}, was {before.get(name)}" for name, value in after.items() if value != before.get(name)]
    if changes and planned.strict:
        raise _refusal(iteration, f"the agent changed ({'; '.join(changes)}), and --strict needs runs that are alike")
    notes = [f"Resumed with a changed agent ({'; '.join(changes)}), so its runs are not all alike."] if changes else []
    for note in notes:
        progress.note_once(note)
    renewed = {name: getattr(planned, name) for name in _MAY_CHANGE}
    iteration.amend(notes=tuple(dict.fromkeys([*stored.notes, *notes])), **renewed)


def _refusal(iteration: Iteration, reason: str) -> InputError:
    advice = "Undo that, or drop --resume to start anew (--reuse keeps the runs that still apply)."
    return InputError(f"cannot resume {iteration.path}: {reason}. {advice}")


def _changes(stored: Manifest, planned: Manifest) -> list[str]:
    # An option that an older release did not have was at its default.
    then = {key: option.as_json(option.default) for key, option in OPTIONS.items()} | stored.settings
    options = [
        f"--{name.replace('_', '-')} changed from {_shown(then[name])} to {_shown(value)}"
        for name, value in planned.settings.items()
        if then.get(name, value) != value
    ]
    # Options and neighbours select the baseline and the suite, so these may differ with no file edited.
    alike = not options and stored.neighbours == planned.neighbours
    # One that was unset may be why the runs errored, and setting it is the cure.
    variables = sorted(stored.env_hashes) if alike else []

    def hashes(manifest: Manifest) -> dict[str, object]:
        return {
            "the context": manifest.context,
            "the skill": manifest.version and manifest.version.hash,
            "the baseline version": alike and manifest.old_version and manifest.old_version.hash,
            "the suite": alike and manifest.suite_hash,
            "the neighbouring skills": manifest.neighbours,
            "the judge": manifest.judge_model,
            **{f"the value of --env {name}": manifest.env_hashes.get(name) for name in variables},
        }

    before = hashes(stored)
    changed = [what for what, value in hashes(planned).items() if value != before[what]]
    if alike and not changed and stored.dependencies and planned.dependencies:
        changed = _changed_dependencies(stored.dependencies, planned.dependencies)
    return [*(f"{what} changed" for what in changed), *options]


def _changed_dependencies(then: Dependencies, now: Dependencies) -> list[str]:
    def parts(dependencies: Dependencies) -> dict[tuple[str, ...], Fingerprint]:
        found: dict[tuple[str, ...], Fingerprint] = {(): dependencies.staged}
        for key, case in dependencies.cases.items():
            found["case", key] = case.runs
            found.update((("case", key, text), grade) for text, grade in case.grades.items())
        found.update((("query", number), runs) for number, runs in dependencies.queries.items())
        return found

    before, after = parts(then), parts(now)
    names = (name for key in before | after for name in changed_parts(before.get(key, {}), after.get(key, {})))
    return list(dict.fromkeys(names))


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return (", ".join(value) if isinstance(value, list) else "" if value is None else str(value)) or "unset"
