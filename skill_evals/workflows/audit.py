"""`audit`: from the paths that a user gave to one audit for each skill. They share one budget."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import CommandStopped, Exit, InputError
from skill_evals.planning.resume import as_resumed
from skill_evals.planning.selection import require_cases_exist
from skill_evals.planning.skill import SkillReader
from skill_evals.progress import Progress
from skill_evals.studies.audit.study import AuditStudy
from skill_evals.studies.lifecycle import StudyBatch, report_on, run_batch
from skill_evals.suites import read_suites
from skill_evals.suites.editing.starter import how_to_start
from skill_evals.workflows.locate import with_earlier_flags
from skill_evals_runner.data import first_few


class _AuditBatch(StudyBatch):
    """The audits of one command."""

    def report(self, stop: CommandStopped | None, progress: Progress) -> CommandResult:
        results = []
        for study in self.studies:
            if study.iteration:
                results.append(report_on(AuditStudy, study.iteration, study.plan.settings, progress))
        codes = {result.code for result in results}
        code = next((code for code in (Exit.FAILED, Exit.INCOMPLETE) if code in codes), Exit.MEASURED)
        entries = [entry for result in results for entry in result.entries]
        return CommandResult(entries, "\n\n".join(result.summary for result in results), code, stop)


def audit(paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    """Audit every skill under `paths` that has cases. One that cannot be read does not stop the others."""
    config = with_earlier_flags("audit", paths, config, progress)
    suites = read_suites(paths, config)
    require_cases_exist(config.settings.case, suites)
    reader = SkillReader()
    studies = []
    errors = []
    without_cases = []
    for suite in suites:
        settings = config.for_skill(suite.skill)
        try:
            study = AuditStudy(as_resumed("audit", suite, settings), settings, reader)
        except InputError as error:
            errors.append(str(error))
            continue
        if study.plan.cases:
            studies.append(study)
        elif not settings.case:
            without_cases.append(suite.skill.name)
    if not studies:
        nothing = f"{', '.join(map(str, paths))}: no cases to audit. {how_to_start(suites[0])}"
        raise InputError("\n".join(errors) or nothing)
    for message in errors:
        progress.note(f"error: {message}")
    if without_cases:
        progress.note(f"No cases to audit, so no rule is tested: {first_few(without_cases, 10)}.")
    result = run_batch(_AuditBatch(studies, config.settings), progress)
    return replace(result, code=Exit.INCOMPLETE) if errors and result.code == Exit.MEASURED else result
