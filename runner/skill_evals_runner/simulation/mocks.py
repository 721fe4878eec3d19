"""Mocked commands and MCP tools. The rules stay in the runner, so that no agent can read them."""

import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from skill_evals_runner.events import Event, ToolCall, ToolResult
from skill_evals_runner.simulation.loopback import LAUNCHER, Loopback
from skill_evals_runner.simulation.mcp import Server, launched
from skill_evals_runner.simulation.model import Mocks, MockTool, Rule, first_match

_ID = "mock-"
_SHELL_FILE = ".path"
_LONGEST_CALL = 16 * 2**20
_HOUSEKEEPING = re.compile(r"-c (core\.askPass|safe\.bareRepository)=")
"""Agents ask git about their folder unbidden: Claude Code and Codex in this way, and the others as they start."""
_TEMPLATE = re.compile(r"\{\{\s*(?:input\.([\w.-]+)|file:((?:[^{}]|\{input\.[\w.-]+\})+?))\s*\}\}")


def stubs_folder(scratch: Path) -> Path:
    return scratch / "mocks"


class MockHost:
    """Answers one run's calls, and records each as a tool call."""

    def __init__(
        self, mocks: Mocks, scratch: Path, emit: Callable[[Event], None], awaits_model: Callable[[], bool]
    ) -> None:
        self._mocks = mocks
        self._stubs = stubs_folder(scratch)
        self._emit = emit
        self._awaits_model = awaits_model
        self._numbers = count(1)
        self.unmatched: list[str] = []
        """For each call that no rule matched, one that would."""

    async def start(self, loopback: Loopback) -> dict[str, Server]:
        """Writes the commands' stubs, and returns the MCP servers."""
        if self._mocks.commands:
            address = await loopback.listen(self._serve_command)
            self._stubs.mkdir()
            (self._stubs / _SHELL_FILE).write_text(f'PATH={shlex.quote(str(self._stubs))}:"$PATH"\n', encoding="utf-8")
            for name in self._mocks.commands:
                _write_stub(self._stubs / name, [*LAUNCHER, "call", *address, name])
        if not self._mocks.mcp:
            return {}
        # The SDK takes a second or two to import, which must hold up neither this run's clock nor other runs.
        sdk = await anyio.to_thread.run_sync(importlib.import_module, "skill_evals_runner.simulation.mock_server")
        servers = {}
        for name, tools in self._mocks.mcp.items():
            address = await loopback.listen(partial(sdk.serve, name, tools, partial(self._call_tool, name)))
            servers[name] = launched(["connect", *address])
        return servers

    def put_first(self, variables: dict[str, str]) -> dict[str, str]:
        """The variables with the stubs first on PATH. A login shell sets PATH anew, and reads BASH_ENV after that."""
        if not self._mocks.commands:
            return variables
        path = f"{self._stubs}{os.pathsep}{variables['PATH']}"
        return {"BASH_ENV": str(self._stubs / _SHELL_FILE)} | variables | {"PATH": path}

    def stand_ins(self, path: str) -> dict[Path, Path]:
        """The real programs with their stubs, so that in a sandbox not even a full path reaches them."""
        needed = {Path(program).resolve() for program in (sys.executable, "/bin/sh")}
        stubs = {}
        for name, folder in product(self._mocks.commands, path.split(os.pathsep)):
            if program := shutil.which(name, path=folder):
                real = Path(program).resolve()
                # A program of another name, such as busybox, serves other commands too.
                if real.stem == name and real not in needed:
                    stubs[real] = self._stubs / name
        return stubs

    async def _serve_command(self, incoming: BufferedByteReceiveStream, outgoing: SocketStream) -> None:
        try:
            name, words, given = json.loads(await incoming.receive_until(b"\n", _LONGEST_CALL))
            rules = self._mocks.commands[name]
            arguments = " ".join(words)
        except (ValueError, KeyError, TypeError):
            return None
        if name == "git" and (_HOUSEKEEPING.match(arguments) or await self._precedes_model()):
            return await outgoing.send(json.dumps(["", "fatal: not a git repository", 128]).encode())
        rule = first_match(rules, arguments) or self._unmatched_command(name, arguments)
        output = _as_lines(rule.output)
        errors = _as_lines(rule.stderr)
        call = {"arguments": arguments}
        if given:
            call["stdin"] = given
        self._record(name, call, output + errors, rule)
        return await outgoing.send(json.dumps([output, errors, rule.exit]).encode())

    def _unmatched_command(self, name: str, arguments: str) -> Rule:
        """Note a rule that would match the call, and return one that fails it."""
        start = re.match(r"(?:[a-z][a-z-]*(?: |$)){1,2}|\S*", arguments)
        first_words = start[0].strip() if start else ""
        suggestion = {"when": "^" + re.sub(r"([^\w /-])", r"\\\1", first_words), "output": ""}
        self.unmatched.append(f"{json.dumps(name)}: [{json.dumps(suggestion, ensure_ascii=False)}]")
        return Rule(stderr=f"{name}: no mock answers these arguments: {arguments}", exit=1)

    async def _precedes_model(self) -> bool:
        """Whether a call comes before the model has done anything in this turn, and so is the agent's own."""
        if self._awaits_model():
            await anyio.sleep(0.1)  # Some adapters learn of a model's turn from a log that they poll.
        return self._awaits_model()

    def _call_tool(self, server: str, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        tool = self._mocks.mcp[server].get(name, MockTool(rules=()))
        values = [value for value in arguments.values() if isinstance(value, str)]
        written = json.dumps(arguments, ensure_ascii=False)
        rule = first_match(tool.rules, "\n".join([*values, written]), by_line=True)
        if not rule:
            self.unmatched.append(f'{json.dumps(name)}: [{{"output": ""}}] for {server}, which got {written[:200]}')
            rule = Rule(output=f"No mock of {name} answers these arguments.", exit=1)
        output = _TEMPLATE.sub(partial(_filled, arguments, tool.files), rule.output)
        self._record(f"mcp__{server}__{name}", arguments, output, rule)
        return output, rule.exit != 0

    def _record(self, name: str, arguments: dict[str, Any], output: str, rule: Rule) -> None:
        id = f"{_ID}{next(self._numbers)}"
        self._emit(ToolCall(id=id, name=name, input=arguments))
        self._emit(ToolResult(id=id, output=output, is_error=rule.exit != 0))


def without_repeats(events: Sequence[Event]) -> list[Event]:
    """The events without the agent's own reports of mocked MCP calls, which most give under names of their own."""
    calls = [event for event in events if isinstance(event, ToolCall)]
    repeats = _repeated_ids(calls)
    return [event for event in events if not (isinstance(event, ToolCall | ToolResult) and event.id in repeats)]


def _repeated_ids(calls: list[ToolCall]) -> set[str]:
    """For each MCP call that we recorded, the id of the agent's first report of the same."""
    recorded = [call for call in calls if call.id.startswith(_ID) and call.name.startswith("mcp__")]
    reported = [call for call in calls if call.id and not call.id.startswith(_ID)]
    repeats = set()
    for ours in recorded:
        for theirs in reported:
            if theirs.input == ours.input and _letters(ours.name).endswith(_letters(theirs.name)):
                repeats.add(theirs.id)
                reported.remove(theirs)
                break
    return repeats


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def _as_lines(text: str) -> str:
    """The text with a final line end, unless it is empty."""
    return f"{text}\n" if text and not text.endswith("\n") else text


def _filled(arguments: dict[str, Any], files: dict[str, str], template: re.Match[str]) -> str:
    """What `{{input.PATH}}` or `{{file:NAME}}` stands for in a call with these arguments."""
    input_path, file_name = template.groups()
    if input_path:
        return _field(arguments, input_path)
    file_name = re.sub(r"\{input\.([\w.-]+)\}", lambda inner: _field(arguments, inner[1]), file_name)
    return files.get(file_name, "")


def _field(arguments: dict[str, Any], path: str) -> str:
    """The value at a dotted path, as text. Empty if there is none."""
    value: Any = arguments
    for key in path.split("."):
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return ""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _write_stub(path: Path, argv: list[str]) -> None:
    path.write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n', encoding="utf-8", newline="\n")
    path.chmod(0o755)
    if sys.platform == "win32":
        path.with_name(f"{path.name}.cmd").write_text(f"@{subprocess.list2cmdline(argv)} %*\n", encoding="utf-8")
