"""The real Codex, Copilot CLI, Gemini CLI and OpenCode as judges, for a user with no Anthropic key."""

import pytest

from tests.support.real_agents import MODELS, NPM_AGENTS, choice, log_in
from tests.support.scripted_model import Say, ScriptedModel


@pytest.mark.other_agents
@pytest.mark.parametrize("name", NPM_AGENTS)
def test_the_agent_under_test_judges(project, consult, name):
    def script(shown):
        return Say('```json\n{"marks": [4]}\n```' if "could not be used" in shown.text else "Four out of five.")

    with ScriptedModel(script) as model:
        log_in(project, model, name)
        assert consult(agent=(choice(name),), sandbox="off") == [4]
    assert consult.model.name == (MODELS[name] or name)
    assert len(consult.spent) == len(model.shown) == 2
    assert all(part in model.shown[0].text for part in ("Mark the work.", "The work.", '"marks"'))
