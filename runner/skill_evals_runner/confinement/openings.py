"""Which private places a suite can open by naming them, on a server's command line or in a variable such as PATH."""

import os
from pathlib import Path

_CODE_FOLDERS = ("bin", "sbin", "shims", ".bin", "node_modules")
_CODE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".jar")


def suite_may_open(path: Path) -> bool:
    """Whether naming this path makes it readable in the sandbox.

    A socket, such as Docker's, leads out of the sandbox. What is hidden at the top of the home folder holds the
    user's logins, so only programs are opened there.
    """
    real = Path(os.path.realpath(path))
    home = Path(os.path.realpath(Path.home()))
    if real.name in _CODE_FOLDERS and os.path.isdir(real):  # noqa: PTH112 (never raises)
        return True
    if os.path.isfile(real):  # noqa: PTH113 (never raises)
        if real.suffix in _CODE_SUFFIXES or os.access(real, os.X_OK):
            return True
    elif not os.path.isdir(real):  # noqa: PTH112
        return False
    is_among_settings = home in real.parents and real.relative_to(home).parts[0].startswith(".")
    return not (is_among_settings or real.is_relative_to("/run"))
