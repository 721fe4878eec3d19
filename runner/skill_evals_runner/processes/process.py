"""Child processes: bounded output, and nothing left running afterwards."""

import asyncio
import errno
import itertools
import os
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import anyio
import psutil

from skill_evals_runner.processes import watchdog
from skill_evals_runner.processes.temporary import temporary_root

MAX_STDOUT = 64 * 2**20
_STDERR_TAIL = 64 * 2**10
_PIPE_SECONDS = 5
"""How long a pipe may stay open after every process that we know of has gone."""
_NOT_RUNNABLE = {errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.ENOTDIR}
_serial = itertools.count(1)


class Process(asyncio.SubprocessProtocol):
    """A running program. As a protocol it hears of the exit even while a grandchild holds the pipes open."""

    def __init__(self, contained: bool) -> None:
        self._contained = contained
        self.mark = f"{temporary_root().name}:{next(_serial)}:"
        self.overflowed = False
        """It printed more than `MAX_STDOUT` bytes, and the rest was dropped."""
        self.input_inode = 0
        """Identifies the pipe that is its standard input."""
        self._older_pids = frozenset(() if contained else psutil.pids())
        self._unread = bytearray()
        self._stderr = bytearray()
        self._printed = 0
        self._changed = asyncio.Event()
        self._exited = asyncio.Event()
        self._closed = asyncio.Event()
        self._killed = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        stdin = self._transport.get_pipe_transport(0)
        if stdin and not stdin.is_closing() and sys.platform != "win32":
            self.input_inode = os.fstat(stdin.get_extra_info("pipe").fileno()).st_ino

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr += data
            del self._stderr[:-_STDERR_TAIL]
            return
        self._unread += data[: max(0, MAX_STDOUT - self._printed)]
        self._printed += len(data)
        self.overflowed = self._printed > MAX_STDOUT
        self._changed.set()

    def process_exited(self) -> None:
        self.kill()
        self._exited.set()
        self._closing = asyncio.get_running_loop().call_later(_PIPE_SECONDS, self._transport.close)
        stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        if stdin.get_write_buffer_size():
            stdin.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closing.cancel()
        self._transport.close()
        self._closed.set()
        self._changed.set()

    async def send(self, text: str, *, close: bool = True) -> None:
        stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        if not stdin.is_closing():
            stdin.write(text.encode("utf-8", "replace"))
            if close:
                stdin.close()

    async def lines(self) -> AsyncIterator[str]:
        searched = 0
        while True:
            end = self._unread.find(b"\n", searched)
            if end >= 0:
                yield self._take(end + 1).removesuffix("\n").removesuffix("\r")
                searched = 0
            elif not self._closed.is_set():
                searched = len(self._unread)
                self._changed.clear()
                await self._changed.wait()
            elif self._unread:
                yield self._take(len(self._unread))
            else:
                return

    async def read(self) -> str:
        await self._closed.wait()
        return self._take(len(self._unread))

    def _take(self, size: int) -> str:
        text = self._unread[:size].decode("utf-8-sig", "replace")
        del self._unread[:size]
        return text

    async def wait(self) -> int:
        await self._closed.wait()
        return cast(int, self._transport.get_returncode())

    @property
    def stderr(self) -> str:
        return self._stderr.decode("utf-8", "replace")

    @property
    def has_exited(self) -> bool:
        return self._exited.is_set()

    def interrupt_all(self) -> None:
        """Send SIGINT to the program and to what it started, as Ctrl-C would."""
        if sys.platform == "win32":
            self.kill()
        elif self.has_exited:
            return
        elif self._contained:  # Bubblewrap itself would end at once, and take the program with it.
            with suppress(psutil.Error, ValueError):
                for process in _oldest_child(psutil.Process(self._transport.get_pid())).children(recursive=True):
                    with suppress(psutil.Error):
                        process.send_signal(signal.SIGINT)
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), signal.SIGINT)

    def interrupt(self) -> None:
        """Send SIGINT to the program."""
        if self._exited.is_set():
            return
        try:
            process = psutil.Process(self._transport.get_pid())
            if self._contained:  # The program is below bubblewrap and its init process.
                process = _oldest_child(_oldest_child(process))
            process.send_signal(signal.SIGINT)
        except (psutil.Error, ValueError):  # It has not started yet, or this system has no such signal.
            self.kill()

    def kill(self) -> None:
        """End the program and everything that it started."""
        if self._killed:
            return
        self._killed = True
        if not self._contained:
            watchdog.kill_marked(self.mark, self._older_pids)
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._transport.kill()
            else:
                os.killpg(self._transport.get_pid(), signal.SIGKILL)


def _oldest_child(process: psutil.Process) -> psutil.Process:
    return min(process.children(), key=psutil.Process.create_time)


class NotRunnable(Exception):
    """The program is missing, or is not one."""


@asynccontextmanager
async def start(
    argv: Sequence[str] | str, *, cwd: Path, env: Mapping[str, str], contained: bool = False
) -> AsyncIterator[Process]:
    """Start a program, or a shell for a string. Leaving the context ends it and all that it started.

    A `contained` program takes its descendants with it, as bubblewrap does, so they need no search.
    """
    process = Process(contained)
    loop = asyncio.get_running_loop()
    env = {**env, watchdog.MARK: process.mark}
    await anyio.lowlevel.checkpoint_if_cancelled()
    try:
        with anyio.CancelScope(shield=True):
            if isinstance(argv, str):
                await loop.subprocess_shell(lambda: process, argv, cwd=cwd, env=env, start_new_session=True)
            else:
                await loop.subprocess_exec(lambda: process, *argv, cwd=cwd, env=env, start_new_session=True)
    except OSError as error:
        if error.errno not in _NOT_RUNNABLE:
            raise
        raise NotRunnable(f"Cannot start {error.filename or argv[0]}: {error.strerror}.") from error
    try:
        yield process
    finally:
        process.kill()
        with anyio.move_on_after(2 * _PIPE_SECONDS, shield=True):
            await process.wait()


@dataclass(frozen=True)
class CompletedCommand:
    """The exit code and output of a command that has ended."""

    code: int | None
    """None if time ran out; 127, as in a shell, if the program could not start."""
    stdout: str
    """The first `MAX_STDOUT` bytes."""
    stderr: str
    """The end of it."""


async def run_command(
    argv: Sequence[str] | str, *, cwd: Path, env: Mapping[str, str], stdin: str = "", timeout: float
) -> CompletedCommand:
    """Run a program, or a shell for a string, to its end or its deadline. Nothing that it started survives."""
    return await completed(start(argv, cwd=cwd, env=env), stdin=stdin, timeout=timeout)


async def completed(
    starting: AbstractAsyncContextManager[Process], *, stdin: str = "", timeout: float
) -> CompletedCommand:
    """Start a program in this way, and wait for its end or its deadline."""
    code = None
    try:
        async with starting as process:
            await process.send(stdin)
            with anyio.move_on_after(timeout):
                code = await process.wait()
    except NotRunnable as error:
        return CompletedCommand(127, "", str(error))
    return CompletedCommand(code, await process.read(), process.stderr)
