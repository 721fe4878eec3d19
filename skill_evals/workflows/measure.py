"""`run` and `triggers`: from the paths that a user gave to plans. One unreadable skill does not stop the others."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from skill_evals.analysis import Benchmark
from skill_evals.analysis.grouping import grouped
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.execution.opening import check_mcp
from skill_evals.git import Repository
from skill_evals.planning.agents import agent_configs
from skill_evals.planning.invocation import invocation_of
from skill_evals.planning.plan import Plan
from skill_evals.planning.resume import as_resumed
from skill_evals.planning.selection import require_cases_exist
from skill_evals.planning.since_ref import Changes
from skill_evals.planning.skill import SkillReader
from skill_evals.progress import Progress
from skill_evals.report.next_step import for_unmeasured
from skill_evals.report.sentences import identical
from skill_evals.store.invocation import Invocation
from skill_evals.store.workspace import Workspace
from skill_evals.studies.benchmark.batch import BenchmarkBatch
from skill_evals.studies.benchmark.plan import Kind, plan_benchmark
from skill_evals.studies.lifecycle import run_batch
from skill_evals.suites import read_suites
from skill_evals.suites.editing.starter import how_to_start
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import is_plugin, shown
from skill_evals.suites.summary import condensed, no_tests_line, without_tests
from skill_evals.workflows.locate import with_earlier_flags
from skill_evals.workflows.nothing_failed import require_nothing_in_doubt
from skill_evals.workflows.summary import with_summary

WARNINGS_SHOWN = 5


@dataclass(frozen=True)
class _Refusal:
    """Why one skill cannot be run."""

    skill: str
    message: str
    is_unreadable: bool = False
    """Its own files have errors, as opposed to this command's asking what cannot be done."""
    invocation: Invocation | None = None
    """The command for this skill alone, unless a file of it is gone."""

    def as_result(self, kind: Kind) -> Benchmark:
        benchmark = Benchmark.unmeasured(self.skill, self.message, is_unreadable=self.is_unreadable)
        step = for_unmeasured(kind, self.invocation, is_unreadable=self.is_unreadable)
        return benchmark.model_copy(update={"next_step": step})


def measure(kind: Kind, paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    """Plan, run and report every skill under `paths`."""
    config = with_earlier_flags(kind, paths, config, progress)
    settings = config.settings
    suites = [as_resumed(kind, suite, config.for_skill(suite.skill)) for suite in read_suites(paths, config)]
    require_cases_exist(settings.case, suites)
    reader = SkillReader([suite for suite in suites if suite.skill.description] if settings.together else [])
    alone = len(suites) == 1 and not settings.changed_since

    refusals: list[_Refusal] = []
    if settings.changed_since:
        suites, refusals = _changed(suites, paths, config, reader, progress)
    elif settings.strict:
        refusals = _pins_without_a_skill(paths)
    plans: list[Plan] = []
    bare = without_tests(suites)
    counted = {suite.skill.path for suite in bare if not suite.errors}
    if bare and not (settings.case or settings.failed):
        progress.note(f"warning: {no_tests_line(bare)}")
    for suite in suites:
        planned = _plan_skill(kind, suite, config, reader, alone, progress)
        if isinstance(planned, _Refusal):
            refusals.append(planned)
            continue
        plans += planned
        is_filtered_out = not planned and (settings.case or settings.failed)
        if not is_filtered_out and suite.skill.path not in counted:
            _warn(suite, progress)

    _name_refusals(refusals, has_plans=bool(plans), progress=progress)
    if not plans:
        progress.note(_why_nothing(kind, paths, suites, config))
    unmeasured = [refusal.as_result(kind) for refusal in refusals]
    untested = _untested(suites, refusals) if plans or settings.changed_since else []
    result = run_batch(BenchmarkBatch(kind, plans, settings, unmeasured, untested), progress)
    return _with_summaries(result, suites, config, progress) if plans and not settings.dry_run else result


def _plan_skill(
    kind: Kind, suite: Suite, config: Config, reader: SkillReader, alone: bool, progress: Progress
) -> list[Plan] | _Refusal:
    """A plan for each agent that has something to run."""
    settings = config.for_skill(suite.skill)
    # A bad workspace or agent is the command's fault, not this skill's.
    Workspace.chosen(settings.workspace)
    agents = agent_configs(settings)
    plans = []
    try:
        for agent in agents:
            if plan := plan_benchmark(kind, suite, settings, agent, reader, alone):
                check_mcp(plan)
                plans.append(plan)
            elif kind == "run" and settings.failed and settings.strict and suite.cases and not settings.case:
                require_nothing_in_doubt(suite, config, agent, reader, progress)
    except InputError as error:
        return _Refusal(suite.skill.name, str(error), bool(suite.errors), invocation_of(suite.skill, settings))
    if plans and (same := identical(plans[0].manifest)):
        progress.note(f"warning: {suite.skill.name}: {same} --changed-since skips unchanged skills.")
    return plans


def _name_refusals(refusals: Sequence[_Refusal], *, has_plans: bool, progress: Progress) -> None:
    """Say why these skills cannot be run. That is the command's error only if no other skill can."""
    messages = dict.fromkeys(refusal.message for refusal in refusals)  # A plugin's fault is that of all its skills.
    if messages and not has_plans:
        raise InputError("\n".join(messages))
    for message in messages:
        progress.note(f"error: {message}")


def _untested(suites: Sequence[Suite], refusals: Sequence[_Refusal]) -> list[str]:
    """The names of the skills that have no suite."""
    refused = {refusal.skill for refusal in refusals}
    bare = [suite.skill.name for suite in suites if not (suite.cases or suite.queries or suite.measured_plugin)]
    return [name for name in bare if name not in refused]


def _with_summaries(
    result: CommandResult, suites: Sequence[Suite], config: Config, progress: Progress
) -> CommandResult:
    """Bring up to date the summary of each workspace that the command's skills have."""
    by_workspace = grouped(suites, lambda suite: Workspace.chosen(config.for_skill(suite.skill).workspace))
    for workspace, own in by_workspace.items():
        result = with_summary(result, workspace, progress, [suite.skill.path for suite in own])
    return result


def _why_nothing(kind: Kind, paths: Sequence[Path], suites: Sequence[Suite], config: Config) -> str:
    """Having nothing to do is good news under a filter, and a mistake otherwise."""
    if config.settings.failed:
        return "No case failed last time."
    if config.settings.changed_since:
        return f"No skill with a suite has changed since {config.settings.changed_since}."
    wanted = "cases or trigger queries to run" if kind == "run" else "trigger queries"
    advice = "`skill-lift init SKILL` starts a suite."
    if suites and all(suite.query_files for suite in suites) and kind == "triggers":
        advice = f"Write some in {shown(suites[0].query_files[0])}, or have `skill-lift init SKILL --draft` do it."
    elif suites and all(suite.evals_file for suite in suites) and kind == "run":
        advice = f"{how_to_start(suites[0])} `skill-lift init SKILL --draft` has a model write some."
    if kind == "run" and len(suites) == 1 and (plugin := suites[0].measured_plugin):
        advice = f"Its plugin has a suite, which `skill-lift run {shlex.quote(shown(plugin))}` measures."
    raise InputError(f"{', '.join(map(str, paths))}: no {wanted}. {advice}")


def _changed(
    suites: Sequence[Suite], paths: Sequence[Path], config: Config, reader: SkillReader, progress: Progress
) -> tuple[list[Suite], list[_Refusal]]:
    """The suites that cannot be shown unchanged, and the skills that `--strict` can no longer guard."""
    ref = str(config.settings.changed_since)
    repositories: dict[Repository, Changes] = {}
    changed = []
    unguarded = []
    with ExitStack() as cleanup:
        for suite in suites:
            repository = Repository.around(suite.skill.path)
            if not repository:
                raise InputError(f"--changed-since: {suite.skill.path} is not in a git repository")
            if repository not in repositories:
                repositories[repository] = Changes(repository, ref, config, reader, cleanup)
            changes = repositories[repository]
            reason = changes.reason_to_run(suite)
            if not reason:
                continue
            changed.append(suite)
            if suite.cases or suite.queries:
                progress.note(f"{suite.skill.name} is selected, because {reason}.")
            unguarded += [_Refusal(suite.skill.name, f"{lost} since {ref}.") for lost in changes.lost_guards(suite)]
    for changes in repositories.values():
        for folder in changes.lost_skills(paths):
            message = f"{shown(folder)} has tests, but its SKILL.md was removed since {ref}."
            unguarded.append(_Refusal(folder.name, message))

    if config.settings.strict:
        return changed, unguarded
    for refusal in unguarded:
        progress.note(f"warning: {refusal.message}")
    return changed, []


def _pins_without_a_skill(paths: Sequence[Path]) -> list[_Refusal]:
    refusals = []
    for path in paths:
        for pin in (*path.glob("*/evals/pin.json"), *path.glob("skills/*/evals/pin.json")):
            folder = pin.parents[1]
            if not (folder / "SKILL.md").exists() and not is_plugin(folder):
                refusals.append(_Refusal(folder.name, f"{shown(folder)} has a pin, but its SKILL.md is gone."))
    return refusals


def _warn(suite: Suite, progress: Progress) -> None:
    warnings = [problem for problem in condensed(suite.problems) if problem.severity == "warning"]
    for problem in warnings[:WARNINGS_SHOWN]:
        progress.note(f"warning: {problem.file}: {problem.message}")
    hidden = len(warnings) - WARNINGS_SHOWN
    if hidden > 0:
        progress.note(f"warning: {hidden} more for {suite.skill.name}; `skill-lift check` lists them all.")
