"""What studies would run and cost, for `--dry-run` and for asking before a costly one starts."""

from collections.abc import Sequence

from skill_evals.command_result import CommandResult
from skill_evals.context.lacks import lacks_of
from skill_evals.context.layout import LayoutReader
from skill_evals.execution.opening import check_plan, prepare
from skill_evals.execution.session import Session
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.planning.resume import iteration_to_resume
from skill_evals.progress import Progress
from skill_evals.records import Estimate
from skill_evals.rendering.programs import missing_for
from skill_evals.report.dry_run import describe
from skill_evals.studies.base import Study
from skill_evals_runner.job import AgentInfo


def dry_run(studies: Sequence[Study], progress: Progress) -> CommandResult:
    """Estimate the studies, and warn of whatever their runs would lack. Nothing is run."""
    if not studies:
        return CommandResult()
    estimates = estimate_all(studies, progress)
    reader = LayoutReader()
    for study in studies:
        if study.plan.cases:
            _warn_of_lacks(study.plan, reader, progress)
    description = describe(estimates, studies[0].plan.settings.budget)
    return CommandResult(estimates, f"{description}\n\nNothing was run.")


def estimate_all(studies: Sequence[Study], progress: Progress) -> list[Estimate]:
    """Estimate what each study has still to do."""
    session = Session(studies[0].command, studies[0].plan.settings, progress)

    async def work() -> list[Estimate]:
        return [await _estimate_one(study, session) for study in studies]

    return session.run(work)


async def _estimate_one(study: Study, session: Session) -> Estimate:
    plan = study.plan
    check_plan(plan, session.progress)
    resumed = iteration_to_resume(plan, session.progress)
    for note in plan.manifest.notes:
        session.progress.note_once(note)
    # Only --reuse needs the agent's own word on its version, so a plain estimate works without the agent.
    if plan.settings.reuse:
        agent = await prepare(session, plan)
    else:
        agent = PreparedAgent(plan.agent, plan.agent.spec, AgentInfo())
    return study.estimate(agent, resumed, session.scheduler.jobs)


def _warn_of_lacks(plan: Plan, reader: LayoutReader, progress: Progress) -> None:
    for lack in lacks_of(plan.skill.suite, plan.settings, reader):
        progress.note_once(f"warning: {plan.manifest.skill}: {lack.message}")
    for missing in missing_for(plan.skill.suite):
        progress.note_once(f"warning: {missing}")
