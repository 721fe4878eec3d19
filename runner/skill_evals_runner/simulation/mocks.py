"""Mocked commands and MCP tools. The rules stay in the runner, so that no agent can read them."""

import importlib
import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import ValidationError

from skill_evals_runner.calls.actions import Action, McpCall, MockedCommand
from skill_evals_runner.data import Data
from skill_evals_runner.events import MOCK_ID_PREFIX, Caller, Event, Gap, ToolCall, ToolResult
from skill_evals_runner.processes.launcher import TOOL_MARK
from skill_evals_runner.simulation.loopback import LONGEST_MESSAGE, Loopback
from skill_evals_runner.simulation.mcp import Server, launched
from skill_evals_runner.simulation.mock_record import MockCall
from skill_evals_runner.simulation.model import Mocks, MockTool, Rule, first_match
from skill_evals_runner.simulation.piped_input import InputCollector, PipedInput
from skill_evals_runner.simulation.stubs import Stubs

_HOUSEKEEPING = re.compile(r"-c (core\.askPass|safe\.bareRepository)=")
"""Agents ask git about their folder unbidden: Claude Code and Codex in this way, and the others as they start."""
_TEMPLATE = re.compile(r"\{\{\s*(?:input\.([\w.-]+)|file:((?:[^{}]|\{input\.[\w.-]+\})+?))\s*\}\}")


class _StubRequest(Data):
    """What the stub of a command tells the runner."""

    name: str
    words: tuple[str, ...]
    variables: frozenset[str]
    """The names of those that it was started with."""
    asks_for_input: bool
    input_key: str | None = None
    """The key under which it has tried to hand over its standard input."""
    input: str = ""
    """What it has read itself, where it could not."""


class MockHost:
    """Answers one run's calls, and records each as a tool call.

    `awaits_model` tells whether the model has done nothing yet in this turn. `hook_variable` is one that the agent's
    program sets for its hooks.
    """

    def __init__(
        self,
        mocks: Mocks,
        scratch: Path,
        emit: Callable[[Sequence[Event]], None] = lambda events: None,
        awaits_model: Callable[[], bool] = lambda: False,
        hook_variable: str | None = None,
    ) -> None:
        self._mocks = mocks
        self._emit = emit
        self._awaits_model = awaits_model
        self._hook_variable = hook_variable
        self.stubs = Stubs(list(mocks.commands), scratch)
        self.inputs = InputCollector()
        self.calls: dict[str, MockCall] = {}
        """Those that it has answered, by their ids."""
        self.unmatched: list[str] = []
        """For each call that no rule matched, one that would."""
        self.unanswered: dict[tuple[str, ...], str] = {}
        """The same for commands alone, by the name and the first argument."""

    async def start(self, loopback: Loopback) -> dict[str, Server]:
        """Writes the commands' stubs, and returns the MCP servers."""
        if self._mocks.commands:
            self.stubs.write(await loopback.listen(self._serve_command))
            await loopback.tasks.start(self.inputs.serve, self.stubs.folder)
        if not self._mocks.mcp:
            return {}
        # The SDK takes a second or two to import, which must hold up neither this run's clock nor other runs.
        sdk = await anyio.to_thread.run_sync(importlib.import_module, "skill_evals_runner.simulation.mock_server")
        servers = {}
        for name, tools in self._mocks.mcp.items():
            serve = partial(sdk.serve, name, tools, partial(self._call_tool, name), self._drop_call)
            servers[name] = launched(["connect", *await loopback.listen(serve)])
        return servers

    async def _serve_command(self, incoming: BufferedByteReceiveStream, outgoing: SocketStream) -> None:
        try:
            request = _StubRequest.model_validate_json(await incoming.receive_until(b"\n", LONGEST_MESSAGE))
        except anyio.DelimiterNotFound:
            self._drop_call()
            return
        except ValidationError:
            return
        if request.name in self._mocks.commands:
            rule = await self._call_command(request)
            await outgoing.send(json.dumps([_as_lines(rule.output), _as_lines(rule.stderr), rule.exit]).encode())

    async def _call_command(self, request: _StubRequest) -> Rule:
        """Record a call, and return the rule that answers it."""
        name = request.name
        arguments = " ".join(request.words)
        given = PipedInput(request.asks_for_input, request.input.encode())
        if request.input_key:
            self.inputs.take(request.input_key, given)
        caller = await self._caller_of(request)
        from_tool = TOOL_MARK in request.variables
        if name == "git" and not from_tool and (caller == "program" or _HOUSEKEEPING.match(arguments)):
            return Rule(stderr="fatal: not a git repository", exit=128)
        rule = first_match(self._mocks.commands[name], arguments) or self._unmatched_command(name, arguments)
        call = self._new_call(name, {"arguments": arguments}, MockedCommand(program=name, arguments=arguments))
        self.calls[call.id] = MockCall(given, from_tool)
        output = _as_lines(rule.output) + _as_lines(rule.stderr)
        result = ToolResult(id=call.id, output=output, is_error=rule.exit != 0)
        self._emit([call.model_copy(update={"by": caller}), result])
        return rule

    async def _caller_of(self, request: _StubRequest) -> Caller:
        """Who made a call, as far as that is known at once. `mock_record` looks again with the whole transcript."""
        if self._hook_variable in request.variables and TOOL_MARK not in request.variables:
            return "hook"
        if self._awaits_model():
            await anyio.sleep(0.1)  # Some adapters learn of a model's turn from a log that they poll.
        return "program" if self._awaits_model() else "agent"

    def _unmatched_command(self, name: str, arguments: str) -> Rule:
        """Note a rule that would match the call, and return one that fails it."""
        start = re.match(r"(?:[a-z][a-z-]*(?: |$)){1,2}|\S*", arguments)
        first_words = start[0].strip() if start else ""
        suggestion = {"when": "^" + re.sub(r"([^\w /-])", r"\\\1", first_words), "output": ""}
        self.unmatched.append(f"{json.dumps(name)}: [{json.dumps(suggestion, ensure_ascii=False)}]")
        self.unanswered[name, *arguments.split()[:1]] = self.unmatched[-1]
        return Rule(stderr=f"{name}: no mock answers these arguments: {arguments}", exit=1)

    def _call_tool(self, server: str, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        tool = self._mocks.mcp[server].get(name, MockTool(rules=()))
        values = [value for value in arguments.values() if isinstance(value, str)]
        written = json.dumps(arguments, ensure_ascii=False)
        rule = first_match(tool.rules, "\n".join([*values, written]), by_line=True)
        if not rule:
            self.unmatched.append(f'{json.dumps(name)}: [{{"output": ""}}] for {server}, which got {written[:200]}')
            rule = Rule(output=f"No mock of {name} answers these arguments.", exit=1)
        output = _TEMPLATE.sub(partial(_filled, arguments, tool.files), rule.output)
        action = McpCall(server=server, tool=name, arguments=arguments)
        call = self._new_call(f"mcp__{server}__{name}", arguments, action)
        self.calls[call.id] = MockCall()
        self._emit([call, ToolResult(id=call.id, output=output, is_error=rule.exit != 0)])
        return output, rule.exit != 0

    def _new_call(self, name: str, arguments: dict[str, Any], action: Action) -> ToolCall:
        return ToolCall(id=f"{MOCK_ID_PREFIX}{len(self.calls) + 1}", name=name, input=arguments, actions=(action,))

    def _drop_call(self) -> None:
        reason = f"A call to a mock was over {LONGEST_MESSAGE >> 20} MB, and was dropped."
        self._emit([Gap(of="calls", reason=reason, onwards=True)])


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
