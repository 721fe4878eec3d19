"""`report`: an iteration's or a study's reports, written again from its stored runs. Those stay as they are."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skill_evals.analysis.gate.critical import critical_today
from skill_evals.analysis.gate.policy import marked_critical
from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.planning.suite_terms import thresholds_of
from skill_evals.progress import Progress
from skill_evals.settings import Thresholds
from skill_evals.store.committed import read_calibration
from skill_evals.store.iteration import Iteration
from skill_evals.studies.benchmark.study import BenchmarkStudy
from skill_evals.studies.lifecycle import report_on
from skill_evals.studies.registry import study_of
from skill_evals.suites.model import Suite
from skill_evals.workflows.locate import find_any_iteration, suite_of, warn_if_edited, workspace_of
from skill_evals.workflows.summary import with_summary


def report(path: Path, config: Config, progress: Progress) -> CommandResult:
    iteration = Iteration(path.resolve())
    if not iteration.ours:
        iteration = find_any_iteration(path, config)
    if not iteration.ours:
        return report_on(BenchmarkStudy, iteration, config.settings, progress)
    study = study_of(iteration)
    suite = _suite_if_here(iteration, config)
    if suite is None:
        # As in a CI artifact. Only the top of a settings file can apply, and else the thresholds that it ran under.
        settings = config.settings
        if settings.gate == Thresholds():
            settings = replace(settings, gate=iteration.manifest().thresholds)
        return report_on(study, iteration, settings, progress)
    if study is not BenchmarkStudy:
        return report_on(study, iteration, config.for_skill(suite.skill), progress)
    return _report_beside_suite(iteration, suite, config, progress)


def _report_beside_suite(iteration: Iteration, suite: Suite, config: Config, progress: Progress) -> CommandResult:
    """The suite has a say in the gate, and may have had its judge calibrated since."""
    manifest = iteration.manifest()
    settings = config.for_skill(suite.skill)
    settings = replace(settings, gate=thresholds_of(suite, settings))
    critical = None
    if settings.strict:
        warn_if_edited(manifest, suite, progress)
    if settings.strict and marked_critical([*manifest.cases, *suite.cases]):
        diff = diff_suites(MeasuredSuite.of_manifest(manifest), DependencyReader(suite).measured())
        critical = critical_today(manifest, diff)
    calibration = read_calibration(suite, manifest.judge_model)
    result = BenchmarkStudy.report(iteration, settings, progress, calibration, critical)
    workspace = workspace_of(iteration)
    return with_summary(result, workspace, progress) if workspace else result


def _suite_if_here(iteration: Iteration, config: Config) -> Suite | None:
    with suppress(InputError):
        return suite_of(iteration, config)
    return None
