"""`suggest`: propose edits, measure one on a copy, or apply one."""

import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path

from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.execution.estimate import estimate_plan
from skill_evals.execution.past import made_by
from skill_evals.execution.plan import Plan, selected_cases
from skill_evals.execution.run_spec import Arm
from skill_evals.execution.session import run_session
from skill_evals.execution.subject import Subject, require_sound
from skill_evals.progress import Progress
from skill_evals.records import OLD_SKILL, WITH_SKILL, Estimate, Version
from skill_evals.store import suggestions as stored
from skill_evals.store.suggestions import Suggestion, Suggestions, Trial
from skill_evals.studies.edits import Inapplicable, edited, write_changes
from skill_evals.studies.suggestions import suggest
from skill_evals.workflows.locate import find_iteration, one_subject
from skill_evals.workflows.measure import carry_out
from skill_evals.workflows.publish import CommandResult
from skill_evals.workflows.selection import Selection
from skill_evals_runner.job import Bundle


def propose(path: Path, config: Config, progress: Progress) -> Suggestions:
    subject = one_subject(path, config, any_agent=True)
    iteration = find_iteration(subject.suite.skill.path, config, with_cases=True)
    return run_session(
        "suggest", config.settings, progress, partial(suggest, subject=subject, iteration=iteration), state_cost=True
    )


def preview_trial(path: Path, number: int, config: Config, progress: Progress) -> Estimate:
    plan = _trial_plan(_trial_subject(path, config), number)
    return run_session("suggest", config.settings, progress, partial(estimate_plan, plan=plan))


def try_out(path: Path, number: int, config: Config, progress: Progress) -> CommandResult:
    subject = _trial_subject(path, config)
    plan = _trial_plan(subject, number)
    earlier = _applied(subject, number)[0].trial
    published = carry_out("suggest", Selection([plan]), config, progress)
    for benchmark in published.benchmarks:
        verdict = benchmark.verdict
        trial = Trial(
            folder=Path(benchmark.path or "").name,
            verdict=verdict.result,
            lift=verdict.lift,
            interval=verdict.interval,
            complete=benchmark.complete,
            every_case=len(plan.cases) == len(subject.suite.cases),
        )
        if trial.whole or not (earlier and earlier.whole):
            _update(subject, number, trial=trial)
    return published


def apply(path: Path, number: int, config: Config) -> Suggestions:
    subject = one_subject(path, config, any_agent=True)
    write_changes(subject.suite.skill.path, subject.skill, _applied(subject, number)[1])
    return _update(subject, number, applied=True)


def _trial_subject(path: Path, config: Config) -> Subject:
    """Forgetting to repeat --agent must not buy runs on another one."""
    subject = one_subject(path, config)
    source = next((it for it in subject.folder.iterations() if it.name == _stored(subject).iteration), None)
    chosen = config.sets("agent", subject.suite.skill) or config.sets("model", subject.suite.skill)
    if source and not chosen and not made_by(manifest := source.manifest(), subject.choice):
        flags = (
            f"--{name} {shlex.quote(value)}" for name in ("agent", "model") if (value := manifest.settings.get(name))
        )
        raise InputError(
            f"these come from {source.name}; add {' '.join(flags)} to try them on its agent, or name another"
        )
    return subject


def _trial_plan(subject: Subject, number: int) -> Plan:
    """The edited copy is the new version, and the skill as it stands is the old."""
    suggestion, changed = _applied(subject, number)
    cases = selected_cases(subject)
    require_sound(subject.suite, cases)
    if not cases:
        raise InputError(f"{subject.suite.skill.path}: no case to try the suggestion on")
    copy = replace(subject)
    copy.skill = changed
    old = Arm(OLD_SKILL, subject.skill)
    current = Version(hash=subject.skill.hash, label="the current skill")
    manifest = copy.manifest(
        "trial", cases, triggers=False, baseline_arm=OLD_SKILL, old_version=current, diff=suggestion.diff
    )
    manifest = manifest.model_copy(update={"version": Version(hash=changed.hash, label=f"suggestion {number}")})
    return Plan(copy, manifest, cases, [], [Arm(WITH_SKILL, changed), old], old, prefix="trial")


def _stored(subject: Subject) -> Suggestions:
    if not (found := stored.read(subject.folder)):
        raise InputError(f"{subject.skill.name} has no suggestions yet; run `skill-lift suggest` without options first")
    return found


def _applied(subject: Subject, number: int) -> tuple[Suggestion, Bundle]:
    found = _stored(subject).suggestions
    if not (suggestion := next((each for each in found if each.number == number), None)):
        raise InputError(f"there is no suggestion {number}; {subject.skill.name} has {len(found)}")
    # An addition keeps its quote, so it would apply a second time.
    is_in = any(
        f.path == suggestion.file and suggestion.replacement.encode() in f.content.replace(b"\r\n", b"\n")
        for f in subject.skill.files
    )
    if suggestion.applied and is_in and suggestion.quote in suggestion.replacement:
        raise InputError(f"suggestion {number} is applied already")
    try:
        return suggestion, edited(subject.skill, suggestion)
    except Inapplicable as reason:
        raise InputError(f"the skill has changed: suggestion {number} {reason}") from reason


def _update(subject: Subject, number: int, **changes: object) -> Suggestions:
    found = _stored(subject)
    updated = tuple(each.model_copy(update=changes) if each.number == number else each for each in found.suggestions)
    stored.save(subject.folder, found := found.model_copy(update={"suggestions": updated}))
    return found
