"""The one way in which a run's programs are started: the agent, and the code that its suite brought."""

import os
import shutil
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from skill_evals_runner.confinement import bubblewrap
from skill_evals_runner.confinement.network import Isolation, Proxy, isolated
from skill_evals_runner.confinement.toolchains import WITHOUT_NETWORK, mount_toolchains, with_toolchains
from skill_evals_runner.processes import process
from skill_evals_runner.processes.environment import child_environment
from skill_evals_runner.processes.temporary import temporary_root
from skill_evals_runner.simulation.loopback import Loopback
from skill_evals_runner.simulation.stubs import stubs_folder
from skill_evals_runner.staging import machine

if TYPE_CHECKING:
    from skill_evals_runner.simulation.mocks import MockHost

_SHELL = "/bin/sh"


@dataclass(frozen=True)
class Space:
    """The folders in which one run, or one script check, keeps what its programs write."""

    root: Path

    @property
    def scratch(self) -> Path:
        """Holds our own files for the agent. The suite's code cannot write here, or it could leave a link for us."""
        return self.root / "scratch"

    @property
    def temporary(self) -> Path:
        """Every program's TMPDIR."""
        return self.scratch / "tmp"

    @property
    def tools(self) -> Path:
        """Holds what tools would write to the user's home, such as settings and installed packages."""
        return self.scratch / "user"

    @property
    def backing(self) -> Path:
        """Holds what is written to the places that bubblewrap shows empty, such as /tmp."""
        return self.root / "outside"

    @property
    def layers(self) -> Path:
        """Holds what sandboxes show over the machine's own files, such as the run's changes to a toolchain."""
        return self.root / "layers"

    def make(self) -> None:
        """Make the folders and fill them. No program has run yet, so no link can lead these writes elsewhere."""
        for folder in (self.scratch, self.temporary, self.tools, self.layers):
            folder.mkdir()
        machine.write_git_settings(self.tools / "gitconfig")
        machine.layer_over(machine.user_packages(), self.tools / "python")

    def variables(self, patterns: Sequence[str] = ()) -> dict[str, str]:
        """The variables that every program starts from, with those of this machine that `patterns` name."""
        variables = {"GIT_CONFIG_GLOBAL": str(self.tools / "gitconfig")} | child_environment(patterns)
        variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.temporary))
        if machine.user_packages():
            variables["PYTHONUSERBASE"] = str(self.tools / "python")
        return variables


@dataclass(frozen=True)
class ClosedNetwork:
    """A network that leads only to some hosts, and to the run's own ports."""

    hosts: Sequence[str]
    loopback: Loopback
    on_refusal: Callable[[str], None]


@dataclass(frozen=True)
class Sandbox:
    """Where a program starts, and what it can reach. One that is not `confined` still has the mocks."""

    space: Space
    cwd: Path
    confined: bool
    hidden: Sequence[Path] = ()
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    """Besides the space's `temporary` and `tools`."""
    stand_ins: Mapping[Path, Path] = field(default_factory=dict)
    """The files that take the places of others."""
    mocks: "MockHost | None" = None
    network: ClosedNetwork | None = None

    @asynccontextmanager
    async def start(self, argv: Sequence[str] | str, variables: Mapping[str, str]) -> AsyncIterator[process.Process]:
        """Start a program, or a shell for a string. Raises `process.NotRunnable` if there is no such program."""
        path = variables.get("PATH", os.defpath)
        if not isinstance(argv, str):
            argv = [self._find(argv[0], path), *argv[1:]]
        env = with_toolchains({**variables, "PATH": path}, self.space.tools, confined=self.confined)
        if self.confined and self.network:
            env = WITHOUT_NETWORK | env
        if self.mocks:
            env = self.mocks.stubs.put_first(env, confined=self.confined)
        async with self._isolation(env) as (isolator, proxied):
            env |= proxied
            if self.confined:
                words = [_SHELL, "-c", argv] if isinstance(argv, str) else argv
                mounts = self._mounts(words[0], variables) | machine.login_profile(self.space.layers, env["PATH"])
                argv = bubblewrap.confine(words, mounts, cwd=self.cwd, backing=self.space.backing, isolator=isolator)
            async with process.start(argv, cwd=self.cwd, env=env, contained=self.confined) as child:
                if self.mocks:
                    self.mocks.inputs.own_pipes.add(child.input_inode)
                yield child

    async def run(
        self, argv: Sequence[str] | str, variables: Mapping[str, str], *, timeout: float
    ) -> process.CompletedCommand:
        """Run a program, or a shell for a string, to its end or its deadline."""
        return await process.completed(self.start(argv, variables), timeout=timeout)

    def hides(self, path: Path, variables: Mapping[str, str]) -> bool:
        """Whether the user has this absolute path, and a program that was started with these variables did not."""
        if not (self.confined and os.path.lexists(path)):
            return False
        has_its_own = os.path.lexists(self.space.backing / os.path.realpath(path)[1:])
        return not (has_its_own or bubblewrap.is_shown(self._mounts(_SHELL, variables), path))

    def _find(self, name: str, path: str) -> str:
        written = str(self.cwd / name) if Path(name).name != name else name
        program = shutil.which(written, path=path)
        if not program:
            raise process.NotRunnable(f"Cannot start {name}: it is not installed, or not executable.")
        return str(Path(program).absolute())

    def _isolation(self, variables: Mapping[str, str]) -> AbstractAsyncContextManager[Isolation]:
        if not (self.confined and self.network):
            return nullcontext(((), {}))
        proxy = Proxy(self.network.hosts, variables, self.network.on_refusal)
        return isolated(proxy, self.network.loopback, self.space.temporary)

    def _mounts(self, program: str, variables: Mapping[str, str]) -> bubblewrap.Mounts:
        """What the program sees under bubblewrap. `variables` are without the mocks."""
        path = variables.get("PATH", os.defpath)
        # Each is a mount of its own in every sandbox of the run, so that none can swap it for a link.
        writable = [*self.writable, self.space.temporary, self.space.tools]
        toolchains = mount_toolchains(self.space.layers, path, writable, offline=self.network is not None)
        stand_ins = dict(self.stand_ins)
        if self.mocks:
            stand_ins = self.mocks.stubs.stand_ins(path, writable) | stand_ins
        return bubblewrap.mounts_for(
            program,
            env=variables,
            hidden=[*self.hidden, temporary_root()],
            readable=[*self.readable, *machine.user_packages(), *toolchains.readable],
            writable=writable,
            sealed=[stubs_folder(self.space.scratch)],
            stand_ins=stand_ins,
            layers=toolchains.mounts,
        )
