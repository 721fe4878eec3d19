"""Starting an iteration, or taking one up again."""

from collections.abc import Iterator

from skill_evals.errors import InputError
from skill_evals.experiment.account import Account
from skill_evals.experiment.assessor import Assessor
from skill_evals.experiment.bench import Bench
from skill_evals.experiment.lab import Lab
from skill_evals.experiment.past import Past, same_agent
from skill_evals.experiment.subject import Subject
from skill_evals.experiment.trials import Rig
from skill_evals.records import Manifest
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import ITERATION
from skill_evals_runner.agents import load_agent
from skill_evals_runner.job import Bundle
from skill_evals_runner.sandbox import bubblewrap_problem


async def find_rig(lab: Lab, subject: Subject, manifest: Manifest) -> Rig:
    """Check that the agent and the judge can work. Writes nothing and spends nothing."""
    spec, info = await lab.agent(subject.choice, subject.settings)
    here = subject.settings.sandbox == "require" and lab.settings.cluster in (None, "local")
    if here and (problem := bubblewrap_problem()) and not load_agent(spec.name).has_own_sandbox():
        raise InputError(f"--sandbox require: {problem}")
    if manifest.judge_model:
        await lab.model(subject.settings)
    return Rig(subject, spec, subject.choice.provenance(info))


async def open_bench(
    lab: Lab, subject: Subject, manifest: Manifest, old: Bundle | None = None, prefix: str = ITERATION
) -> Bench:
    """A bench on a new `prefix-N` folder or, with `--resume`, on the latest one if nothing has changed since."""
    rig = await find_rig(lab, subject, manifest)
    past = Past(subject)
    notes = list(manifest.notes)
    if manifest.queries or manifest.activation == "auto" or any(c.should_trigger is not None for c in manifest.cases):
        notes += load_agent(rig.spec.name).listing_warnings(rig.spec, [subject.skill, *subject.neighbours])
    for note in notes:
        lab.note_once(note)
    folder = subject.workspace.open(subject.suite.skill)
    if not (resumed := resumable(subject, manifest, prefix)) and subject.settings.resume:
        lab.note_once(f"{manifest.skill}: nothing to resume, so this starts anew.")
    found = {"provenance": rig.provenance, "notes": tuple(notes)}
    iteration = resumed or folder.create(manifest.model_copy(update=found), subject.skill, old, prefix)
    lab.resources.enter_context(iteration.claimed())
    if resumed:
        iteration.amend(stopped=None, strict=manifest.strict, thresholds=manifest.thresholds, pin=manifest.pin)
    model = await lab.model(subject.settings) if manifest.judge_model else None
    account = Account(lab, subject.settings, manifest.skill, folder, iteration.name)
    return Bench(rig, Assessor(account, iteration, subject.suite.skill, model), past)


def latest(subject: Subject, kind: str, prefix: str = ITERATION) -> Iteration | None:
    """Of this kind, and on this agent if there is one."""
    candidates = [it for it in reversed(subject.folder.iterations(prefix)) if it.manifest().kind == kind]
    return next((it for it in candidates if same_agent(it, subject)), candidates[0] if candidates else None)


def resumable(subject: Subject, manifest: Manifest, prefix: str = ITERATION) -> Iteration | None:
    if not subject.settings.resume or not (iteration := latest(subject, manifest.kind, prefix)):
        return None
    if changes := list(_changes(iteration.manifest(), manifest)):
        advice = "Undo that, or drop --resume to start anew (--reuse keeps the runs that still apply)."
        raise InputError(f"cannot resume {iteration.path}: {'; '.join(changes)}. {advice}")
    return iteration


def _changes(was: Manifest, now: Manifest) -> Iterator[str]:
    def hashes(manifest: Manifest) -> dict[str, object]:
        return {
            "the skill": manifest.version and manifest.version.hash,
            "the baseline version": manifest.old_version and manifest.old_version.hash,
            "the suite": manifest.suite_hash,
            "the neighbouring skills": manifest.neighbours,
            "the judge": manifest.judge_model,
        }

    before = hashes(was)
    yield from (f"{what} changed" for what, value in hashes(now).items() if value != before[what])
    for name, value in now.settings.items():
        if was.settings.get(name, value) != value:
            yield f"--{name.replace('_', '-')} changed from {was.settings[name]!r} to {value!r}"
