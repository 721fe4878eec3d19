"""The actions of a call that comes with only a name and an input.

The tools that agents have in common are translated here, so an adapter accounts only for those that are its own. The
calls of `cmd:` agents, plug-ins and stored runs may use any agent's names and keys.
"""

import re
import shlex
from collections.abc import Callable, Sequence
from functools import partial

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
from skill_evals_runner.calls.arguments import Input, labels_of, list_in, objects_in, text_in
from skill_evals_runner.calls.patches import patch_actions
from skill_evals_runner.events import ToolCall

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


def translated_as(name: str, given: Input) -> list[Action]:
    """What a call of a common tool does, under any agent's name for that tool. Empty for any other name."""
    for names, translate in _TRANSLATORS.items():
        if plain_name(name) in names.split():
            return list(translate(given))
    return []


def _translated(call: ToolCall) -> Sequence[Action]:
    if call.name.startswith("mcp__") and call.name.count("__") > 1:
        _, server, tool = call.name.split("__", 2)
        return [McpCall(server=server, tool=tool, arguments=call.input)]
    if is_recorded_by_mock(call) and "arguments" in call.input:
        given = call.input
        return [MockedCommand(program=call.name, arguments=text_in(given, "arguments"), stdin=text_in(given, "stdin"))]
    return translated_as(call.name, call.input)


def _shell(given: Input, stands_in: bool = False) -> Sequence[Action]:
    words = [str(word) for word in list_in(given, "command", "cmd")]
    command = text_in(given, "command", "cmd", "script", "code") or shlex.join(words)
    if len(words) == 3 and re.fullmatch(r"-l?c", words[1]):
        command = words[2]
    folder = text_in(given, "workdir", "cwd", "dir_path", "directory")
    description = text_in(given, "description")
    return [Shell(command=command, folder=folder, description=description, stands_in_for_reading=stands_in)]


def _typed(given: Input) -> Sequence[Action]:
    """Text that is typed into a running shell. With none, the call only waits for output."""
    typed = text_in(given, "chars")
    return [Shell(command=typed)] if typed.strip() else []


def _read(given: Input) -> Sequence[Action]:
    paths = labels_of(list_in(given, "paths", "include")) or [text_in(given, *_PATH)]
    return [ReadFile(path=path) for path in paths]


def _write(given: Input) -> Sequence[Action]:
    return [WriteFile(path=text_in(given, *_PATH), content=text_in(given, "content", "file_text", "text"))]


def _edit(given: Input) -> Sequence[Action]:
    edits = []
    for change in objects_in(given, "edits") or [dict(given)]:
        old = text_in(change, "old_string", "oldString", "old_str", "old")
        new = text_in(change, "new_string", "newString", "new_str", "new", "new_source")
        edits.append(EditFile(path=text_in(given, *_PATH), old=old, new=new))
    return edits


def _patch(given: Input) -> Sequence[Action]:
    """A patch, or else a list of the files that it changed."""
    actions = patch_actions(text_in(given, "input", "patch", "patchText"))
    kinds: dict[str, type[WriteFile | DeleteFile]] = {"add": WriteFile, "delete": DeleteFile}
    for change in objects_in(given, "changes"):
        actions.append(kinds.get(text_in(change, "kind"), EditFile)(path=text_in(change, "path")))
    return actions or [*_write(given), *_edit(given)]


def _search(given: Input) -> Sequence[Action]:
    glob = text_in(given, "glob", "include", "include_pattern")
    return [SearchFiles(pattern=text_in(given, "pattern", "query"), path=text_in(given, *_FOLDER), glob=glob)]


def _list(given: Input) -> Sequence[Action]:
    return [ListFiles(path=text_in(given, *_FOLDER), pattern=text_in(given, "pattern"))]


def _fetch(given: Input) -> Sequence[Action]:
    prompt = text_in(given, "prompt")
    urls = [text_in(given, "url")] if "url" in given else re.findall(r"https?://\S+", prompt)
    return [WebFetch(url=url, prompt=prompt) for url in urls or [""]]


def _web_search(given: Input) -> Sequence[Action]:
    return [WebSearch(query=text_in(given, "query"))]


def _skill(given: Input) -> Sequence[Action]:
    return [UseSkill(skill=text_in(given, "skill", "name", "command"), arguments=text_in(given, "args"))]


def _delegate(given: Input) -> Sequence[Action]:
    prompt = text_in(given, "prompt", "message")
    agent = text_in(given, "subagent_type", "agent_type")
    return [Delegate(prompt=prompt, agent=agent, description=text_in(given, "description"))]


def _ask(given: Input) -> Sequence[Action]:
    questions = list_in(given, "questions") or [dict(given)]
    options: list[str] = []
    for question in questions:
        if isinstance(question, dict):
            options += labels_of(list_in(question, "options", "choices"), "label")
    return [AskUser(questions=labels_of(questions, "question"), options=tuple(options))]


def _plan(given: Input) -> Sequence[Action]:
    steps = list_in(given, "todos", "plan", "items") or [dict(given)]
    return [UpdatePlan(steps=labels_of(steps, "content", "step", "subject", "description", "text"))]


def _code(given: Input) -> Sequence[Action]:
    """Codex's `exec`, whose code can reach every tool. Another program's tool of that name runs a command."""
    if "code" in given:
        return [Opaque(code=text_in(given, "code"))]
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
