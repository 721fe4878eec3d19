"""Getting an iteration ready to run."""

from skill_evals.context.notes import notes_on
from skill_evals.context.servers import given_servers
from skill_evals.errors import InputError, Unfinished
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.session import Session
from skill_evals.execution.unconfined import (
    check_drafts,
    check_scripts,
    refuse_unconfined_code,
    runs_suite_code,
    warn_if_unconfined,
)
from skill_evals.planning.agents import NO_AGENT, PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.planning.resume import iteration_to_resume, resume
from skill_evals.progress import Progress
from skill_evals.records import Stop
from skill_evals.store.workspace import Workspace
from skill_evals.suites.query_needs import needs_of_query
from skill_evals_runner.agents import load_agent
from skill_evals_runner.confinement.bubblewrap import bubblewrap_problem
from skill_evals_runner.data import first_few
from skill_evals_runner.processes.environment import named_variables


async def prepare(session: Session, plan: Plan) -> PreparedAgent:
    """Check that the agent and the judge can work. Writes nothing and spends nothing."""
    check_plan(plan, session.progress)
    agent = await session.agent(plan.agent, plan.settings)
    if plan.settings.cluster in (None, "local"):
        _check_this_machine(plan, session.progress)
    else:  # Grading is done here, wherever the runs are.
        check_scripts(plan.cases, plan.skill.suite.skill, plan.settings, session.progress)
    if plan.manifest.judge_model:
        await session.model(plan.settings)
    return agent


def check_plan(plan: Plan, progress: Progress) -> None:
    """Refuse what shows in the plan alone. An estimate asks this too, so that it prices nothing that a run refuses."""
    check_drafts(plan, progress)
    check_mcp(plan)


def check_mcp(plan: Plan) -> None:
    """Refuse a plan whose runs need MCP servers, real or mocked, if its agent cannot use any."""
    suite = plan.skill.suite
    if ids := [str(case.id) for case in plan.cases if given_servers(case.needs)]:
        subject = f"case {ids[0]} needs" if len(ids) == 1 else f"cases {first_few(ids)} need"
    elif any(given_servers(needs_of_query(query, suite)) for query in plan.manifest.queries):
        subject = "the trigger queries need"
    else:
        return
    if plan.agent != NO_AGENT and not load_agent(plan.agent.name).supports_mcp:
        raise InputError(
            f"{suite.skill.name}: {subject} MCP servers or MCP mocks, which the {plan.agent.name} agent cannot use. "
            "Choose claude, codex, copilot, gemini or opencode with --agent, or run only other cases with --case."
        )


async def open_runner(session: Session, plan: Plan, agent: PreparedAgent) -> IterationRunner:
    """A runner on a new folder or, with `--resume`, on the latest one if nothing has changed since."""
    skill = plan.skill
    notes = (*plan.manifest.notes, *_notes_on_staging(plan, agent))
    for note in notes:
        session.progress.note_once(note)
    folder = Workspace.chosen(plan.settings.workspace).open(skill.suite.skill)
    # The mark is written first and cleared last, so that it is true even after kill -9.
    changes = {"provenance": agent.provenance, "notes": notes, "stop": Stop.of(Unfinished())}
    manifest = plan.manifest.model_copy(update=changes)
    resumed = iteration_to_resume(plan, session.progress)
    iteration = resumed or folder.create(manifest, skill.bundle, plan.old.skill if plan.old else None, plan.prefix)
    session.resources.enter_context(iteration.claimed())
    if resumed:
        for damage in iteration.set_aside_damaged(runs=True):
            session.progress.note(f"warning: this is damaged, so it is made again: {damage}")
        resume(iteration, manifest, session.progress)
    model = await session.model(plan.settings) if manifest.judge_model else None
    return IterationRunner(session, plan, agent, model, iteration)


def _notes_on_staging(plan: Plan, agent: PreparedAgent) -> list[str]:
    """How the runs will differ from what the skill's users have, on this agent."""
    if plan.agent == NO_AGENT:
        return []
    manifest = plan.manifest
    skill = plan.skill
    adapter = load_agent(agent.spec.name)
    needs = [case.needs for case in plan.cases] or [skill.suite.needs]
    notes = list(notes_on(skill.layout, needs, list(manifest.env_hashes), agent.spec.name, adapter.loads_plugins))
    has_trigger_cases = any(case.should_trigger is not None for case in manifest.cases)
    if manifest.queries or manifest.activation == "auto" or has_trigger_cases:  # The agent chooses from a listing.
        notes += adapter.listing_warnings(agent.spec, [skill.bundle, *skill.neighbours])
    return notes


def _check_this_machine(plan: Plan, progress: Progress) -> None:
    settings = plan.settings
    problem = settings.sandbox != "off" and bubblewrap_problem()
    if problem:
        has_own_sandbox = load_agent(plan.agent.name).has_own_sandbox()
        if settings.sandbox == "require" and not has_own_sandbox:
            raise InputError(f"--sandbox require: {problem}")
        if runs_suite_code(plan):
            refuse_unconfined_code(settings, problem)
        warn_if_unconfined("agent" if has_own_sandbox else "none", plan, progress)
    for name in settings.env:
        if not named_variables([name]):
            progress.note_once(f"warning: --env {name}: no such variable is set, so the agent does not get it.")
