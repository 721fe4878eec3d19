"""The program that an agent starts in place of an MCP server.

`watch LOG COMMAND...` runs the server and keeps what it says on standard error, which agents throw away.
`connect PORT TOKEN` joins the agent to a server that runs outside the sandbox.
It imports nothing from this package, so that it starts quickly.
"""

import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

ANSWERED = b"\0answered\n"
EXITED = b"\0exited %d\n"


def watch(log_path: str, program: str, *arguments: str) -> int:
    with Path(log_path).open("ab", buffering=0) as log:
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


if __name__ == "__main__":
    sys.exit(watch(*sys.argv[2:]) if sys.argv[1] == "watch" else connect(*sys.argv[2:]))
