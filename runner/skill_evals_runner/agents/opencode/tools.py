"""OpenCode's tools: which of them a run may use, and what a call of each does."""

import re

from skill_evals_runner.agents.grants import ToolGrants, skills_to_turn_off
from skill_evals_runner.agents.headless import Record, pick
from skill_evals_runner.agents.mcp_names import mcp_call
from skill_evals_runner.calls.actions import Action, UseSkill
from skill_evals_runner.calls.translation import actions_of
from skill_evals_runner.events import ToolCall
from skill_evals_runner.job import Job

TOOLS = {
    "Read": ["read"],
    "Glob": ["glob", "list"],
    "Grep": ["grep"],
    "Write": ["edit"],
    "Edit": ["edit"],
    "Bash": ["bash"],
    "TodoWrite": ["todowrite"],
    "WebFetch": ["webfetch"],
    "WebSearch": ["websearch"],
    "Task": ["task"],
    "Skill": ["skill"],
}
INVALID = "invalid"
"""The tool that OpenCode calls in the place of one that is not offered, or whose arguments it cannot read."""
_BUILT_IN_SKILLS = frozenset({"customize-opencode"})
_LIKE_MCP_NAMES = ("apply_patch", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource")


def settings(job: Job, grants: ToolGrants) -> Record:
    """The part of the configuration that offers the granted tools and no others."""
    # The last rule that matches wins. Nothing is left at "ask", which ends a run with no answer and exit 0.
    permission: Record = {"*": "deny"} | {name: "allow" for tool in sorted(grants.tools) for name in TOOLS[tool]}
    if grants.commands:
        permission["bash"] = {"*": "deny"} | dict.fromkeys(grants.commands, "allow")
    if grants.tools:
        skills = {"*": "allow"} | dict.fromkeys(skills_to_turn_off(job, _BUILT_IN_SKILLS), "deny")
        permission |= {"skill": skills, INVALID: "allow", "doom_loop": "allow"}
        permission["external_directory"] = "allow" if "Bash" in grants.tools else "deny"
    permission |= {_mcp_name(name, "") + "*": "allow" for name in grants.servers}
    return {"permission": permission, "mcp": {name: _server(server) for name, server in grants.servers.items()}}


def _server(server: Record) -> Record:
    if "url" in server:
        return {"type": "remote", "oauth": False} | pick(server, "url", "headers")
    command = [server["command"], *server.get("args", [])]
    return {"type": "local", "command": command, "environment": server.get("env", {})}


def _mcp_name(server: str, tool: str) -> str:
    return re.sub(r"[^\w-]", "_", f"{server}_{tool}", flags=re.ASCII)


def actions(job: Job, name: str, arguments: Record) -> list[Action]:
    """What a call does. For one that OpenCode turned away, only the tool that the model asked for is known."""
    if name == INVALID:
        name = str(arguments.get("tool", ""))
        arguments = {}
    if name == "skill" and arguments.get("name") in skills_to_turn_off(job, _BUILT_IN_SKILLS):
        return [UseSkill(skill=arguments["name"], built_in=True)]
    if name not in _LIKE_MCP_NAMES and (call := mcp_call(job, name, arguments, _mcp_name)):
        return [call]
    return list(actions_of(ToolCall(name=name, input=arguments)))


def outcome(part: Record) -> tuple[str, bool, bool]:
    """What a finished call returned, whether that is an error, and whether the call was denied."""
    state = part["state"]
    error = state.get("error", "")
    metadata = state.get("metadata", {})
    denied = part["tool"] == INVALID and "unavailable tool" in state.get("output", "")
    denied |= bool(re.match(r"The user (has specified a rule|rejected)|Model tried to call unavailable", error))
    # A command that ran out of time has no exit code.
    failed = bool(error) or part["tool"] == INVALID or metadata.get("exit", 0) != 0
    return error or state.get("output", ""), failed, denied
