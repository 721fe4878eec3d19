"""Starts commands as forks of a process that has already imported the product, which saves seconds on each."""

import atexit
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache
from pathlib import Path

# Python and the preloaded libraries read these once, as they start, so a fork could not obey a different value.
_READ_AT_START = re.compile(r"(PYTHON|LANG|LC_|LD_|MPL|MATPLOTLIB|COVERAGE_).*|TZ|ANTHROPIC_LOG")


def startup_variables(env):
    return {name: value for name, value in env.items() if _READ_AT_START.fullmatch(name)}


class WarmProcess:
    """The tests' end of `warm_server.py`."""

    def __init__(self, variables):
        self._home = tempfile.TemporaryDirectory(prefix="warm-process-")
        self._lock = threading.Lock()
        self._connection, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            # A fork keeps these streams' Python objects, so they must be made for pipes as well.
            self._server = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("warm_server.py"), str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                cwd=self._home.name,
                env={"HOME": self._home.name, "PATH": os.defpath, **variables},
                start_new_session=True,
                text=True,
            )

    def ask(self, request, pipes=()):
        with self._lock:
            try:
                socket.send_fds(self._connection, [json.dumps(request).encode()], pipes)
                return json.loads(self._connection.recv(64))
            except (ConnectionError, json.JSONDecodeError):
                raise RuntimeError(f"The warm process has ended: {self._server.communicate()[1]}") from None

    def close(self):
        """Ends the process, and any command that a failed test left running."""
        self._connection.close()
        self._server.communicate()
        self._home.cleanup()


@cache
def warm_process(**variables):
    """The one warm process of this pytest worker."""
    process = WarmProcess(variables)
    atexit.register(process.close)
    return process


class ForkedCommand(subprocess.Popen):
    """Behaves as a `Popen` of `python -m MODULE ARGS` in a new session, with three UTF-8 pipes."""

    def __init__(self, module, args, *, cwd, env):
        super().__init__([sys.executable, "-m", module, *args], encoding="utf-8")
        self._parent = warm_process(**startup_variables(env))
        (its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr) = os.pipe(), os.pipe(), os.pipe()
        self.stdin = os.fdopen(stdin, "w", encoding="utf-8")
        self.stdin.reconfigure(write_through=True)
        self.stdout, self.stderr = (os.fdopen(pipe, encoding="utf-8") for pipe in (stdout, stderr))
        env = {name: os.fspath(value) for name, value in env.items()}
        command = {"module": module, "args": args, "cwd": str(Path(cwd).resolve(strict=True)), "env": env}
        try:
            self.pid = self._parent.ask(command, [its_stdin, its_stdout, its_stderr])
        finally:
            for pipe in (its_stdin, its_stdout, its_stderr):
                os.close(pipe)

    def _execute_child(self, *args):
        """`Popen` would start the program here."""

    def __exit__(self, error_type, *rest):
        if error_type:  # Or a test that failed would wait for ever for a command that it meant to stop.
            self.kill()
        return super().__exit__(error_type, *rest)

    def poll(self):
        if self.returncode is None:
            self.returncode = self._parent.ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout=None):
        started = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - started > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.005)
        return self.returncode

    _wait = wait  # After Ctrl-C, `Popen` calls this one.
