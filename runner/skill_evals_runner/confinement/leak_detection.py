"""Finding, in a run's tool calls, that it read something which spoils the comparison."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from skill_evals_runner.calls.actions import (
    DeleteFile,
    EditFile,
    ListFiles,
    McpCall,
    ReadFile,
    SearchFiles,
    Shell,
    WriteFile,
)
from skill_evals_runner.calls.exchanges import exchanges
from skill_evals_runner.calls.translation import actions_of
from skill_evals_runner.events import Answer, Event, ToolCall
from skill_evals_runner.shell import Word, read_commands, rewritten

_PATH_KEY = re.compile(r"(path|file|filename|dir|directory|folder|cwd)s?$", re.IGNORECASE)
_ANSWER_CHARS = 20_000
_COMMAND_KEYS = {"command", "cmd", "script", "code"}
_WORD_BREAK = re.compile(r"""[\s'"`;&|<>()=,]+""")


def forbidden_read(events: Sequence[Event], hidden: Sequence[str], folder: Path, *, confined: bool) -> str | None:
    """The first path read that is hidden, or is a SKILL.md from outside the run. `folder`'s parent is the run's own.

    A command can read a file and then fail, so failed commands count too, unless they were `confined`.
    """
    places = [Path(os.path.realpath(place)) for place in hidden]
    for call, result in exchanges(events):
        if result and result.denied:
            continue
        failed = result is not None and result.is_error
        for word, in_command in _named_paths(call):
            if failed and (confined or not in_command):
                continue
            path = _locate(word, folder)
            if _is_forbidden(path, places, folder.parent):
                return str(path)
    return None


def _is_forbidden(path: Path, hidden: Sequence[Path], run_home: Path) -> bool:
    """Whether no run may read the path. A hidden place that holds the run's own folder does not hide that."""
    is_own = path.is_relative_to(run_home)
    for place in hidden:
        if path.is_relative_to(place) and is_own == place.is_relative_to(run_home):
            return True
    return not is_own and path.name == "SKILL.md" and os.path.lexists(path)


def _named_paths(call: ToolCall) -> Iterator[tuple[str, bool]]:
    """Each path that a call names, and whether it is in a command.

    Only arguments that say where to look count. Text that a call writes or passes on may mention any path.
    """
    for action in actions_of(call):
        match action:
            case Shell() if action.command:
                start = action.folder
                if start:
                    yield start, False
                for word in _words(action.command):
                    if "/" in word or "\\" in word:
                        yield (word if word.startswith(("~", "$")) else posixpath.join(start, word)), True
            case ReadFile() | WriteFile() | EditFile() | DeleteFile() | SearchFiles() if action.path:
                yield action.path, False
            case ListFiles() if action.path or action.pattern:
                yield from ((path, False) for path in (action.path, action.pattern) if path)
            case McpCall():
                yield from _paths_by_key(action.arguments)
            case _:
                yield from _paths_by_key(call.input)


def _paths_by_key(arguments: Mapping[str, object]) -> Iterator[tuple[str, bool]]:
    """The paths that a tool outside the vocabulary names, as far as the names of its arguments tell."""
    for key, value in arguments.items():
        items = value if isinstance(value, list) else [value]
        for text in items:
            if not isinstance(text, str):
                continue
            if key in _COMMAND_KEYS:
                yield from ((word, True) for word in _words(text) if "/" in word or "\\" in word)
            elif _PATH_KEY.search(key):
                yield text, False


def paths_named(events: Sequence[Event], folder: Path) -> set[Path]:
    """Every path that a tool call or an answer names."""
    words: set[str] = set()
    for event in events:
        if isinstance(event, ToolCall):
            words.update(word for word, _ in _named_paths(event))
        elif isinstance(event, Answer):
            ending = event.text[-_ANSWER_CHARS:]
            words.update(word.strip(".*:") for word in _WORD_BREAK.split(ending) if "/" in word)
    return {_locate(word, folder) for word in words}


def _words(text: str) -> set[str]:
    """The words of a command and the words inside those, except what it only prints or writes to a file."""
    whole: set[str] = set()  # For paths with spaces.
    printed: list[Word] = []
    for command in read_commands(text, inline_scripts=True):
        program = posixpath.basename(command.program)
        if program in ("echo", "printf"):
            printed += [word for word in command.arguments if not word.runs_commands]
        else:
            whole.update(word.text for word in command.words)
        for redirection in command.redirections:
            whole.add(redirection.target.text)
            if redirection.document and program in ("cat", "tee"):
                printed.append(redirection.document)
    rest = rewritten(text, [(word, " ") for word in printed])
    return whole.union(_WORD_BREAK.split(rest))


def _locate(word: str, folder: Path) -> Path:
    word = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: str(Path.home()), word.replace("\0", ""))
    return Path(os.path.realpath(folder / word[:4096].encode("utf-8", "replace").decode()))
