"""The protocol between the runner and an agent's adapter."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import ClassVar, Protocol

from skill_evals_runner.events import Event
from skill_evals_runner.job import AgentInfo, AgentSpec, Bundle, Job
from skill_evals_runner.processes.environment import named_variables
from skill_evals_runner.processes.shell_start import Withheld


class Child(Protocol):
    """A running program. Leaving its context ends it and everything that it started."""

    async def send(self, text: str, *, close: bool = True) -> None:
        """Write to its standard input."""

    def lines(self) -> AsyncIterator[str]:
        """Its standard output, without line ends. Stops when it exits or the runner ends it."""

    async def read(self) -> str:
        """The rest of its standard output, once it has exited."""

    async def wait(self) -> int: ...

    @property
    def stderr(self) -> str:
        """The end of its standard error."""


class Run(Protocol):
    """One staged job, as an adapter sees it."""

    job: Job
    folder: Path
    """The working directory, holding the fixtures and skills."""
    scratch: Path
    """Private to this run and writable, but no part of its outputs. For configuration and scratch homes."""
    sandboxed: bool
    """Children run under bubblewrap, so the agent's own sandbox must stay off."""
    throttled: bool
    """Set on seeing a 429 or 529."""
    out_of_turns: bool
    """Set when the agent stops itself at its limit on model turns."""
    failed_hooks: list[str]
    """Append each hook that broke, with what it said."""
    models: list[str]
    """Append the model that wrote each reply of the main conversation, and none that only serves it."""
    own_sandbox: bool
    """Set when the agent confines its own commands."""
    catch_up: Callable[[], None]
    """An adapter that polls for events may set this to emit what is new. It is called ahead of each call to a mock."""

    @property
    def ended(self) -> bool:
        """The runner has ended the run, so what the agent says now are its last words."""

    def turns(self) -> AsyncIterator[str]:
        """The messages to send, one per user turn. Emits each `UserMessage`, and stops once the run has ended."""

    async def ask_user(self, questions: Sequence[str], options: Sequence[str]) -> list[str] | None:
        """For an agent's question tool, if `job.needs.user` is set: an answer to each, or None if the user has left.

        `options` are the choices that each question offers, as text. `turns` answers questions in plain text by itself.
        """

    def ask_user_later(self, questions: Sequence[str], options: Sequence[str]) -> None:
        """For a question tool that cannot wait for an answer. `turns` yields the user's reply after this turn."""

    def end_turn(self, *, effort: str | None = None) -> None:
        """Emit the `Answer` that a user would take from this turn's `AgentText`s."""

    def emit(self, event: Event) -> None:
        """Record an event. The runner ends the run at a probe's skill, or at a `step` past the limit."""

    def announce_loads(self) -> None:
        """Emit a `SkillLoad` for each skill that the calls so far have loaded. One ends a probe at once.

        The runner does this by itself at the next model turn, which may be one request too late.
        """

    def unknown_event(self, event: str) -> None:
        """Note the type of an event of the agent's program that the adapter does not know."""

    def progress(self) -> None:
        """Say that the model is answering though no event is complete, so that a long reply is not taken for a hang."""

    def discount(self, seconds: float) -> None:
        """Leave a wait before a retry out of the run's time, which also moves its deadline."""

    def note(self, text: str) -> None: ...

    def environment(self) -> dict[str, str]:
        """The variables that the agent's commands are to have."""

    async def run_suite_command(self, command: str) -> str:
        """For a control: run a shell command of the suite's in the agent's place, and return what it prints.

        It can read the suite, as `setup` can, and has the agent's mocks and network. Raises `AgentError` if it fails.
        """

    def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] = (),
        interrupt: bool = False,
        stand_ins: Mapping[Path, Path] = ...,
        withheld: Withheld | None = None,
    ) -> AbstractAsyncContextManager[Child]:
        """Start a program in the run folder, with the allowed variables plus `env`.

        `readable` and `writable` are what the sandbox must let through, such as a login; `stand_ins` maps a
        path to the file that a sandboxed program finds there instead. With `interrupt`,
        ending the run sends SIGINT first and allows a moment for last words. Once the runner has ended a run,
        it ignores whatever `AgentError` the adapter raises about the exit. The program's bash commands lack the
        variables that are `withheld`.
        """


class Agent(ABC):
    """An adapter. One instance serves many runs at once, so it keeps no state about a run."""

    skills_folder: ClassVar[str] = ".agents/skills"
    loads_plugins: ClassVar[bool] = False
    """It loads Claude Code plugins, from `surroundings.plugin_roots`. Others get a plugin's skills as their own."""
    supports_mcp: ClassVar[bool] = True
    """It can connect to MCP servers, real or mocked."""
    variables: ClassVar[tuple[str, ...]] = ()
    """Glob patterns for the environment variables that the agent needs, its keys among them."""
    frontmatter_settings: ClassVar[tuple[str, ...]] = ()
    """The keys of a SKILL.md that switch the agent's model or effort. All but `model` are also its options."""
    reports_progress: ClassVar[bool] = True
    """Events come as they happen, so silence outside a tool call means waiting for the model."""
    hook_variable: ClassVar[str | None] = None
    """A variable that its program sets for hooks and not for its shell tool, by which a mock knows a hook's call."""
    takes_ceiling: ClassVar[bool] = False
    """It stops a run at `job.ceiling`."""

    @abstractmethod
    def prepare(self, spec: AgentSpec) -> AbstractAsyncContextManager[tuple[AgentSpec, AgentInfo]]:
        """Check that the agent can run and start what its runs share. Calls no model.

        Yields the spec for jobs to carry. Raises `AgentError("unavailable", ...)`, saying what to install.
        """

    @abstractmethod
    async def converse(self, run: Run) -> None:
        """Play `run.turns()`, emitting events and an `Answer` per turn. Raises `AgentError` on failure."""

    def admit(self, spec: AgentSpec) -> AbstractAsyncContextManager[object]:
        """Held around each run. Waiting for it counts towards neither the run's time nor its deadline."""
        return nullcontext()

    def forced_prompt(self, skill: Bundle, prompt: str, folder: Path) -> str:
        """The first message when `skill`, staged in `folder`, must be loaded."""
        return f"Base directory for this skill: {folder}\n\n{skill.body.strip()}\n\n{prompt}"

    async def inspect_set_up(self, spec: AgentSpec) -> str | None:
        """For `doctor`: say where the login comes from, such as a variable's name. Uses no login and shows no secret.

        Raises `AgentError` for what `prepare` leaves to the first run to find out, such as that there is no login.
        """
        return None

    def model_hosts(self, spec: AgentSpec) -> list[str]:
        """The URLs or hosts of its model and its login, which a run reaches whatever `network` says."""
        texts = [spec.command or "", *spec.options.values(), *named_variables(self.variables).values()]
        return re.findall(r"https?://[^\s'\"]+", " ".join(texts))

    def has_own_sandbox(self) -> bool:
        """Whether it confines its commands on this machine when bubblewrap is not at hand."""
        return False

    def listing_warnings(self, spec: AgentSpec, skills: Sequence[Bundle]) -> list[str]:
        """Ways in which the model would not see these skills' descriptions whole."""
        return []
