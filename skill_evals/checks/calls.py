"""The calls that a check on a tool means, with those that the record leaves in doubt."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from skill_evals.checks.patterns import search
from skill_evals.wording import quote
from skill_evals_runner.calls.actions import (
    Action,
    DeleteFile,
    EditFile,
    McpCall,
    Opaque,
    ReadFile,
    Shell,
    UseSkill,
    WriteFile,
)
from skill_evals_runner.calls.arguments import strings_in
from skill_evals_runner.calls.shell_reading import is_idle, looks_in, only_looks
from skill_evals_runner.calls.standard_form import standardised, without_hooks
from skill_evals_runner.calls.translation import actions_of, plain_name
from skill_evals_runner.events import Event, Gap, SkillLoad, ToolCall
from skill_evals_runner.shell import read_commands
from skill_evals_runner.simulation.model import Mocks

OPAQUE = "The agent reached its tools through code, and the record does not show which it used."
_OTHER_NAMES = {
    "Bash": "bash shell runshellcommand commandexecution execcommand shellcommand localshell",
    "Read": "read readfile readmanyfiles",
    "Write": "write writefile filechange applypatch",
    "Edit": "edit multiedit editfile replace patch filechange applypatch",
    "Delete": "delete filechange applypatch",
    "Grep": "grep grepsearch searchfilecontent",
    "Glob": "glob ls list listdirectory",
    "WebSearch": "websearch googlewebsearch",
    "Task": "task agent",
    "TodoWrite": "todowrite writetodos todolist updateplan",
    "AskUserQuestion": "askuserquestion askuser requestuserinput",
    "Skill": "skill activateskill loadskill",
}
"""By a tool's standard name, the plain names by which a check may mean it."""
_PATH_KEYS = ("file_path", "path")


def is_skill_tool(tool: str) -> bool:
    return plain_name(tool) in _OTHER_NAMES["Skill"].split()


@dataclass(frozen=True)
class WantedCall:
    """A tool as a check names it, and what the input must match."""

    tool: str
    pattern: str | None = None
    """Matched against each text in the input, and against the input as JSON."""
    input_match: str | None = None
    """Matched against the input as compact JSON."""
    argument_match: str | None = None
    """Matched against the command, or else the path."""

    @property
    def expression(self) -> str:
        return self.pattern or self.input_match or self.argument_match or ""


@dataclass(frozen=True)
class Use:
    """One thing that a call did, or may have done."""

    place: int
    """In the transcript, where each action of a call has a place of its own."""
    call: ToolCall
    """In the standard form."""
    own: ToolCall
    """As the agent reported it."""
    is_load: bool = False
    """It does nothing but load a skill."""
    doubt: str | None = None
    """Why another agent might not have made this call to do the same."""


@dataclass(frozen=True)
class Unseen:
    """A stretch of the transcript in which any number of calls may be missing."""

    first: int
    last: int
    reason: str


@dataclass(frozen=True)
class CallRecord:
    """The calls of a run or of one turn, and what its record could not have shown."""

    events: Sequence[Event]
    folder: str | None = None
    """Where the run folder was."""
    mocks: Mocks | None = None
    """Their calls are recorded by the runner, whatever the agent reports."""
    unreported: str | None = None
    """Why there is no report of the agent's calls at all, if there is none."""
    reports_elsewhere: bool = False
    """The agent has reported calls in another run of the iteration."""
    shows_loads: bool = True
    """A load of the skill would be in the record, even if no call is."""

    @cached_property
    def uses(self) -> list[Use]:
        """In order. A skill load is a use of `Skill`, in the place of the call that brought it about."""
        uses: list[Use] = []
        for place, (event, own) in enumerate(self._steps):
            if isinstance(event, ToolCall):
                uses += _uses_of(event, place, own)
            elif isinstance(event, SkillLoad):
                uses.append(_load(event, place, uses))
        return sorted(uses, key=lambda use: use.place)

    @cached_property
    def _steps(self) -> list[tuple[Event, ToolCall]]:
        """The agent's events in the standard form, each with the call that it comes from, if any."""
        steps: list[tuple[Event, ToolCall]] = []
        for event in without_hooks(self.events):
            if isinstance(event, ToolCall):
                own = event.model_copy(update={"actions": actions_of(event)})
                steps += [(call, own) for call in standardised(own)]
            else:
                steps.append((event, ToolCall(name="")))
        return steps

    @cached_property
    def _partial_inputs(self) -> dict[str | None, str]:
        """By a call's id, why some of its input is missing."""
        return {event.call: event.reason for event in self.events if isinstance(event, Gap) and event.of == "input"}

    def matching(self, wanted: WantedCall) -> list[Use]:
        """The uses that a check means. Of a call, there is one for each file that it touches.

        A skill load is no call of `*` or `Read` unless a pattern picks it out: only one arm can make it, so it would
        decide the lift.
        """
        found: dict[tuple[int, str], Use] = {}
        partial = []
        for use in self.uses:
            if not (_is_named(wanted.tool, use) and _is_visible(use, wanted)):
                continue
            if self._fits(use, wanted):
                found.setdefault(_identity(use), use)
            elif use.own.id in self._partial_inputs:
                partial.append(replace(use, doubt=self._partial_inputs[use.own.id]))
        return _without_needless_doubt(list(found.values()), wanted) + partial

    def unseen(self, wanted: WantedCall) -> list[Unseen]:
        """Where calls of this tool may be missing."""
        end = len(self._steps)
        is_mocked = self._is_mocked(wanted.tool)
        is_skill = is_skill_tool(wanted.tool)
        stretches = []
        if self.unreported and not is_mocked and not (is_skill and self.shows_loads):
            stretches.append(Unseen(-1, end, self.unreported))
        for place, (event, _) in enumerate(self._steps):
            if isinstance(event, Gap) and event.of == "calls" and event.onwards:
                stretches.append(Unseen(place, end, event.reason))
            elif isinstance(event, Gap) and event.of == "calls" and not is_mocked:
                stretches.append(Unseen(-1, end, event.reason))
        for use in self.uses:
            if isinstance(use.call.actions[0], Opaque) and not (is_mocked or is_skill):
                stretches.append(Unseen(use.place, use.place, OPAQUE))
        return stretches

    def _is_mocked(self, tool: str) -> bool:
        """Whether the name means only a mocked command, or tools of a mocked server."""
        if not self.mocks:
            return False
        names = list(self.mocks.commands)
        for server, tools in self.mocks.mcp.items():
            names += tools
            if tool.startswith(f"mcp__{server}__"):
                return True
        return plain_name(tool) in map(plain_name, names)

    def _fits(self, use: Use, wanted: WantedCall) -> bool:
        if not wanted.expression:
            return True
        return any(_is_matched(given, wanted) for given in self._inputs(use, wanted.expression))

    def _inputs(self, use: Use, expression: str) -> Iterator[dict[str, Any]]:
        """The forms in which a pattern is tried on a call's input.

        An argument that only some agents have is seen only by a pattern that names it. A path inside the run folder is
        tried as relative and as absolute, and never with the folder's own name.
        """
        action = use.call.actions[0]
        given = use.call.input
        if isinstance(action, Shell):
            given = {key: value for key, value in given.items() if _is_part_of_command(key, value)}
        if any(_names_key(expression, key) for key in use.own.input if key not in given):
            yield use.own.input
        key = next((key for key in _PATH_KEYS if isinstance(given.get(key), str)), None)
        if key is None or isinstance(action, McpCall):
            yield given
            return
        path = given[key].removeprefix(f"{self.folder}/")
        yield given | {key: path}
        if not re.match(r"[/~$]|\w:", path):
            path = path.removeprefix("./")
            yield given | {key: path}
            yield given | {key: f"/./{path}"}


def _identity(use: Use) -> tuple[int, str]:
    """What tells uses apart. One call's hunks for one file are one use, and so are a load and its request."""
    action = use.call.actions[0]
    if isinstance(action, EditFile | WriteFile):
        return id(use.own), action.path
    return use.place, "" if isinstance(action, UseSkill) else action.model_dump_json()


def _is_part_of_command(key: str, value: object) -> bool:
    return key not in ("description", "workdir") and isinstance(value, str | list | dict)


def _names_key(expression: str, key: str) -> bool:
    return f'"{key}"' in expression.replace("\\", "") or ("_" in key and key in expression)


def _is_matched(given: dict[str, Any], wanted: WantedCall) -> bool:
    compact = json.dumps(given, ensure_ascii=False, separators=(",", ":"))
    if wanted.input_match and search(wanted.input_match, compact) is None:
        return False
    if wanted.argument_match:
        argument = next((given[key] for key in ("command", *_PATH_KEYS) if isinstance(given.get(key), str)), None)
        if argument is None or search(wanted.argument_match, argument) is None:
            return False
    text = "\n".join([*strings_in(given), json.dumps(given, ensure_ascii=False)])
    return not wanted.pattern or search(wanted.pattern, text) is not None


def _is_named(tool: str, use: Use) -> bool:
    """Whether a check's name or glob means this use. An MCP tool answers to its name without the server too."""
    wanted = plain_name(tool)
    action = use.call.actions[0]
    if wanted in _OTHER_NAMES.get(use.call.name, "").split():
        return True
    names = [use.call.name]
    if isinstance(action, McpCall):
        names.append(action.tool)
    if not any(wanted in others.split() for others in _OTHER_NAMES.values()):
        names.append(use.own.name)  # Such as NotebookEdit, which means that one tool.
    return any(fnmatchcase(plain_name(name), wanted) for name in names)


def _is_visible(use: Use, wanted: WantedCall) -> bool:
    if is_skill_tool(wanted.tool):
        return True
    return not use.is_load or (bool(wanted.expression) and use.own.loads_skill)


def _without_needless_doubt(found: list[Use], wanted: WantedCall) -> list[Use]:
    """For `*`, a call counts once and for certain, whichever tool another agent would have used."""
    if wanted.tool != "*":
        return found
    kept = []
    places = set()
    for use in found:
        if not (use.doubt and use.place in places):
            kept.append(replace(use, doubt=None))
        places.add(use.place)
    return kept


def _uses_of(call: ToolCall, place: int, own: ToolCall) -> Iterator[Use]:
    [action] = call.actions
    if isinstance(action, Shell):
        yield from _shell_uses(Use(place, call, own), action)
        return
    is_other_file = isinstance(action, ReadFile) and len(own.actions) > 1 and "SKILL.md" not in action.path
    yield Use(place, call, own, is_load=own.loads_skill and not is_other_file)
    if isinstance(action, DeleteFile):
        doubt = f"The agent deleted {action.path} with a tool, where other agents would use the shell."
        yield Use(place, _call_of(Shell(command=f"rm {shlex.quote(action.path)}")), own, doubt=doubt)


def _shell_uses(use: Use, shell: Shell) -> Iterator[Use]:
    """A command, and the reads and searches that it may stand for on an agent that has no tools for those."""
    commands = read_commands(shell.command)
    looks = list(looks_in(shell.command))
    is_passive = all(only_looks(command) or is_idle(command) for command in commands)
    is_load = use.own.loads_skill and is_passive and all("SKILL.md" in look.path for look in looks)
    if not (shell.stands_in_for_reading and looks):
        yield replace(use, is_load=is_load)
        return
    doubt = (
        f"This agent has no tool to read, search or list files, so {quote(shell.command)} may stand for one. "
        'To accept any tool, use "tool": "*" with a pattern.'
    )
    yield replace(use, is_load=is_load, doubt=doubt if is_passive else None)
    for look in looks:
        yield Use(use.place, _call_of(look), use.own, use.own.loads_skill and "SKILL.md" in look.path, doubt)


def _load(load: SkillLoad, place: int, earlier: list[Use]) -> Use:
    """A load as a use of `Skill`. It shares the place of the call that asked for it, so that the two count once."""
    call = _call_of(UseSkill(skill=load.skill))
    claimed = {use.place for use in earlier if not use.own.name}
    asking = [use for use in earlier if use.own.loads_skill and use.place not in claimed]
    by_name = [use for use in asking if load.skill in json.dumps(use.call.input, ensure_ascii=False)]
    if asking and not load.forced:
        place = (by_name or asking)[-1].place
    return Use(place, call, ToolCall(name=""), is_load=True)


def _call_of(action: Action) -> ToolCall:
    [call] = standardised(ToolCall(name="", actions=(action,)))
    return call
