"""`grade`: today's assertions on a stored iteration's runs."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.execution.regrade import regrade
from skill_evals.execution.session import Session
from skill_evals.llm import backend_name
from skill_evals.planning.suite_terms import thresholds_of
from skill_evals.progress import Progress
from skill_evals.records import Manifest
from skill_evals.settings import Settings
from skill_evals.studies.benchmark.report import BenchmarkReports
from skill_evals.suites.model import Suite
from skill_evals.workflows.locate import find_iteration, suite_of, warn_if_edited, workspace_of
from skill_evals.workflows.summary import with_summary

_WHO_JUDGES = ("judge", "judge_model", "judge_url")
_JUDGE = (*_WHO_JUDGES, "judge_votes")
_ANTHROPIC = {None, "api", "claude"}
"""Ways to reach the same models. Which one is at hand depends on the machine."""


def grade(path: Path, config: Config, progress: Progress) -> CommandResult:
    """Grade an iteration again, and write its reports."""
    iteration = find_iteration(path, config, with_cases=True)
    suite = suite_of(iteration, config)
    settings = _with_its_judge(iteration.manifest(), suite, config)
    may_be_another_judge = settings.rejudge or any(config.sets(name, suite.skill) for name in _WHO_JUDGES)
    if may_be_another_judge and iteration.has_preferences:  # Or the report would still show the old judge's choices.
        settings = replace(settings, pairwise=True)
    session = Session("grade", settings, progress)
    stop = session.run_until_stopped(partial(regrade, session, suite, settings, iteration))
    warn_if_edited(iteration.manifest(), suite, progress)
    reports = BenchmarkReports()
    reports.add(iteration, settings.strict, thresholds_of(suite, settings))
    result = reports.publish(settings, progress, stop)
    workspace = workspace_of(iteration)
    return with_summary(result, workspace, progress) if workspace else result


def _with_its_judge(manifest: Manifest, suite: Suite, config: Config) -> Settings:
    """The settings, with the iteration's own judge wherever the user has set none.

    Another judge would change grades that no edit touched.
    """
    settings = config.for_skill(suite.skill)
    unset = {name for name in _JUDGE if not config.sets(name, suite.skill)}
    if "judge_votes" in unset:
        settings = replace(settings, judge_votes=manifest.option("judge_votes"))
    if manifest.judge not in _ANTHROPIC and unset.issuperset(_WHO_JUDGES):
        settings = replace(settings, judge=str(manifest.judge))
    backends = {manifest.judge, backend_name(settings)}
    if "judge_model" in unset and (len(backends) == 1 or backends <= _ANTHROPIC):
        settings = replace(settings, judge_model=manifest.judge_model)
    return settings
