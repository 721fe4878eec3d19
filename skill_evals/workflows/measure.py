"""`run` and `triggers`: from the paths that a user gave to plans. One unreadable skill does not stop the others."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from skill_evals.analysis import Benchmark
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.planning.agents import agent_configs
from skill_evals.planning.plan import Plan
from skill_evals.planning.selection import require_cases_exist
from skill_evals.planning.since_ref import Changes
from skill_evals.planning.skill import SkillReader
from skill_evals.progress import Progress
from skill_evals.report.sentences import identical
from skill_evals.store.workspace import Workspace
from skill_evals.studies.benchmark.batch import BenchmarkBatch
from skill_evals.studies.benchmark.plan import Kind, plan_benchmark
from skill_evals.studies.lifecycle import run_batch
from skill_evals.suites import read_suites
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import is_plugin, shown
from skill_evals.suites.summary import condensed
from skill_evals.workflows.locate import with_earlier_flags

WARNINGS_SHOWN = 5


def measure(kind: Kind, paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    config = with_earlier_flags(kind, paths, config, progress)
    suites, ref = read_suites(paths, config), config.settings.changed_since
    require_cases_exist(config.settings.case, suites)
    reader = SkillReader([suite for suite in suites if suite.skill.description] if config.settings.together else [])
    alone = len(suites) == 1 and not ref
    plans: list[Plan] = []
    suites, unreadable = _changed(suites, paths, config, reader, progress) if ref else (suites, [])
    unreadable += _pins_without_a_skill(paths) if config.settings.strict and not ref else []
    for suite in suites:
        settings = config.for_skill(suite.skill)
        # A bad workspace or agent is the command's fault, not this skill's.
        Workspace.chosen(settings.workspace)
        agents = agent_configs(settings)
        try:
            own = [plan for agent in agents if (plan := plan_benchmark(kind, suite, settings, agent, reader, alone))]
        except InputError as error:
            unreadable.append((suite.skill.name, str(error)))
            continue
        plans += own
        if own and (same := identical(own[0].manifest)):
            progress.note(f"warning: {suite.skill.name}: {same} --changed-since skips unchanged skills.")
        if own or not (settings.case or settings.failed):
            _warn(suite, progress)
    if unreadable and not plans:
        raise InputError("\n".join(message for _, message in unreadable))
    for _, message in unreadable:
        progress.note(f"error: {message}")
    if not plans:
        progress.note(_why_nothing(kind, paths, suites, config))
    unmeasured = [Benchmark.unmeasured(skill, "input", message) for skill, message in unreadable]
    refused = {name for name, _ in unreadable}
    bare = (suite.skill for suite in suites if not (suite.cases or suite.queries or suite.measured_plugin))
    untested = [skill.name for skill in bare if skill.name not in refused]
    batch = BenchmarkBatch(kind, plans, config.settings, unmeasured, untested if plans or ref else ())
    return run_batch(batch, progress)


def _why_nothing(kind: Kind, paths: Sequence[Path], suites: Sequence[Suite], config: Config) -> str:
    """Having nothing to do is good news under a filter, and a mistake otherwise."""
    if config.settings.failed:
        return "No case failed last time."
    if config.settings.changed_since:
        return f"No skill with a suite has changed since {config.settings.changed_since}."
    wanted = "cases or trigger queries to run" if kind == "run" else "trigger queries"
    advice = "`skill-lift init SKILL` starts a suite."
    if kind == "run" and len(suites) == 1 and (plugin := suites[0].measured_plugin):
        advice = f"Its plugin has a suite, which `skill-lift run {shlex.quote(shown(plugin))}` measures."
    raise InputError(f"{', '.join(map(str, paths))}: no {wanted}. {advice}")


def _changed(
    suites: Sequence[Suite], paths: Sequence[Path], config: Config, reader: SkillReader, progress: Progress
) -> tuple[list[Suite], list[tuple[str, str]]]:
    """The suites that cannot be shown unchanged and, by name, the skills that `--strict` can no longer guard."""
    ref = str(config.settings.changed_since)
    repositories: dict[Repository, Changes] = {}
    changed, unguarded = [], []
    for suite in suites:
        if not (repository := Repository.around(suite.skill.path)):
            raise InputError(f"--changed-since: {suite.skill.path} is not in a git repository")
        if repository not in repositories:
            repositories[repository] = Changes(repository, ref, config, reader)
        changes, name = repositories[repository], suite.skill.name
        if not (reason := changes.reason_to_run(suite)):
            continue
        changed.append(suite)
        if suite.cases or suite.queries:
            progress.note(f"{name} is selected, because {reason}.")
        unguarded += [(name, f"{lost} since {ref}.") for lost in changes.lost_guards(suite)]
    for folder in (folder for changes in repositories.values() for folder in changes.lost_skills(paths)):
        unguarded.append((folder.name, f"{shown(folder)} has tests, but its SKILL.md was removed since {ref}."))
    for _, message in () if config.settings.strict else unguarded:
        progress.note(f"warning: {message}")
    return changed, unguarded if config.settings.strict else []


def _pins_without_a_skill(paths: Sequence[Path]) -> list[tuple[str, str]]:
    pins = (pin for path in paths for depth in ("", "skills/") for pin in path.glob(f"{depth}*/evals/pin.json"))
    lost = [folder for pin in pins if not ((folder := pin.parents[1]) / "SKILL.md").exists() and not is_plugin(folder)]
    return [(folder.name, f"{shown(folder)} has a pin, but its SKILL.md is gone.") for folder in lost]


def _warn(suite: Suite, progress: Progress) -> None:
    warnings = [problem for problem in condensed(suite.problems) if problem.severity == "warning"]
    for problem in warnings[:WARNINGS_SHOWN]:
        progress.note(f"warning: {problem.file}: {problem.message}")
    if hidden := len(warnings[WARNINGS_SHOWN:]):
        progress.note(f"warning: {hidden} more for {suite.skill.name}; `skill-lift check` lists them all.")
