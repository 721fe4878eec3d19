"""The small program that runs a command and prints each path that the command, or anything it starts, looks up.

A seccomp filter has the kernel pause every system call that takes a path, and tell this program of it. That sees any
language and any static binary, and needs no strace. The call then goes on unchanged: this confines nothing.

It prints a record for each lookup: what came of it, the process with its ancestors, and the absolute path. Spaces
separate those, and a NUL ends the record. The command's own output goes to standard error.
It imports nothing from this package, so that it starts quickly.
"""

import ctypes
import os
import re
import signal
import socket
import struct
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import NamedTuple

MISSING = "missing"
FOUND = "found"
OPENED = "opened"
EXECUTED = "executed"
LISTED = "listed"
REFUSED = "refused"
"""It was to be written, and lies on a read-only mount."""


class _Architecture(NamedTuple):
    """The kernel's numbers for one kind of processor."""

    audit: int
    seccomp: int
    calls: dict[str, int]


_EVERYWHERE = {"openat2": 437, "faccessat2": 439}
_ARCHITECTURES = {
    "x86_64": _Architecture(
        audit=0xC000003E,
        seccomp=317,
        calls={"open": 2, "stat": 4, "lstat": 6, "access": 21, "execve": 59, "chdir": 80, "unlink": 87}
        | {"openat": 257, "fstatat": 262, "unlinkat": 263, "faccessat": 269, "statx": 332, **_EVERYWHERE}
        | {"creat": 85, "mkdir": 83, "mkdirat": 258, "rmdir": 84, "getdents64": 217}
        | {"rename": 82, "renameat": 264, "renameat2": 316, "symlink": 88, "symlinkat": 266},
    ),
    "aarch64": _Architecture(
        audit=0xC00000B7,
        seccomp=277,
        calls={"unlinkat": 35, "faccessat": 48, "chdir": 49, "openat": 56, "fstatat": 79, "execve": 221}
        | {"statx": 291, "mkdirat": 34, "getdents64": 61, **_EVERYWHERE}
        | {"renameat": 38, "renameat2": 276, "symlinkat": 36},
    ),
}
_FOLDER_FIRST = {"openat", "openat2", "fstatat", "unlinkat", "faccessat", "faccessat2", "statx", "mkdirat"}
_FOLDER_FIRST |= {"renameat", "renameat2", "symlinkat"}
"""These calls take the descriptor of a folder, and then a path from there."""
_BEFORE_THE_TARGET = {"rename": 1, "symlink": 1, "symlinkat": 1, "renameat": 2, "renameat2": 2}
"""How many arguments of these calls come before the place that they write to."""
_REMOVALS = {"unlink", "unlinkat", "rmdir"}
_OUTCOMES = {"open": OPENED, "openat": OPENED, "openat2": OPENED, "execve": EXECUTED, "getdents64": LISTED}

# From linux/filter.h, linux/seccomp.h and linux/fcntl.h.
_LOAD = 0x20
_JUMP_IF_EQUAL = 0x15
_RETURN = 0x06
_ALLOW = 0x7FFF0000
_NOTIFY = 0x7FC00000
_SET_MODE_FILTER = 1
_NEW_LISTENER = 8
_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_CONTINUE = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_AT_FDCWD = -100
_PATH_MAX = 4096


def trace(command: list[str]) -> None:
    """Run the command to its end. It fails on a processor that is not listed, and before Linux 5.5."""
    architecture = _ARCHITECTURES[os.uname().machine]
    ours, theirs = socket.socketpair()
    child = os.fork()
    if not child:
        socket.send_fds(theirs, [b"."], [_install_filter(architecture)])
        _become(command)
    theirs.close()
    _, (listener,), _, _ = socket.recv_fds(ours, 1, 1)
    names = {number: name for name, number in architecture.calls.items()}
    threading.Thread(target=_end_with, args=(child,), daemon=True).start()
    _serve(listener, names)


def _end_with(child: int) -> None:
    os.waitpid(child, 0)
    os._exit(0)


def _install_filter(architecture: _Architecture) -> int:
    """Have this process and its descendants pause at each lookup. Returns the descriptor that hears of those."""
    count = len(architecture.calls)
    # An instruction is an operation, how many to skip if it holds, how many if not, and an operand.
    program = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 0, count + 1, architecture.audit), (_LOAD, 0, 0, 0)]
    for index, number in enumerate(architecture.calls.values()):
        program.append((_JUMP_IF_EQUAL, count - index, 0, number))
    program += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    numbers = map(ctypes.c_long, (architecture.seccomp, _SET_MODE_FILTER, _NEW_LISTENER))
    listener: int = ctypes.CDLL(None, use_errno=True).syscall(*numbers, header)
    if listener < 0:
        raise OSError(ctypes.get_errno(), "The kernel refused the filter")
    return listener


def _become(command: list[str]) -> None:
    os.dup2(2, 1)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command[0], command)


def _serve(listener: int, names: dict[int, str]) -> None:
    """Print each new lookup, and let it go on."""
    import fcntl  # Windows has none, and imports this module all the same.

    printed: set[str] = set()
    while True:
        notification = bytearray(_NOTIFICATION.size)
        with suppress(FileNotFoundError, InterruptedError):  # A signal has ended the call.
            fcntl.ioctl(listener, _RECEIVE, notification)
            key, process, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
            record = _record(process, names[number], arguments)
            if record and record not in printed:
                os.write(1, os.fsencode(record))
                printed.add(record)
            fcntl.ioctl(listener, _SEND, _RESPONSE.pack(key, 0, 0, _CONTINUE))


def _record(process: int, call: str, arguments: list[int]) -> str | None:
    """The record of one call, or None if it has no path or that cannot be read."""
    folder = _AT_FDCWD
    arguments = arguments[_BEFORE_THE_TARGET.get(call, 0) :]
    if call in _FOLDER_FIRST or call == "getdents64":
        folder = ctypes.c_int(arguments.pop(0)).value
    try:
        path = "." if call == "getdents64" else _text_at(process, arguments[0])
        if path and not path.startswith("/"):
            start = "cwd" if folder == _AT_FDCWD else f"fd/{folder}"
            path = f"{os.readlink(f'/proc/{process}/{start}')}/{path}"  # noqa: PTH115
        lineage = _lineage(process)
    except (OSError, OverflowError):
        return None
    if not path.startswith("/"):
        return None
    return f"{_outcome(call, path, arguments[1])} {lineage} {path}\0"


def _text_at(process: int, address: int) -> str:
    with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:  # noqa: PTH123
        return os.fsdecode(os.pread(memory.fileno(), _PATH_MAX, address).partition(b"\0")[0])


def _outcome(call: str, path: str, flags: int) -> str:
    """What will come of a call. `flags` is the argument after its path."""
    exists = os.access(path, os.F_OK)
    if _changes(call, flags, exists=exists) and _is_read_only(path if exists else path.rstrip("/").rpartition("/")[0]):
        return REFUSED
    return _OUTCOMES.get(call, FOUND) if exists else MISSING


def _changes(call: str, flags: int, *, exists: bool) -> bool:
    """Whether a call would change the file system, if it could."""
    if call in ("open", "openat"):
        return bool(flags & (os.O_WRONLY | os.O_RDWR if exists else os.O_CREAT))
    if call in ("mkdir", "mkdirat"):
        return not exists
    if call in _REMOVALS:
        return exists
    return call == "creat" or call in _BEFORE_THE_TARGET


def _is_read_only(path: str) -> bool:
    try:
        return bool(os.statvfs(path or "/").f_flag & os.ST_RDONLY)
    except OSError:
        return False


@cache
def _lineage(thread: int) -> str:
    """The id of a thread's process, and then those of its ancestors, with commas between them."""
    with open(f"/proc/{thread}/status", "rb") as status:  # noqa: PTH123
        process, parent = map(int, re.findall(rb"^(?:Tgid|PPid):\s+(\d+)", status.read(), re.MULTILINE))
    return f"{process},{_lineage(parent)}" if parent else str(process)


if __name__ == "__main__":
    trace(sys.argv[1:])
