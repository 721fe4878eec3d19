"""However a run ends, it leaves no process and no folder."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import anyio
import pytest

from skill_evals_runner.execute import run_job
from skill_evals_runner.processes import process
from skill_evals_runner.processes.temporary import temporary_root
from tests.support.jobs import eventually, job, play, running, unique_sleep, within
from tests.support.programs import SANDBOXES

RUNNER = """
import anyio, sys
from skill_evals_runner.execute import run_job
from skill_evals_runner.job import Job
from skill_evals_runner.processes.temporary import temporary_root
print(temporary_root(), flush=True)
anyio.run(run_job, Job.model_validate_json(sys.argv[1]))
"""


def strays(mark, then):
    """An agent whose children try to get away: in the background, in a new session, and without our variable."""
    return f"cmd:sh -c 'nohup sleep {mark} & setsid sleep {mark} & env -i sleep {mark} & echo started; {then}'"


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize(("then", "status"), [("sleep 0.2", "completed"), ("wait", "timeout")])
def test_children_end_with_the_run(project, sandbox, then, status):
    mark = unique_sleep()
    outcome = play(project, strays(mark, then), sandbox=sandbox, timeout=3 if status == "timeout" else 100)
    assert (outcome.status, outcome.answer) == (status, "started")
    eventually(lambda: not running(mark), seconds=10)


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_cancelling_ends_one_run_and_spares_the_others(project, sandbox):
    first, second = unique_sleep(), unique_sleep()

    async def until(condition):
        await anyio.to_thread.run_sync(eventually, condition)

    async def main():
        async with anyio.create_task_group() as outer:
            async with anyio.create_task_group() as inner:
                inner.start_soon(run_job, job(strays(first, "wait"), sandbox=sandbox))
                outer.start_soon(run_job, job(strays(second, "wait"), sandbox=sandbox))
                await until(lambda: len(running(first)) == len(running(second)) == 3)
                inner.cancel_scope.cancel()
            await until(lambda: not running(first))
            assert len(running(second)) == 3
            outer.cancel_scope.cancel()

    within(project, main)
    assert not list(temporary_root().glob("run-*"))


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_survives_the_runner_itself(project, sandbox, number):
    mark = unique_sleep()
    project.env["TMPDIR"] = str(project.home)
    command = [sys.executable, "-c", RUNNER, job(strays(mark, "wait"), sandbox=sandbox).model_dump_json()]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "start_new_session": True, "text": True}
    with subprocess.Popen(command, env=project.env, **options) as runner:
        root = Path(runner.stdout.readline().strip())
        eventually(lambda: len(running(mark)) == 3)
        os.killpg(runner.pid, number)
    assert not root.is_relative_to(project.home)
    eventually(lambda: not running(mark) and not running(str(root)) and not root.exists())


def test_a_command_is_bounded_in_time_and_output(project, monkeypatch):
    monkeypatch.setattr(process, "MAX_STDOUT", 10)
    run = partial(process.run_command, cwd=project.root, env=project.env, timeout=60)
    mark = unique_sleep()
    assert anyio.run(partial(run, "cat; echo e >&2; exit 3", stdin="é" * 99)) == process.CompletedCommand(
        3, "é" * 5, "e\n"
    )
    assert anyio.run(partial(run, f"setsid sleep {mark} & wait", timeout=0.5)).code is None
    assert anyio.run(run, ["no-such-program"]).code == 127
    eventually(lambda: not running(mark), seconds=10)
