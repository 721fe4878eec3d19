"""Running jobs directly, in a project's clean environment.

These jobs are unconfined unless a test asks otherwise. An adapter must keep the user's own files from a run even where
there is no sandbox, and a sandbox would hide its failure to.
"""

import os
import time
from contextlib import suppress
from unittest import mock

import anyio
import psutil

from skill_evals_runner.agents import load_agent
from skill_evals_runner.execute import run_job
from skill_evals_runner.job import AgentSpec, Bundle, File, Job


def bundle(name="tea", body="Brew oolong.", description="Advice on tea.", front="", **fields):
    source = f"---\nname: {name}\ndescription: {description}\n{front}---\n{body}\n"
    files = (File(path="SKILL.md", content=source.encode()),)
    return Bundle(name=name, description=description, body=body, files=files, **fields)


def job(agent, *turns, model=None, sandbox="off", **fields):
    name, _, command = agent.partition(":")
    spec = AgentSpec(name=name, command=command or None, model=model)
    return Job(agent=spec, turns=turns or ("What shall I brew?",), sandbox=sandbox, **fields)


def within(project, work, *args):
    with mock.patch.dict(os.environ, project.env, clear=True):
        return anyio.run(work, *args)


def play(project, agent, *turns, **fields):
    async def prepare_and_run(task):
        async with load_agent(task.agent.name).prepare(task.agent) as (spec, _):
            return await run_job(task.model_copy(update={"agent": spec}))

    return within(project, prepare_and_run, job(agent, *turns, **fields))


def of_type(outcome, kind):
    return [event for event in outcome.events if event.type == kind]


def files_of(outcome):
    return {file.path: file.content for file in outcome.outputs}


def running(word):
    """The live processes with this word as an argument."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if word in process.cmdline():
                found.append(process)
    return found


def unique_sleep():
    """An argument for `sleep` by which a test knows its own processes."""
    return f"300.{os.getpid()}{time.monotonic_ns()}"


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
