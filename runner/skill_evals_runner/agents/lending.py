"""Lending a saved login to a run, without the means to renew it.

A refresh token works once, so renewal has one owner: the agent's own program, outside any sandbox, on the user's own
file, just as in one of their terminals. A run gets a copy with no refresh token, which follows that
file. Nothing is ever copied back.
"""

import asyncio
import json
import math
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from skill_evals_runner import renewal
from skill_evals_runner.agents.headless import Record, conceal_keys, parse_line, write_private
from skill_evals_runner.job import AgentError

_RENEW_SECONDS = 240
"""How long before it expires a login is renewed. Claude Code and Codex both agree to in its last five minutes."""
_RETRY_SECONDS = 60
_POLL_SECONDS = 0.1
_SAVING_SECONDS = 3
"""How long after the provider has dropped the old token the new one may still be on its way to the file."""


@dataclass(frozen=True)
class SavedLogin:
    """The JSON file in which an agent keeps the user's tokens, and how that agent renews them."""

    file: Path
    without_renewal: Callable[[Record], Record]
    expiry: Callable[[Record], float]
    """When the first token that a run needs expires, as `time.time` counts. Infinite if there is none to renew."""
    argv: Sequence[str]
    """A command that renews an expiring login, calls no model, and exits at the end of its input."""
    env: Mapping[str, str]
    requests: Sequence[Record] = ()
    """JSON lines for that command's input."""
    last_reply: str | None = None
    """What the command prints once it has tried, if it says so."""


@asynccontextmanager
async def lend(login: SavedLogin | None, copy: Path) -> AsyncIterator[float]:
    """Keep `copy` current, and have the login renewed in time. Yields the seconds spent waiting for a renewal."""
    if login is None:
        yield 0
        return
    loan = _Loan(login, copy)
    started = time.monotonic()
    while loan.update():
        await anyio.sleep(_POLL_SECONDS)
    expiry_at_start = loan.expiry
    following = asyncio.create_task(loan.follow())
    try:
        yield time.monotonic() - started
    except AgentError as error:
        if error.failure.kind != "auth" or expiry_at_start == math.inf:
            raise
        with anyio.move_on_after(_SAVING_SECONDS):
            while loan.expiry == expiry_at_start:
                await anyio.sleep(_POLL_SECONDS)
        if loan.expiry in (expiry_at_start, math.inf):
            raise
        raise AgentError("server", "The login was renewed while a request with the old token was under way.") from error
    finally:
        following.cancel()


_attempts: dict[tuple[int, str], tuple["subprocess.Popen[bytes]", float]] = {}
"""The latest renewal that this process started for each version of a login, and when."""


class _Loan:
    def __init__(self, login: SavedLogin, copy: Path) -> None:
        self._login = login
        self._copy = copy
        self._version = (0, 0, 0)
        self.expiry = math.inf

    async def follow(self) -> None:
        while True:
            await anyio.sleep(_POLL_SECONDS)
            self.update()

    def update(self) -> bool:
        """Copy the user's file if it has changed, and start a renewal if one is due. True while one is under way."""
        with suppress(FileNotFoundError):  # The user has logged out, and the provider will say so.
            # Opened only when it has changed, since on Windows an open file cannot be replaced.
            status = self._login.file.stat()
            version = (status.st_mtime_ns, status.st_ino, status.st_size)
            tokens = parse_line(self._login.file.read_bytes()) if version != self._version else {}
            if tokens:
                conceal_keys(tokens)
                write_private(self._copy, json.dumps(self._login.without_renewal(tokens)))
                self._version = version
                self.expiry = self._login.expiry(tokens)
        return self.expiry - time.time() < _RENEW_SECONDS and self._renew()

    def _renew(self) -> bool:
        """Start a renewal, unless one was tried a moment ago. True while one is under way."""
        login = self._login
        requests = "".join(json.dumps(request) + "\n" for request in login.requests)
        order = {"file": str(login.file), "argv": login.argv, "requests": requests, "last_reply": login.last_reply}
        key = (self._version[0], json.dumps(order))
        if key in _attempts:
            process, started = _attempts[key]
            if process.poll() is None or time.monotonic() - started < _RETRY_SECONDS:
                return process.returncode is None
        process = subprocess.Popen(
            [sys.executable, "-P", renewal.__file__],
            env=login.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert process.stdin
        with process.stdin:
            process.stdin.write(json.dumps(order | {"modified": self._version[0]}).encode())
        _attempts[key] = process, time.monotonic()
        return True
