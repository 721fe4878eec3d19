"""`status`: where each skill stands today. This reads the files, and `analysis.status.standing` decides."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from skill_evals.analysis.advice.choosing import GREEN
from skill_evals.analysis.size import tokens_in
from skill_evals.analysis.status.figures import SkillFigures
from skill_evals.analysis.status.measurement import Measurement, ReportInBrief, Today
from skill_evals.analysis.status.standing import Standing, standing
from skill_evals.analysis.status.state import NO_SUITE, ONLY_ITS_PLUGIN, SkillStatus, State
from skill_evals.changes.fingerprints import DependencyReader, staged_fingerprint
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.parts import Part, describe_change
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.planning.skill import SkillReader, SkillUnderTest, results_folder
from skill_evals.planning.suite_terms import suite_file, thresholds_of
from skill_evals.progress import Progress
from skill_evals.records import Fingerprint, Pin
from skill_evals.report.next_step import for_standing
from skill_evals.report.sentences import first_error, runner
from skill_evals.report.status_table import SkillRow, StatusTable
from skill_evals.report.status_text import for_terminal
from skill_evals.report.stored import last_report
from skill_evals.report.terminal import MOST_STEPS, named_steps
from skill_evals.store import files
from skill_evals.store.committed import read_pin
from skill_evals.store.imported import read_imported, read_results
from skill_evals.store.iteration import MANIFEST, Iteration, natural
from skill_evals.store.workspace import ITERATION, SkillFolder, Workspace
from skill_evals.suites import read_suite, read_suites
from skill_evals.suites.model import Skill, Suite
from skill_evals.suites.paths import is_subject, shown
from skill_evals.wording import quote

_WIDTH_OF_A_LOG = 120


@dataclass(frozen=True)
class StatusRow:
    """One skill's status, with what it rests on."""

    status: SkillStatus
    folder: SkillFolder | None = None
    stands: Standing | None = None

    def shown(self, home: str | None = None) -> SkillRow:
        """Its row in a table of skills. `home` is the address under which its iterations are."""
        return SkillRow(self.status, self.stands.figures if self.stands else SkillFigures(), home)


def status(paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    """The status of the skills under `paths`.

    Without any, that of the skills under this folder, and of those in the workspace that are no longer anywhere.
    """
    older = older_versions(config)
    suites = [suite for suite in read_suites(paths or [Path()], config) if suite.skill.path not in older]
    stored = [] if paths else Workspace.chosen(config.settings.workspace).folders()
    rows = status_rows(suites, stored, config)
    statuses = [row.status for row in rows]
    if config.settings.json:
        return CommandResult(statuses)
    table = StatusTable.told_apart([row.shown() for row in rows])
    width = shutil.get_terminal_size(fallback=(_WIDTH_OF_A_LOG, 0)).columns
    return CommandResult(statuses, for_terminal(table, width), closing=_next_steps(rows))


def _next_steps(rows: Sequence[StatusRow]) -> str:
    """The steps of the worst skills that were measured. Each takes a forecast, so the others are only counted."""
    in_need = [row for row in rows if row.stands and row.status.state not in GREEN]
    steps = []
    for row in in_need[:MOST_STEPS]:
        assert row.stands is not None
        assert row.folder is not None
        iteration = Iteration(row.folder.path / str(row.status.iteration))
        with suppress(InputError):  # Its runs are damaged, and its state came from its report.
            if step := for_standing(row.stands, read_results(iteration), iteration):
                steps.append((row.status.skill, step))
    return named_steps(steps, len(in_need), is_alone=len(rows) == 1)


def status_rows(suites: Sequence[Suite], stored: Sequence[SkillFolder], config: Config) -> list[StatusRow]:
    """A row for each suite, and for each `stored` folder whose skill is gone, worst first."""
    reader = SkillReader()
    rows = []
    for suite in suites:
        try:
            folder = results_folder(suite.skill, config.for_skill(suite.skill))
        except InputError as error:  # Its folder's marker is damaged.
            rows.append(StatusRow(_with(_unmeasured(suite.skill), "invalid", str(error))))
        else:
            rows.append(skill_status(folder, folder.iterations(), suite, config, reader))
    listed = {row.folder for row in rows}
    for folder in stored:
        if folder in listed or skill_of(folder):
            continue
        row = skill_status(folder, (), None, config, reader)
        if all(row.status.reason != other.status.reason for other in rows):  # A damaged marker is named once.
            rows.append(row)
    return sorted(rows, key=lambda row: (row.status.rank, row.status.skill))


def older_versions(config: Config) -> set[Path]:
    """The folders that the settings file names as baselines. They hold a SKILL.md, but are not skills to be tested."""
    return {Path(place).resolve() for place in config.in_file("baseline")}


def skill_of(folder: SkillFolder) -> Path | None:
    """The skill that a workspace's folder belongs to, if it is still there."""
    with suppress(InputError):
        path = folder.skill_path()
        if path and is_subject(path):
            return path
    return None


def skill_status(
    folder: SkillFolder, iterations: Sequence[Iteration], suite: Suite | None, config: Config, reader: SkillReader
) -> StatusRow:
    """One skill's row. Without a `suite`, the skill is gone, unless `iterations` from elsewhere stand for it."""
    row = SkillStatus(skill=folder.path.name)
    if suite:
        row = _unmeasured(suite.skill)
    try:
        owner = folder.owner()
        if suite is None and not iterations:
            place = f"at {owner.path}" if owner else "there"
            raise InputError(f"The skill is no longer {place}; restore it, or delete {shown(folder.path)}.")
        if suite and not suite.cases:
            suite = _suite_last_named(suite, iterations) or suite
        _require_readable(suite)
        stands = standing_of(folder, iterations, suite, read_pin(suite) if suite else None, config, reader)
    except InputError as error:
        return StatusRow(_with(row, "invalid", str(error)), folder)
    if stands is None:
        return StatusRow(_with(row, "untested", _why_untested(suite, iterations)), folder)

    remarks = [_remark(stands)]
    if suite and owner and not folder.skill_path():
        remarks.append(f"It has moved from {owner.path}.")
    row = _with(row, stands.status.state, " ".join([stands.status.reason, *filter(None, remarks)]))
    measured = {
        "stale": stands.stale,
        "iteration": stands.benchmark.metadata.iteration,
        "pass_rate": stands.figures.pass_rate,
        "lift": stands.figures.lift,
        "extra_cost_usd": stands.figures.extra_cost_usd,
    }
    return StatusRow(row.model_copy(update=measured), folder, stands)


def standing_of(
    folder: SkillFolder,
    iterations: Sequence[Iteration],
    suite: Suite | None,
    pin: Pin | None,
    config: Config,
    reader: SkillReader,
) -> Standing | None:
    """Where a skill stands by these iterations. Raises `InputError` if a damaged file could hide something worse."""
    history, hidden = _read_history(folder, iterations)
    if not history:
        return None
    today = _today(suite, history, pin, config, reader) if suite else _as_last_measured(history)
    try:
        stands = standing(history, today)
    except InputError as error:
        remedy = "`skill-lift run --resume` makes a damaged run again, or run the skill again for a new one"
        raise InputError(f"Its latest result cannot be read; {remedy}. {error}") from error
    hidden += filter(None, (measurement.unknown_fault for measurement in history))
    if hidden and not (stands and stands.status.state in ("broken", "failing")):
        raise InputError(
            f"An earlier result cannot be read, and it may show a break. Restore it, or delete its folder. {hidden[0]}"
        )
    return stands


def _unmeasured(skill: Skill) -> SkillStatus:
    """What is known of a skill without a suite. A plugin has no text of its own, and an unreadable skill shows none."""
    row = SkillStatus(skill=skill.name, path=shown(skill.path))
    if not (skill.description or skill.body):
        return row
    sizes = {"description_tokens": tokens_in(skill.description), "body_tokens": tokens_in(skill.body.strip())}
    return row.model_copy(update=sizes)


def _with(row: SkillStatus, state: State, reason: str) -> SkillStatus:
    return row.model_copy(update={"state": state, "reason": reason})


def _require_readable(suite: Suite | None) -> None:
    if suite and suite.errors:
        first = suite.errors[0]
        raise InputError(f"{first.file}: {first.message.rstrip('.')}.")


def _suite_last_named(suite: Suite, iterations: Sequence[Iteration]) -> Suite | None:
    """For a skill with no cases of its own, the suite that `--evals` named for its last iteration with cases."""
    with suppress(InputError):  # Reading its history names a damaged manifest.
        manifests = (iteration.manifest() for iteration in reversed(iterations))
        named = next((manifest.evals_file for manifest in manifests if manifest.cases), None)
        if named and suite.evals_file is None and (suite.skill.path / named).exists():
            return read_suite(suite.skill.path, evals=suite.skill.path / named)
    return None


def _why_untested(suite: Suite | None, iterations: Sequence[Iteration]) -> str:
    if suite and (suite.cases or suite.queries) and iterations:
        return "The current skill and suite have no results; `skill-lift run` measures them."
    if suite and (suite.cases or suite.queries):
        return "It has not been run yet; `skill-lift run` measures it."
    if suite and suite.measured_plugin:
        return ONLY_ITS_PLUGIN
    return NO_SUITE


def _remark(stands: Standing) -> str | None:
    """What the user needs beside the reason: the first error, and whether it happened on another agent or model."""
    state = stands.status.state
    remarks = [first_error(stands.benchmark)] if state == "incomplete" else []
    remarks += [f"{quote(then, 60)} is now {quote(now, 60)}." for then, now in stands.renamed_cases.items()]
    if state in ("broken", "failing", "incomplete") and stands.runner != stands.last_runner:
        # A pin accepts a break by itself, but anything else stands for as long as its runs are the latest.
        remedy = "pin the skill" if state == "broken" else "run the skill without it, and pin that"
        agent, model = stands.runner
        if agent != stands.last_runner[0]:
            remarks.append(
                f"That was on another agent ({runner(stands.benchmark)}); if you no longer use it, {remedy}."
            )
        else:
            remarks.append(f"If you no longer use {model or 'the default model'}, where it failed, {remedy}.")
    if stands.plugin_edits:
        remarks.append(f"Since then, {describe_change(stands.plugin_edits)}.")
    return " ".join(filter(None, remarks))


def _read_history(folder: SkillFolder, iterations: Sequence[Iteration]) -> tuple[list[Measurement], list[str]]:
    """The readable iterations, oldest first, and the fault of each other one that may have been broken or failing."""
    known = {iteration.path for iteration in iterations}
    others = (Iteration(path) for path in folder.path.glob(f"{ITERATION}-*") if path not in known)
    lost = [iteration for iteration in others if iteration.has_lost_its_manifest]
    ordered = sorted([*iterations, *lost], key=lambda iteration: natural(iteration.name)) if lost else iterations

    history = []
    hidden = []
    for iteration in ordered:
        try:
            if iteration in lost:
                raise InputError(f"{iteration.path}: its {MANIFEST} is missing.")
            history.append(_measurement(iteration))
        except InputError as error:
            if iteration == ordered[-1]:  # An older iteration must not pass for the latest.
                raise InputError(
                    f"Its latest result cannot be read; run the skill again for a new one. {error}"
                ) from error
            reported = _report_in_brief(iteration).status
            if reported is None or reported.state in ("broken", "failing"):
                hidden.append(str(error))
    return history, hidden


def _measurement(iteration: Iteration) -> Measurement:
    if not iteration.ours:
        return Measurement.of(read_imported(iteration))
    report = partial(last_report, iteration)
    return Measurement(
        iteration.name, iteration.manifest(), iteration.results, report, partial(_report_in_brief, iteration)
    )


def _report_in_brief(iteration: Iteration) -> ReportInBrief:
    with suppress(InputError):
        return files.read(iteration.path / "benchmark.json", ReportInBrief)
    return ReportInBrief()


def _today(suite: Suite, history: Sequence[Measurement], pin: Pin | None, config: Config, reader: SkillReader) -> Today:
    measured = DependencyReader(suite).measured()
    skipped = frozenset(case.key for case in suite.cases if case.skipped)
    staged = {}
    for context in {measurement.manifest.context for measurement in history}:
        try:
            staged[str(context)] = _staged(reader.read(suite, (), context), history)
        except InputError:
            if context == history[-1].manifest.context:  # An older one may be of a plugin that the skill has left.
                raise
    return Today(measured, staged, thresholds_of(suite, config.for_skill(suite.skill)), pin, skipped, suite_file(suite))


def _staged(skill: SkillUnderTest, history: Sequence[Measurement]) -> Fingerprint:
    """Today's fingerprint. What the skill reaches of its plugin is worked out only if that can change an answer."""
    whole = staged_fingerprint(skill.bundle)
    for measurement in history:
        if Part.OWN in measurement.manifest.dependencies.staged and measurement.version != whole[Part.SKILL]:
            return skill.fingerprint()
    return whole


def _as_last_measured(history: Sequence[Measurement]) -> Today:
    """Without the skill, the last iteration that ran the whole suite says what that is."""
    newest_first = list(reversed(history))
    with_cases = [each for each in newest_first if each.manifest.cases]
    whole = [each for each in with_cases if not each.manifest.unselected.cases]
    cases = next((each.suite.cases for each in (*whole, *with_cases)), ())
    queries = next((each.suite.queries for each in newest_first if each.suite.queries), {})
    return Today(MeasuredSuite(cases, queries), pin=history[-1].manifest.pin)
