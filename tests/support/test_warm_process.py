"""A forked command must be what a new Python would be, or every test of the command line proves less."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.warm_process import ForkedCommand

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="commands are forked on Linux only")]

DESCRIBE_SELF = """
import atexit, json, os, pathlib, signal, stat, subprocess, sys, tempfile, threading
streams = [sys.stdin, sys.stdout, sys.stderr]
print(json.dumps({
    "argv": sys.argv,
    "path": sys.path,
    "folders": [os.getcwd(), str(pathlib.Path.home()), tempfile.gettempdir()],
    "env": dict(os.environ),
    "inherited": sorted(subprocess.check_output("env", text=True).splitlines()),
    "descriptors": sorted(os.listdir("/proc/self/fd")),
    "streams": [(s.encoding, s.errors, s.line_buffering, stat.S_ISFIFO(os.fstat(s.fileno()).st_mode)) for s in streams],
    "signals": [str(signal.getsignal(number)) for number in signal.valid_signals()],
    "leads": os.getpid() == os.getsid(0) == os.getpgrp(),
    "threads": [thread.name for thread in threading.enumerate()],
    "stdin": sys.stdin.read(),
}))
atexit.register(print, "leaving", file=sys.stderr)
sys.exit(7)
"""

# Prints each place where the product asks for something that will differ between the warm process and a fork.
WATCH_IMPORTS = """
import os, sys, warm_server

def watch(function):
    def watched(*args):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"].partition(".")[0] in sys.stdlib_module_names - {"importlib"}:
            frame = frame.f_back
        if frame.f_globals["__name__"].startswith(warm_server.PACKAGES):
            print(frame.f_code.co_filename, frame.f_lineno)
        return function(*args)
    return watched

variables = type(os.environ)
variables.__getitem__, variables.__iter__ = watch(variables.__getitem__), watch(variables.__iter__)
os.getcwd, os.getpid = watch(os.getcwd), watch(os.getpid)
for package in warm_server.PACKAGES:
    warm_server.import_tree(package)
"""


def fork(project, source, *args):
    project.write("program.py", source)
    return ForkedCommand("program", list(args), cwd=project.root, env=project.env)


def test_a_fork_sees_what_a_new_python_sees(project):
    with fork(project, DESCRIBE_SELF, "a b", "茶") as forked:
        stdout, stderr = forked.communicate("oolong 茶", timeout=120)
    options = {"cwd": project.root, "env": project.env, "capture_output": True, "start_new_session": True}
    fresh = subprocess.run(forked.args, input="oolong 茶", encoding="utf-8", **options)

    assert (forked.returncode, stderr) == (fresh.returncode, fresh.stderr) == (7, "leaving\n")
    assert json.loads(stdout) == json.loads(fresh.stdout)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_its_group_ends_a_fork(project, number):
    with fork(project, "import time; print('ready', flush=True); time.sleep(120)") as forked:
        assert forked.stdout.readline() == "ready\n"
        with pytest.raises(subprocess.TimeoutExpired):
            forked.wait(timeout=0.01)
        os.killpg(forked.pid, number)
        stderr = forked.communicate(timeout=60)[1]

    assert forked.returncode == -number
    assert ("KeyboardInterrupt" in stderr) == (number == signal.SIGINT)


def test_a_crash_in_a_fork_prints_its_traceback(project):
    with fork(project, "1 / 0") as forked:
        stderr = forked.communicate(timeout=120)[1]
    assert forked.returncode == 1
    assert stderr.startswith("Traceback (most recent call last)")


@pytest.mark.parametrize("options", [{"fresh": True}, {"env": {"LANG": "C"}}, {"env": {"PYTHONHASHSEED": "1"}}])
def test_a_command_that_a_fork_cannot_imitate_gets_a_new_python(project, options):
    with project.start("--version", **options) as command:
        command.communicate(timeout=120)
    assert (type(command), command.returncode) == (subprocess.Popen, 0)


def test_importing_the_product_reads_nothing_from_its_surroundings(project):
    command = [sys.executable, "-c", WATCH_IMPORTS]
    assert subprocess.check_output(command, cwd=Path(__file__).parent, env=project.env, text=True) == ""
