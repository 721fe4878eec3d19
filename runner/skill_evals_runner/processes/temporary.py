"""The folder that holds this process's runs."""

import atexit
import os
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

_WATCHDOG = Path(__file__).with_name("watchdog.py")
_starting = threading.Lock()


def temporary_root() -> Path:
    """This process's folder for runs. A watchdog removes it, and ends our children, when this process is gone."""
    with _starting:
        return _guarded_root()


@cache
def _guarded_root() -> Path:
    # Below the home directory, agents would find the user's own skills and memory among the parent folders.
    places = [Path(tempfile.gettempdir()).resolve(), Path("/tmp").resolve(), Path("/var/tmp").resolve()]
    home = Path.home().resolve()
    outside = (place for place in places if not place.is_relative_to(home) and os.access(place, os.W_OK))
    # Agents tell their model the working directory, and a model that knows of a test behaves differently.
    root = Path(tempfile.mkdtemp(prefix="tmp.", dir=next(outside, places[0])))
    guard = subprocess.Popen(
        [sys.executable, "-P", str(_WATCHDOG), str(root)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    atexit.register(guard.communicate)
    return root
