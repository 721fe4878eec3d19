"""Keeps the paths that we hand to a suite's shell command whole, in a project whose path has a space."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from skill_evals_runner.job import RUN_DIR
from skill_evals_runner.shell import read_commands

_OUR_PATH = re.compile(rf"\$(SKILL_LIFT_\w+)|\$\{{(SKILL_LIFT_\w+)\}}|{RUN_DIR}")
_CLOSED = re.compile(r"""(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*""", re.DOTALL)
"""The start of a word, after which no quote is open and nothing is escaped."""


def with_whole_paths(command: str, variables: Mapping[str, str], folder: Path | None = None) -> str:
    """The command with quotes around each of our paths that the shell would split. `folder` is the run's.

    A suite that its author ran without quotes then works for a colleague whose folder is `My Projects`.
    """
    words = [word for part in read_commands(command) for word in part.all_words]

    def replacement(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not (name or folder):
            return match[0]
        text = match[0] if name else str(folder)
        value = variables.get(name, "") if name else text
        starts = [word.start for word in words if word.start <= match.start() < word.end]
        is_bare = bool(starts) and _CLOSED.fullmatch(command, max(starts), match.start())
        return f'"{text}"' if is_bare and value and shlex.quote(value) != value else text

    return _OUR_PATH.sub(replacement, command)
