"""A renderer's process, which is started once and again only after a crash or a missed deadline."""

import json
import sys
import tempfile
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import anyio

from skill_evals.store.renderings import Rendering
from skill_evals_runner.confinement import bubblewrap
from skill_evals_runner.processes import process
from skill_evals_runner.processes.environment import child_environment
from skill_evals_runner.processes.temporary import temporary_root

DEADLINE_SECONDS = 90


class Worker:
    """Takes one task at a time. Under bubblewrap it sees no private file, and has no network unless it is `online`."""

    def __init__(self, script: str, program: str | None, *, online: bool) -> None:
        self._argv = [sys.executable, "-P", str(Path(__file__).with_name(script)), program or ""]
        self._online = online
        self._is_snap = program is not None and _is_snap(program)
        self._turn = anyio.Lock()
        self._running = AsyncExitStack()
        self._child: process.Process | None = None

    @cached_property
    def home(self) -> Path:
        """The one folder that it can write to."""
        return Path(tempfile.mkdtemp(prefix="render-", dir=temporary_root()))

    async def render(self, task: dict[str, Any]) -> Rendering:
        """Do one task. If the process stops or misses the deadline, it is ended and the rendering says so."""
        async with self._turn:
            problem = f"the renderer took more than {DEADLINE_SECONDS} s"
            answered = False
            try:
                with anyio.move_on_after(DEADLINE_SECONDS):
                    child = self._child = self._child or await self._start()
                    await child.send(json.dumps(task) + "\n", close=False)
                    async for line in child.lines():
                        answered = True
                        return Rendering.model_validate_json(line)
                    said = [line for line in child.stderr.splitlines() if "Error" in line] or [""]
                    problem = f"the renderer stopped. {said[-1][:200]}".strip(". ")
            finally:
                if not answered:
                    await self.aclose()
            return Rendering(problem=problem)

    async def aclose(self) -> None:
        self._child = None
        await self._running.aclose()

    async def _start(self) -> process.Process:
        env = child_environment(["PLAYWRIGHT_*", "PYTHONPATH"])
        argv = self._argv
        confined = not (self._is_snap or bubblewrap.bubblewrap_problem())
        if confined:
            readable = [Path(argv[2]), *(Path(place) for place in sys.path if place.endswith("site-packages"))]
            if argv[3]:
                readable.append(Path(argv[3]).resolve().parent)
            mounts = bubblewrap.mounts_for(argv[0], env=env, readable=readable, writable=[self.home])
            argv = bubblewrap.confine(argv, mounts, cwd=self.home, isolator=[] if self._online else ["env"])
        return await self._running.enter_async_context(process.start(argv, cwd=self.home, env=env, contained=confined))


def _is_snap(program: str) -> bool:
    """Whether a program is installed as a snap. One confines itself, and cannot start under bubblewrap."""
    return Path("/snap/bin", Path(program).name.removesuffix("-browser")).exists()
