"""What becomes of a test that needs a program which this machine lacks."""

import os
import shutil

import pytest

from skill_evals_runner.confinement.bubblewrap import bubblewrap_problem

needs_bubblewrap = pytest.mark.bubblewrap
SANDBOXES = ["off", pytest.param("require", marks=needs_bubblewrap)]


def in_ci():
    return bool(os.environ.get("CI"))


def give_up(reason):
    """Skips the test, or fails it in CI, which installs every program and must not pass by testing less."""
    if in_ci():
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            give_up(f"{program} is not on PATH")


def missing_sandbox():
    """Why the commands of a scratch project cannot use bubblewrap, or None if they can."""
    if problem := bubblewrap_problem():
        return problem
    if not shutil.which("bwrap", path=os.defpath):
        return f"bwrap is not in {os.defpath}, where the commands of a test look for it"
    return None
