"""Checks of this machine: the installation, the workspace and the sandbox."""

import json
import os
import platform
import shutil
from collections.abc import AsyncIterator
from importlib import metadata

from skill_evals.errors import InputError
from skill_evals.rendering.programs import missing_for
from skill_evals.store.workspace import Workspace
from skill_evals.workflows.doctor.base import Diagnosis, Setup, ok, problem, title, warning
from skill_evals_runner.agents import load_agent
from skill_evals_runner.confinement.bubblewrap import bubblewrap_problem
from skill_evals_runner.job import AgentError
from skill_evals_runner.processes.environment import named_variables
from skill_evals_runner.processes.process import run_command
from skill_evals_runner.processes.temporary import temporary_root

_INTERPRETERS = ("python3", "node", "git")
"""Version managers start these through files in the user's home, which a run may not see."""
_WHICH_FAIL = """
import json, shutil, subprocess, sys
def works(name):
    return shutil.which(name) and not subprocess.run([shutil.which(name), "--version"], capture_output=True).returncode
print(json.dumps([name for name in json.load(sys.stdin) if not works(name)]))
"""


async def installation(setup: Setup) -> AsyncIterator[Diagnosis]:
    """The versions in use, and whether git and the variables of --env are there."""
    system = f"{platform.system()} {platform.release()} ({platform.machine()})"
    yield ok(
        "installation", f"skill-lift {metadata.version('skill-lift')}, Python {platform.python_version()}, {system}"
    )
    if not shutil.which("git"):
        detail = "git is not on PATH, so there is no --baseline REF, --changed-since or bisect."
        yield warning("installation", detail, "Install git.")
    for name in setup.settings.env:
        if not named_variables([name]):
            yield warning("installation", f"--env {name}: no such variable is set.", f"Export {name} in your shell.")


async def rendering(setup: Setup) -> AsyncIterator[Diagnosis]:
    """Whether the programs that open documents and pages are installed."""
    missing = list(missing_for(setup.suite))
    for sentence in missing:
        yield warning("rendering", sentence, "Install it if a skill makes such files.")
    if not missing:
        yield ok("rendering", "Nothing is missing for documents and pages.")


async def workspace(setup: Setup) -> AsyncIterator[Diagnosis]:
    """Whether the workspace can be written."""
    remedy = "Choose another folder with --workspace."
    try:
        path = Workspace.chosen(setup.settings.workspace).path
    except InputError as error:
        yield problem("workspace", str(error), remedy)
        return
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        yield ok("workspace", f"{path}, with {shutil.disk_usage(nearest).free / 1e9:,.1f} GB free")
    else:
        yield problem("workspace", f"{path} cannot be written.", remedy)


async def sandbox(setup: Setup) -> AsyncIterator[Diagnosis]:
    """Starts a program as a run would, and sees whether the user's interpreters work there."""
    usable = [name for name in _INTERPRETERS if await _works(name)]
    outcome = await setup.rehearse(_WHICH_FAIL, usable)
    if outcome.status != "completed":
        said = outcome.failure.message if outcome.failure else "it did not end."
        yield problem("sandbox", f"A trial run of a small program failed: {said}", "Try --sandbox off.")
        return
    if setup.settings.sandbox == "off":
        yield ok("sandbox", "off, as you asked, so an agent's commands can reach your files")
    elif outcome.sandbox == "bubblewrap":
        yield ok("sandbox", "bubblewrap; a trial run worked in it")
    else:
        yield _without_bubblewrap(setup)
    for name in json.loads(outcome.answer):
        remedy = "Put the program itself on PATH, not a version manager's shim, or use --sandbox off."
        yield warning("sandbox", f"`{name} --version` works in your shell and fails in a run.", remedy)


def _without_bubblewrap(setup: Setup) -> Diagnosis:
    unconfined = [title(agent) for agent in setup.agents if setup.is_remote or not _confines_itself(agent.name)]
    why = "bubblewrap does not work on the cluster's worker" if setup.is_remote else bubblewrap_problem()
    if not unconfined:
        return ok("sandbox", f"the agent's own, since {why}; only --live tries it")
    report = problem if setup.settings.sandbox == "require" else warning
    detail = f"The commands of {', '.join(unconfined)} can reach your files, since {why}."
    remedy = "On Linux, install bubblewrap and allow user namespaces. Elsewhere, use a container."
    return report("sandbox", detail, f"{remedy} To accept this, use --sandbox off.")


def _confines_itself(agent: str) -> bool:
    try:
        return load_agent(agent).has_own_sandbox()
    except AgentError:  # The check of the agents says why.
        return False


async def _works(name: str) -> bool:
    if not (program := shutil.which(name)):
        return False
    return (await run_command([program, "--version"], cwd=temporary_root(), env=os.environ, timeout=30)).code == 0
