"""The agents, by name. Other packages add one through the entry-point group `skill_lift.agents`."""

from functools import cache
from pkgutil import resolve_name

from skill_evals_runner.agents.base import Agent
from skill_evals_runner.job import CONTROL, AgentError

_BUILT_IN = {
    "claude": f"{__name__}.claude:Claude",
    "api": f"{__name__}.api:Api",
    "local": f"{__name__}.local:Local",
    "codex": f"{__name__}.codex:Codex",
    "copilot": f"{__name__}.copilot:Copilot",
    "gemini": f"{__name__}.gemini:Gemini",
    "opencode": f"{__name__}.opencode:OpenCode",
    "cmd": f"{__name__}.command:Command",
    CONTROL: f"{__name__}.control:ControlAgent",
}


def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group="skill_lift.agents")}


def agent_names() -> list[str]:
    return [name for name in _BUILT_IN | _installed() if name != CONTROL]


def reports_every_call(name: str) -> bool:
    """Whether an agent that reports no call has made none. A `cmd:` program or a plug-in need not report any."""
    return name in _BUILT_IN and name != "cmd"


@cache
def load_agent(name: str) -> Agent:
    """The one instance of the agent with this name. Raises `AgentError` if there is none, or it cannot be imported."""
    place = _BUILT_IN.get(name) or _installed().get(name)
    if not place:
        known = ", ".join('"cmd:PROGRAM ARGS"' if known == "cmd" else known for known in agent_names())
        raise AgentError("unavailable", f"There is no agent named {name!r}. Choose from {known}.")
    try:
        agent: Agent = resolve_name(place)()
    except (ImportError, AttributeError) as error:
        raise AgentError("unavailable", f"The agent {name!r} cannot be loaded: {error}") from error
    return agent
