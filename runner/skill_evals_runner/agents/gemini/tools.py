"""Gemini CLI's tools: which of them a run may use, and what a call of each does."""

import re

from skill_evals_runner.agents.grants import ToolGrants, skills_to_turn_off
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.agents.mcp_names import mcp_call
from skill_evals_runner.calls.actions import Action, Delegate, McpCall, UseSkill
from skill_evals_runner.calls.arguments import labels_of, list_in, objects_in, text_in
from skill_evals_runner.job import Job

SHELL = "run_shell_command"
DELEGATE = "invoke_agent"
QUESTION = "ask_user"
_SKILL = "activate_skill"
TOOLS = {
    "Read": ["read_file", "read_many_files"],
    "Glob": ["glob", "list_directory"],
    "Grep": ["grep_search"],
    "Write": ["write_file"],
    "Edit": ["replace"],
    "Bash": [SHELL, "list_background_processes", "read_background_output"],
    "TodoWrite": ["write_todos", "update_topic"],
    "WebFetch": ["web_fetch"],
    "WebSearch": ["google_web_search"],
    "Task": [DELEGATE, "complete_task"],
    "Skill": [_SKILL],
}
_MCP_TOOLS = ("mcp_*", "list_mcp_resources", "read_mcp_resource")
BUILT_IN_SKILLS = frozenset({"skill-creator", "antigravity-support"})
_LONGEST_NAME = 63
_MCP_TITLE = re.compile(r"(?P<tool>.+) \((?P<server>.+) MCP Server\)")


def rules(job: Job, grants: ToolGrants) -> list[Record]:
    """The policy that denies every tool but those that were granted."""
    allowed = [name for tool in sorted(grants.tools) for name in TOOLS[tool]]
    if grants.servers:
        allowed += _MCP_TOOLS
    allow = {"decision": "allow", "priority": 200, "allowRedirection": True, "allowCommandSubstitution": True}
    policy: list[Record] = [{"toolName": "*", "decision": "deny", "priority": 100}]
    policy += [{"toolName": name} | allow for name in allowed]
    policy += [{"toolName": SHELL, "commandPrefix": rule.partition("*")[0].strip()} | allow for rule in grants.commands]
    # A skill that is turned off is not listed, but can still be loaded by its name.
    for skill in skills_to_turn_off(job, BUILT_IN_SKILLS):
        policy.append({"toolName": _SKILL, "argsPattern": f'"name":"{skill}"', "decision": "deny", "priority": 300})
    return policy


def actions(job: Job, name: str, arguments: Record, title: str) -> list[Action]:
    """What a call does, where its name and arguments do not tell the shared translation. `title` is from the log."""
    if name == DELEGATE:
        return [Delegate(prompt=text_in(arguments, "prompt"), agent=text_in(arguments, "agent_name"))]
    if name == _SKILL and arguments.get("name") in skills_to_turn_off(job, BUILT_IN_SKILLS):
        return [UseSkill(skill=arguments["name"], built_in=True)]
    if named := _MCP_TITLE.fullmatch(title):
        return [McpCall(server=named["server"], tool=named["tool"], arguments=arguments)]
    if call := mcp_call(job, name, arguments, _mcp_name):
        return [call]
    return []


def _mcp_name(server: str, tool: str) -> str:
    name = re.sub(r"[^\w.:-]", "_", f"mcp_{server.removeprefix('mcp_')}_{tool}", flags=re.ASCII)
    if len(name) > _LONGEST_NAME:
        return f"{name[:30]}...{name[-30:]}"
    return name


def outcome(call: Record) -> tuple[str, bool, bool]:
    """What a finished call in the log returned, whether that is an error, and whether the call was denied."""
    outputs = []
    for part in call.get("result") or []:
        reply = part.get("functionResponse", {}).get("response", {})
        outputs.append(str(reply.get("output") or reply.get("error") or part.get("text") or ""))
    output = "\n".join(outputs)
    refused = call["status"] != "success"
    denied = refused and re.match(r'Tool "\S+" not found|Tool execution denied|Path not in workspace', output)
    failed = call["name"] == SHELL and re.search(r"^Exit Code: [^0]", output, re.M)
    return output, refused or bool(failed), bool(denied)


def questions(arguments: Record) -> tuple[list[str], list[str]]:
    """The questions in a call of the question tool, and the choices that each offers."""
    asked = []
    choices = []
    for question in objects_in(arguments, "questions"):
        asked.append(text_in(question, "question"))
        labels = labels_of(list_in(question, "options"), "label")
        choices.append("\n".join(f"- {label}" for label in labels))
    return asked, choices
