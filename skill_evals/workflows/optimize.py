"""`optimize` and `triggers --description`."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from skill_evals.analysis.search import Search
from skill_evals.analysis.wording import count
from skill_evals.config import Config
from skill_evals.errors import CommandStopped, Exit
from skill_evals.execution.resume import resumable
from skill_evals.execution.scheduler import default_jobs
from skill_evals.execution.session import Session, run_session
from skill_evals.execution.subject import Subject
from skill_evals.progress import Progress
from skill_evals.records import Estimate
from skill_evals.report import optimize as report
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.store.searches import SearchFolder
from skill_evals.studies.optimize.conduct import Study
from skill_evals.studies.optimize.plan import (
    SearchOptions,
    SearchPlan,
    estimate_search,
    plan_search,
    plan_trial,
    stored_search,
)
from skill_evals.suites import replace_description
from skill_evals.workflows.locate import one_subject

INTERRUPTED = "Interrupted. Finished runs are kept; go on with --resume."


@dataclass(frozen=True)
class Searched:
    search: Search
    exit_code: Exit
    message: str | None = None
    """What became of `--apply`."""


def optimize(
    path: Path, config: Config, options: SearchOptions, apply: bool, progress: Progress
) -> Searched | Estimate:
    subject, reuse = _subject(path, config)
    latest = next(reversed(subject.folder.iterations("optimize")), None)
    # Applying a finished search runs nothing, so it does not need that search's options again.
    if apply and subject.settings.resume and not config.settings.dry_run and (search := _finished(latest)):
        return _apply(search, subject, Exit.BAD_INPUT)
    done = _carry_out(plan_search(subject, options), config, reuse, progress)
    if apply and isinstance(done, Searched) and done.search.finished:
        return _apply(done.search, subject, Exit.INCOMPLETE)
    return done


def try_description(path: Path, config: Config, description: str, progress: Progress) -> Searched | Estimate:
    subject, reuse = _subject(path, config)
    done = _carry_out(plan_trial(subject, description), config, reuse, progress)
    if isinstance(done, Searched) and subject.settings.strict and done.search.harmful:
        return replace(done, exit_code=Exit.FAILED)
    return done


def _subject(path: Path, config: Config) -> tuple[Subject, bool]:
    """The bench is not left to reuse runs, since it would reuse held-out ones too."""
    subject = one_subject(path, config)
    return replace(subject, settings=replace(subject.settings, reuse=False)), subject.settings.reuse


def _finished(iteration: Iteration | None) -> Search | None:
    search = stored_search(iteration) if iteration else None
    return search.model_copy(update={"path": str(iteration.path)}) if iteration and search and search.finished else None


def _carry_out(plan: SearchPlan, config: Config, reuse: bool, progress: Progress) -> Searched | Estimate:
    """However it ends, what is known is stored."""
    if warnings := sum(problem.severity == "warning" for problem in plan.subject.suite.problems):
        progress.note(f"`skill-lift check` has {count(warnings, 'warning')} for this skill.")
    if config.settings.dry_run:
        for note in plan.manifest.notes:
            progress.note(note)
        return estimate_search(plan, config.settings.jobs or default_jobs())
    if search := _finished(resumable(plan.subject, plan.manifest, plan.kind)):
        progress.note(f"{Path(search.path).name} is finished, so nothing was run.")
        return Searched(search, Exit.MEASURED)
    opened: list[Study] = []

    async def work(lab: Session) -> None:
        opened.append(await Study.open(lab, plan, reuse))
        await opened[0].run(lab)

    stopped, code = None, Exit.MEASURED
    try:
        run_session("optimize" if plan.kind == "optimize" else "triggers", config.settings, progress, work)
    except (CommandStopped, KeyboardInterrupt) as error:
        if not opened:
            raise
        stopped, code = (
            (str(error), Exit.INCOMPLETE) if isinstance(error, CommandStopped) else (INTERRUPTED, Exit.INTERRUPTED)
        )
    opened[0].bench.iteration.amend(stopped=stopped)
    return Searched(_save(opened[0].result(stopped)), code)


def folder_of(search: Search) -> SearchFolder:
    return SearchFolder(Iteration(Path(search.path)))


def _save(search: Search) -> Search:
    files.write(folder_of(search).result_path, search)
    files.write(folder_of(search).report_path, report.render(search))
    return search


def _apply(search: Search, subject: Subject, refusal: Exit) -> Searched:
    """`refusal` is the exit code if the file has changed, which depends on whether this command spent anything."""
    if search.taken:
        return Searched(search, Exit.MEASURED, "Not applied: it takes held-out queries from a neighbour.")
    if not search.winner:
        return Searched(search, Exit.MEASURED, "Nothing to apply: the original stays.")
    if search.verdict and search.verdict.result == "worse":
        return Searched(search, Exit.MEASURED, "Not applied: the winner is worse on the held-out queries.")
    target = (subject.suite.skill.path / "SKILL.md").resolve()
    tested = folder_of(search).skill_text()
    edited, current = replace_description(tested, search.winner), target.read_bytes()
    if current not in (tested, edited):
        advice = "Undo that and use --resume --apply, or copy the winner from the report."
        return Searched(search, refusal, f"Not applied: {target} has changed since the search began. {advice}")
    with files.draft(target.parent) as new:
        new.write_bytes(edited)
        shutil.copymode(target, new)
        new.replace(target)
    return Searched(_save(search.model_copy(update={"applied": True})), Exit.MEASURED, report.applied(search, target))
