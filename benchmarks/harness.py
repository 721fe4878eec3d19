"""What the speed benchmarks share. Run them from the repository's root, on a quiet machine."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.project import Project

COMMAND = Path(sys.executable).with_name("skill-lift")


@dataclass
class Timed:
    seconds: float
    peak_mb: float
    """Of the main process."""
    code: int
    stdout: str

    @property
    def json(self) -> list[dict]:
        return json.loads(self.stdout)


@contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory() as folder:
        yield Project(Path(folder))


def timed(project: Project, *argv: object, codes: tuple[int, ...] = (0,)) -> Timed:
    out, err = project.tools / "stdout", project.tools / "stderr"
    with out.open("wb") as stdout, err.open("wb") as stderr:
        start = time.perf_counter()
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
        process = subprocess.Popen(list(map(str, argv)), cwd=project.root, env=project.env, **streams)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in codes:
        sys.exit(f"{argv} exited {process.returncode}:\n{err.read_text(encoding='utf-8')[-3000:]}")
    return Timed(seconds, usage.ru_maxrss / 1024, process.returncode, out.read_text(encoding="utf-8"))


def machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}, "
        f"load {psutil.getloadavg()[0]:.1f}"
    )


def held(label: str, value: float, limit: float) -> bool:
    print(f"  {label}: {value:.2f} (limit {limit:g}) {'ok' if value <= limit else 'MISSED'}", flush=True)
    return value <= limit


def main(*benchmarks: Callable[[Project], bool]) -> None:
    """Run those named on the command line, or all. Exit 1 if one misses its target."""
    known = {benchmark.__name__: benchmark for benchmark in benchmarks}
    print(machine())
    met = []
    for name in sys.argv[1:] or known:
        print(name, flush=True)
        with scratch_project() as project:
            met.append(known[name](project))
    sys.exit(0 if all(met) else 1)
