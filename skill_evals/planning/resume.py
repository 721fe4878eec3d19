"""`--resume`: which iteration to take up again, and whether it still measures the same thing."""

from contextlib import suppress
from itertools import takewhile

from skill_evals.analysis.conditions import shown
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.numbering import numbered_as
from skill_evals.changes.parts import Part, as_used_by, changed_staged, changed_staging, describe_change, kind_of
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.errors import InputError
from skill_evals.planning.agents import AgentConfig, agent_configs
from skill_evals.planning.plan import Plan, prefix_of
from skill_evals.planning.skill import results_folder
from skill_evals.progress import Progress
from skill_evals.records import Design, Fingerprint, Manifest, Pin
from skill_evals.settings import OPTIONS, Settings
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites import paths
from skill_evals.suites.model import Suite
from skill_evals.wording import some
from skill_evals_runner.data import is_same_hash

_MAY_CHANGE = ("strict", "no_confirm", "thresholds", "pin", "env_hashes", "design", "stop", "cases")
"""The cases have the same hash, so they differ at most in where their files are, and in what is critical."""


def iteration_to_resume(plan: Plan, progress: Progress | None = None) -> Iteration | None:
    """The iteration that `--resume` goes on with. `progress` is told if there is none.

    Raises `InputError` if the latest one measured something else.
    """
    if not plan.settings.resume:
        return None
    found = _latest(plan.folder, plan.manifest.kind, plan.agent, plan.settings)
    if found is None:
        if progress:
            progress.note_once(f"{plan.manifest.skill}: nothing to resume, so this starts a new iteration.")
        return None
    iteration, manifest = found
    for later in takewhile(iteration.__ne__, reversed(plan.folder.iterations(plan.prefix))):
        later.manifest()  # Raises if it is damaged, since it may be the one that was meant.
    if changes := _changes(manifest, plan.manifest, iteration):
        raise _refusal(iteration, "; ".join(changes))
    if plan.settings.rejudge:
        raise InputError(
            f"cannot resume {paths.shown(iteration.path)} with --rejudge, because its finished runs keep their "
            "grades. Drop --rejudge to go on, or use --reuse in place of --resume to judge those runs again."
        )
    return iteration


def as_resumed(kind: str, suite: Suite, settings: Settings) -> Suite:
    """Under `--resume`, the suite with the ids and in the order of the iteration that goes on."""
    if settings.resume:
        with suppress(InputError):  # Planning says what is wrong with a suite or an agent.
            folder = results_folder(suite.skill, settings)
            if found := _latest(folder, kind, agent_configs(settings)[0], settings):
                return numbered_as(found[1], suite)
    return suite


def pin_when_resumed(kind: str, pin: Pin, folder: SkillFolder, agent: AgentConfig, settings: Settings) -> Pin | None:
    """The pin to hold a plan to. An iteration that is resumed after it was pinned keeps the one that it had."""
    found = _latest(folder, kind, agent, settings) if settings.resume else None
    if found is None:
        return pin
    _, manifest = found
    is_pinned_since = pin.created_at >= manifest.created_at or any(
        other.name in manifest.matrix and theirs.created_at == pin.created_at
        for other, theirs in folder.readable_iterations()
    )
    is_of_this_version = manifest.version is not None and manifest.version.hash == pin.version.hash
    return manifest.pin if is_pinned_since and is_of_this_version else pin


def sampling_when_resumed(kind: str, folder: SkillFolder, agent: AgentConfig, settings: Settings) -> Design | None:
    """The design of the iteration that `--resume` goes on with, which `--runs auto` keeps whatever else is given."""
    found = _latest(folder, kind, agent, settings) if settings.resume and settings.runs == "auto" else None
    return found[1].sampling if found else None


def resume(iteration: Iteration, planned: Manifest, progress: Progress) -> None:
    """Take the iteration up again, after checking what only the agent itself can say.

    Agents update themselves, so only a gate refuses a new version.
    """
    stored = iteration.manifest()
    old = stored.provenance
    new = planned.provenance
    if new.model not in (None, old.model):
        raise _refusal(iteration, f"the agent's model changed from {old.model or 'its default'} to {new.model}")
    notes = list(stored.notes)
    if changes := "; ".join(new.changes_since(old)):
        if planned.strict:
            raise _refusal(iteration, f"the agent changed ({changes}), and --strict needs runs that are alike")
        notes.append(f"Resumed with a changed agent ({changes}), so its runs are not all alike.")
        progress.note_once(notes[-1])
    if stored.stop and stored.stop.kind == "grading":  # Some grades are out of date, and nothing says which.
        for run in iteration.readable_runs():
            iteration.folder_of(run).set_aside_grading()
    renewed = {name: getattr(planned, name) for name in _MAY_CHANGE}
    if planned.query_plan != "spared":  # Queries that were once asked for stay in the result.
        renewed["query_plan"] = planned.query_plan
    iteration.amend(notes=tuple(dict.fromkeys(notes)), **renewed)


def _latest(
    folder: SkillFolder, kind: str, agent: AgentConfig, settings: Settings
) -> tuple[Iteration, Manifest] | None:
    """The agent's latest iteration of this kind or, if it has none, the one that shows that `--agent` has changed."""
    stored = [pair for pair in folder.readable_iterations(prefix_of(kind)) if pair[1].kind == kind]
    for iteration, manifest in stored:
        if agent.made(manifest):
            return iteration, manifest
    if not stored:
        return None
    is_in_this_matrix = any(other.made(stored[0][1]) for other in agent_configs(settings))
    return None if is_in_this_matrix else stored[0]


def _refusal(iteration: Iteration, reason: str) -> InputError:
    advice = "Undo that, or drop --resume to start over (--reuse keeps the runs that still apply)."
    return InputError(f"cannot resume {paths.shown(iteration.path)}: {reason}. {advice}")


def _changes(stored: Manifest, planned: Manifest, iteration: Iteration) -> list[str]:
    """Each way in which the plan differs from what the stored iteration set out to measure."""
    changes = []
    if stored.context != planned.context:
        changes.append("the context changed")
    today = planned.dependencies
    runs = iteration.readable_runs() if Part.OWN in today.staged else []
    staged = changed_staging(stored.dependencies, today.staged)
    has_same_neighbours = stored.neighbours.keys() == planned.neighbours.keys()
    if not has_same_neighbours:
        changes.append(_other_neighbours(stored, planned))
        staged = [key for key in staged if kind_of(key) != Part.NEIGHBOUR]
    if staged:
        changes.append(describe_change(staged))
    elif has_same_neighbours and changed_staging(stored.dependencies, as_used_by(runs, today.staged)):
        changes.append("the plugin changed, and a run used a part of it that `depends_on` does not list")
    if stored.judge_model != planned.judge_model:
        changes.append("the judge changed")
    options = _changed_options(stored, planned)
    # Options and neighbours select the baseline and the suite, so those may differ with no file edited.
    if options or stored.neighbours != planned.neighbours:
        return changes + options

    if changed_staged(_old_staged(stored), as_used_by(runs, _old_staged(planned))):
        changes.append("the baseline version changed")
    diff = diff_suites(MeasuredSuite.of_manifest(stored), MeasuredSuite.of_manifest(planned))
    # The stored cases also have labels, such as their splits, that a study goes by and no run depends on.
    if not diff.is_unchanged or not is_same_hash(stored.suite_hash, planned.suite_hash):
        details = some(diff.lines()) or "a name, a tag, a split or `should_trigger`"
        changes.append(f"the suite changed ({details})")
    # A variable that was unset may be why the runs errored, and setting it is the cure.
    for name, value in sorted(stored.env_hashes.items()):
        if not is_same_hash(planned.env_hashes.get(name), value):
            changes.append(f"the value of --env {name} changed")
    return changes


def _other_neighbours(stored: Manifest, planned: Manifest) -> str:
    was, now = (shown(sorted(manifest.neighbours)) for manifest in (stored, planned))
    flags = "--with or --together" if stored.kind == "triggers" else "--with"
    return f"the skills of {flags} changed from {was} to {now}"


def _old_staged(manifest: Manifest) -> Fingerprint:
    if manifest.old_version is None:
        return {}
    return manifest.dependencies.old_staged | {Part.SKILL: manifest.old_version.hash}


def _changed_options(stored: Manifest, planned: Manifest) -> list[str]:
    changes = []
    is_now_fixed = planned.sampling == "fixed" and stored.sampling != "fixed"
    for key, value in planned.settings.items():
        was = "auto" if key == "runs" and is_now_fixed else stored.option(key)
        is_known = key in stored.settings or key in OPTIONS
        if is_known and was != value:
            changes.append(f"--{key.replace('_', '-')} changed from {shown(was)} to {shown(value)}")
    return changes
