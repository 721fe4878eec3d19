"""The actions of a call that comes with only a name and an input.

Claude Code's tools and the `api` agent's are translated here. So are the calls of `cmd:` agents, plug-ins and stored
runs, which may use any agent's names and keys.
"""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from skill_evals_runner.calls.actions import (
    Action,
    AskUser,
    Delegate,
    DeleteFile,
    EditFile,
    ListFiles,
    McpCall,
    MockedCommand,
    Opaque,
    OtherAction,
    ReadFile,
    SearchFiles,
    Shell,
    UpdatePlan,
    UseSkill,
    WebFetch,
    WebSearch,
    WriteFile,
)
from skill_evals_runner.calls.patches import patch_actions
from skill_evals_runner.events import ToolCall

Input = Mapping[str, Any]

_PATH = ("file_path", "filePath", "path", "absolute_path", "notebook_path", "filename", "file")
_FOLDER = ("path", "dir_path", "directory", "dir", "folder")


def actions_of(call: ToolCall) -> tuple[Action, ...]:
    """What a call does: its adapter's account, or else what its name and input say. There is at least one action."""
    return call.actions or tuple(_translated(call)) or (OtherAction(),)


def is_recorded_by_mock(call: ToolCall) -> bool:
    """Whether the runner recorded this call as a mock answered it, whatever the agent reported."""
    return call.id.startswith("mock-")


def plain_name(name: str) -> str:
    """A tool's name without the case and the separators in which agents differ."""
    return re.sub(r"[-_. ]", "", name.lower())


def _translated(call: ToolCall) -> Sequence[Action]:
    if call.name.startswith("mcp__") and call.name.count("__") > 1:
        _, server, tool = call.name.split("__", 2)
        return [McpCall(server=server, tool=tool, arguments=call.input)]
    if is_recorded_by_mock(call) and "arguments" in call.input:
        given = call.input
        return [MockedCommand(program=call.name, arguments=_text(given, "arguments"), stdin=_text(given, "stdin"))]
    for names, translate in _TRANSLATORS.items():
        if plain_name(call.name) in names.split():
            return translate(call.input)
    return []


def _text(given: Input, *keys: str) -> str:
    """The first of these arguments that is text."""
    for key in keys:
        if isinstance(given.get(key), str):
            return str(given[key])
    return ""


def _items(given: Input, *keys: str) -> list[Any]:
    """The first of these arguments that is a list."""
    for key in keys:
        if isinstance(given.get(key), list):
            return list(given[key])
    return []


def _labels(items: Sequence[Any], *keys: str) -> tuple[str, ...]:
    """The text of each item, which is either a string or an object with one of these keys."""
    return tuple(_text(item, *keys) if isinstance(item, dict) else str(item) for item in items)


def _shell(given: Input, stands_in: bool = False) -> Sequence[Action]:
    words = [str(word) for word in _items(given, "command", "cmd")]
    command = _text(given, "command", "cmd", "script", "code") or shlex.join(words)
    if len(words) == 3 and re.fullmatch(r"-l?c", words[1]):
        command = words[2]
    folder = _text(given, "workdir", "cwd", "dir_path", "directory")
    description = _text(given, "description")
    return [Shell(command=command, folder=folder, description=description, stands_in_for_reading=stands_in)]


def _typed(given: Input) -> Sequence[Action]:
    """Text that is typed into a running shell. With none, the call only waits for output."""
    typed = _text(given, "chars")
    return [Shell(command=typed)] if typed.strip() else []


def _read(given: Input) -> Sequence[Action]:
    paths = _labels(_items(given, "paths", "include")) or [_text(given, *_PATH)]
    return [ReadFile(path=path) for path in paths]


def _write(given: Input) -> Sequence[Action]:
    return [WriteFile(path=_text(given, *_PATH), content=_text(given, "content", "file_text", "text"))]


def _edit(given: Input) -> Sequence[Action]:
    changes = [change for change in _items(given, "edits") if isinstance(change, dict)]
    edits = []
    for change in changes or [dict(given)]:
        old = _text(change, "old_string", "oldString", "old_str", "old")
        new = _text(change, "new_string", "newString", "new_str", "new", "new_source")
        edits.append(EditFile(path=_text(given, *_PATH), old=old, new=new))
    return edits


def _patch(given: Input) -> Sequence[Action]:
    """A patch, or else a list of the files that it changed."""
    actions = patch_actions(_text(given, "input", "patch", "patchText"))
    kinds: dict[str, type[WriteFile | DeleteFile]] = {"add": WriteFile, "delete": DeleteFile}
    for change in _items(given, "changes"):
        if isinstance(change, dict):
            actions.append(kinds.get(_text(change, "kind"), EditFile)(path=_text(change, "path")))
    return actions or [*_write(given), *_edit(given)]


def _search(given: Input) -> Sequence[Action]:
    glob = _text(given, "glob", "include", "include_pattern")
    return [SearchFiles(pattern=_text(given, "pattern", "query"), path=_text(given, *_FOLDER), glob=glob)]


def _list(given: Input) -> Sequence[Action]:
    return [ListFiles(path=_text(given, *_FOLDER), pattern=_text(given, "pattern"))]


def _fetch(given: Input) -> Sequence[Action]:
    prompt = _text(given, "prompt")
    urls = [_text(given, "url")] if "url" in given else re.findall(r"https?://\S+", prompt)
    return [WebFetch(url=url, prompt=prompt) for url in urls or [""]]


def _web_search(given: Input) -> Sequence[Action]:
    return [WebSearch(query=_text(given, "query"))]


def _skill(given: Input) -> Sequence[Action]:
    return [UseSkill(skill=_text(given, "skill", "name", "command"), arguments=_text(given, "args"))]


def _delegate(given: Input) -> Sequence[Action]:
    prompt = _text(given, "prompt", "message")
    agent = _text(given, "subagent_type", "agent_type")
    return [Delegate(prompt=prompt, agent=agent, description=_text(given, "description"))]


def _ask(given: Input) -> Sequence[Action]:
    questions = _items(given, "questions") or [dict(given)]
    options: list[str] = []
    for question in questions:
        if isinstance(question, dict):
            options += _labels(_items(question, "options", "choices"), "label")
    return [AskUser(questions=_labels(questions, "question"), options=tuple(options))]


def _plan(given: Input) -> Sequence[Action]:
    steps = _items(given, "todos", "plan", "items") or [dict(given)]
    return [UpdatePlan(steps=_labels(steps, "content", "step", "subject", "description", "text"))]


def _code(given: Input) -> Sequence[Action]:
    """Codex's `exec`, whose code can reach every tool. Another program's tool of that name runs a command."""
    if "code" in given:
        return [Opaque(code=_text(given, "code"))]
    return _shell(given) if given.keys() & {"command", "cmd"} else []


_TRANSLATORS: dict[str, Callable[[Input], Sequence[Action]]] = {
    "bash powershell shell runshellcommand commandexecution": _shell,
    "execcommand shellcommand localshell": partial(_shell, stands_in=True),
    "writestdin": _typed,
    "read readfile readmanyfiles viewimage": _read,
    "write writefile": _write,
    "edit multiedit editfile replace notebookedit": _edit,
    "applypatch patch filechange": _patch,
    "grep grepsearch searchfilecontent": _search,
    "glob ls list listdirectory": _list,
    "webfetch": _fetch,
    "websearch googlewebsearch": _web_search,
    "skill activateskill loadskill": _skill,
    "task agent spawnagent": _delegate,
    "askuserquestion askuser question requestuserinput": _ask,
    "todowrite writetodos todolist updateplan taskcreate taskupdate": _plan,
    "exec": _code,
}
"""By the plain names under which agents have the tool."""
