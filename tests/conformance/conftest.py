import pytest

from tests.support.real_agents import RealAgent
from tests.support.scripted_model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def agent(request, project, model):
    return RealAgent(request.param, project, model)
