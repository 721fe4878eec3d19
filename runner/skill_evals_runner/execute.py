"""One job in, one outcome out."""

import tempfile
from contextlib import closing
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from skill_evals_runner.active import ActiveRun
from skill_evals_runner.agents import load_agent
from skill_evals_runner.agents.base import Agent
from skill_evals_runner.collecting import outside
from skill_evals_runner.collecting.conclusion import conclude
from skill_evals_runner.collecting.final_state import Snapshot
from skill_evals_runner.confinement.suite_code import refusal, run_to_success, why_unconfined
from skill_evals_runner.job import AgentError, Job, Outcome
from skill_evals_runner.processes.temporary import temporary_root
from skill_evals_runner.processes.watchdog import remove_tree
from skill_evals_runner.secrets.given import conceal_given
from skill_evals_runner.simulation import mcp
from skill_evals_runner.simulation.model import UserModel
from skill_evals_runner.staging.files import hide_from_git, make_git_root, unpack, write_files


async def run_job(job: Job, user_model: UserModel | None = None) -> Outcome:
    """Run an agent once in a fresh folder. Raises only for cancellation and for an `OSError` such as a full disk."""
    conceal_given(job)
    try:
        agent = load_agent(job.agent.name)
        sandboxed = _use_bubblewrap(job, agent)
    except AgentError as error:
        return Outcome(status="error", failure=error.failure)
    home = Path(tempfile.mkdtemp(prefix="run-", dir=temporary_root()))
    try:
        async with agent.admit(job.agent):
            run = ActiveRun(job, agent, home, sandboxed, user_model)
            with closing(run.servers):
                return await _run(run)
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(remove_tree, home)


def _use_bubblewrap(job: Job, agent: Agent) -> bool:
    """Whether to run under bubblewrap. Raises `AgentError` if the job cannot do without it."""
    problem = why_unconfined(job.sandbox)
    if problem and job.sandbox == "require" and not agent.has_own_sandbox():
        raise AgentError("unavailable", f"A sandbox is required, but {problem}. Fix that, or use --sandbox auto.")
    if problem and job.needs.network is not None:
        raise AgentError("setup", f"It was not run, because only bubblewrap can enforce `network`, and {problem}.")
    brings_code = job.needs.commands or mcp.programs(job) or (job.control and job.control.command)
    if (brings_code or job.suite_rights.drafted) and (refused := refusal(job.sandbox, job.suite_rights, problem)):
        raise refused
    return problem is None


async def _run(run: ActiveRun) -> Outcome:
    before = None
    agent_error = None
    try:
        before = await _stage(run)
        await run.play()
    except AgentError as error:
        agent_error = error
    except OSError:
        raise
    except Exception as error:  # An adapter that meets output it cannot read must not end the other runs.
        agent_error = AgentError("crash", f"The {run.job.agent.name} adapter failed: {error!r}")
    return await run_sync(conclude, run, before, agent_error)


async def _stage(run: ActiveRun) -> Snapshot:
    """Fill the run folder with the fixtures, the setup's work and the skills. Returns it as the agent finds it."""
    job = run.job

    def lay_out() -> None:
        run.folder.mkdir()
        run.space.make()
        make_git_root(run.folder)
        write_files(run.folder, job.files)
        if job.source and job.source.files:
            run.skill_path = str(unpack(job.source, run.source_copy))
            run.job = job.model_copy(update={"hidden": (*job.hidden, str(run.source_copy))})

    def finish() -> Snapshot:
        before = Snapshot.of(run.folder)
        skill_folders = run.stager.write()
        before.add_staged(run.folder)
        hide_from_git(run.folder, skill_folders, before.staged)
        if job.needs.setup:
            run.prepared = outside.versions(run.places)
        return before

    await run_sync(lay_out)
    if job.needs.setup:  # Before the skills arrive, so that it does the same in both arms.
        variables = run.own_code_environment()
        await run_to_success("The setup command", job.needs.setup, run.suite_sandbox, variables, own_fault="setup")
    return await run_sync(finish)
