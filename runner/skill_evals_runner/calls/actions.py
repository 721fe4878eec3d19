"""What a tool call does, in terms that are the same for every agent.

An adapter translates each call into one action or several: a patch that adds one file and changes another is a
`WriteFile` and an `EditFile`. Paths stay as the agent wrote them, so they may be relative to the run folder.
"""

from typing import Annotated, Any, Literal

from pydantic import Field

from skill_evals_runner.data import Data


class Shell(Data):
    """Runs a shell command."""

    kind: Literal["shell"] = "shell"
    command: str
    """As the model wrote it, without a wrapper such as `bash -lc` that the agent put around it."""
    folder: str = ""
    """Where it starts, if the call says."""
    description: str = ""
    stands_in_for_reading: bool = Field(default=False, exclude_if=lambda stands_in: not stands_in)
    """The agent has no tools to read, search or list files, and so does those with commands."""


class ReadFile(Data):
    """Reads or looks at one file."""

    kind: Literal["read"] = "read"
    path: str


class WriteFile(Data):
    """Creates a file, or replaces all of it."""

    kind: Literal["write"] = "write"
    path: str
    content: str = ""


class EditFile(Data):
    """Replaces one stretch of a file. A call that replaces several has an action for each."""

    kind: Literal["edit"] = "edit"
    path: str
    old: str = ""
    new: str = ""
    """For a hunk of a patch, both texts include its lines of context."""


class DeleteFile(Data):
    """Removes a file."""

    kind: Literal["delete"] = "delete"
    path: str


class SearchFiles(Data):
    """Looks for text inside files."""

    kind: Literal["search"] = "search"
    pattern: str
    path: str = ""
    glob: str = ""
    """Only files with such names are searched."""


class ListFiles(Data):
    """Lists a folder, or finds files by their names."""

    kind: Literal["list"] = "list"
    path: str = ""
    pattern: str = ""


class WebFetch(Data):
    """Fetches a page."""

    kind: Literal["web_fetch"] = "web_fetch"
    url: str
    prompt: str = ""


class WebSearch(Data):
    """Searches the web."""

    kind: Literal["web_search"] = "web_search"
    query: str


class McpCall(Data):
    """Calls a tool of an MCP server. Both names are as the suite and the server spell them."""

    kind: Literal["mcp"] = "mcp"
    server: str
    tool: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class MockedCommand(Data):
    """Starts a program that the suite mocks. The runner records these, and no adapter does."""

    kind: Literal["mocked_command"] = "mocked_command"
    program: str
    arguments: str = ""
    stdin: str = ""


class UseSkill(Data):
    """Asks the agent's skill tool for a skill. Reading a SKILL.md is a `ReadFile` or a `Shell`."""

    kind: Literal["skill"] = "skill"
    skill: str
    """As the model asked for it."""
    arguments: str = ""
    built_in: bool = False
    """The agent's own skill of that name answered, and none that was staged."""


class Delegate(Data):
    """Hands a task to a subagent."""

    kind: Literal["subagent"] = "subagent"
    prompt: str = ""
    agent: str = ""
    """The type of subagent, if the call names one."""
    description: str = ""


class AskUser(Data):
    """Puts questions to the user."""

    kind: Literal["question"] = "question"
    questions: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    """The labels of all the choices that it offers."""


class UpdatePlan(Data):
    """Writes the agent's own list of things to do."""

    kind: Literal["plan"] = "plan"
    steps: tuple[str, ...] = ()


class OtherAction(Data):
    """Anything else, such as waiting for a process. A check finds it by the agent's own name and input."""

    kind: Literal["other"] = "other"


class Opaque(Data):
    """Runs code that may have used any tool, and the record does not show which. It is a gap in the calls."""

    kind: Literal["opaque"] = "opaque"
    code: str = ""


Action = Annotated[
    Shell
    | ReadFile
    | WriteFile
    | EditFile
    | DeleteFile
    | SearchFiles
    | ListFiles
    | WebFetch
    | WebSearch
    | McpCall
    | MockedCommand
    | UseSkill
    | Delegate
    | AskUser
    | UpdatePlan
    | OtherAction
    | Opaque,
    Field(discriminator="kind"),
]
