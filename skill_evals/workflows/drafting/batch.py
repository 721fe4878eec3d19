"""`init --draft`: from the path that a user gave to drafts for each skill. They share one budget."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio

from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import Exit, InputError
from skill_evals.execution.session import Session
from skill_evals.execution.tasks import gather
from skill_evals.planning.skill import SkillReader
from skill_evals.progress import Progress
from skill_evals.report.init import describe_drafts, describe_estimates
from skill_evals.suites import find_subjects
from skill_evals.workflows.drafting.estimate import estimate_drafts
from skill_evals.workflows.drafting.one_skill import SkillDrafting
from skill_evals.workflows.drafting.plan import plan_drafts
from skill_evals.workflows.suite_editor import SuiteEditor

T = TypeVar("T")
R = TypeVar("R")
_SKILLS_AT_ONCE = 4


def draft(path: Path, config: Config, progress: Progress) -> CommandResult:
    """Draft for the skill at `path`, or for each under it. One that cannot be worked on does not stop the others."""
    settings = config.settings
    folders = find_subjects([path])
    if path.resolve() in folders:
        folders = [path.resolve()]
    reader = SkillReader()
    errors: list[str] = []
    plan_one = partial(plan_drafts, reader=reader, is_one_of_many=len(folders) > 1)
    plans = _of_each(folders, lambda folder: plan_one(SuiteEditor(folder, config)), errors)
    for plan in plans:
        if plan.unread:
            progress.note(
                f"{plan.tested.suite.skill.name}: its drafted {' and '.join(plan.unread)} await approval, so it gets "
                "no more. Give its own path to add some."
            )
        for refusal in plan.refusals:
            progress.note(f"warning: {refusal}")
    stop = None
    entries: Sequence[object]
    if settings.dry_run:
        entries = estimates = _of_each(plans, estimate_drafts, errors)
        summary = describe_estimates(estimates, settings.budget)
    else:
        session = Session("init", settings, progress)
        skills = [SkillDrafting(plan, session) for plan in plans]
        stop = session.run_until_stopped(partial(_run_all, skills, session, errors), state_cost=True)
        entries = results = _of_each(skills, lambda skill: skill.result(stop), errors)
        if len(errors) >= len(folders) and not any(result.files for result in results):
            raise InputError("\n".join(errors))
        summary = describe_drafts(results, path)
    for message in errors:
        progress.note(f"error: {message}")
    return CommandResult(entries, summary, Exit.INCOMPLETE if errors else Exit.MEASURED, stop)


def _of_each(items: Iterable[T], work: Callable[[T], R], errors: list[str]) -> list[R]:
    """The results of the items that raise no `InputError`. Theirs go to `errors`, which is raised if there is none."""
    results = []
    for item in items:
        try:
            results.append(work(item))
        except InputError as error:
            errors.append(str(error))
    if not results:
        raise InputError("\n".join(errors))
    return results


async def _run_all(skills: Sequence[SkillDrafting], session: Session, errors: list[str]) -> None:
    # Gaps come first, so that a budget that ran out is not spent on the same skills the next time.
    skills = sorted(skills, key=lambda skill: not skill.plan.fills_a_gap)
    for skill in skills:
        await session.model(skill.plan.editor.settings)
    # A budget that runs out should leave some suites whole, and not all of them half done.
    turns = anyio.Semaphore(_SKILLS_AT_ONCE if session.budget.limit is None else 1)

    async def run(skill: SkillDrafting) -> None:
        async with turns:
            try:
                await skill.run()
            except InputError as error:
                errors.append(str(error))

    await gather(partial(run, skill) for skill in skills)
