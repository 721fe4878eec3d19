"""Runs a script check's command as the case's own code: in the sandbox, with the case's mocks and its `network`."""

import os
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio

from skill_evals.checks.base import CannotGrade
from skill_evals_runner.confinement.hindrance import (
    NO_FILE,
    GradedRun,
    hindrance,
    hindrance_of_pass,
    mock_hindrance,
    network_hindrance,
    printed_hindrance,
    traced_hindrance,
)
from skill_evals_runner.confinement.lookups import traced
from skill_evals_runner.confinement.sandbox import ClosedNetwork, Sandbox, Space
from skill_evals_runner.confinement.suite_code import refusal, suite_sandbox, why_unconfined
from skill_evals_runner.job import Needs, SandboxMode, SuiteRights
from skill_evals_runner.processes.process import CompletedCommand
from skill_evals_runner.simulation.loopback import Loopback
from skill_evals_runner.simulation.mocks import MockHost

T = TypeVar("T")
_CACHES = ("RUFF_CACHE_DIR", "MYPY_CACHE_DIR", "COVERAGE_FILE")
"""These tools keep their state where they start, and fail if they cannot. A script starts in a read-only folder."""


@dataclass(frozen=True)
class ScriptRunner:
    """Where the scripts of one case run."""

    mode: SandboxMode
    rights: SuiteRights
    needs: Needs

    async def run(
        self,
        command: str,
        variables: Mapping[str, str],
        *,
        source: str,
        run: GradedRun,
        cwd: Path,
        copy: Path,
        lay_out: Callable[[Path], Mapping[str, str]],
        timeout: float,
    ) -> tuple[CompletedCommand, str | None]:
        """How the command ended and, if that was due to the sandbox or to a mock, why.

        `source` is the text of the command and its scripts. It can write to `copy`, beside which its own
        scratch folders are made. `lay_out` makes another such copy, and returns its variables.
        """
        sandbox = await anyio.to_thread.run_sync(self._sandbox, cwd, copy)
        environment = _environment(sandbox) | dict(variables)
        blocked: dict[str, None] = {}
        sandbox, done = await self._within(sandbox, blocked, lambda it: it.run(command, environment, timeout=timeout))
        unanswered = sandbox.mocks.unanswered if sandbox.mocks else {}
        if unanswered and (cause := mock_hindrance(unanswered, source)):
            return done, cause
        if done.code == 0 and NO_FILE in done.stderr:
            return done, await anyio.to_thread.run_sync(hindrance_of_pass, sandbox, environment, source, done.stderr)
        if done.code == 0:
            return done, None
        printed = f"{done.stdout}\n{done.stderr}"
        cause = network_hindrance(blocked, printed)
        if not cause:
            complaint = partial(printed_hindrance, sandbox, environment, printed, run, absolute_only=True)
            cause = await anyio.to_thread.run_sync(complaint)
        if not cause and sandbox.confined and done.code is not None:
            another = copy.parent / "again" / copy.name
            cause = await self._trace(command, printed, run, cwd, another, lay_out, timeout)
        elif not cause:
            cause = await anyio.to_thread.run_sync(hindrance, sandbox, environment, command, printed, run)
        return done, cause and f"The script failed. {cause}"

    async def _trace(
        self,
        command: str,
        printed: str,
        run: GradedRun,
        cwd: Path,
        copy: Path,
        lay_out: Callable[[Path], Mapping[str, str]],
        timeout: float,
    ) -> str | None:
        """Run a failed command again on a new copy, to see whether it looks for something that the sandbox hides.

        Tracing slows a program down and can interrupt its system calls, so no grade is taken from a traced run.
        """
        copy.parent.mkdir()
        variables = await anyio.to_thread.run_sync(lay_out, copy)
        sandbox = await anyio.to_thread.run_sync(self._sandbox, cwd, copy)
        environment = _environment(sandbox) | dict(variables)
        sandbox, lookups = await self._within(sandbox, {}, lambda it: traced(it, command, environment, timeout))
        if not lookups:  # This machine does not allow tracing.
            return await anyio.to_thread.run_sync(hindrance, sandbox, environment, command, printed, run)
        return await anyio.to_thread.run_sync(traced_hindrance, sandbox, environment, command, lookups, run)

    async def _within(
        self, sandbox: Sandbox, blocked: dict[str, None], action: Callable[[Sandbox], Awaitable[T]]
    ) -> tuple[Sandbox, T]:
        """Act in the sandbox while its mocks and its network are served. Returns the sandbox with those, too."""
        failure = None
        async with anyio.create_task_group() as tasks:
            try:
                sandbox = await self._with_surroundings(sandbox, Loopback(tasks), blocked)
                result = await action(sandbox)
            except OSError as error:  # Kept out of the task group, which would wrap it.
                failure = error
            tasks.cancel_scope.cancel()
        if failure:
            raise failure
        return sandbox, result

    def _sandbox(self, cwd: Path, copy: Path) -> Sandbox:
        """Raises `CannotGrade` if the script may run only under bubblewrap, and cannot."""
        problem = why_unconfined(self.mode)
        if refused := refusal(self.mode, self.rights, problem):
            raise CannotGrade(str(refused))
        if problem and self.needs.network is not None and not self.rights.trusted:
            raise CannotGrade(f"The script was not run, because only bubblewrap can enforce `network`, and {problem}.")
        space = Space(copy.parent)
        space.make()
        return suite_sandbox(space, cwd, self.rights, sandboxed=not problem, writable=[copy])

    async def _with_surroundings(self, sandbox: Sandbox, loopback: Loopback, blocked: dict[str, None]) -> Sandbox:
        """The sandbox with the case's mocked commands and its network. A script's calls are no part of the record."""
        commands = self.needs.mocks.model_copy(update={"mcp": {}})
        mocks = MockHost(commands, sandbox.space.scratch)
        await mocks.start(loopback)
        if self.needs.network is None:
            return replace(sandbox, mocks=mocks)
        return replace(sandbox, mocks=mocks, network=ClosedNetwork(self.needs.network, loopback, blocked.setdefault))


def _environment(sandbox: Sandbox) -> dict[str, str]:
    space = sandbox.space
    environment = space.variables() | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUTF8": "1"}
    # Last on the path, so that `python` works on systems that only have `python3`.
    environment["PATH"] = os.pathsep.join([environment.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    if sandbox.confined:
        environment |= {name: str(space.tools / name.lower()) for name in _CACHES}
    return environment
