"""`grade`, `report` and `pin`: the commands that work from a stored iteration."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from skill_evals.analysis import analyse
from skill_evals.analysis.gate.pin import lowered, make_pin
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.execution.regrade import regrade
from skill_evals.execution.session import Session
from skill_evals.git import Repository
from skill_evals.llm import backend_name
from skill_evals.planning.plan import thresholds_of
from skill_evals.planning.selection import require_sound
from skill_evals.planning.skill import SkillReader
from skill_evals.planning.versions import at_commit
from skill_evals.progress import Progress
from skill_evals.records import Manifest
from skill_evals.report.sentences import runner
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.committed import pin_path, read_calibration, read_pin
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.studies.benchmark.report import BenchmarkReports
from skill_evals.studies.benchmark.study import BenchmarkStudy
from skill_evals.studies.lifecycle import report_on
from skill_evals.studies.registry import study_of
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import shown
from skill_evals.wording import percent
from skill_evals.workflows.locate import find_any_iteration, find_iteration, one_suite, suite_of
from skill_evals.workflows.standing import standing

_JUDGE = ("judge", "judge_model", "judge_url", "judge_votes")
_ANTHROPIC = {None, "api", "claude"}
"""Ways to reach the same models. Which one is at hand depends on the machine."""


def grade(path: Path, config: Config, progress: Progress) -> CommandResult:
    iteration = find_iteration(path, config, with_cases=True)
    suite = suite_of(iteration, config)
    settings = _with_its_judge(iteration.manifest(), suite, config)
    session, reports = Session("grade", settings, progress), BenchmarkReports()
    stop = session.run_until_stopped(partial(regrade, session, suite, settings, iteration))
    _warn_if_edited(iteration.manifest(), suite, progress)
    reports.add(iteration, settings.strict, thresholds_of(suite, settings))
    return reports.publish(settings, progress, stop)


def _warn_if_edited(manifest: Manifest, suite: Suite, progress: Progress) -> None:
    with suppress(InputError):
        if manifest.version and SkillReader().read(suite, (), manifest.context).bundle.hash != manifest.version.hash:
            progress.note(f"warning: {manifest.skill} has been edited since these runs were made.")


def _with_its_judge(manifest: Manifest, suite: Suite, config: Config) -> Settings:
    """Another judge would change grades that no edit touched, so it takes a setting to get one."""
    settings, unset = config.for_skill(suite.skill), {name for name in _JUDGE if not config.sets(name, suite.skill)}
    if "judge_votes" in unset:
        settings = replace(settings, judge_votes=manifest.settings.get("judge_votes", 1))
    if manifest.judge not in _ANTHROPIC and unset >= {"judge", "judge_model", "judge_url"}:
        settings = replace(settings, judge=str(manifest.judge))
    backends = {manifest.judge, backend_name(settings)}
    if "judge_model" in unset and (len(backends) == 1 or backends <= _ANTHROPIC):
        settings = replace(settings, judge_model=manifest.judge_model)
    return settings


def report(path: Path, config: Config, progress: Progress) -> CommandResult:
    iteration = Iteration(path.resolve())
    iteration = iteration if iteration.ours else find_any_iteration(path, config)
    suite = _suite_if_here(iteration, config)
    settings = config.for_skill(suite.skill) if suite else config.settings
    study = study_of(iteration) if iteration.ours else BenchmarkStudy
    if suite:  # The suite has a say in the gate, and may have had its judge calibrated since.
        settings = replace(settings, gate=thresholds_of(suite, settings))
        if settings.strict:
            _warn_if_edited(iteration.manifest(), suite, progress)
        calibration = read_calibration(suite, iteration.manifest().judge_model)
        if calibration and calibration != iteration.manifest().calibration:
            iteration.amend(calibration=calibration)
    return report_on(study, iteration, settings, progress)


def _suite_if_here(iteration: Iteration, config: Config) -> Suite | None:
    """Without the skill, as in a CI artifact, only the top of the settings file can apply."""
    with suppress(InputError):
        return suite_of(iteration, config) if iteration.ours else None
    return None


def pin(path: Path, config: Config, progress: Progress, only_sound: bool = False) -> CommandResult:
    """`only_sound` is for a folder of skills, where nobody has looked at each result."""
    if only_sound and not (listed := one_suite(path, config)).cases:
        require_sound(listed, cases=())
        return CommandResult([], f"{listed.skill.name} has no cases to pin.")
    iteration = find_iteration(path, config, with_cases=True)
    suite = suite_of(iteration, config)
    name, new_pin, benchmark = suite.skill.name, make_pin(results := iteration.results()), analyse(results)
    thresholds, stored = thresholds_of(suite, config.for_skill(suite.skill)), SkillFolder.of(iteration).iterations()
    earlier = None
    with suppress(InputError):  # Pinning again is the cure for a pin that cannot be read.
        earlier = read_pin(suite)
    stands = None if Iteration(path).ours else standing(stored, suite, thresholds, earlier)
    status = (stands.benchmark if stands else benchmark).status
    if status.state in ("broken", "failing", "hurts") or benchmark.pass_rate == 0:
        found = f"{name}: {status.line}"
        if only_sound:
            raise InputError(f"{found} It was not pinned. To accept these scores, pin {shown(suite.skill.path)} alone.")
        advice = "A pin accepts these scores, though thresholds still apply."
        source = stands.benchmark.metadata.iteration if stands else iteration.name
        if source != iteration.name:
            advice = f"That was measured in {source}; the pin takes the scores of {iteration.name}."
            if source in [later.name for later in stored[stored.index(iteration) + 1 :]]:
                advice += " To accept the later ones, `run` and pin again."
        progress.note(f"warning: {found} {advice}")
    if left_out := [case for case in suite.cases if case.scored and case.key not in new_pin.cases]:
        cases = ", ".join(str(case.id) for case in left_out)
        if earlier and any(case.key in earlier.cases for case in left_out):
            found = f"{name}: {iteration.name} left out cases that the last pin guards."
            if only_sound:
                raise InputError(f"{found} It was not pinned. Run the whole suite, and pin again.")
            progress.note(f"warning: {found} To keep them guarded, run the whole suite, and pin again.")
        progress.note(f"warning: {name}: the pin has no scores for these cases, so it cannot guard them: {cases}")

    # The skill may have been committed since it was tested.
    repository = Repository.around(suite.skill.path)
    head = repository.commit("HEAD") if repository else None
    committed = at_commit(suite, head, "pin", new_pin.context) if head else None
    if committed and committed.version.hash == new_pin.version.hash:
        version = new_pin.version.model_copy(update={"commit": head, "uncommitted": False})
        new_pin = new_pin.model_copy(update={"version": version})
    elif repository:
        progress.note(f"{name}: the tested skill is not what HEAD holds. Commit it together with the pin.")
    if earlier and (lower := lowered(earlier, new_pin)):
        progress.note(f"warning: {name}: this lowers the bar that the last pin set: {'; '.join(lower)}.")
    files.write(pin_path(suite), new_pin)
    rate, model = percent(benchmark.pass_rate), f" on {runner(benchmark)}" if results.manifest.matrix else ""
    advice = f"Commit it, and `run --strict` will hold {new_pin.skill} to these scores, {rate} in all{model}."
    return CommandResult([new_pin], f"Wrote {shown(pin_path(suite))}. {advice}")
