"""From a run that has ended to its outcome: its files, its transcript, and whether it failed."""

from collections import Counter
from itertools import islice

from skill_evals_runner.active import ActiveRun
from skill_evals_runner.answering.choice import settled
from skill_evals_runner.answering.work import did_work
from skill_evals_runner.collecting import final_state, outside, skill_edits
from skill_evals_runner.collecting.final_state import Snapshot
from skill_evals_runner.confinement.leak_detection import forbidden_read
from skill_evals_runner.data import first_few
from skill_evals_runner.events import Answer, Event, SkillLoad, ToolCall, ToolResult, Usage, UserMessage
from skill_evals_runner.job import AgentError, Failure, File, FinalFolder, Outcome, Status
from skill_evals_runner.secrets.given import has_secrets
from skill_evals_runner.secrets.own_words import own_words
from skill_evals_runner.secrets.redacted_outcome import redacted
from skill_evals_runner.simulation.mock_record import real_program_started

_MOST_EDITS = 5
"""Edits of the staged skill that are named. A run that deletes the whole of it must not crowd out the rest."""


def conclude(run: ActiveRun, before: Snapshot | None, error: AgentError | None) -> Outcome:
    """The run's outcome, with secrets hidden. `before` is None if staging failed, and `error` is what was raised."""
    outputs: list[File] = []
    left_out: dict[str, str] = {}
    folder = None
    if before is not None and not run.job.probe:
        collector = final_state.FolderCollector(run.folder, before, run.job)
        folder = _with_outside_files(collector.collect(), run, before)
        outputs = collector.outputs
        left_out = collector.left_out
    failure = _failure(run, error, folder, made_files=bool(outputs))
    status = _status(run, failure)
    _note_surroundings(run)
    otherwise = run.job.needs.user.otherwise if run.job.needs.user else None
    events = settled(run.events, cut_short=status in ("timeout", "max_turns"), otherwise=otherwise)
    if status == "completed" and not run.job.probe:
        _note_empty_answer(run, events, made_files=bool(outputs))
    outcome = Outcome(
        status=status,
        failure=failure,
        events=tuple(events),
        outputs=tuple(outputs),
        folder=folder,
        models=_models(run),
        seconds=round(run.seconds, 3),
        throttled=run.throttled or (failure is not None and failure.kind == "rate_limit"),
        sandbox=run.sandbox,
        left_out=dict(islice(left_out.items(), 10 * final_state.MAX_OUTPUT_FILES)),
        obstacles=_obstacles(run),
        notes=(*run.notes, *final_state.notes_on(left_out)),
    )
    skills = [skill.name for skill in run.job.skills]
    return redacted(outcome, skills, had_secrets=has_secrets(run.job), spared=own_words(run.job, run.events))


def _with_outside_files(folder: FinalFolder, run: ActiveRun, before: Snapshot) -> FinalFolder:
    kept, unkept = outside.collect(run.places, run.job, run.events, run.prepared)
    if not run.sandboxed:
        unkept |= outside.named_on_machine(run.events, run.folder, since=before.taken_at)
    return folder.model_copy(
        update={
            "outside": tuple(kept),
            "outside_unkept": unkept,
            "prepared_outside": outside.prepared_paths(run.places, run.prepared),
            "installed_outside": outside.installed_modules(run.space),
        }
    )


def _status(run: ActiveRun, failure: Failure | None) -> Status:
    if failure:
        return "error"
    if run.ending:
        return run.ending
    return "max_turns" if run.out_of_turns else "completed"


def _failure(run: ActiveRun, error: AgentError | None, folder: FinalFolder | None, made_files: bool) -> Failure | None:
    """Why the run says nothing about the skill, or None if it can be graded."""
    failure = run.servers.explain(error, stopped=run.ended) or _isolation_failure(run)
    if not failure and run.ending == "timeout":
        failure = _hang_failure(run, made_files)
    if not (failure or run.ending or run.out_of_turns):
        failure = _empty_failure(run, folder)
    if failure and failure.kind != "setup" and run.blocked:  # Its model may be among the blocked hosts.
        return failure.model_copy(update={"message": f"{failure.message} {_blocked_hosts(run)}"})
    return failure


def _isolation_failure(run: ActiveRun) -> Failure | None:
    """The failure of a run without bubblewrap that read what no run may see, or got past a mock."""
    if run.sandboxed:
        return None
    if program := real_program_started(run.events, run.job.needs.mocks.commands, run.space.root):
        message = f"The agent started {program}, and not its mock. A sandbox (bubblewrap) prevents this."
        return Failure(kind="isolation", message=message)
    path = forbidden_read(run.events, run.job.hidden, run.folder, confined=run.own_sandbox)
    if not path:
        return None
    message = f"The agent read {path}, which no run may see. A sandbox (bubblewrap) prevents this."
    return Failure(kind="isolation", message=message)


def _empty_failure(run: ActiveRun, folder: FinalFolder | None) -> Failure | None:
    """The failure of a run that ended by itself with no answer and no work. Every negative check would pass on it."""
    answered = any(isinstance(event, Answer) and event.text.strip() for event in run.events)
    if answered or run.job.control or run.user.unanswered or did_work(run.events, folder):
        return None
    called = any(isinstance(event, ToolCall | SkillLoad) and not _is_the_runners(event) for event in run.events)
    is_program = not run.agent.reports_progress  # Unlike a model, it may be silent by design.
    if called and (run.job.probe or is_program):
        return None
    if run.job.probe and is_program:
        return None
    message = "The agent ended without an answer and changed nothing. Its model may have sent an empty reply."
    return Failure(kind="crash", message=message)


def _note_empty_answer(run: ActiveRun, events: list[Event], made_files: bool) -> None:
    """Add a note if the last answer is empty, unless the agent is a program whose result is its files."""
    answers = [event.text for event in events if isinstance(event, Answer)]
    if answers and not answers[-1].strip() and (run.agent.reports_progress or not made_files):
        run.note("The agent's last reply was empty, so checks on the answer read nothing.")


def _models(run: ActiveRun) -> tuple[str, ...]:
    """The models that answered. If the agent does not say which those are, any that it used may have."""
    named = run.models or [event.model for event in run.events if isinstance(event, Usage) and event.model]
    return tuple(model for model, _ in Counter(named).most_common())


def _hang_failure(run: ActiveRun, made_files: bool) -> Failure | None:
    """The failure of a run that timed out, or None if the agent was working, which counts against the skill."""
    others = {event.id for event in run.events if isinstance(event, ToolCall) and event.by != "agent"}
    own_events = []
    for event in run.events:
        if not (_is_the_runners(event) or (isinstance(event, ToolResult) and event.id in others)):
            own_events.append(event)
    calls = sum(isinstance(event, ToolCall) for event in own_events)
    results = sum(isinstance(event, ToolResult) for event in own_events)
    tool_running = calls > results
    silence = run.seconds - run.last_progress
    if run.agent.reports_progress and not tool_running and silence > run.seconds / 2:
        what = f"had heard nothing from its model for {silence:.0f} s"
    elif not own_events and not made_files:
        what = "had done nothing"
    elif run.job.probe:
        what = "had not decided whether to load the skill"
    else:
        return None
    message = f"The agent {what} when its {run.job.timeout:g} s ran out. Check its connection, or raise --timeout."
    return Failure(kind="hang", message=message)


def _is_the_runners(event: Event) -> bool:
    if isinstance(event, ToolCall):
        return event.by != "agent"
    return isinstance(event, UserMessage) or (isinstance(event, SkillLoad) and event.forced)


def _note_surroundings(run: ActiveRun) -> None:
    """Add notes on what went wrong with the run's MCP servers, its network and its user."""
    if any(isinstance(event, ToolResult) and event.is_error for event in run.events):
        run.notes += run.servers.crashes()
    if run.blocked:
        run.note(_blocked_hosts(run))
    if run.user.ran_out:
        run.note("The agent still had a question when the user's `max_turns` ran out.")


def _blocked_hosts(run: ActiveRun) -> str:
    return f"`network` blocked {first_few(run.blocked, 10)}."


def _obstacles(run: ActiveRun) -> tuple[tuple[str, str], ...]:
    hooks = [("hook", error) for error in run.failed_hooks]
    mocks = [("mock", rule) for rule in run.mocks.unmatched]
    questions = [("question", question) for question in run.user.unanswered]
    folders = {run.stager.folder_of(skill.name): skill for skill in run.job.skills}
    edits = [("edit", edit) for edit in islice(skill_edits.edits(run.stager.written, folders), _MOST_EDITS)]
    return (*edits, *hooks, *mocks, *questions)
