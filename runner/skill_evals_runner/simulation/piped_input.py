"""What is piped to mocked commands.

A mock cannot know whether the real program would read its input. Reading it unasked would hang on a pipe that nobody
closes, and would eat the lines of a `while read` loop. So a stub reads nothing, and hands its standard input to the
runner. What no other process has read by the end of the run was meant for the mock.
"""

import array
import os
import socket
import stat
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import TaskStatus

from skill_evals_runner.processes import launcher

MAX_BYTES = 4 * 2**20
_MAX_HELD = 32
_FULL_BYTES = 30_000 if sys.platform == "linux" else 8_000
_STUCK_SECONDS = 2
"""A pipe that is nearly full, and that nobody reads for this long, is holding up its writer."""
_POLL_SECONDS = 0.02


@dataclass
class PipedInput:
    """The input of one call. It is whole only when the run is over."""

    asked_for: bool
    """An argument such as `-` says that the program reads it."""
    content: bytes = b""
    is_complete: bool = True


@dataclass
class _Pipe:
    """The reading end of a pipe or a socket, and the calls that had it as their input."""

    descriptor: int
    inputs: list[PipedInput] = field(default_factory=list)
    content: bytearray = field(default_factory=bytearray)
    waiting: int = 0
    waiting_since: float = 0.0

    def is_stuck(self) -> bool:
        waiting = _bytes_waiting(self.descriptor)
        if waiting != self.waiting:
            self.waiting = waiting
            self.waiting_since = time.monotonic()
        return waiting >= _FULL_BYTES and time.monotonic() - self.waiting_since >= _STUCK_SECONDS

    def read(self) -> None:
        """Take what is there now."""
        with suppress(OSError):
            while len(self.content) <= MAX_BYTES and _bytes_waiting(self.descriptor):
                os.set_blocking(self.descriptor, False)
                self.content += os.read(self.descriptor, MAX_BYTES)

    def finish(self) -> None:
        """Give what was left in it to its calls, and let go of it."""
        self.read()
        os.close(self.descriptor)
        readers = [given for given in self.inputs if given.asked_for]
        for given in readers[:1] or self.inputs:
            given.content = bytes(self.content[:MAX_BYTES])
            given.is_complete = len(self.content) <= MAX_BYTES


class InputCollector:
    """Receives the standard input of each call on a Unix socket, and holds it."""

    def __init__(self) -> None:
        self.own_pipes: set[int] = set()
        """The inodes of the pipes that the runner writes to. A prompt that the agent left unread is no call's input."""
        self._socket: socket.socket | None = None
        self._received: dict[str, int] = {}
        self._pipes: dict[int, _Pipe] = {}

    async def serve(self, folder: Path, *, task_status: TaskStatus[None]) -> None:
        """Receive on a socket in this folder until cancelled, and then complete every call's input."""
        try:
            self._listen(folder)
            task_status.started()
            while True:
                await anyio.sleep(_POLL_SECONDS)
                self._relieve_writers()
        finally:
            self._close()

    def _listen(self, folder: Path) -> None:
        """Make the socket. Where that fails, each stub says that it could not hand its input over."""
        if sys.platform == "win32":
            return
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        with suppress(OSError), launcher.input_address(str(folder)) as address:
            self._socket.bind(address)

    def _relieve_writers(self) -> None:
        """Empty the pipes that hold up their writers, and close those that have brought too much."""
        for inode, pipe in list(self._pipes.items()):
            if pipe.content or pipe.is_stuck():
                pipe.read()
            if len(pipe.content) > MAX_BYTES:
                self._pipes.pop(inode).finish()

    def take(self, key: str, given: PipedInput) -> None:
        """Fill in `given`, now or later, from what a stub has handed over under this key."""
        self._receive()
        descriptor = self._received.pop(key, None)
        if descriptor is None:
            given.is_complete = False
            return
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode):
            _read_file(descriptor, given)
        elif status.st_ino not in self.own_pipes:
            self._hold(status.st_ino, descriptor, given)
            return
        os.close(descriptor)

    def _receive(self) -> None:
        with suppress(OSError):
            while self._socket:
                key, descriptors, _, _ = socket.recv_fds(self._socket, 100, 1)
                for descriptor in descriptors:
                    os.set_inheritable(descriptor, False)
                    self._received[key.decode("ascii", "replace")] = descriptor

    def _hold(self, inode: int, descriptor: int, given: PipedInput) -> None:
        pipe = self._pipes.pop(inode, None)
        if pipe:
            os.close(descriptor)
        else:
            pipe = _Pipe(descriptor)
        pipe.inputs.append(given)
        self._pipes[inode] = pipe
        if len(self._pipes) > _MAX_HELD:  # Open files are limited, so the pipe that was used longest ago goes.
            self._pipes.pop(next(iter(self._pipes))).finish()

    def _close(self) -> None:
        while self._pipes:
            self._pipes.popitem()[1].finish()
        while self._received:
            os.close(self._received.popitem()[1])
        if self._socket:
            self._socket.close()


def _read_file(descriptor: int, given: PipedInput) -> None:
    """Read a file without moving in it. One that is partly read already is the input of a loop."""
    with suppress(OSError):
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        if position == 0 or given.asked_for:
            content = os.pread(descriptor, MAX_BYTES + 1, position)
            given.content = content[:MAX_BYTES]
            given.is_complete = len(content) <= MAX_BYTES


def _bytes_waiting(descriptor: int) -> int:
    import fcntl  # Windows has neither.
    import termios

    count = array.array("i", [0])
    with suppress(OSError):
        fcntl.ioctl(descriptor, termios.FIONREAD, count)
    return count[0]
