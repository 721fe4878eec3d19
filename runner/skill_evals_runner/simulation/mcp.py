"""A run's MCP servers: starting the suite's own where the agent cannot see them, and saying why one failed."""

import codecs
import json
import re
import shlex
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import anyio
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from skill_evals_runner.confinement.bubblewrap import lies_in, named_paths, program_files
from skill_evals_runner.confinement.hindrance import hindrance
from skill_evals_runner.confinement.openings import suite_may_open
from skill_evals_runner.confinement.sandbox import Sandbox
from skill_evals_runner.job import RUN_DIR, SKILL_VARIABLE, AgentError, Failure, Job, ServersNotStarted
from skill_evals_runner.processes import launcher, process
from skill_evals_runner.simulation.loopback import BROKEN, LAUNCHER, Loopback
from skill_evals_runner.staging import machine

_SKILL = re.compile(rf"\${SKILL_VARIABLE}\b")
_MARK = re.compile(r"\0(answered|exited (-?\d+))\n")
_TRACEBACK = re.compile(r'Traceback \(most recent call last\):\n(?:  (File ".*)\n|  .*\n)+(.*)')
_LOG_BYTES = 2**20

Server = dict[str, Any]


class Servers:
    """Stands between the agent and each server of a job that is a program."""

    def __init__(self, job: Job, folder: Path, scratch: Path) -> None:
        self.files: list[Path] = []
        """What the servers that the agent starts for itself need to read."""
        self._job = job
        self._folder = folder
        self._scratch = scratch
        self._servers = {name: server for name, server in job.needs.servers.items() if name not in job.needs.mocks.mcp}
        self._logs: dict[str, BinaryIO] = {}
        self._open_files = ExitStack()
        self._started_in: dict[str, tuple[Sandbox, Mapping[str, str]]] = {}
        """The sandbox and the variables of each server that is a program."""

    async def start(
        self, loopback: Loopback, sandbox: Sandbox, own: Mapping[str, str], keys: Mapping[str, str]
    ) -> dict[str, Server]:
        """Return the servers as the adapter is to see them.

        The suite's start in `sandbox` with the `own` variables, which hold no key. The agent starts the others in its
        own sandbox, unless the suite is trusted.
        """
        shown = {}
        for name, written in self._servers.items():
            if not written:
                raise AgentError("setup", f"`mcp_config` leaves {name} empty, but no staged plugin has such a server.")
            is_the_suites = SKILL_VARIABLE in json.dumps(written) or self._job.suite_rights.trusted
            server = self._filled(written, {**keys, **own})
            self._servers[name] = server
            shown[name] = server
            if not isinstance(server.get("command"), str):
                continue
            # Opened now, since the agent could later put a link in its place.
            path = self._scratch / f"mcp-{len(self._logs)}.log"
            self._logs[name] = self._open_files.enter_context(path.open("a+b", buffering=0))
            if is_the_suites:
                arguments = await self._listen(loopback, name, sandbox, own)
                shown[name] = {key: value for key, value in server.items() if key != "env"}
            else:
                arguments = ["watch", str(path), *_command_line(server)]
                self.files += self._files_of(server)
            shown[name] = shown[name] | launched(arguments)
        return shown

    def note_agent(self, sandbox: Sandbox, variables: Mapping[str, str]) -> None:
        """Take note of where the agent starts, since so do the servers that are not the suite's."""
        for name in self._logs:
            self._started_in.setdefault(name, (sandbox, variables))

    def close(self) -> None:
        self._open_files.close()

    def explain(self, error: AgentError | None, *, stopped: bool) -> Failure | None:
        """The run's failure, with its cause if that is a server. Some agents carry on without one and say nothing.

        A run that was `stopped` takes its servers with it, so their ends mean nothing.
        """
        for name, server in self._servers.items():
            blamed = error is not None and _blames(error, name)
            if error and not blamed:
                continue
            cause = None
            if name in self._logs:
                cause = self._why_silent(name, blamed=blamed, stopped=stopped)
            elif blamed and "url" in server:
                cause = _why_unreachable(server)
            if cause:
                return Failure(kind="setup", message=f"The MCP server {name} did not start: {cause}".strip())
        return error.failure if error else None

    def crashes(self) -> list[str]:
        """A note for each server that worked at first and then ended with an error."""
        endings = {name: self._ending(name) for name in self._logs}
        return [
            f"The MCP server {name} exited with {code} during the run. {self._with_cause(name, said[-300:])}".strip()
            for name, (answered, code, said) in endings.items()
            if answered and code is not None and 0 < code < 128
        ]

    def _why_silent(self, name: str, *, blamed: bool, stopped: bool) -> str | None:
        """Why a server that is a program did not serve the agent, or None if nothing shows that it failed."""
        answered, code, said = self._ending(name)
        if not blamed and (answered or stopped or code is None):
            return None
        program = f"`{self._servers[name]['command']}`"
        if code is not None and not (answered and code <= 0):
            said = self._with_cause(name, said)
            return f"{program} exited with {code}. {said}"
        if answered:
            return f"{program} gave an answer that the agent refused. {said}"
        return f"{program} did not answer in time. {said}"

    def _with_cause(self, name: str, said: str) -> str:
        """What a server said as it failed, after what the sandbox kept from it, if that is why."""
        if name not in self._started_in:
            return said
        sandbox, variables = self._started_in[name]
        cause = hindrance(sandbox, variables, shlex.join(_command_line(self._servers[name])), said)
        return f"{cause}\n{said}" if cause else said

    def _files_of(self, server: Server) -> list[Path]:
        """The files that a server's command line names. A link in the run's own folders opens nothing."""
        own = [self._folder, self._scratch]
        named = filter(suite_may_open, named_paths(_command_line(server)))
        return list(program_files([str(path) for path in named if not lies_in(path, own)], self._job.hidden))

    def _ending(self, name: str) -> tuple[bool, int | None, str]:
        """Whether it ever answered, its last exit code, and the end of what it said."""
        log = self._logs[name]
        log.seek(0)
        text = log.read(_LOG_BYTES).decode("utf-8", "replace")
        marks = _MARK.findall(text)
        codes = [int(code) for _, code in marks if code]
        # A progress line has room only for the start of this, so the exception goes ahead of its place.
        said = _TRACEBACK.sub(r"\2 (\1)", _MARK.sub("", text))
        answered = len(codes) < len(marks)
        last_code = codes[-1] if codes else None
        return answered, last_code, said.strip()[-1000:]

    def _filled(self, value: Any, variables: Mapping[str, str]) -> Any:
        """The value with the run folder, `${NAME}` and `${NAME:-default}` filled in, as Claude Code would."""
        if isinstance(value, dict):
            return {key: self._filled(item, variables) for key, item in value.items()}
        if isinstance(value, list):
            return [self._filled(item, variables) for item in value]
        if not isinstance(value, str):
            return value
        braced = _SKILL.sub(f"${{{SKILL_VARIABLE}}}", value)
        return machine.expand(braced, variables, bare=False).replace(RUN_DIR, str(self._folder))

    async def _listen(self, loopback: Loopback, name: str, sandbox: Sandbox, variables: Mapping[str, str]) -> list[str]:
        """Starts the server for each connection. It reads the suite's files, so it cannot share the agent's sandbox."""
        server = self._servers[name]
        env = {**variables, **{key: str(value) for key, value in (server.get("env") or {}).items()}}
        program, *arguments = _command_line(server)
        # Found now, before the agent can put a program of that name on the PATH.
        argv = [shutil.which(program, path=env.get("PATH")) or program, *arguments]
        sandbox = replace(sandbox, readable=[*sandbox.readable, *self._files_of(server)])
        self._started_in[name] = sandbox, env
        return ["connect", *await loopback.listen(partial(self._relay, sandbox, argv, env, self._logs[name]))]

    async def _relay(
        self,
        sandbox: Sandbox,
        argv: list[str],
        env: dict[str, str],
        log: BinaryIO,
        incoming: BufferedByteReceiveStream,
        outgoing: SocketStream,
    ) -> None:
        async def forward(child: process.Process) -> None:
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            with suppress(*BROKEN):
                async for chunk in incoming:
                    await child.send(decoder.decode(chunk), close=False)
            await child.send("")

        try:
            async with sandbox.start(argv, env) as child, anyio.create_task_group() as tasks:
                tasks.start_soon(forward, child)
                try:
                    await _send_back(child, outgoing, log)
                    log.write(launcher.EXITED % await child.wait())
                finally:
                    log.write(child.stderr.encode())
                    tasks.cancel_scope.cancel()
        except process.NotRunnable as error:
            log.write(str(error).encode() + launcher.EXITED % 127)


def programs(job: Job) -> list[str]:
    """The names of the job's servers that are programs, and that no mock replaces."""
    servers = job.needs.servers
    return [name for name, server in servers.items() if "command" in server and name not in job.needs.mocks.mcp]


def _blames(error: AgentError, server: str) -> bool:
    """Whether the agent holds this server responsible for its failure."""
    if isinstance(error, ServersNotStarted):
        return server in error.servers
    # An agent that just exits says so only in its own words. Those of a `setup` error are ours, and are not read.
    said = error.failure.message
    return error.failure.kind != "setup" and "MCP" in said and server in said


def launched(arguments: list[str]) -> Server:
    """The configuration of a server that is our launcher, with these arguments."""
    return {"command": LAUNCHER[0], "args": [*LAUNCHER[1:], *arguments]}


async def _send_back(child: process.Process, outgoing: SocketStream, log: BinaryIO) -> None:
    answered = False
    async for line in child.lines():
        if not answered:
            answered = line.lstrip().startswith("{")
            log.write(launcher.ANSWERED if answered else f"{line}\n".encode())
        with suppress(*BROKEN):
            await outgoing.send(f"{line}\n".encode())


def _command_line(server: Server) -> list[str]:
    return [server["command"], *map(str, server.get("args") or ())]


def _why_unreachable(server: Server) -> str | None:
    import httpx2

    headers = {"Accept": "application/json, text/event-stream", **(server.get("headers") or {})}
    is_sse = server.get("type") == "sse"
    method = "GET" if is_sse else "POST"
    body = None if is_sse else {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    try:
        with httpx2.stream(method, str(server["url"]), headers=headers, json=body, timeout=10) as reply:
            return f"its URL answers {reply.status_code} {reply.reason_phrase}." if reply.is_error else None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"its URL cannot be reached: {error}"
