"""The three forms of `suggest`. A trial is a benchmark of the edited copy against the skill as it stands."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from skill_evals.analysis import Benchmark
from skill_evals.command_result import CommandResult
from skill_evals.errors import InputError
from skill_evals.execution.session import Session
from skill_evals.planning.agents import AgentConfig, only_agent
from skill_evals.planning.plan import Plan, new_plan
from skill_evals.planning.selection import require_sound, selected_cases
from skill_evals.planning.skill import SkillReader, SkillUnderTest, results_folder
from skill_evals.planning.versions import SkillVersion
from skill_evals.progress import Progress
from skill_evals.records import OLD_SKILL, Manifest, Version
from skill_evals.settings import Settings
from skill_evals.store.workspace import SkillFolder
from skill_evals.studies.benchmark.batch import BenchmarkBatch
from skill_evals.studies.lifecycle import run_batch
from skill_evals.studies.suggest import records, report
from skill_evals.studies.suggest.edits import Inapplicable, edited, standing, write_changes
from skill_evals.studies.suggest.proposer import propose_edits
from skill_evals.studies.suggest.records import Suggestion, SuggestionResult, Suggestions
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import shown
from skill_evals_runner.job import Bundle


def propose(suite: Suite, settings: Settings, progress: Progress) -> CommandResult:
    """Ask for edits from the skill's last iteration, and store them."""
    skill = SkillReader().read(suite, context=settings.context).bundle
    folder = results_folder(suite.skill, settings)
    iteration = folder.latest(with_cases=True)
    session = Session("suggest", settings, progress)

    async def work() -> Suggestions:
        model = session.metered(await session.model(settings), session.costs(settings, skill.name, folder))
        return await propose_edits(model, skill, suite.cases, iteration, records.read(folder), progress)

    suggestions = session.run(work, state_cost=True)
    stored = records.read(folder)  # Read again, since a trial may have ended while the model was writing.
    if stored and stored.evidence_hash == suggestions.evidence_hash:
        suggestions = stored
    else:
        suggestions = suggestions.following(stored)
        records.save(folder, suggestions)
    return CommandResult([suggestions], report.summary(suggestions, skill))


def try_out(number: int, agent_was_named: bool, suite: Suite, settings: Settings, progress: Progress) -> CommandResult:
    """Benchmark one suggestion on a copy of the skill, and store the result beside the suggestion."""
    agent = only_agent(settings)
    folder = results_folder(suite.skill, settings)
    skill = SkillReader().read(suite, settings.with_, settings.context)
    if not agent_was_named:
        _require_same_agent(folder, agent)
    suggestion, changed = _edit(folder, skill.bundle, number)
    plan = _trial_plan(skill, agent, settings, suggestion, changed)
    result = run_batch(BenchmarkBatch("suggest", [plan], settings), progress)
    for benchmark in (entry for entry in result.entries if isinstance(entry, Benchmark)):
        trial = SuggestionResult(
            status=benchmark.status,
            folder=Path(benchmark.path or "").name,
            verdict=benchmark.verdict.result,
            lift=benchmark.verdict.lift,
            interval=benchmark.verdict.interval,
            complete=benchmark.complete,
            every_case=len(plan.cases) == len(suite.cases),
        )
        if trial.whole or not (suggestion.trial and suggestion.trial.whole):
            _update(folder, suggestion, trial=trial)
    return result


def apply(number: int, suite: Suite, settings: Settings, progress: Progress) -> CommandResult:
    """Make one suggestion's edit in the skill's own folder."""
    skill = SkillReader().read(suite, context=settings.context).bundle
    folder = results_folder(suite.skill, settings)
    suggestion, changed = _edit(folder, skill, number)
    warnings = write_changes(suite.skill.path, skill, changed)
    progress.note("\n".join([report.applied(suggestion, shown(suite.skill.path)), *warnings]))
    return CommandResult([_update(folder, suggestion, applied=True)])


def _require_same_agent(folder: SkillFolder, agent: AgentConfig) -> None:
    """Refuse an agent other than the one whose runs led to the suggestions. A forgotten --agent must buy no runs."""
    source = _stored(folder).iteration
    for iteration, manifest in folder.readable_iterations():
        if iteration.name == source and not agent.made(manifest):
            flags = shlex.join(agent_flags(manifest))
            raise InputError(f"these come from {source}; add {flags} to try them on its agent, or name another")


def agent_flags(manifest: Manifest) -> list[str]:
    """Return the flags that choose the agent and the model of this iteration."""
    flags = []
    for name in ("agent", "model"):
        if value := manifest.settings.get(name):
            flags += [f"--{name}", value]
    return flags


def _trial_plan(
    skill: SkillUnderTest, agent: AgentConfig, settings: Settings, suggestion: Suggestion, changed: Bundle
) -> Plan:
    cases = selected_cases(skill.suite, settings, agent)
    require_sound(skill.suite, cases)
    if not cases:
        raise InputError(f"{skill.suite.skill.path}: no case to try the suggestion on")
    old = SkillVersion(skill.bundle, Version(hash=skill.bundle.hash, label="the current skill"))
    version = Version(hash=changed.hash, label=f"suggestion {suggestion.number}")
    fields: dict[str, Any] = {"triggers": False, "baseline_arm": OLD_SKILL, "diff": suggestion.diff, "version": version}
    fields["sampling"] = "rounds" if settings.runs == "auto" else "fixed"
    return new_plan("trial", replace(skill, bundle=changed), agent, settings, cases, old=old, **fields)


def _stored(folder: SkillFolder) -> Suggestions:
    suggestions = records.read(folder)
    if not suggestions:
        raise InputError(f"{folder.path.name} has no suggestions yet; run `skill-lift suggest` without options first")
    return suggestions


def _edit(folder: SkillFolder, skill: Bundle, number: int) -> tuple[Suggestion, Bundle]:
    """Return the suggestion, and the skill as it would leave it."""
    suggestions = _stored(folder).suggestions
    suggestion = next((other for other in suggestions if other.number == number), None)
    if not suggestion:
        raise InputError(f"there is no suggestion {number}; {skill.name} has {len(suggestions)}")
    # An addition keeps its quote, so it would apply a second time.
    if standing(suggestion, skill) == "applied" and suggestion.quote in suggestion.replacement:
        raise InputError(f"suggestion {number} is applied already")
    try:
        return suggestion, edited(skill, suggestion)
    except Inapplicable as reason:
        raise InputError(f"the skill has changed: suggestion {number} {reason}") from reason


def _update(folder: SkillFolder, suggestion: Suggestion, **changes: object) -> Suggestions:
    stored = _stored(folder).with_changes(suggestion, **changes)
    records.save(folder, stored)
    return stored
