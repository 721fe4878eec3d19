"""Changes the variables of an agent's commands where the agent has no setting for that, by way of BASH_ENV."""

import re
import shlex
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


@dataclass(frozen=True)
class Withheld:
    """Variables that an agent's program needs, and that the commands in its bash should not have."""

    names: Collection[str]
    mark: str
    """A variable that the program sets for its commands. A version manager's shim may be a bash script too."""

    def applied(self, variables: Mapping[str, str], granted: Collection[str], script: Path) -> dict[str, str]:
        """The variables, with a `script` that bash reads first. What the case or `--env` has `granted` stays."""
        names = sorted(name for name in self.names if name not in granted and _NAME.fullmatch(name))
        if not names or sys.platform == "win32":  # There the agents' shell is PowerShell.
            return dict(variables)
        line = f'if [ -n "${{{self.mark}-}}" ]; then unset -v {" ".join(names)}; fi'
        return {**variables, **_read_first([line], variables, script)}


def restoring(names: Iterable[str], variables: Mapping[str, str], script: Path) -> dict[str, str]:
    """The BASH_ENV by which bash gets these of the variables back, if the agent's program has dropped them."""
    lines = []
    for name in filter(_NAME.fullmatch, names):
        lines.append(f'[ -n "${{{name}+set}}" ] || export {name}={shlex.quote(variables[name])}')
    return _read_first(lines, variables, script)


def _read_first(lines: list[str], variables: Mapping[str, str], script: Path) -> dict[str, str]:
    """Write a script that bash reads ahead of any that the variables name, and return its BASH_ENV."""
    if earlier := variables.get("BASH_ENV"):
        lines = [*lines, f". {shlex.quote(earlier)}"]
    script.unlink(missing_ok=True)  # An earlier turn could have put a link in its place.
    script.touch(mode=0o600)
    script.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return {"BASH_ENV": str(script)}
