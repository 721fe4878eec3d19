"""What a run needs in order to behave as the user's own shell does."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from skill_evals_runner.processes.temporary import temporary_root

_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{(\w+)(?::-([^}]*))?\}")
_FINDS_MODULE = "import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]).origin)"
_GIT_SETTINGS = """\
[user]
\tname = Test User
\temail = user@example.com
[commit]
\tgpgsign = false
[tag]
\tgpgsign = false
"""


def expand(text: str, variables: Mapping[str, str], *, bare: bool = True) -> str:
    """Fills in `${NAME}`, `${NAME:-default}` and, if `bare`, `$NAME`. An unknown name stays, as in `pa$sword`."""

    def value(match: re.Match[str]) -> str:
        written, bare_name, braced_name, default = match.group(0, 1, 2, 3)
        if bare_name and not bare:
            return written
        known = variables.get(bare_name or braced_name)
        if default is not None:
            return known or default
        return written if known is None else known

    return _VARIABLE.sub(value, text)


def for_shell(command: str, *names: str) -> str:
    """The command with these variables spelt as this system's shell spells them."""
    return re.sub(rf"\$({'|'.join(names)})\b", r"%\1%", command) if sys.platform == "win32" else command


def withheld(text: str, variables: Mapping[str, str]) -> list[str]:
    """The names in `text` that seem meant to be expanded, but that are not among `variables`."""
    meant = []
    for match in _VARIABLE.finditer(text):
        bare_name, braced_name, default = match.groups()
        if braced_name and default is None:
            meant.append(braced_name)
        elif bare_name and bare_name in os.environ:
            meant.append(bare_name)
    return [name for name in meant if name not in variables]


def write_git_settings(path: Path) -> None:
    """Write git settings that include the user's own, under an identity that is the same everywhere."""
    shared = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "config")
    included = (
        file.as_posix().replace("\\", "\\\\").replace('"', '\\"') for file in (shared, Path.home() / ".gitconfig")
    )
    path.write_text("".join(f'[include]\n\tpath = "{file}"\n' for file in included) + _GIT_SETTINGS, encoding="utf-8")


def login_profile(store: Path, path: str) -> dict[str, tuple[str, ...]]:
    """The mount for a copy of /etc/profile, written in `store`, after which PATH starts with `path` again.

    A login shell sets PATH anew, and the user's own profile, which would complete it, is not in the sandbox.
    """
    original = Path("/etc/profile").resolve()
    if not os.access(original, os.R_OK):
        return {}
    with tempfile.NamedTemporaryFile(dir=store, delete=False) as copy:
        copy.write(original.read_bytes() + os.fsencode(f'\nexport PATH={shlex.quote(path)}:"$PATH"\n'))
    return {str(original): ("--ro-bind", copy.name)}


def user_packages() -> list[Path]:
    """Where `pip install --user` has put packages, for each version of Python."""
    if sys.platform != "linux":  # Elsewhere the layout differs, and no sandbox hides them.
        return []
    return sorted(Path(os.environ.get("PYTHONUSERBASE") or Path.home() / ".local").glob("lib*/python*/site-packages"))


def origin_of_module(module: str, variables: Mapping[str, str]) -> str | None:
    """Where the user's Python finds a module, or None if it does not. The module is not imported."""
    python = shutil.which("python3") or shutil.which("python") or sys.executable
    argv = [python, "-c", _FINDS_MODULE, module]
    try:
        done = subprocess.run(argv, cwd=temporary_root(), env=variables, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return os.fsdecode(done.stdout).strip() if done.returncode == 0 else None


def layer_over(packages: list[Path], base: Path) -> None:
    """Makes `base` a PYTHONUSERBASE from which `packages` import, and where the run can install more for itself."""
    for folder in packages:
        own = base.joinpath(*folder.parts[-3:])
        own.mkdir(parents=True, exist_ok=True)
        (own / "user.pth").write_text(f"import site; site.addsitedir({str(folder)!a})\n", encoding="ascii")
