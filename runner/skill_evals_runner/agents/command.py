"""The `cmd:` agent: any program that reads a prompt and prints an answer."""

import hashlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

import anyio
from pydantic import ValidationError

from skill_evals_runner.agents.base import Agent, Child, Run
from skill_evals_runner.confinement.bubblewrap import SCRIPTS, named_paths, program_files
from skill_evals_runner.data import digest
from skill_evals_runner.events import AgentText, Answer, UserMessage, event_parser
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec
from skill_evals_runner.processes.environment import at_home
from skill_evals_runner.secrets.redaction import redact
from skill_evals_runner.usage_limits import account_limit_in

MAX_EVENT_BYTES = 64 * 2**20


class Command(Agent):
    """The adapter that starts the user's program once for each user turn."""

    reports_progress = False

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        program, *arguments = _split(spec.command or "")
        found = shutil.which(Path(program).expanduser() if program.startswith("~/") else program)
        if not found:
            problem = "is not executable" if Path(program).is_file() else "was not found"
            raise AgentError("unavailable", f"The agent's program {program!r} {problem}. Check --agent.")
        # A bare name stays one, so that another machine can find its own copy.
        argv = [program if Path(program).name == program else str(Path(found).absolute())]
        for previous, argument in zip([program, *arguments], arguments, strict=False):
            argv.append(argument if previous in ("-m", "-c") else _anchored(argument))
        info = AgentInfo(version=_version(Path(found), argv[1:]), model=spec.model)
        yield spec.model_copy(update={"command": shlex.join(argv)}), info

    async def converse(self, run: Run) -> None:
        history: list[dict[str, str]] = []
        async for prompt in run.turns():
            answer = await _turn(run, prompt, history)
            history += [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]


async def _turn(run: Run, prompt: str, history: list[dict[str, str]]) -> str:
    """Start the program for one user turn, and return its answer."""
    spec = run.job.agent
    number = len(history) // 2 + 1
    # Names that cannot be foreseen: a link left there in an earlier turn would have us write outside the sandbox.
    events_file, history_file = (run.scratch / f"{token_hex(8)}.{suffix}" for suffix in ("jsonl", "json"))
    history_file.write_text(json.dumps(history), encoding="utf-8")
    env = {
        "SKILL_LIFT_EVENTS": str(events_file),
        "SKILL_LIFT_HISTORY": str(history_file),
        "SKILL_LIFT_TURN": str(number),
    }
    if spec.model:
        env["SKILL_LIFT_MODEL"] = spec.model
    if run.job.needs.mcp_config:
        servers = run.scratch / f"{token_hex(8)}.json"
        servers.write_text(json.dumps(run.job.needs.mcp_config), encoding="utf-8")
        env["SKILL_LIFT_MCP_CONFIG"] = str(servers)
    argv = shlex.split(spec.command or "")
    readable = list(program_files(argv, run.job.hidden)) if run.sandboxed else []
    with events_file.open("w+b") as file:
        log = _EventLog(run, file)
        run.catch_up = log.catch_up
        async with run.spawn(argv, env=env, readable=readable) as child:
            await child.send(prompt)
            code = await log.follow(child)
            printed = (await child.read()).replace("\r\n", "\n").rstrip("\n")
    answer = printed if printed.strip() else log.answer
    if code != 0:
        if answer:
            run.emit(AgentText(text=answer))
        said = redact(child.stderr or printed).strip()[-1000:]
        exited = f"The agent's program exited with {code}."
        last_line = said.rpartition("\n")[2]  # What comes before may be the task's own words.
        raise account_limit_in(f"{exited} {last_line}") or AgentError("crash", f"{exited} {said}".strip())
    run.emit(Answer(text=answer))
    return answer


class _EventLog:
    """Hands on the lines that a program writes to SKILL_LIFT_EVENTS, as they come."""

    def __init__(self, run: Run, file: BinaryIO) -> None:
        self._run = run
        self._file = file
        self._rest = b""
        self._count = 0
        self._failure: AgentError | None = None
        self.answer = ""

    async def follow(self, child: Child) -> int:
        """Pass on events until the program exits, and return its exit code."""
        code = None
        while code is None:
            with anyio.move_on_after(0.05 if self._run.job.probe else 0.25):  # A probe should stop promptly.
                code = await child.wait()
            self.catch_up()
            if self._failure:
                raise self._failure
        if code == 0:  # A program that was stopped may have left half a line.
            self._read(self._rest.decode("utf-8-sig", "replace"))
        return code

    def catch_up(self) -> None:
        """Pass on the whole lines that have been written so far. A fault in them is kept for `follow` to raise."""
        if self._failure or self._file.closed:
            return
        try:
            self._read_new_lines()
        except AgentError as error:
            self._failure = error

    def _read_new_lines(self) -> None:
        status = os.fstat(self._file.fileno())
        if status.st_size > MAX_EVENT_BYTES:
            raise AgentError("request", f"The agent wrote more than {MAX_EVENT_BYTES >> 20} MB of events.")
        if status.st_nlink == 0 or status.st_size < self._file.tell():
            raise AgentError("request", "The agent replaced its SKILL_LIFT_EVENTS file. It must append to it.")
        *lines, self._rest = (self._rest + self._file.read()).split(b"\n")
        for line in lines:
            self._read(line.decode("utf-8-sig", "replace"))

    def _read(self, line: str) -> None:
        self._count += 1
        if not line.strip():
            return
        try:
            written = json.loads(line)
            event = event_parser().validate_python(written)
        except ValidationError as error:
            first = error.errors()[0]
            raise self._bad_line(": ".join([*map(str, first["loc"][1:]), first["msg"]])) from error
        except ValueError as error:
            raise self._bad_line("it is not JSON") from error
        if unknown := sorted(written.keys() - type(event).model_fields.keys()):
            self._run.note(f"SKILL_LIFT_EVENTS: a {event.type} event has no field {', '.join(unknown)}; ignored.")
        if isinstance(event, Answer):
            self.answer = event.text
        elif not isinstance(event, UserMessage):
            self._run.emit(event)

    def _bad_line(self, problem: str) -> AgentError:
        # The line may have been a skill load or a tool call, so grading without it could give a wrong result.
        return AgentError("request", f"Line {self._count} of the agent's SKILL_LIFT_EVENTS is no event: {problem}.")


def _version(program: Path, arguments: list[str]) -> str:
    """A hash of the code. Other files on the command line may be logs, which change with every run."""
    scripts = [path for path in named_paths(arguments) if path.suffix in SCRIPTS or str(path) == arguments[0]]
    hashes = []
    for path in (program, *scripts):
        with suppress(OSError), path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").digest())
    return digest(*hashes)


def _split(command: str) -> list[str]:
    try:
        argv = shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)
    except ValueError as error:
        raise AgentError("unavailable", f"Cannot read the agent's command {command!r}: {error}.") from error
    if not argv:
        raise AgentError("unavailable", 'Name the program to run, as in --agent "cmd:python agent.py".')
    return argv


def _anchored(argument: str) -> str:
    """The argument with a path from here made absolute, since the program runs elsewhere.

    `.` and plain words such as `test` stay as they are.
    """
    option = ""
    value = argument
    if argument.startswith("-"):
        name, equals, value = argument.partition("=")
        option = name + equals
    path = at_home(value)
    is_path = os.path.lexists(path) and path.name and ("/" in value or path.is_file())
    if not is_path or Path(value).is_absolute():
        return argument
    return f"{option}{path.absolute()}"
