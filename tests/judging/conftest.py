import pytest

from tests.support.stored_runs import StoredRuns


@pytest.fixture
def bench(tmp_path):
    return StoredRuns(tmp_path)
