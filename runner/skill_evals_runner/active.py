"""A run in progress: what an adapter talks to, and what decides that the run is over."""

import os
import shutil
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from types import MappingProxyType

import anyio

from skill_evals_runner import machine, mcp, outside, process, sandbox
from skill_evals_runner.agents.base import Agent
from skill_evals_runner.environment import child_environment
from skill_evals_runner.events import Event, SkillLoad, Usage, UserMessage
from skill_evals_runner.job import RUN_DIR, SKILL_VARIABLE, AgentError, Job, Status
from skill_evals_runner.surroundings import SkillStager

_LAST_WORDS_SECONDS = 5


class ActiveRun:
    """Implements `agents.base.Run`."""

    def __init__(self, job: Job, agent: Agent, home: Path, sandboxed: bool) -> None:
        self.folder, self.scratch = home / "work", home / "scratch"
        self.stager = SkillStager(job, agent, self.folder, self.scratch)
        job = self.stager.job
        self.job, self.agent, self.sandboxed = job, agent, sandboxed
        self._backing = backing = home / "outside"
        self.places = {self.scratch / "tmp": outside.TEMPORARY, self.scratch / "home": "~/"}
        """Where else it can write files that only it sees, and the names that it knows those places by."""
        if sandboxed:
            known = {"/": "/", os.path.realpath(Path.home()): "~/", str(home): "../"}
            self.places |= {backing / place[1:]: prefix for place, prefix in known.items()}
        self.user_packages: list[Path] = []
        self.skill_path = job.source.path if job.source else None
        self.servers = mcp.Servers(job, self.folder, self.scratch)
        self.throttled = self.out_of_turns = self.own_sandbox = False
        self.events: list[Event] = []
        self.notes: list[str] = []
        self.ending: Status | None = None
        """Why the runner ended the run, if it did."""
        self.seconds = self.last_progress = 0.0
        self._started = time.monotonic()
        self._step = self._steps_before_turn = 0
        self._children: dict[process.Process, bool] = {}
        self._scope = anyio.CancelScope()

    @property
    def ended(self) -> bool:
        return self.ending is not None

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    async def play(self) -> None:
        """Let the agent converse until it is done or the runner ends the run. Raises what the adapter raises."""
        failure: Exception | None = None
        self._started = time.monotonic()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._end_on_time)
            try:
                keys = self.environment(self.agent.variables)
                self.job = await self.servers.start(self.job, tasks, self.own_code_environment(), keys)
                with self._scope:
                    await self.agent.converse(self)
            except Exception as error:  # Kept out of the task group, which would wrap it.
                failure = error
            tasks.cancel_scope.cancel()
        self.seconds = self.seconds or self._elapsed
        while isinstance(failure, ExceptionGroup):
            failure = failure.exceptions[0]
        about_the_exit = isinstance(failure, AgentError) and failure.failure.kind != "isolation"
        if failure and not (self.ending and about_the_exit):
            raise failure

    async def _end_on_time(self) -> None:
        while self._elapsed < self.job.timeout:
            await anyio.sleep(self.job.timeout - self._elapsed)
        self._end("timeout")

    def _end(self, status: Status) -> None:
        if self.ending:
            return
        self.ending, self.seconds = status, self._elapsed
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
            if index == 0 and self.job.force:
                skill = next(skill for skill in self.job.skills if skill.name == self.job.force)
                self.emit(SkillLoad(skill=skill.name, forced=True))
                prompt = self.agent.forced_prompt(skill, prompt, self.stager.folder_of(skill.name))
            yield prompt

    def emit(self, event: Event) -> None:
        probe = self.job.probe
        self._step = max(self._step, event.step or 0)
        too_late = (event.step or 0) - self._steps_before_turn > (probe.steps if probe else self.job.max_turns)
        # What was spent counts whenever it is reported.
        if isinstance(event, Usage) or not (too_late or self.ending in ("triggered", "max_turns")):
            at = round(self._elapsed, 3) if event.at is None else event.at
            self.events.append(event.model_copy(update={"at": at}))
            self.progress()
            if probe and isinstance(event, SkillLoad) and event.skill == probe.skill and not event.forced:
                self._end("triggered")
                self.ending = "triggered"  # Also when the news arrives among the last words after a timeout.
        if too_late:
            self._end("max_turns")

    def progress(self) -> None:
        if not self.ending:
            self.last_progress = self._elapsed

    def discount(self, seconds: float) -> None:
        self._started += seconds

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def environment(self, patterns: Sequence[str] = ()) -> dict[str, str]:
        """The suite's `env` can use every variable but those that `patterns` name, which hold the agent's keys."""
        own = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.scratch / "tmp"))
        variables = {"GIT_CONFIG_GLOBAL": str(self.scratch / "gitconfig")} | child_environment(self.job.pass_env) | own
        for name, value in self.job.needs.env.items():
            for unknown in machine.withheld(value, variables):
                self.note(f"`env` gives {name} the text ${unknown}, since a run has no such variable without --env.")
            variables[name] = machine.expand(value, variables).replace(RUN_DIR, str(self.folder))
        return child_environment(patterns) | variables

    def own_code_environment(self) -> dict[str, str]:
        """For the suite's setup command and MCP servers, which run outside the sandbox."""
        skill = {SKILL_VARIABLE: self.skill_path} if self.skill_path else {}
        return self.environment() | skill | {"PYTHONDONTWRITEBYTECODE": "1"}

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
    ) -> AsyncIterator[process.Process]:
        variables = self.environment(self.agent.variables) | dict(env or {})
        if self.user_packages and "PYTHONUSERBASE" not in self.job.needs.env:
            variables["PYTHONUSERBASE"] = str(self.scratch / "python")
        if not (program := shutil.which(argv[0], path=variables.get("PATH", os.defpath))):
            raise AgentError("unavailable", f"Cannot start {argv[0]}: it is not installed, or not executable.")
        argv = [str(Path(program).absolute()), *argv[1:]]
        if self.sandboxed:
            argv = sandbox.confine(
                argv,
                cwd=self.folder,
                env=variables,
                hidden=[*map(Path, self.job.hidden), process.temporary_root()],
                readable=[*readable, *self.user_packages],
                writable=[self.folder, self.scratch, *writable],
                stand_ins=stand_ins,
                backing=self._backing,
            )
        try:
            async with process.start(argv, cwd=self.folder, env=variables, contained=self.sandboxed) as child:
                self._children[child] = interrupt
                if self.ending:
                    child.kill()
                try:
                    yield child
                finally:
                    del self._children[child]
                    if child.overflowed:
                        self.note(f"The agent printed more than {process.MAX_STDOUT >> 20} MB; the rest was dropped.")
        except process.NotRunnable as error:
            raise AgentError("unavailable", str(error)) from error
