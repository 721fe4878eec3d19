from unittest import mock

import pytest

from skill_evals.llm import asking
from tests.support.consultation import Consultation


@pytest.fixture
def consult(project, monkeypatch):
    """`consult(*parts, **settings)` returns the marks. Waits between tries are recorded, not sat out."""
    consultation = Consultation(project)

    async def wait(seconds):
        consultation.waits.append(seconds)

    monkeypatch.chdir(project.root)
    monkeypatch.setattr(asking, "anyio", mock.Mock(sleep=wait))
    return consultation
