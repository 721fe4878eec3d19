"""The files that stand in for mocked commands, and how a run's programs come to find them and not the real ones."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from skill_evals_runner.processes import launcher
from skill_evals_runner.simulation import shell_startup
from skill_evals_runner.simulation.loopback import LAUNCHER

_USUAL_FOLDERS = (
    *("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"),
    *("/snap/bin", "/opt/homebrew/bin", "/usr/lib/git-core", "/usr/libexec/git-core"),
)
"""Where a program may be sought although the run's PATH does not lead there."""


def stubs_folder(scratch: Path) -> Path:
    """The folder that comes first on PATH. The agent is shown its name, and no sandbox lets it write there."""
    return scratch / "bin"


def linked_home(scratch: Path, number: int = 1) -> Path:
    """The home of programs that have mocked commands and no sandbox. The first is the agent's."""
    return scratch.with_name(f"home{number}")


def tool_shell_file(scratch: Path) -> Path:
    """A file that an agent's shell tool can read ahead of each command, to tell its calls from those of hooks."""
    return stubs_folder(scratch) / ".toolrc"


class Stubs:
    """One small program for each mocked command, which asks the runner what to print."""

    def __init__(self, commands: Sequence[str], scratch: Path) -> None:
        self._commands = commands
        self._scratch = scratch
        self.folder = stubs_folder(scratch)
        self._homes: dict[Path, Path] = {}
        self._first = shell_startup.mocks_first(self.folder, commands)

    def write(self, address: Sequence[str]) -> None:
        """Write the stubs, which reach the runner at `address`."""
        self.folder.mkdir()
        for name in self._commands:
            argv = [*LAUNCHER, "call", *address, str(self.folder), name]
            _write_program(self.folder / name, f'exec {shlex.join(argv)} "$@"\n')
            if sys.platform == "win32":
                (self.folder / f"{name}.cmd").write_text(f"@{subprocess.list2cmdline(argv)} %*\n", encoding="utf-8")
        marked = f"{self._first}export {launcher.TOOL_MARK}=1\n"
        tool_shell_file(self._scratch).write_text(marked, encoding="utf-8", newline="\n")

    def put_first(self, variables: Mapping[str, str], *, confined: bool) -> dict[str, str]:
        """The variables with which a program, and any shell that it starts, finds the stubs first."""
        if not self._commands:
            return dict(variables)
        changed = {**variables, "PATH": f"{self.folder}{os.pathsep}{variables['PATH']}"}
        if confined:  # The user's start-up files are out of sight, and `stand_ins` covers the real programs.
            return changed
        if sys.platform == "win32":
            return {"BASH_ENV": str(tool_shell_file(self._scratch))} | changed
        home = Path(variables.get("HOME") or Path.home())
        if home not in self._homes:
            self._homes[home] = linked_home(self._scratch, len(self._homes) + 1)
            shell_startup.make_linked_home(self._homes[home], home, Path(variables.get("ZDOTDIR") or home), self._first)
        return changed | dict.fromkeys(("HOME", "ZDOTDIR"), str(self._homes[home]))

    def stand_ins(self, path: str, writable: Sequence[Path]) -> dict[Path, Path]:
        """What a sandbox shows in place of the real programs, so that not even a full path reaches them.

        A link in a `writable` folder may be the agent's, so nothing that it leads to is brought into the sandbox.
        """
        searched = dict.fromkeys([*path.split(os.pathsep), *_USUAL_FOLDERS])
        folders = [Path(folder) for folder in searched if Path(folder).is_absolute()]
        needed = {Path(program).resolve() for program in (sys.executable, "/bin/sh")}
        replaced = {}
        for name, folder in product(self._commands, folders):
            program = shutil.which(name, path=folder)
            if not program or Path(program).resolve() in needed:
                continue
            real = Path(program).resolve()
            if real.name == name:
                replaced[real] = self.folder / name
            elif not any(folder.is_relative_to(place) for place in writable):
                replaced |= self._switch(real, name, folders)
        return replaced

    def _switch(self, real: Path, name: str, folders: Sequence[Path]) -> dict[Path, Path]:
        """The stand-ins for a program that has another name than its link, as `cargo` is a link to `rustup`.

        Such a program may serve other commands too. It is then replaced by a switch that looks at the name by which
        it was called, and is itself shown elsewhere.
        """
        others = _names_of(real, folders).difference(self._commands)
        if not others:
            return {real: self.folder / name}
        place = self.folder.joinpath(".shared", *real.parts[1:])
        if not place.exists():
            (place / "names").mkdir(parents=True)
            (place / "original").touch()
            for other in others:
                (place / "names" / other).symlink_to(place / "original")
            mocked = "|".join(map(shlex.quote, self._commands))
            lines = [
                f'case "${{0##*/}}" in {mocked}) exec {shlex.quote(str(self.folder))}/"${{0##*/}}" "$@";; esac',
                f'exec {shlex.quote(str(place / "names"))}/"${{0##*/}}" "$@"',
            ]
            _write_program(place / "switch", "\n".join(lines) + "\n")
        return {real: place / "switch", place / "original": real}


def _names_of(real: Path, folders: Sequence[Path]) -> set[str]:
    """The names by which these folders hold a program."""
    names = {real.name} if real.parent in folders else set()
    status = real.stat()
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in listing:
                if entry.is_symlink() and entry.is_file() and os.path.samestat(entry.stat(), status):
                    names.add(entry.name)
    return names


def _write_program(path: Path, script: str) -> None:
    path.write_text(f"#!/bin/sh\n{script}", encoding="utf-8", newline="\n")
    path.chmod(0o755)
