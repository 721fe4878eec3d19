"""One job in, one outcome out."""

import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from skill_evals_runner.active import ActiveRun
from skill_evals_runner.agents import load_agent
from skill_evals_runner.agents.base import Agent
from skill_evals_runner.collecting import final_state, outside
from skill_evals_runner.collecting.final_state import Snapshot
from skill_evals_runner.confinement.bubblewrap import bubblewrap_problem
from skill_evals_runner.confinement.leak_detection import forbidden_read
from skill_evals_runner.data import first_few
from skill_evals_runner.events import AgentText, Answer, Event, SkillLoad, ToolCall, ToolResult, UserMessage
from skill_evals_runner.job import RUN_DIR, SKILL_VARIABLE, AgentError, Failure, File, FinalFolder, Job, Outcome, Status
from skill_evals_runner.processes.process import run_command, temporary_root
from skill_evals_runner.processes.watchdog import remove_tree
from skill_evals_runner.secrets.redacted_outcome import redacted
from skill_evals_runner.secrets.redaction import conceal, redact
from skill_evals_runner.simulation.mocks import without_repeats
from skill_evals_runner.simulation.model import UserModel
from skill_evals_runner.staging import machine
from skill_evals_runner.staging.files import hide_from_git, make_git_root, unpack, write_files

SETUP_SECONDS = 600


async def run_job(job: Job, user_model: UserModel | None = None) -> Outcome:
    """Run an agent once in a fresh folder. Raises only for cancellation and for an `OSError` such as a full disk."""
    conceal(*job.needs.secrets)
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
    problem = "--sandbox is off" if job.sandbox == "off" else bubblewrap_problem()
    if problem and job.sandbox == "require" and not agent.has_own_sandbox():
        raise AgentError("unavailable", f"A sandbox is required, but {problem}. Fix that, or use --sandbox auto.")
    if problem and job.needs.network is not None:
        raise AgentError("setup", f"It was not run, because only bubblewrap can enforce `network`, and {problem}.")
    return problem is None


async def _run(run: ActiveRun) -> Outcome:
    before, failure = None, None
    try:
        before = await _stage(run)
        await run.play()
    except AgentError as error:
        failure = error.failure
    except OSError:
        raise
    except Exception as error:  # An adapter that meets output it cannot read must not end the other runs.
        failure = Failure(kind="crash", message=f"The {run.job.agent.name} adapter failed: {error!r}")
    return await run_sync(_conclude, run, before, failure)


async def _stage(run: ActiveRun) -> Snapshot:
    job = run.job

    def lay_out() -> None:
        for folder in (run.folder, run.scratch, run.scratch / "tmp"):
            folder.mkdir()
        machine.write_git_settings(run.scratch / "gitconfig")
        make_git_root(run.folder)
        write_files(run.folder, job.files)
        if job.source and job.source.files:
            copy = run.folder.with_name("source")
            run.skill_path = str(unpack(job.source, copy))
            run.job = job.model_copy(update={"hidden": (*job.hidden, str(copy))})

    def finish() -> Snapshot:
        before = Snapshot.of(run.folder)
        skill_folders = run.stager.write()
        before.add_staged(run.folder)
        hide_from_git(run.folder, skill_folders, before.staged)
        run.user_packages = machine.user_packages()
        machine.layer_over(run.user_packages, run.scratch / "python")
        return before

    await run_sync(lay_out)
    if job.needs.setup:  # Before the skills arrive, so that it does the same in both arms.
        await _set_up(run, job.needs.setup)
    return await run_sync(finish)


async def _set_up(run: ActiveRun, command: str) -> None:
    script = machine.for_shell(command.replace(RUN_DIR, str(run.folder)), SKILL_VARIABLE)
    done = await run_command(script, cwd=run.folder, env=run.own_code_environment(), timeout=SETUP_SECONDS)
    if done.code != 0:
        what = f"did not end within {SETUP_SECONDS} s" if done.code is None else f"exited with {done.code}"
        said = redact(done.stderr or done.stdout).strip()[-1000:]
        if "No such file" in said:
            said += f"\nIt runs in the run folder. ${SKILL_VARIABLE} is the skill's own folder."
        raise AgentError("setup", f"The setup command `{command}` {what}. {said}".strip())


def _conclude(run: ActiveRun, before: Snapshot | None, failure: Failure | None) -> Outcome:
    outputs: list[File] = []
    left_out: dict[str, str] = {}
    folder = None
    if before is not None and not run.job.probe:
        collector = final_state.FolderCollector(run.folder, before, run.job)
        folder = _with_outside_files(collector.collect(), run, before)
        outputs, left_out = collector.outputs, collector.left_out
    status: Status = run.ending or ("max_turns" if run.out_of_turns else "completed")
    failure = run.servers.explain(failure, stopped=run.ended)
    if any(isinstance(event, ToolResult) and event.is_error for event in run.events):
        run.notes += run.servers.crashes()
    failure = failure or _isolation_failure(run) or (_hang_failure(run, bool(outputs)) if status == "timeout" else None)
    if run.blocked:
        run.note(f"`network` blocked {first_few(list(run.blocked), 10)}.")
        if failure and failure.kind != "setup":  # Its model may be among them.
            failure = failure.model_copy(update={"message": f"{failure.message} {run.notes[-1]}"})
    if run.user.ran_out:
        run.note("The agent still had a question when the user's `max_turns` ran out.")
    events = _settle_answers(without_repeats(run.events), cut_short=not failure and status in ("timeout", "max_turns"))
    outcome = Outcome(
        status="error" if failure else status,
        failure=failure,
        events=tuple(events),
        outputs=tuple(outputs),
        folder=folder,
        seconds=round(run.seconds, 3),
        throttled=run.throttled or (failure is not None and failure.kind == "rate_limit"),
        sandbox="bubblewrap" if run.sandboxed else "agent" if run.own_sandbox else "none",
        left_out=dict(islice(left_out.items(), 10 * final_state.MAX_OUTPUT_FILES)),
        obstacles=(
            *(("hook", error) for error in run.failed_hooks),
            *(("mock", rule) for rule in run.mocks.unmatched),
            *(("question", question) for question in run.user.unanswered),
        ),
        notes=(*run.notes, *final_state.notes_on(left_out)),
    )
    return redacted(outcome, [skill.name for skill in run.job.skills])


def _with_outside_files(folder: FinalFolder, run: ActiveRun, before: Snapshot) -> FinalFolder:
    kept, unkept = outside.collect(run.places, run.job, run.events)
    if not run.sandboxed:
        unkept |= outside.named_on_machine(run.events, run.folder, since=before.taken_at)
    return folder.model_copy(update={"outside": tuple(kept), "outside_unkept": unkept})


def _isolation_failure(run: ActiveRun) -> Failure | None:
    if run.sandboxed or not (path := forbidden_read(run.events, run.job.hidden, run.folder, confined=run.own_sandbox)):
        return None
    message = f"The agent read {path}, which no run may see. A sandbox (bubblewrap) prevents this."
    return Failure(kind="isolation", message=message)


def _hang_failure(run: ActiveRun, made_files: bool) -> Failure | None:
    """Why a run that timed out says nothing about the skill, unless it was working."""
    own = [e for e in run.events if not (isinstance(e, UserMessage) or (isinstance(e, SkillLoad) and e.forced))]
    tool_running = sum(isinstance(e, ToolCall) for e in own) > sum(isinstance(e, ToolResult) for e in own)
    silence = run.seconds - run.last_progress
    if run.agent.reports_progress and not tool_running and silence > run.seconds / 2:
        what = f"had heard nothing from its model for {silence:.0f} s"
    elif not own and not made_files:
        what = "had done nothing"
    elif run.job.probe:
        what = "had not decided whether to load the skill"
    else:
        return None
    message = f"The agent {what} when its {run.job.timeout:g} s ran out. Check its connection, or raise --timeout."
    return Failure(kind="hang", message=message)


def _settle_answers(events: list[Event], cut_short: bool) -> list[Event]:
    """No turn's answer is also a text. If the last turn was cut short, its last text is its answer."""
    settled: list[Event] = []
    last_text, answered = None, False
    for event in events:
        if isinstance(event, UserMessage):
            last_text, answered = None, False
        elif isinstance(event, AgentText):
            last_text = (len(settled), event)
        elif isinstance(event, Answer):
            if last_text and last_text[1].text.strip() == event.text.strip():
                del settled[last_text[0]]
            last_text, answered = None, True
        settled.append(event)
    if cut_short and not answered:
        # An empty answer keeps an earlier turn's from passing for this one's.
        said = settled.pop(last_text[0]) if last_text else AgentText(text="")
        settled.append(Answer(**said.model_dump(exclude={"type"})))
    return settled
