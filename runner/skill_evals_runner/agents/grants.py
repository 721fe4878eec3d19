"""A job's tools, which are named as in Claude Code, in a form that other agents' permissions can be built from."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from skill_evals_runner.agents.base import Run
from skill_evals_runner.job import Job

READING = ("Read", "Glob", "Grep")
_DEFAULT = (*READING, "Write", "Edit", "Bash", "TodoWrite", "Task")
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
    """What the run may use, of the `known` tools that the agent has. The run gets a note of whatever else is asked."""
    job = run.job
    servers = job.needs.servers
    if job.probe:  # It may change nothing, and a mock cannot.
        return ToolGrants(frozenset({*READING, "Skill"}), (), {name: servers[name] for name in job.needs.mocks.mcp})
    asked = [*(job.needs.allowed_tools or ()), *job.extra_tools]
    tools, commands = _read_rules(asked, run, agent, known)
    if job.needs.allowed_tools is None:
        tools.update(_DEFAULT)
    if tools or asked:
        tools.add("Skill")
    if "Bash" in tools:
        commands = []
    return ToolGrants(frozenset(tools), tuple(commands), servers)


def skills_to_turn_off(job: Job, built_in: Collection[str]) -> list[str]:
    """The agent's own skills that a run must not have. A staged skill of the same name takes one's place."""
    return sorted(set(built_in) - {skill.name for skill in job.skills})


def _read_rules(rules: list[str], run: Run, agent: str, known: Collection[str]) -> tuple[set[str], list[str]]:
    """The whole tools that the rules allow, and the single shell commands."""
    tools = set()
    commands = []
    for rule in rules:
        name, _, scope = rule.removesuffix(")").partition("(")
        name = _ALIASES.get(name, name)
        is_narrowed = scope not in ("", "*")
        if name == "Bash" and is_narrowed:
            commands.append(re.sub(r":\*$", " *", scope))
        elif name in known:
            tools.add(name)
            if is_narrowed:
                run.note(f"{agent} cannot narrow a tool as `{rule}` does, so all of {name} was allowed.")
        elif name != "Skill" and not name.startswith("mcp__"):
            run.note(f"{agent} has no tool like `{rule}`.")
    return tools, commands
