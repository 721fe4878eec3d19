"""Keeping mocked commands first in shells that read the user's start-up files, which set PATH anew.

`/bin/sh -l` takes no hint from any variable but HOME. So without a sandbox, a run with mocked commands gets a home of
links to all that is in its own. Each start-up file there reads the original, and then puts the mocks first again.
"""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_BOURNE_FILES = {
    ".profile": (".profile",),
    ".bash_profile": (".bash_profile", ".bash_login", ".profile"),
    ".bashrc": (".bashrc",),
}
"""Each of our files, and the user's files of which it reads the first that exists."""
_ZSH_FILES = (".zshenv", ".zprofile", ".zshrc", ".zlogin")


def mocks_first(folder: Path, commands: Sequence[str]) -> str:
    """Shell text after which these commands are the stubs in `folder`, whatever was defined before."""
    names = shlex.join(commands)
    lines = [
        f"unalias {names} 2>/dev/null || :",
        f"unset -f {names} 2>/dev/null || :",
        f'export PATH={shlex.quote(folder.as_posix())}:"$PATH"',
    ]
    return "\n".join(lines) + "\n"


def reading_first(files: Sequence[Path]) -> str:
    """Shell text that reads the first of these files that exists."""
    for file in files:
        if file.is_file():
            return f". {shlex.quote(file.as_posix())}\n"
    return ""


def make_linked_home(folder: Path, home: Path, zsh_folder: Path, ending: str) -> None:
    """Make `folder` a likeness of `home` in which every start-up file ends with the shell text `ending`."""
    folder.mkdir()
    for name, originals in _BOURNE_FILES.items():
        text = reading_first([home / original for original in originals]) + ending
        (folder / name).write_text(text, encoding="utf-8")
    for name in _ZSH_FILES:
        (folder / name).write_text(_reading_zsh_file(name, zsh_folder, folder) + ending, encoding="utf-8")
    with suppress(FileNotFoundError):
        for entry in home.iterdir():
            if entry.name not in (*_BOURNE_FILES, *_ZSH_FILES):
                (folder / entry.name).symlink_to(entry)


def _reading_zsh_file(name: str, users: Path, ours: Path) -> str:
    """Text that reads the user's file. That may move ZDOTDIR, in which zsh has to find our next file."""
    lines = [
        f"_user_zdotdir=${{_user_zdotdir:-{shlex.quote(str(users))}}}",
        "ZDOTDIR=$_user_zdotdir",
        f'if [ -r "$ZDOTDIR/{name}" ]; then . "$ZDOTDIR/{name}"; fi',
        f'if [ ! "$ZDOTDIR" -ef {shlex.quote(str(ours))} ]; then _user_zdotdir=$ZDOTDIR; fi',
        f"ZDOTDIR={shlex.quote(str(ours))}",
    ]
    return "\n".join(lines) + "\n"
