"""Which shell commands only look at files, and so do what some agents have tools of their own for."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from skill_evals_runner.calls.actions import ListFiles, ReadFile, SearchFiles
from skill_evals_runner.shell import SimpleCommand, read_commands

_READERS = {"cat", "sed", "head", "tail", "nl", "less", "more", "bat", "awk", "Get-Content", "type"}
_SEARCHERS = {"rg", "grep", "egrep", "Select-String"}
_LISTERS = {"ls", "find", "fd", "tree", "dir", "Get-ChildItem"}
_FILTERS = {"sort", "uniq", "cut", "tr", "wc", "stat", "file"}
_IDLE = {"", "cd", "pushd", "popd", "pwd", "echo", "printf", "true", "test", "[", "[[", "for", "done", "fi", "}"}
_TAKES_A_VALUE = re.compile(r"-[ABCgmt]|--(glob|type|include|exclude|max-count)")
_CHANGES_FILES = {"sed": r"-[a-zA-Z]*i.*|--in-place.*", "find": r"-(delete|exec|execdir|ok)"}


def is_idle(command: SimpleCommand) -> bool:
    """Whether a command neither reads nor changes anything, as `cd` and `echo` do."""
    return _program(command) in _IDLE and not _writes(command)


def only_looks(command: SimpleCommand) -> bool:
    """Whether a command does no more than show files or their names, or filter what another shows."""
    return _program(command) in _READERS | _SEARCHERS | _LISTERS | _FILTERS and not _writes(command)


def looks_in(text: str) -> Iterator[ReadFile | SearchFiles | ListFiles]:
    """What the commands of a text read, search and list. One that only filters a pipe does none of these."""
    is_piped = False
    for command in read_commands(text, inline_scripts=True):
        if only_looks(command):
            yield from _looks_of(command, is_piped)
        is_piped = command.followed_by == "|"


def _looks_of(command: SimpleCommand, is_piped: bool) -> Iterator[ReadFile | SearchFiles | ListFiles]:
    program = _program(command)
    words = [word.text for word in command.arguments]
    operands = _operands(words, program)
    globs = [value for option, value in pairwise(words) if option in ("-g", "--glob", "-name", "-iname", "-path")]
    glob = globs[0] if globs else ""
    if program in _LISTERS or "--files" in words:
        path = operands[0] if operands else ""
        yield ListFiles(path=path, pattern=glob or path or "*")
    elif program in _SEARCHERS and operands and (len(operands) > 1 or not is_piped):
        yield SearchFiles(pattern=operands[0], path=" ".join(operands[1:]), glob=glob)
    elif program in _READERS:
        if program in ("sed", "awk"):
            del operands[:1]
        operands += [redirection.target.text for redirection in command.redirections if redirection.reads_file]
        yield from (ReadFile(path=path) for path in operands if not path.lstrip("+").isdecimal())


def _operands(words: list[str], program: str) -> list[str]:
    operands = []
    for before, word in pairwise(["", *words]):
        is_value = program in _SEARCHERS and _TAKES_A_VALUE.fullmatch(before)
        if not (word.startswith("-") or is_value):
            operands.append(word)
    return operands


def _program(command: SimpleCommand) -> str:
    return posixpath.basename(command.program)


def _writes(command: SimpleCommand) -> bool:
    if any(each.writes_file and each.target.text != "/dev/null" for each in command.redirections):
        return True
    option = _CHANGES_FILES.get(_program(command))
    return option is not None and any(re.fullmatch(option, word.text) for word in command.arguments)
