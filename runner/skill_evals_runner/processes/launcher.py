"""The small program that a run starts in place of an MCP server or a mocked command, or ahead of its agent.

`watch LOG COMMAND...` runs an MCP server and keeps what it says on standard error, which agents throw away.
`connect PORT TOKEN` joins the agent to an MCP server that runs outside the sandbox.
`call PORT TOKEN FOLDER NAME ARGUMENT...` asks the runner what a mocked command prints.
`isolate FOLDER ADDRESSES COMMAND...` opens ports in a sandbox without a network, hands them over and starts the agent.
It imports nothing from this package, so that it starts quickly.
"""

import json
import os
import signal
import socket
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

HANDOVER = "ports"
"""The Unix socket that `isolate` hands its ports to."""
INPUT = ".input"
"""The Unix socket that `call` hands its standard input to."""
TOOL_MARK = "TOOL_PROCESS"
"""A variable that is set in what the agent's tools start, as opposed to its hooks."""
ANSWERED = b"\0answered\n"
EXITED = b"\0exited %d\n"


def watch(log_path: str, program: str, *arguments: str) -> int:
    """Run an MCP server, and log its standard error, whether it ever answered, and its exit code."""
    import shutil
    import subprocess

    os.environ[TOOL_MARK] = "1"
    with open(log_path, "ab", buffering=0) as log:  # noqa: PTH123
        try:
            server = subprocess.Popen(
                [shutil.which(program) or program, *arguments], stdout=subprocess.PIPE, stderr=log
            )
        except OSError as error:
            log.write(f"Cannot start {program}: {error.strerror}.".encode() + EXITED % 127)
            return 127
        answered = False
        for line in server.stdout or ():
            if not answered:
                answered = line.lstrip().startswith(b"{")
                log.write(ANSWERED if answered else line)
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
        log.write(EXITED % server.wait())
        return server.returncode


def connect(port: str, token: str) -> int:
    """Join standard input and output to the runner's port."""
    connection = socket.create_connection(("127.0.0.1", int(port)))

    def forward() -> None:
        with suppress(OSError):
            connection.sendall(token.encode() + b"\n")
            while chunk := os.read(0, 65536):
                connection.sendall(chunk)
            connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=forward, daemon=True).start()
    with suppress(OSError):
        while chunk := connection.recv(65536):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
    return 0


def call(port: str, token: str, folder: str, name: str, *arguments: str) -> int:
    """Ask the runner what a mocked command prints, print that, and return its exit code."""
    request: dict[str, object] = {
        "name": name,
        "words": [os.fsencode(word).decode("utf-8", "replace") for word in arguments],
        "variables": list(os.environ),
        "asks_for_input": any(word.rpartition("=")[2] in ("-", "@-", "/dev/stdin") for word in arguments),
    }
    if _has_input():
        key = os.urandom(8).hex()
        if not _hand_over_input(folder, key) and request["asks_for_input"]:
            request["input"] = sys.stdin.buffer.read().decode("utf-8", "replace")
        else:
            request["input_key"] = key
    with socket.create_connection(("127.0.0.1", int(port))) as connection:
        connection.sendall(f"{token}\n{json.dumps(request)}\n".encode())
        output, errors, code = json.load(connection.makefile("rb"))
    with suppress(BrokenPipeError):
        os.write(2, errors.encode("utf-8", "replace"))
        sys.stdout.buffer.write(output.encode("utf-8", "replace"))
    return int(code)


def _has_input() -> bool:
    """Whether standard input is a pipe, a socket or a file, and not a terminal or the null device."""
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stat.S_ISREG(mode)


def _hand_over_input(folder: str, key: str) -> bool:
    """Give standard input to the runner, unread. False if this system or a sandbox does not allow that."""
    if sys.platform == "win32":
        return False
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as runner, input_address(folder) as address:
            runner.connect(address)
            socket.send_fds(runner, [key.encode()], [0])
    except OSError:
        return False
    return True


@contextmanager
def input_address(folder: str) -> Iterator[str]:
    """The address of the socket in this folder. On Linux it is short however long the folder's path is."""
    opened = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{opened}/{INPUT}" if sys.platform == "linux" else f"{folder}/{INPUT}"
    finally:
        os.close(opened)


def isolate(folder: str, addresses: str, *command: str) -> int:
    """Open the ports, hand them to the runner, and become the command.

    The runner accepts on them from outside, so nothing of ours has to keep running in the sandbox.
    """
    listeners = [socket.create_server((host, port), backlog=128) for host, port in json.loads(addresses)]
    with socket.socket(socket.AF_UNIX) as runner:
        runner.connect(handover_path(os.open(folder, os.O_RDONLY)))
        socket.send_fds(runner, [b"."], [listener.fileno() for listener in listeners])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command[0], command)


def handover_path(folder: int) -> str:
    """The socket's path by way of its open folder, since such a path may have no more than 107 bytes."""
    return f"/proc/self/fd/{folder}/{HANDOVER}"


if __name__ == "__main__":
    sys.exit(globals()[sys.argv[1]](*sys.argv[2:]))
