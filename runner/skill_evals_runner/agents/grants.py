"""A job's tools, which are named as in Claude Code, in a form that other agents' permissions can be built from."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from skill_evals_runner.agents.base import Run
from skill_evals_runner.environment import child_environment
from skill_evals_runner.job import RUN_DIR

READING = ("Read", "Glob", "Grep")
_DEFAULT = (*READING, "Write", "Edit", "Bash", "TodoWrite")
_ALIASES = {"Agent": "Task", "MultiEdit": "Edit", "LS": "Glob"}


@dataclass(frozen=True)
class ToolGrants:
    """The tools, shell commands and MCP servers that one run may use."""

    tools: frozenset[str]
    """Built-in tools that may be used in full. `Skill` is among them unless there are no tools at all."""
    commands: tuple[str, ...]
    """Shell commands allowed by a rule such as `Bash(git log *)`, with `*` for any text."""
    servers: dict[str, dict[str, Any]]
    """The MCP servers to start, as Claude Code configures them. All their tools are allowed."""


def grants_for(run: Run, agent: str, known: Collection[str]) -> ToolGrants:
    """`known` are the tools that the agent has something for. The run gets a note of whatever else is asked."""
    job = run.job
    if job.probe:
        return ToolGrants(frozenset({*READING, "Skill"}), (), {})
    asked = [*(job.needs.allowed_tools or ()), *job.extra_tools]
    tools = set(_DEFAULT if job.needs.allowed_tools is None else ())
    commands = []
    for rule in asked:
        name, _, scope = rule.removesuffix(")").partition("(")
        name = _ALIASES.get(name, name)
        if name == "Bash" and scope not in ("", "*"):
            commands.append(re.sub(r":\*$", " *", scope))
        elif name in known:
            tools.add(name)
            if scope not in ("", "*"):
                run.note(f"{agent} cannot narrow a tool as `{rule}` does, so all of {name} was allowed.")
        elif name != "Skill" and not name.startswith("mcp__"):
            run.note(f"{agent} has no tool like `{rule}`.")
    if tools or asked:
        tools.add("Skill")
    servers = _expand((job.needs.mcp_config or {}).get("mcpServers", {}), run)
    return ToolGrants(frozenset(tools), () if "Bash" in tools else tuple(commands), servers)


def _expand(value: Any, run: Run) -> Any:
    """Fill in the run folder, `${NAME}` and `${NAME:-default}`, from the variables that the job hands on."""
    if isinstance(value, dict):
        return {key: _expand(item, run) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, run) for item in value]
    if not isinstance(value, str):
        return value
    variables = child_environment(run.job.pass_env) | run.job.needs.env
    filled = re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", lambda m: variables.get(m[1], m[0] if m[2] is None else m[2]), value)
    return filled.replace(RUN_DIR, str(run.folder))
