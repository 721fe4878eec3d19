import shutil
import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.support.programs import give_up, missing_sandbox
from tests.support.project import Project
from tests.support.scripted_api import ScriptedAPI
from tests.support.stored_runs import StoredRuns

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fresh", action="store_true", help="Start a new Python for every command, instead of forking.")


def pytest_configure():
    # A shell starts a background job with SIGINT ignored. Every program that a test starts would inherit that, and a
    # test that interrupts one would wait for ever. A handler is not inherited.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("bubblewrap") and missing_sandbox():
        give_up(missing_sandbox())


@pytest.fixture
def project(request, tmp_path):
    fresh = request.config.getoption("--fresh") or "fresh_interpreter" in request.keywords
    return Project(tmp_path, fresh)


@pytest.fixture
def serve():
    """`serve(policy)` starts a scripted Messages API for the length of the test."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(ScriptedAPI(*args, **options))


@pytest.fixture
def bench(tmp_path):
    """Stores and grades runs in the test's own process."""
    return StoredRuns(tmp_path)


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        give_up("Chromium is not on PATH")
    from playwright.sync_api import expect

    expect.set_options(timeout=120_000)
    return path
