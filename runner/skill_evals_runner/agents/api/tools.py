"""The loop's four tools, named as in Claude Code so that a suite's `allowed_tools` and checks carry over."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any

SKILLS = ".agents/skills"
MAX_OUTPUT = 30_000
"""Bytes of a file or of a command's output that the model is shown."""

_RULE = re.compile(r"(\w+)(?:\((.*)\))?", re.DOTALL)
_SEPARATOR = re.compile(r"[;|\n]+|(?<!>)&+")
_SUBSTITUTION = re.compile(r"`|[$<>]\(")


def _tool(name: str, description: str, *parameters: str) -> dict[str, Any]:
    properties = {parameter: {"type": "string"} for parameter in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"name": name, "description": description, "input_schema": schema}


TOOLS = [
    _tool("Skill", "Load a skill's instructions, by its name.", "skill"),
    _tool("Read", "Read a text file under the current directory.", "file_path"),
    _tool("Write", "Create or replace a text file under the current directory.", "file_path", "content"),
    _tool("Bash", "Run a shell command. Each one starts in the current directory.", "command"),
]
_PARAMETERS = {tool["name"]: tool["input_schema"]["required"] for tool in TOOLS}


class Denied(PermissionError):
    """The run's permissions refuse the call."""


class Toolbox:
    """Runs one conversation's tool calls. One that fails raises `OSError` or `ValueError`, with words for the model."""

    def __init__(self, skills: Sequence[dict[str, str]], allowed: Sequence[str]) -> None:
        self._bodies = {skill["name"]: skill["body"] for skill in skills}
        rules = (_RULE.fullmatch(text.strip()) for text in allowed)
        self._rules = [(rule[1], rule[2] or "*") for rule in rules if rule]
        self._folder = Path.cwd().resolve()

    def use(self, tool: str, arguments: dict[str, Any]) -> str:
        if tool not in _PARAMETERS:
            raise ValueError(f"There is no tool named {tool}.")
        values = [arguments.get(name) for name in _PARAMETERS[tool]]
        if not all(isinstance(value, str) for value in values):
            raise ValueError(f"{tool} takes these strings: {', '.join(_PARAMETERS[tool])}.")
        output: str = getattr(self, f"_{tool.lower()}")(*values)
        return output

    def _skill(self, skill: str) -> str:
        name = skill.removeprefix("/")
        if name not in self._bodies:
            raise ValueError(f"There is no skill named {name}.")
        # The path is relative so that repeated runs send the model the same words.
        return f"Base directory for this skill: {SKILLS}/{name}\n\n{self._bodies[name].strip()}"

    def _read(self, file_path: str) -> str:
        path = self._inside(file_path)
        # A skill's own reference files are part of loading it.
        if not path.is_relative_to(SKILLS):
            self._permit(["Read"], path.as_posix())
        with path.open("rb") as file:
            return _shown(file)

    def _write(self, file_path: str, content: str) -> str:
        path = self._inside(file_path)
        if path.is_relative_to(SKILLS):
            raise Denied("Skills are read-only.")
        self._permit(["Write", "Edit"], path.as_posix())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
        return f"Wrote {path.as_posix()}."

    def _bash(self, command: str) -> str:
        for part in _SEPARATOR.split(command):
            if part.strip():
                # What a substitution runs cannot be matched, so only a rule for every command allows one.
                self._permit(["Bash"], "" if _SUBSTITUTION.search(part) else part.strip())
        bash = shutil.which("bash")
        # A file, because a background process would hold a pipe open. The run's deadline ends a command that hangs.
        with tempfile.TemporaryFile() as file:
            argv = [bash, "-c", command] if bash else command
            code = subprocess.call(argv, shell=not bash, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
            output = _shown(file)
        if code:
            raise ChildProcessError(f"Exit code {code}\n{output}")
        return output

    def _inside(self, file_path: str) -> Path:
        path = Path(os.path.realpath(file_path))
        if not path.is_relative_to(self._folder):
            raise Denied(f"{file_path} is outside the working directory.")
        return path.relative_to(self._folder)

    def _permit(self, tools: list[str], target: str) -> None:
        """Raise `Denied` unless a rule for one of these tools covers the path or command."""
        for tool, pattern in self._rules:
            glob = re.sub(r":\*$", " *", pattern) if tool == "Bash" else pattern.removeprefix("./")
            if tool in tools and (fnmatchcase(target, glob) or target == glob.removesuffix(" *")):
                return
        raise Denied(f"This use of {tools[0]} is not allowed in this run.")


def _shown(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    text = file.read(MAX_OUTPUT).decode(errors="replace")
    return text if size <= MAX_OUTPUT else f"{text}\n[{size - MAX_OUTPUT} more bytes are not shown]"
