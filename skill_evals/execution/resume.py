"""Starting an iteration, or taking one up again."""

from skill_evals.errors import InputError
from skill_evals.execution.agents import choices
from skill_evals.execution.costs import CostTracker
from skill_evals.execution.grader import IterationGrader
from skill_evals.execution.past import Past, made_by
from skill_evals.execution.run_spec import Rig
from skill_evals.execution.runner import UNCONFINED, IterationRunner
from skill_evals.execution.session import Session
from skill_evals.execution.subject import Subject
from skill_evals.records import Manifest, Provenance
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import ITERATION
from skill_evals_runner.agents import load_agent
from skill_evals_runner.environment import named_variables
from skill_evals_runner.job import Bundle
from skill_evals_runner.sandbox import bubblewrap_problem

NOTHING_TO_RESUME = "{}: nothing to resume, so this starts anew."
_MAY_CHANGE = ("strict", "no_confirm", "thresholds", "pin", "env_hashes")


async def find_rig(lab: Session, subject: Subject, manifest: Manifest) -> Rig:
    """Check that the agent and the judge can work. Writes nothing and spends nothing."""
    spec, info = await lab.agent(subject.choice, subject.settings)
    if lab.settings.cluster in (None, "local"):
        _check_this_machine(lab, subject)
    if manifest.judge_model:
        await lab.model(subject.settings)
    return Rig(subject, spec, subject.choice.provenance(info))


def _check_this_machine(lab: Session, subject: Subject) -> None:
    mode = subject.settings.sandbox
    if mode != "off" and (problem := bubblewrap_problem()) and not load_agent(subject.choice.name).has_own_sandbox():
        if mode == "require":
            raise InputError(f"--sandbox require: {problem}")
        lab.note_once(UNCONFINED)
    for name in subject.settings.env:
        if not named_variables([name]):
            lab.note_once(f"warning: --env {name}: no such variable is set, so the agent does not get it.")


async def open_bench(
    lab: Session, subject: Subject, manifest: Manifest, old: Bundle | None = None, prefix: str = ITERATION
) -> IterationRunner:
    """A bench on a new `prefix-N` folder or, with `--resume`, on the latest one if nothing has changed since."""
    rig = await find_rig(lab, subject, manifest)
    past = Past(subject, prefix)
    notes = list(manifest.notes)
    if manifest.queries or manifest.activation == "auto" or any(c.should_trigger is not None for c in manifest.cases):
        notes += load_agent(rig.spec.name).listing_warnings(rig.spec, [subject.skill, *subject.neighbours])
    for note in notes:
        lab.note_once(note)
    folder = subject.workspace.open(subject.suite.skill)
    if not (resumed := resumable(subject, manifest, prefix)) and subject.settings.resume:
        lab.note_once(NOTHING_TO_RESUME.format(manifest.skill))
    found = {"provenance": rig.provenance, "notes": tuple(notes)}
    iteration = resumed or folder.create(manifest.model_copy(update=found), subject.skill, old, prefix)
    lab.resources.enter_context(iteration.claimed())
    if resumed:
        _take_up(lab, iteration, rig.provenance)
        iteration.amend(stopped=None, **{name: getattr(manifest, name) for name in _MAY_CHANGE})
    model = await lab.model(subject.settings) if manifest.judge_model else None
    account = CostTracker(lab, subject.settings, manifest.skill, folder, iteration.name)
    return IterationRunner(rig, IterationGrader(account, iteration, subject.suite.skill, model), past)


def resumable(subject: Subject, manifest: Manifest, prefix: str = ITERATION) -> Iteration | None:
    if not subject.settings.resume:
        return None
    found = [
        (it, was) for it in subject.folder.iterations(prefix)[::-1] if (was := it.manifest()).kind == manifest.kind
    ]
    own = [pair for pair in found if made_by(pair[1], subject.choice)]
    # Another agent's iteration shows that --agent changed, unless that agent is in this matrix too.
    others = [pair for pair in found[:1] if not any(made_by(pair[1], choice) for choice in choices(subject.settings))]
    for iteration, was in (own or others)[:1]:
        if changes := _changes(was, manifest):
            raise _refusal(iteration, "; ".join(changes))
        return iteration
    return None


def _refusal(iteration: Iteration, reason: str) -> InputError:
    advice = "Undo that, or drop --resume to start anew (--reuse keeps the runs that still apply)."
    return InputError(f"cannot resume {iteration.path}: {reason}. {advice}")


def _take_up(lab: Session, iteration: Iteration, now: Provenance) -> None:
    """What only the agent itself can say. Agents update themselves, so a new version is noted and not refused."""
    manifest = iteration.manifest()
    was = manifest.provenance
    if now.model not in (None, was.model):
        raise _refusal(iteration, f"the agent's model changed from {was.model or 'its default'} to {now.model}")
    before, after = ({"version": side.agent_version, **side.details} for side in (was, now))
    if changes := [
        f"{name} {value}, was {before.get(name)}" for name, value in after.items() if value != before.get(name)
    ]:
        lab.note_once(note := f"Resumed with a changed agent ({'; '.join(changes)}), so its runs are not all alike.")
        iteration.amend(notes=tuple(dict.fromkeys([*manifest.notes, note])))


def _changes(was: Manifest, now: Manifest) -> list[str]:
    options = [
        f"--{name.replace('_', '-')} changed from {_shown(was.settings[name])} to {_shown(value)}"
        for name, value in now.settings.items()
        if was.settings.get(name, value) != value
    ]
    # Options and neighbours select the baseline and the suite, so these may differ with no file edited.
    alike = not options and was.neighbours == now.neighbours
    # One that was unset may be why the runs errored, and setting it is the cure.
    variables = sorted(was.env_hashes) if alike else []

    def hashes(manifest: Manifest) -> dict[str, object]:
        return {
            "the skill": manifest.version and manifest.version.hash,
            "the baseline version": alike and manifest.old_version and manifest.old_version.hash,
            "the suite": alike and manifest.suite_hash,
            "the neighbouring skills": manifest.neighbours,
            "the judge": manifest.judge_model,
            **{f"the value of --env {name}": manifest.env_hashes.get(name) for name in variables},
        }

    before = hashes(was)
    return [*(f"{what} changed" for what, value in hashes(now).items() if value != before[what]), *options]


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return (", ".join(value) if isinstance(value, list) else "" if value is None else str(value)) or "unset"
