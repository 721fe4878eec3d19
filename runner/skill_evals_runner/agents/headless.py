"""What the adapters of agent CLIs share. All but Claude Code are one process per user turn, in a home of its own."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio

from skill_evals_runner.agents.base import Child
from skill_evals_runner.job import AgentError, ErrorKind, kind_of_status
from skill_evals_runner.processes.environment import child_environment
from skill_evals_runner.processes.process import run_command
from skill_evals_runner.secrets.credentials import secrets_in
from skill_evals_runner.secrets.redaction import conceal
from skill_evals_runner.usage_limits import BILLING_ADVICE, account_limit_in

Record = dict[str, Any]

_POLL_SECONDS = 0.02
_TOKEN = re.compile(r"""[:=]\s*["']?([\w./+~-]{24,}=*)""")
_BAD_KEY = re.compile(r"API.key.(not valid|invalid|expired|is missing)|refresh token|token refresh failed", re.I)


@dataclass(frozen=True)
class AgentCli:
    """An agent's command-line program: how to find it, and how to explain its failures."""

    title: str
    command: str
    package: str
    login: str
    """How to log in, as a sentence."""
    switches: Mapping[str, str]
    """Variables that turn off updates and the like."""

    def locate(self) -> str:
        found = shutil.which(self.command)
        if found is None:
            raise AgentError("unavailable", f"{self.title} is not on PATH. Run `npm install -g {self.package}`.")
        return found

    async def ask(self, *args: str) -> str:
        """The output of a subcommand that calls no model, run away from the user's configuration."""
        with tempfile.TemporaryDirectory() as home:
            variables = child_environment() | scratch_variables(Path(home)) | dict(self.switches)
            done = await run_command([self.locate(), *args], cwd=Path(home), env=variables, timeout=120)
        if done.code != 0:
            raise AgentError("unavailable", f"`{self.command} {' '.join(args)}` failed: {done.stderr.strip()[-500:]}")
        return done.stdout.strip()

    def failure(self, said: str, status: int | None = None, kind: ErrorKind = "crash", body: str = "") -> AgentError:
        """The error for what the program said. `kind` applies when neither the HTTP status nor its words tell.

        `body` is the provider's reply, if the program passes it on.
        """
        if limit := account_limit_in(f"{self.title} failed: {said.strip()[-500:]}", body=said + body):
            return limit
        if status is not None:
            kind = kind_of_status(status)
        if _BAD_KEY.search(said):  # Google answers a bad key with 400.
            kind = "auth"
        advice = {
            "auth": f" {self.login}",
            "billing": BILLING_ADVICE,
            "model": " Check --model, and the base URL if one is set.",
        }
        said = said.strip()[-500:].rstrip(".") or "it stopped without a word"
        return AgentError(kind, f"{self.title} failed: {said}.{advice.get(kind, '')}")


def scratch_variables(home: Path) -> dict[str, str]:
    """The variables that give a program this folder as its home."""
    folders = {"CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state", "CACHE": ".cache"}
    xdg = {f"XDG_{name}_HOME": str(home / folder) for name, folder in folders.items()}
    return {"HOME": str(home), "USERPROFILE": str(home), **xdg}


def user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).absolute()


def read_text(path: Path) -> str:
    """The text of one of the user's configuration files; empty if there is none."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except (OSError, ValueError) as error:
        raise AgentError("unavailable", f"cannot read {path}: {error}") from error


def read_config(path: Path, parse: Callable[[str], Any]) -> Record:
    """The settings in such a file."""
    text = read_text(path)
    try:
        return dict(parse(text)) if text.strip() else {}
    except (TypeError, ValueError) as error:
        raise AgentError("unavailable", f"cannot read {path}: {error}") from error


def pick(config: Record, *keys: str) -> Record:
    return {key: config[key] for key in keys if key in config}


def conceal_keys(config: Record) -> None:
    """Keep the keys that a provider's configuration holds out of what is stored."""
    conceal(*secrets_in((name, value) for name, value in config.items() if isinstance(value, str)))
    for value in config.values():
        if isinstance(value, dict):
            conceal_keys(value)


def write_private(path: Path, text: str) -> None:
    """Write a file whole or not at all, for its owner's eyes only."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(text)
    Path(file.name).replace(path)


def link(path: Path, file: Path) -> None:
    """Make `path` a link to `file`.

    Windows keeps symbolic links for administrators. A hard link does as well for a file that is written in place.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform != "win32":
        path.symlink_to(file)
    elif path.drive.lower() == file.drive.lower():
        path.hardlink_to(file)
    else:
        raise AgentError("unavailable", f"Runs need a link to {file}. Set TEMP to a folder on the same drive.")


def link_files(source: Path, target: Path, *names: str) -> list[Path]:
    """Link those of the files that exist into `target`, and return the real ones.

    A refresh token may be good for one use only. Refreshed in a copy, it would log the user out.
    """
    found = {name: (source / name).resolve() for name in names if (source / name).is_file()}
    for name, real in found.items():
        link(target / name, real)
        conceal(*_TOKEN.findall(real.read_text(encoding="utf-8", errors="replace")))
    return list(found.values())


def parse_line(line: str | bytes) -> Record:
    """The JSON object on a line. Empty for anything else, since wrappers and runtimes print lines of their own."""
    try:
        value = json.loads(line)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def text_of(content: str | list[Record] | None) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


class SessionLogs:
    """The JSON-lines files in which an agent records a session. Unlike its output, they show each model request."""

    def __init__(self, folder: Path, pattern: str) -> None:
        self._folder = folder
        self._pattern = pattern
        self._offsets: dict[Path, int] = {}

    def new_records(self) -> Iterator[tuple[Record, bool]]:
        """Each whole new line, and whether it is from the main conversation rather than a subagent's."""
        for path in sorted(self._folder.glob(self._pattern)):
            with path.open("rb") as file:
                file.seek(self._offsets.setdefault(path, 0))
                lines = [line for line in file if line.endswith(b"\n")]
            self._offsets[path] += sum(map(len, lines))
            is_main = path == next(iter(self._offsets))  # The first log to appear.
            for line in lines:
                yield parse_line(line), is_main


async def follow(child: Child, on_output: Callable[[Record], None], poll: Callable[[], bool]) -> None:
    """Read the child's output, calling `poll` all the while, until the output ends or `poll` returns True."""
    try:
        async with anyio.create_task_group() as group:

            async def read() -> None:
                async for line in child.lines():
                    on_output(parse_line(line))
                group.cancel_scope.cancel()

            group.start_soon(read)
            while not poll():
                await anyio.sleep(_POLL_SECONDS)
            group.cancel_scope.cancel()
    finally:
        poll()
