"""Keeps an agent's program running until it has saved a renewed login. `agents.lending` runs this as a program.

Once the provider has answered, the old refresh token is spent, and a program that is ended before it saves the new
one has logged its user out. So this outlives skill-lift, whether that ends by Ctrl-C or by a kill.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from filelock import FileLock

_SAVE_SECONDS = 40
"""Longer than Claude Code waits for its token server."""
_EXIT_SECONDS = 10


def renew(file: str, modified: int, argv: list[str], requests: str, last_reply: str | None) -> None:
    """Renew the login, unless its file has changed since `modified`, when it was found to need renewing."""
    login = Path(file)
    # Codex takes no lock while it asks, so commands and workers take turns here. In a folder that cannot be written
    # this fails, and no token is spent whose successor could not be saved.
    with FileLock(login.with_name(".skill-lift.lock")):
        if login.stat().st_mtime_ns == modified:
            _run_until_saved(login, modified, argv, requests, last_reply)


def _run_until_saved(login: Path, modified: int, argv: list[str], requests: str, last_reply: str | None) -> None:
    deadline = time.monotonic() + _SAVE_SECONDS
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        replies = Path(folder, "replies")
        with replies.open("wb") as stdout:
            program = subprocess.Popen(argv, cwd=folder, stdin=subprocess.PIPE, stdout=stdout, bufsize=0)
        assert program.stdin
        program.stdin.write(requests.encode())
        while program.poll() is None and login.stat().st_mtime_ns == modified and time.monotonic() < deadline:
            if last_reply and last_reply.encode() in replies.read_bytes():
                break
            time.sleep(0.05)
        try:
            program.communicate(timeout=_EXIT_SECONDS)  # The end of its input tells it to exit.
        except subprocess.TimeoutExpired:
            program.kill()


if __name__ == "__main__":
    renew(**json.load(sys.stdin))
