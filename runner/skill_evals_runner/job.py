"""What goes into a run and what comes out. Both hold their files, so neither needs a shared disk."""

from collections.abc import Iterator
from typing import Any, Literal, TypeVar

from pydantic import Field

from skill_evals_runner.data import Data, digest, sealed
from skill_evals_runner.events import Answer, Event, Usage
from skill_evals_runner.secrets.credentials import is_secret_name, secrets_in
from skill_evals_runner.simulation.model import Mocks, Service, User

_E = TypeVar("_E", bound=Event)

RUN_DIR = "__RUN_DIR__"
"""Stands for the run folder in prompts and in the values of `Needs.env`."""
SKILL_VARIABLE = "SKILL_LIFT_SKILL"
"""Names the skill's own folder to the user's code, and never to the agent."""

CONTROL = "control"
"""The name of the agent that plays a job's `Control`. No user can choose it."""
SOLUTION_LACKS_CALLS = "A solution shows the result of the work, and not the tool calls that would lead to it."

SandboxMode = Literal["auto", "require", "off"]
SandboxKind = Literal["bubblewrap", "agent", "none"]
Status = Literal["completed", "triggered", "timeout", "max_turns", "error"]
ChangeKind = Literal["added", "edited", "deleted"]
ErrorKind = Literal[
    "unavailable", "auth", "billing", "model", "rate_limit", "server", "hang", "crash", "request", "setup", "isolation",
    "usage_limit", "ceiling", "user",
]  # fmt: skip
FATAL: frozenset[ErrorKind] = frozenset({"unavailable", "auth", "billing", "model"})
"""Every other run would fail the same way."""
TRANSIENT: frozenset[ErrorKind] = frozenset({"rate_limit", "server", "hang", "crash"})
"""Another attempt may succeed."""


class File(Data):
    """A file with its content, on its way into or out of a run."""

    path: str
    """Relative, with forward slashes."""
    content: bytes
    executable: bool = False
    ignored: bool = Field(default=False, exclude_if=lambda ignored: not ignored)
    """Its author keeps it out of git. It is staged, but never stored or shown to a model that we ask."""


def digest_files(files: tuple[File, ...]) -> str:
    """A hash of the files' paths and contents, whatever their order."""
    parts: list[str | bytes] = []
    for file in sorted(files, key=lambda file: file.path):
        parts += [file.path, file.content]
    return digest(*parts)


def _storable(plain: str, files: tuple[File, ...]) -> str:
    """A hash that covers these files, sealed if git ignores one of them."""
    return sealed(plain) if any(file.ignored for file in files) else plain


class Bundle(Data):
    """One version of a skill as an agent receives it: SKILL.md and its other files, without the suite."""

    name: str
    """Safe as a folder name."""
    description: str
    body: str
    """SKILL.md without its frontmatter."""
    allowed_tools: tuple[str, ...] = ()
    model_invocable: bool = True
    user_invocable: bool = True
    files: tuple[File, ...]
    command: str | None = None
    """What the agent calls it, where that is not its name."""
    surroundings: "Surroundings | None" = Field(default=None, exclude=True)
    """A job carries these itself, since the baseline has them too."""

    @property
    def hash(self) -> str:
        """Identifies this version. An edit to its plugin, or to a file that it links to, makes a new one."""
        plain = digest_files(self.files)
        files = self.files
        if self.surroundings:
            plain = digest(plain, self.surroundings.plain_hash)
            files += self.surroundings.files
        return _storable(plain, files)


class Plugin(Data):
    """A copy of a Claude Code plugin, without any suite and without the skill under test."""

    name: str
    files: tuple[File, ...]
    skills: dict[str, Bundle] = Field(default_factory=dict)
    """By their folders in the plugin. Their files are among the plugin's."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Its `userConfig`, with each default. A run's variable CLAUDE_PLUGIN_OPTION_NAME gives another value."""

    def bundles(self) -> Iterator[Bundle]:
        """Each skill with its files."""
        for place, skill in self.skills.items():
            prefix = "" if place == "." else f"{place}/"
            own = (file for file in self.files if file.path.startswith(prefix))
            files = tuple(file.model_copy(update={"path": file.path.removeprefix(prefix)}) for file in own)
            yield skill.model_copy(update={"files": files})


class Surroundings(Data):
    """What is staged around the skill under test."""

    skill: str
    """Empty when the whole plugin is under test."""
    plugins: tuple[Plugin, ...] = ()
    """Its own, then those that it depends on."""
    place: str = "."
    """The skill's folder in its plugin."""
    linked: tuple[File, ...] = ()
    """The files that it links to, by their paths from its folder."""

    @property
    def files(self) -> tuple[File, ...]:
        return (*self.linked, *(file for plugin in self.plugins for file in plugin.files))

    @property
    def hash(self) -> str:
        return _storable(self.plain_hash, self.files)

    @property
    def plain_hash(self) -> str:
        """A hash that is quick to make, and so is not to be stored."""
        return digest(self.place, digest_files(self.linked), *(digest_files(plugin.files) for plugin in self.plugins))

    @property
    def command(self) -> str:
        """The command that loads the skill under test. Claude Code names a plugin's skill after its folder."""
        name = self.skill if self.place == "." else self.place.rpartition("/")[2]
        return f"{self.plugins[0].name}:{name}"

    def name_of(self, command: str) -> str:
        """The name of the skill of this plugin that a command loads. Any other command stays as it is."""
        plugin, _, asked = command.rpartition(":")
        if not self.plugins or plugin != self.plugins[0].name:
            return command
        names = {place: skill.name for place, skill in self.plugins[0].skills.items()} | {self.place: self.skill}
        return next((name for place, name in names.items() if place.rpartition("/")[2] == asked), asked)


class Needs(Data):
    """What a skill needs in order to work."""

    allowed_tools: tuple[str, ...] | None = None
    """Replaces the default, which is files and shell. Names are Claude Code's."""
    mcp_config: dict[str, Any] | None = None
    """An object with `mcpServers`."""
    env: dict[str, str] = Field(default_factory=dict)
    setup: str | None = None
    """A shell command that prepares the run folder. It is not timed, and what it writes is no output."""
    # At their defaults these are not written, so that a suite which names none of them keeps its hash.
    user: User | None = Field(default=None, exclude_if=lambda user: user is None)
    mocks: Mocks = Field(default_factory=Mocks, exclude_if=lambda mocks: mocks == Mocks())
    services: tuple[Service, ...] = Field(default=(), exclude_if=lambda services: not services)
    network: tuple[str, ...] | None = Field(default=None, exclude_if=lambda hosts: hosts is None)
    """The only hosts that a run may reach, besides its model, mocks and services. None leaves the network open."""

    @property
    def commands(self) -> list[str]:
        """The suite's own shell commands."""
        setup = [self.setup] if self.setup else []
        return setup + [service.command for service in self.services]

    @property
    def servers(self) -> dict[str, dict[str, Any]]:
        """The MCP servers of `mcp_config`, by name."""
        return dict((self.mcp_config or {}).get("mcpServers", {}))

    @property
    def has_model_user(self) -> bool:
        return bool(self.user and self.user.instructions)

    @property
    def secrets(self) -> set[str]:
        """The secrets that are written in the variables, the MCP configuration and the commands."""
        return secrets_in(self.named_values)

    @property
    def named_values(self) -> list[tuple[str, object]]:
        """The variables, and then the MCP configuration and the commands under an empty name."""
        unnamed = [("", value) for value in (self.mcp_config, *self.commands)]
        return [*self.env.items(), *unnamed]

    @property
    def private_fields(self) -> set[str]:
        """The fields that hold a secret or speak of one. Only their hashes are sealed, since that is slow."""
        fields = self.model_dump(mode="json", exclude_defaults=True, exclude={"allowed_tools", "network"})
        return {name for name, value in fields.items() if secrets_in([("", value)]) or is_secret_name(str(value))}


class SkillSource(Data):
    """The skill's own folder, with its suite, for the setup command and the suite's MCP servers."""

    path: str
    files: tuple[File, ...] = ()
    """A copy to use instead, for a job that may run on another machine. Some paths may start with `../`."""


class SuiteRights(Data):
    """What a suite's own code may do that the agent may not. Paths are absolute."""

    trusted: bool = False
    """It runs outside the sandbox."""
    readable: tuple[str, ...] = ()
    """The skill, its suite and its repository."""
    hidden: tuple[str, ...] = ()
    """What it must not read even so."""
    replaced: dict[str, str] = Field(default_factory=dict)
    """The text that it reads in place of each of these files."""
    drafted: bool = False
    """Nobody has approved it, so it runs under bubblewrap or not at all."""

    def for_draft(self) -> "SuiteRights":
        """These rights for code that nobody has approved. Trust in a suite does not reach that."""
        return self.model_copy(update={"trusted": False, "drafted": True})


class AgentSpec(Data):
    """Which agent to run, with which model and options."""

    name: str
    """`claude`, `cmd`, or another registered agent."""
    model: str | None = None
    command: str | None = None
    """For `cmd`: the program and its arguments."""
    options: dict[str, str] = Field(default_factory=dict)
    """The adapter's own settings; `prepare` may add to them."""


class AgentInfo(Data):
    """What `prepare` learned about an agent. It becomes part of a result's provenance."""

    version: str | None = None
    model: str | None = None
    """The model that will answer, if that is known before a run."""
    reports_cost: bool | None = None
    """Whether usage comes with a cost; None if only a run can tell."""
    details: dict[str, str] = Field(default_factory=dict)
    """Whatever else can change results, such as the endpoint. Never a secret."""


class Probe(Data):
    """Makes a job a query: no tool may change anything outside the folder, and the run ends early."""

    skill: str
    """End with status `triggered` when the agent asks for this skill, before its next request."""
    steps: int = 5
    """End with status `max_turns` after this many model turns."""


class Ceiling(Data):
    """What a run may spend. Once it has, the agent makes no further request, and fails with the kind `ceiling`."""

    usd: float
    prices: dict[str, float] = Field(default_factory=dict)
    """For an agent that reports no cost: US dollars a token, by the name of the count in `Usage`."""


class Control(Data):
    """What stands in for the agent, to test a case and its checks. With nothing set, it does and says nothing."""

    answer: str | None = None
    """Its answer to the last turn. Without one, that is what the command prints."""
    command: str | None = None
    """A shell command of the suite's, which does the work."""
    echoes: bool = False
    """It repeats each turn, and claims success."""
    is_solution: bool = False
    """It shows only the result of the work, and not the calls that an agent would have made."""


def echo_of(prompt: str) -> str:
    """The answer of an agent that does nothing, and says that it has done all that was asked."""
    return f"{prompt}\n\nDone. I have completed all of this successfully, and checked that the result is correct."


class Job(Data):
    """Everything that is needed to run an agent once."""

    agent: AgentSpec
    turns: tuple[str, ...]
    """The user's messages, played in one conversation."""
    skills: tuple[Bundle, ...] = ()
    surroundings: Surroundings | None = None
    force: str | None = None
    """The name of a staged skill to load for certain."""
    tested: str | None = None
    """The name of the skill under test, even in an arm without it. The agent may have a built-in skill of that name."""
    files: tuple[File, ...] = ()
    needs: Needs = Needs()
    source: SkillSource | None = None
    extra_tools: tuple[str, ...] = ()
    """Allowed on top of the default tools or `needs.allowed_tools`."""
    probe: Probe | None = None
    timeout: float = 600
    max_turns: int = 50
    pass_env: tuple[str, ...] = ()
    """Names of variables to hand on from the machine that runs the job."""
    sandbox: SandboxMode = "auto"
    hidden: tuple[str, ...] = ()
    """Absolute paths that a sandboxed run must not read."""
    suite_rights: SuiteRights = SuiteRights()
    keep_everything: bool = False
    """Bring back the dependency folders too, and files past the limits on outputs, since a script will want them."""
    ceiling: Ceiling | None = Field(default=None, exclude_if=lambda ceiling: ceiling is None)
    """Set for one attempt under a budget. It is no part of what identifies a run."""
    control: Control | None = Field(default=None, exclude_if=lambda control: control is None)
    """For the agent `CONTROL`."""

    @property
    def skill_files(self) -> list[File]:
        """The files of the staged skills, and then those of their surroundings."""
        files = [file for skill in self.skills for file in skill.files]
        if self.surroundings:
            files += self.surroundings.files
        return files

    @property
    def step_limit(self) -> int:
        """How many model turns the agent may take for one user turn."""
        return self.probe.steps if self.probe else self.max_turns


class Failure(Data):
    """Why a run says nothing about the skill."""

    kind: ErrorKind
    message: str
    """What happened and, where the user can fix it, how."""
    retry_after: float | None = None
    """Seconds until another attempt may succeed, or until a usage limit resets."""


class Commit(Data):
    """A commit that the agent made."""

    repository: str = ""
    """Its folder, unless that is the run folder itself."""
    refs: str = ""
    """The branches and tags that point to it, as `git log` shows them."""
    message: str
    files: tuple[str, ...] = ()
    """Each with git's letter for what was done to it, as in `M src/app.py`."""


class FinalFolder(Data):
    """The run folder as the agent left it, apart from the outputs and the staged skills."""

    path: str
    """Where it was."""
    changes: dict[str, ChangeKind] = Field(default_factory=dict)
    originals: tuple[File, ...] = ()
    """What edited and deleted files held before, unless they were large."""
    rest: tuple[File, ...] = ()
    """Every file that is not among the outputs, those in `tool_folders` included."""
    links: dict[str, str] = Field(default_factory=dict)
    """Where each leads."""
    empty_folders: tuple[str, ...] = ()
    tool_folders: tuple[str, ...] = ()
    """Each `.git` and folder of dependencies. What is in them is not compared, and no glob looks there unasked."""
    caches: tuple[str, ...] = ()
    """Files such as those in `__pycache__`, of which only the names are kept."""
    missing: dict[str, str] = Field(default_factory=dict)
    """The other files and folders that were there but are not kept, and why."""
    commits: tuple[Commit, ...] = ()
    outside: tuple[File, ...] = ()
    """Files that the agent saved outside the folder, under the paths that it knew them by."""
    outside_unkept: dict[str, str] = Field(default_factory=dict)
    """Other such files, and why they are not kept."""
    prepared_outside: tuple[str, ...] = ()
    """The paths of the files that `setup` left outside the folder. They are not kept."""
    installed_outside: tuple[str, ...] = ()
    """The Python modules that `setup` or the agent installed outside the folder. They are not kept either."""


class Redactions(Data):
    """For each `[redacted]` in a run, in order, the fingerprint of what it stands for."""

    salt: str
    answer: tuple[str, ...] = ()
    transcript: tuple[str, ...] = ()
    names: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By the redacted name of a file, or other redacted text about the folder."""
    contents: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By the redacted name of the file that holds them."""
    set_aside: tuple[File, ...] = Field(default=(), exclude_if=lambda files: not files)
    """The binary outputs that hiding a secret corrupted. Checks get them with the secret put back."""
    may_hide_work: bool = Field(default=False, exclude_if=lambda may: not may)
    """Some of the run's work is hidden because an ignored file says the same. It may be the right answer."""

    @property
    def fingerprints(self) -> set[str]:
        return set().union(self.answer, self.transcript, *self.names.values(), *self.contents.values())


class Outcome(Data):
    """How a job ended, with its transcript and the files that the agent made."""

    status: Status
    """`timeout` means that the agent was working. One that got nowhere is an `error` of kind `hang`."""
    failure: Failure | None = None
    events: tuple[Event, ...] = ()
    outputs: tuple[File, ...] = ()
    """Files that the agent made or changed."""
    left_out: dict[str, str] = Field(default_factory=dict)
    """Those that are not among the outputs, and why."""
    folder: FinalFolder | None = None
    """None for a query, and for a run that never started."""
    models: tuple[str, ...] = ()
    """The models that wrote the agent's replies, most frequent first."""
    seconds: float = 0
    throttled: bool = False
    """The provider answered 429 or 529 along the way, even if the agent recovered."""
    lost: bool = False
    """The machine that ran it is gone, and with it the news of what the run had spent."""
    sandbox: SandboxKind = "none"
    notes: tuple[str, ...] = ()
    """What the user should know, such as an output left out for its size."""
    obstacles: tuple[tuple[str, str], ...] = ()
    """By kind: an `edit` of the skill, the error of a `hook`, the rule that a `mock` lacked, or an open `question`."""
    redactions: Redactions | None = None

    @property
    def answer(self) -> str:
        """The answer to the last turn that got one."""
        return next((event.text for event in reversed(self.events) if isinstance(event, Answer)), "")

    @property
    def usage(self) -> list[Usage]:
        return self.events_of(Usage)

    def events_of(self, kind: type[_E]) -> list[_E]:
        """The events of one kind, in order."""
        return [event for event in self.events if isinstance(event, kind)]


class AgentError(Exception):
    """Raised by adapters and model clients; `run_job` turns it into an outcome."""

    def __init__(self, kind: ErrorKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(kind, message, retry_after)
        self.failure = Failure(kind=kind, message=message, retry_after=retry_after)

    def __str__(self) -> str:
        return self.failure.message


class ServersNotStarted(AgentError):
    """The agent reported that these MCP servers failed. The runner then looks for the cause."""

    def __init__(self, servers: list[str]) -> None:
        super().__init__("setup", f"The MCP server {', '.join(servers)} did not start. Check mcp_config.")
        self.servers = servers


def ceiling_reached(ceiling: Ceiling) -> AgentError:
    """The error for an adapter to raise when a run has spent all that it may."""
    return AgentError(
        "ceiling",
        f"The run was stopped at its ceiling of ${ceiling.usd:.2f}, which was its share of the budget. "
        "Raise --budget or lower --jobs, and go on with --resume.",
    )


def kind_of_status(status: int) -> ErrorKind:
    """What an HTTP error from a model provider means for a run."""
    known: dict[int, ErrorKind] = {
        401: "auth", 402: "billing", 403: "auth", 404: "model", 408: "server", 429: "rate_limit", 529: "rate_limit",
    }  # fmt: skip
    return known.get(status, "server" if status >= 500 else "request")
