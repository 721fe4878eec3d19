"""Ends marked processes. Run as a program, it does so once its parent is gone, however the parent went.

It imports nothing from this package, so that it starts quickly.
"""

import io
import os
import shutil
import stat
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "PROCESS_FAMILY"
"""Every child gets this variable and hands it down, even to processes that leave its session."""


def kill_marked(prefix: str, older: Collection[int] = ()) -> None:
    """Kill the processes whose mark starts with `prefix`, and their descendants. `older` pids need no look."""
    for _ in range(200):
        looked_at = (_if_marked(pid, prefix) for pid in psutil.pids() if pid not in older)
        marked = [process for process in looked_at if process]
        if not marked:
            return
        for process in [*marked, *_descendants(marked, older)]:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.002)


def _if_marked(pid: int, prefix: str) -> psutil.Process | None:
    with suppress(psutil.Error, OSError):
        if sys.platform == "linux":  # Every run ends with this search, and psutil or pathlib would multiply its cost.
            with io.FileIO(f"/proc/{pid}/environ") as variables:
                found = f"{MARK}={prefix}".encode() in variables.readall()
        else:
            found = psutil.Process(pid).environ().get(MARK, "").startswith(prefix)
        if found:
            return psutil.Process(pid)
    return None


def _descendants(parents: list[psutil.Process], older: Collection[int]) -> list[psutil.Process]:
    children: dict[int, list[psutil.Process]] = {}
    for pid in set(psutil.pids()).difference(older):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
    family = list(parents)
    for process in family:
        family.extend(children.pop(process.pid, ()))
    return family[len(parents) :]


def remove_tree(folder: Path) -> None:
    """Remove a folder, along with what an agent made read-only in it."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in [*folders, *files]):
            with suppress(OSError):
                if not path.is_symlink() and (path.is_dir() or sys.platform == "win32"):
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    root = Path(sys.argv[1])
    kill_marked(f"{root.name}:")
    remove_tree(root)
