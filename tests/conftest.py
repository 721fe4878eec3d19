from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.support.project import Project
from tests.support.scripted_api import ScriptedAPI

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def serve():
    """`serve(policy)` starts a scripted Messages API for the length of the test."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(ScriptedAPI(*args, **options))
