"""`status`: where each skill stands today, from the latest runs of each of its cases and of its queries."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from skill_evals.analysis import Benchmark
from skill_evals.analysis.status.state import NO_SUITE, SkillStatus, State
from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.planning.plan import thresholds_of
from skill_evals.planning.skill import SkillReader, results_folder
from skill_evals.progress import Progress
from skill_evals.report.sentences import first_error, runner
from skill_evals.report.summary import for_terminal
from skill_evals.settings import Thresholds
from skill_evals.store.committed import read_pin
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import read_suites
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import is_subject, shown
from skill_evals.workflows.standing import QUERIES, Part, keys_of, standing


def status(paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    """Without `paths`: the skills under this folder, and those of the workspace that are no longer anywhere."""
    older = older_versions(config)
    reader, suites = SkillReader(), [s for s in read_suites(paths or [Path()], config) if s.skill.path not in older]
    rows, folders = [], []
    for suite in suites:
        try:
            folders.append(folder := results_folder(suite.skill, config.for_skill(suite.skill)))
        except InputError as error:  # Its folder's marker is damaged.
            where = shown(suite.skill.path)
            rows.append(SkillStatus(skill=suite.skill.name, path=where, state="invalid", reason=str(error)))
        else:
            rows.append(skill_status(folder, folder.iterations(), suite, config, reader))
    for folder in () if paths else Workspace.chosen(config.settings.workspace).folders():
        if folder not in folders and not _has_skill(folder):
            row = skill_status(folder, (), None, config, reader)
            rows += [] if any(row.reason == other.reason for other in rows) else [row]
    rows.sort(key=lambda row: (row.rank, row.skill))
    return CommandResult(rows, "" if config.settings.json else for_terminal(rows))


def older_versions(config: Config) -> set[Path]:
    """The folders that the settings file names as baselines. They hold a SKILL.md, but are not skills to be tested."""
    return {Path(place).resolve() for place in config.in_file("baseline")}


def _has_skill(folder: SkillFolder) -> bool:
    with suppress(InputError):
        return (path := folder.skill_path()) is not None and is_subject(path)
    return False


def skill_status(
    folder: SkillFolder, iterations: Sequence[Iteration], suite: Suite | None, config: Config, reader: SkillReader
) -> SkillStatus:
    """Without a `suite`, the skill is gone, unless another tool's or another machine's iterations stand for it."""
    name, path = (suite.skill.name, shown(suite.skill.path)) if suite else (folder.path.name, None)

    def row(state: State, reason: str) -> SkillStatus:
        return SkillStatus(skill=name, path=path, state=state, reason=reason)

    try:
        owner = folder.owner()
        if error := next((p for p in (suite.problems if suite else ()) if p.severity == "error"), None):
            return row("invalid", f"{error.file}: {error.message.rstrip('.')}.")
        if not suite and not iterations:
            place = f"at {owner.path}" if owner else "there"
            return row("invalid", f"The skill is no longer {place}; restore it, or delete {shown(folder.path)}.")
        thresholds = thresholds_of(suite, config.for_skill(suite.skill)) if suite else Thresholds()
        pin = read_pin(suite) if suite else None
        try:
            stands = standing(iterations, suite, thresholds, pin, reader)
        except InputError as error:
            return row("invalid", f"Its latest result cannot be read; run the skill again for a new one. {error}")
        if not stands:
            if suite and (suite.cases or suite.queries):
                return row("untested", "It has not been run yet; `skill-lift run` measures it.")
            if suite and suite.measured_plugin:
                return row("untested", "It has no suite of its own, but its plugin has one.")
            return row("untested", NO_SUITE)
        benchmark, parts = stands
        stale = bool(suite and _is_stale(suite, parts, reader))
    except InputError as error:
        return row("invalid", str(error))
    state, reason = benchmark.status.state, benchmark.status.reason
    remarks = [first_error(benchmark) if state == "incomplete" else None]
    remarks += [_on_another(benchmark, parts[0]) if state in ("broken", "failing") else None]
    remarks += [f"It has moved from {owner.path}."] if suite and owner and not folder.skill_path() else []
    found = row(state, " ".join([reason, *filter(None, remarks)]))
    return found.model_copy(update={"stale": stale, "iteration": benchmark.metadata.iteration})


def _on_another(benchmark: Benchmark, latest: Part) -> str | None:
    """Names the agent or the model of a fault, if the last command ran another."""
    (agent, model), own = latest.runner, benchmark.metadata.settings.get("model")
    # A pin accepts a break by itself, but a missed threshold stands for as long as its runs are the latest.
    remedy = "pin the skill" if benchmark.status.state == "broken" else "run the skill without it, and pin that"
    if benchmark.metadata.agent != agent:
        return f"That was on another agent ({runner(benchmark)}); if you no longer use it, {remedy}."
    return None if own == model else f"If you no longer use {own or 'the default model'}, where it failed, {remedy}."


def _is_stale(suite: Suite, parts: Sequence[Part], reader: SkillReader) -> bool:
    if keys_of(suite) - set[str]().union(*(part.keys for part in parts)) or keys_of(parts[0].manifest) - keys_of(suite):
        return True
    dependencies = DependencyReader(suite)
    for _, keys, then in parts:
        skill, cases = reader.read(suite, (), then.context), [case for case in suite.cases if case.key in keys]
        asked = {(query.text, query.should_trigger) for query in then.queries}
        if QUERIES in keys and any((query.text, query.should_trigger) not in asked for query in suite.queries):
            return True
        if then.version and then.version.hash != skill.bundle.hash:
            return True
        if then.dependencies:
            today = dependencies.read(skill.bundle, skill.neighbours, cases, ()).cases
            if any(then.dependencies.cases.get(key) != now for key, now in today.items()):
                return True
        elif any(then.case_hashes.get(case.key) != dependencies.fixtures.case_hash(case) for case in cases):
            return True
    return False
