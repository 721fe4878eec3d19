"""The real Claude Code, and for the pages of other agents theirs, on a scripted model."""

import weakref
from contextlib import ExitStack

from tests.support.real_agents import log_in
from tests.support.scripted_model import ScriptedModel


def log_in_to(reader, *agents):
    """Installs the agents' programs. Their model lasts as long as the reader."""
    stack = ExitStack()
    weakref.finalize(reader, stack.close)
    model = stack.enter_context(ScriptedModel())
    # The page's own flags and settings choose the agent.
    del reader.project.env["SKILL_LIFT_AGENT"]
    for agent in agents:
        log_in(reader.project, model, agent)
    return model


SCENE = {"Agents": lambda reader: log_in_to(reader, "claude")}
