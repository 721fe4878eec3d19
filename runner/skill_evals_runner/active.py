"""A run in progress: what an adapter talks to, and what decides that the run is over."""

import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType

import anyio

from skill_evals_runner.agents.base import Agent
from skill_evals_runner.answering.choice import all_said, answer_of, last_turn
from skill_evals_runner.calls.skill_loads import SkillLoads
from skill_evals_runner.calls.translation import actions_of
from skill_evals_runner.collecting import outside
from skill_evals_runner.confinement.sandbox import ClosedNetwork, Sandbox, Space
from skill_evals_runner.confinement.suite_code import run_to_success, suite_sandbox
from skill_evals_runner.events import Answer, Event, Gap, GapKind, SkillLoad, ToolCall, ToolResult, Usage, UserMessage
from skill_evals_runner.job import RUN_DIR, SKILL_VARIABLE, AgentError, Job, SandboxKind, Status
from skill_evals_runner.processes import process
from skill_evals_runner.processes.environment import child_environment
from skill_evals_runner.processes.shell_start import Withheld
from skill_evals_runner.simulation import mcp, services
from skill_evals_runner.simulation.loopback import Loopback
from skill_evals_runner.simulation.mock_record import with_mocks_in_place
from skill_evals_runner.simulation.mocks import MockHost
from skill_evals_runner.simulation.model import UserModel
from skill_evals_runner.simulation.questions import only_waits
from skill_evals_runner.simulation.stubs import linked_home
from skill_evals_runner.simulation.user import SimulatedUser
from skill_evals_runner.staging import machine
from skill_evals_runner.staging.skills import SkillStager

_LAST_WORDS_SECONDS = 5


class ActiveRun:
    """One run while it is under way. It is the `agents.base.Run` that the adapter is given."""

    def __init__(self, job: Job, agent: Agent, home: Path, sandboxed: bool, user_model: UserModel | None) -> None:
        self.folder = home / "work"
        self.space = Space(home)
        self.scratch = self.space.scratch
        self.stager = SkillStager(job, agent, self.folder, self.scratch)
        job = self.stager.job
        self.job = job
        self.agent = agent
        self.sandboxed = sandboxed
        self.places = {self.space.temporary: outside.TEMPORARY, self.scratch / "home": "~/"}
        """Where else it can write files that only it sees, and the names that it knows those places by."""
        self.places[linked_home(self.scratch)] = "~/"
        if sandboxed:
            known = {"/": "/", os.path.realpath(Path.home()): "~/", str(home): "../"}
            self.places |= {self.space.backing / place[1:]: prefix for place, prefix in known.items()}
        self.prepared: set[outside.Version] = set()
        """The files that `setup` left in those places. They are no results."""
        self.skill_path = job.source.path if job.source else None
        self.source_copy = home / "source"
        """Holds the skill's own folder, if the job brought a copy."""
        self.servers = mcp.Servers(job, self.folder, self.scratch)
        self.mocks = MockHost(
            job.needs.mocks, self.scratch, self._emit_for_mock, self._awaits_model, agent.hook_variable
        )
        self.catch_up: Callable[[], None] = lambda: None
        self.user = SimulatedUser(job.needs.user, user_model)
        self.failed_hooks: list[str] = []
        self.models: list[str] = []
        self.blocked: dict[str, None] = {}
        """The hosts that `network` kept it from."""
        self.throttled = self.out_of_turns = self.own_sandbox = False
        self.events: list[Event] = []
        self.notes: list[str] = []
        self.ending: Status | None = None
        """Why the runner ended the run, if it did."""
        self.seconds = self.last_progress = self._turn_began = 0.0
        self._started = time.monotonic()
        self._paused_at: float | None = None
        self._step = self._steps_before_turn = 0
        self._children: dict[process.Process, bool] = {}
        self._scope = anyio.CancelScope()
        self._loads = SkillLoads(job, self.folder, self.stager.folder_of)

    @property
    def ended(self) -> bool:
        return self.ending is not None

    @property
    def sandbox(self) -> SandboxKind:
        """What confined the agent's commands."""
        if self.sandboxed:
            return "bubblewrap"
        return "agent" if self.own_sandbox else "none"

    @property
    def _elapsed(self) -> float:
        return (self._paused_at or time.monotonic()) - self._started

    def _awaits_model(self) -> bool:
        """Whether it is known that the model has done nothing yet in this turn."""
        return self.agent.reports_progress and self.last_progress <= self._turn_began

    def _emit_for_mock(self, events: Sequence[Event]) -> None:
        """Record a call to a mock, after what the agent has reported. Only the agent's own calls show progress."""
        self.catch_up()
        progress = self.last_progress
        for event in events:
            self.emit(event)
        if not any(isinstance(event, ToolCall) and event.by == "agent" for event in events):
            self.last_progress = progress

    async def play(self) -> None:
        """Let the agent converse until it is done or the runner ends the run. Raises what the adapter raises."""
        failure: BaseException | None = None
        async with anyio.create_task_group() as tasks:
            self._loopback = Loopback(tasks)
            try:
                async with AsyncExitStack() as stack:
                    await self._start_surroundings(stack)
                    self._started = time.monotonic()
                    tasks.start_soon(self._end_on_time)
                    failure = await self._converse()
            except Exception as error:  # Kept out of the task group, which would wrap it.
                failure = error
            tasks.cancel_scope.cancel()
        if self.mocks.calls:
            self.events = with_mocks_in_place(self.events, self.mocks.calls, self.job)
            for event in self.events:
                if isinstance(event, Gap):  # What a mock's input lacks is known only now.
                    self.note(event.reason)
        if failure:
            raise failure

    async def _start_surroundings(self, stack: AsyncExitStack) -> None:
        """Start the services, mocks and MCP servers. None of this is part of the run's time."""
        for service in self.job.needs.services:
            running = services.running(service, self.suite_sandbox, self.own_code_environment())
            port = await stack.enter_async_context(running)
            self._loopback.ports.append(port)
            if service.url_variable:
                self._amend_needs(env=self.job.needs.env | {service.url_variable: f"http://127.0.0.1:{port}"})
        keys = self.environment(self.agent.variables)
        # The agent calls these servers, so they must not be its way round its mocks and its network.
        own = self._with_direct_services(self.own_code_environment())
        servers = await self.servers.start(self._loopback, self._suite_sandbox_with_mocks(), own, keys)
        servers |= await self.mocks.start(self._loopback)
        if servers:
            self._amend_needs(mcp_config={"mcpServers": servers})

    def _amend_needs(self, **changes: object) -> None:
        self.job = self.job.model_copy(update={"needs": self.job.needs.model_copy(update=changes)})

    async def _converse(self) -> BaseException | None:
        """Let the adapter converse, and return what it raised, if that matters."""
        try:
            with self._scope:
                await self.agent.converse(self)
        except Exception as error:
            failure: BaseException = error
            while isinstance(failure, ExceptionGroup):
                failure = failure.exceptions[0]
            about_the_exit = isinstance(failure, AgentError) and failure.failure.kind not in ("isolation", "user")
            if self.ending and about_the_exit:
                return None  # The runner caused that exit itself.
            return failure
        finally:
            self.announce_loads()
            self.seconds = self.seconds or self._elapsed
            self._paused_at = time.monotonic()  # The deadline must not pass while the services stop.
        return None

    async def _end_on_time(self) -> None:
        while self._elapsed < self.job.timeout:
            await anyio.sleep(max(self.job.timeout - self._elapsed, 0.01))
        self._end("timeout")

    def _end(self, status: Status) -> None:
        """End the run for this reason. Its children get a moment for their last words."""
        if self.ending:
            return
        self.ending = status
        self.seconds = self._elapsed
        for child, interrupt in self._children.items():
            if interrupt:
                child.interrupt()
            else:
                child.kill()
        self._scope.deadline = anyio.current_time() + (_LAST_WORDS_SECONDS if self._children else 0)

    async def turns(self) -> AsyncIterator[str]:
        for index, turn in enumerate(self.job.turns):
            if self.ending or self.out_of_turns:
                return
            self._steps_before_turn = self._step
            prompt = turn.replace(RUN_DIR, str(self.folder))
            self.emit(UserMessage(text=prompt))
            self.user.wrote(prompt)
            if index == 0 and self.job.force:
                skill = next(skill for skill in self.job.skills if skill.name == self.job.force)
                self.emit(SkillLoad(skill=skill.name, forced=True))
                prompt = self.agent.forced_prompt(skill, prompt, self.stager.folder_of(skill.name))
            self._turn_began = self.last_progress
            yield prompt
            while reply := await self._reply(is_last=index == len(self.job.turns) - 1):
                self._steps_before_turn = self._step
                self.emit(UserMessage(text=reply, simulated=True))
                self.user.wrote(reply)
                self._turn_began = self.last_progress
                yield reply

    async def _reply(self, *, is_last: bool) -> str | None:
        """The simulated user's reply to the agent's last answer, or None if the turn is over."""
        last = next(event for event in reversed(self.events) if isinstance(event, Answer | UserMessage))
        if self.ending or self.out_of_turns or self.job.probe or not isinstance(last, Answer):
            return None
        said = last.text
        if only_waits(said):  # It asked before its last calls.
            said = all_said(last_turn(self.events)) or said
        with self._paused():
            return await self.user.reply(said, is_last=is_last)

    async def ask_user(self, questions: Sequence[str], options: Sequence[str]) -> list[str] | None:
        with self._paused():
            return await self.user.answers(questions, options)

    def ask_user_later(self, questions: Sequence[str], options: Sequence[str]) -> None:
        self.user.waiting += zip(questions, options, strict=True)

    def end_turn(self, *, effort: str | None = None) -> None:
        answer = answer_of(last_turn(self.events))
        self.emit(answer.model_copy(update={"effort": effort, "step": self._step or None}))

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """Stop the run's clock, since the user's thinking is no part of the agent's time."""
        self._paused_at = since = time.monotonic()
        try:
            yield
        finally:
            self._paused_at = None
            self.discount(time.monotonic() - since)

    def emit(self, event: Event) -> None:
        if isinstance(event, Answer):
            self.announce_loads()
        elif event.step:
            for load in self._loads.release(before_step=event.step):
                self._record(load)
        if isinstance(event, ToolCall):
            event = self._loads.marked(event.model_copy(update={"actions": actions_of(event)}))
        if isinstance(event, SkillLoad) and self._loads.is_repeat(event):
            self.announce_loads()
        else:
            self._record(event)

    def announce_loads(self) -> None:
        for load in self._loads.release():
            self._record(load)

    def unknown_event(self, event: str) -> None:
        self.note(f"The agent's program reported an event that skill-lift does not know: {event[:100]}.")

    def _record(self, event: Event) -> None:
        probe = self.job.probe
        step = event.step or 0
        self._step = max(self._step, step)
        too_late = step - self._steps_before_turn > self.job.step_limit
        is_over = too_late or self.ending in ("triggered", "max_turns")
        if isinstance(event, Usage | Gap) or not is_over:  # What was spent counts whenever it is reported.
            at = round(self._elapsed, 3) if event.at is None else event.at
            self.events.append(event.model_copy(update={"at": at}))
            self.progress()
            if isinstance(event, Gap):
                self.note(event.reason)
            if probe and isinstance(event, SkillLoad) and event.skill == probe.skill and not event.forced:
                self._end("triggered")
                self.ending = "triggered"  # Also when the news arrives among the last words after a timeout.
        elif isinstance(event, ToolCall | ToolResult) and not probe:
            of: GapKind = "calls" if isinstance(event, ToolCall) else "results"
            self._break_off(f"The agent went on past its limit of model turns, and later tool {of} were not kept.", of)
        if too_late:
            self._end("max_turns")

    def _break_off(self, reason: str, *kinds: GapKind) -> None:
        """Record, once for each user turn, that the runner drops what comes from here on."""
        known = [(event.of, event.reason) for event in last_turn(self.events) if isinstance(event, Gap)]
        for of in kinds:
            if (of, reason) not in known:
                self._record(Gap(of=of, reason=reason, onwards=True))

    def _note_overflow(self) -> None:
        reason = f"The agent printed more than {process.MAX_STDOUT >> 20} MB; the rest was dropped."
        self._break_off(reason, "text")
        if not self.job.agent.command:  # A `cmd:` agent prints only its answer.
            self._break_off(reason, "calls", "results", "usage")

    def progress(self) -> None:
        if not self.ending:
            self.last_progress = self._elapsed

    def discount(self, seconds: float) -> None:
        self._started += seconds

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def environment(self, patterns: Sequence[str] = ()) -> dict[str, str]:
        """The run's variables, with those of this machine that `patterns` name.

        Those hold the agent's keys, so they are the only ones that the suite's `env` cannot refer to.
        """
        variables = self.space.variables(self.job.pass_env)
        # A service's address comes first, so that the suite's own variables can be built on it.
        urls = {service.url_variable for service in self.job.needs.services}
        for name, value in sorted(self.job.needs.env.items(), key=lambda item: item[0] not in urls):
            for unknown in set(machine.withheld(value, variables)) - urls:
                self.note(f"`env` gives {name} the text ${unknown}, since a run has no such variable without --env.")
            variables[name] = machine.expand(value, variables).replace(RUN_DIR, str(self.folder))
        return child_environment(patterns) | variables

    def own_code_environment(self) -> dict[str, str]:
        """The variables for the suite's setup command, services and MCP servers."""
        skill = {SKILL_VARIABLE: self.skill_path} if self.skill_path else {}
        return self.environment() | skill | {"PYTHONDONTWRITEBYTECODE": "1"}

    @cached_property
    def suite_sandbox(self) -> Sandbox:
        """Where the suite's setup command and services start. They share the agent's folder, home and /tmp."""
        rights = self.job.suite_rights
        if self.skill_path:
            rights = rights.model_copy(update={"readable": (*rights.readable, self.skill_path, str(self.source_copy))})
        return suite_sandbox(self.space, self.folder, rights, sandboxed=self.sandboxed, writable=[self.folder])

    def _suite_sandbox_with_mocks(self) -> Sandbox:
        return replace(self.suite_sandbox, mocks=self.mocks, network=self._network())

    async def run_suite_command(self, command: str) -> str:
        variables = self._with_direct_services(self.own_code_environment())
        with self._paused():  # It has a deadline of its own.
            return await run_to_success(
                "The solution's command", command, self._suite_sandbox_with_mocks(), variables, own_fault="crash"
            )

    def _with_direct_services(self, variables: dict[str, str]) -> dict[str, str]:
        """The variables, such that a request to a service does not go to the user's proxy."""
        if not self.job.needs.services:
            return variables
        direct = variables.get("no_proxy") or variables.get("NO_PROXY")
        return variables | dict.fromkeys(("NO_PROXY", "no_proxy"), f"{direct},127.0.0.1" if direct else "127.0.0.1")

    def _network(self, also: Iterable[str] = ()) -> ClosedNetwork | None:
        """The case's `network` with these further hosts, or None if it is open."""
        if self.job.needs.network is None:
            return None
        return ClosedNetwork([*self.job.needs.network, *also], self._loopback, self.blocked.setdefault)

    @asynccontextmanager
    async def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] = (),
        interrupt: bool = False,
        stand_ins: Mapping[Path, Path] = MappingProxyType({}),
        withheld: Withheld | None = None,
    ) -> AsyncIterator[process.Process]:
        variables = self._with_direct_services(self.environment(self.agent.variables) | dict(env or {}))
        if withheld:
            variables = withheld.applied(variables, self.environment(), self.scratch / "bash-start")
        sandbox = Sandbox(
            self.space,
            self.folder,
            confined=self.sandboxed,
            hidden=[Path(path) for path in self.job.hidden],
            readable=[*readable, *self.servers.files],
            writable=[self.folder, self.scratch, *writable],
            stand_ins=stand_ins,
            mocks=self.mocks,
            network=self._network(self.agent.model_hosts(self.job.agent)),
        )
        self.servers.note_agent(sandbox, variables)
        try:
            async with sandbox.start(argv, variables) as child:
                self._children[child] = interrupt
                if self.ending:
                    child.kill()
                try:
                    yield child
                finally:
                    del self._children[child]
                    if child.overflowed:
                        self._note_overflow()
        except process.NotRunnable as error:
            raise AgentError("unavailable", str(error)) from error
