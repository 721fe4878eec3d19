"""Keeps an agent's own login out of the commands that it runs, where the agent has no setting for that."""

import re
import shlex
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Withheld:
    """Variables that an agent's program needs, and that the commands in its bash should not have."""

    names: Collection[str]
    mark: str
    """A variable that the program sets for its commands. A version manager's shim may be a bash script too."""

    def applied(self, variables: Mapping[str, str], granted: Collection[str], script: Path) -> dict[str, str]:
        """The variables, with a `script` that bash reads first. What the case or `--env` has `granted` stays."""
        names = sorted(name for name in self.names if name not in granted and re.fullmatch(r"[A-Za-z_]\w*", name))
        if not names or sys.platform == "win32":  # There the agents' shell is PowerShell.
            return dict(variables)
        lines = [f'if [ -n "${{{self.mark}-}}" ]; then unset -v {" ".join(names)}; fi']
        if earlier := variables.get("BASH_ENV"):
            lines.append(f". {shlex.quote(earlier)}")
        script.unlink(missing_ok=True)  # An earlier turn could have put a link in its place.
        script.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return {**variables, "BASH_ENV": str(script)}
