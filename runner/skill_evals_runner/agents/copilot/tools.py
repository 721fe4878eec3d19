"""Copilot CLI's tools: which of them a run may use, and what a call of each does."""

from skill_evals_runner.agents.base import Run
from skill_evals_runner.agents.grants import ToolGrants
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.calls import actions
from skill_evals_runner.calls.actions import Action
from skill_evals_runner.calls.arguments import labels_of, list_in, text_in
from skill_evals_runner.calls.patches import patch_actions
from skill_evals_runner.calls.translation import translated_as

# The program offers each family of models its own tools for editing and searching.
TOOLS = {
    "Read": ["view"],
    "Glob": ["glob"],
    "Grep": ["grep", "rg"],
    "Write": ["create", "apply_patch"],
    "Edit": ["edit", "apply_patch"],
    "Bash": [
        f"{verb}{shell}" for shell in ("bash", "powershell") for verb in ("", "read_", "write_", "stop_", "list_")
    ],
    "TodoWrite": ["sql", "update_todo"],
    "WebFetch": ["web_fetch"],
    "Task": ["task", "read_agent", "write_agent", "list_agents"],
    "Skill": ["skill"],
}
_WITH_SUBCOMMANDS = ("git", "gh", "npm")


def offered_tools(grants: ToolGrants) -> list[str]:
    """The built-in tools that the model is shown."""
    granted = {*grants.tools, "Bash"} if grants.commands else grants.tools
    return sorted({name for tool in granted for name in TOOLS[tool]})


def permission_options(run: Run, grants: ToolGrants) -> list[str]:
    """The options that show the model the granted tools alone, and approve their use."""
    # An empty list would mean every tool.
    available = [*offered_tools(grants), *grants.servers] or ["none"]
    options = [f"--available-tools={name}" for name in available]
    if "Bash" in grants.tools:
        return [*options, "--allow-all-tools", "--allow-all-paths", "--allow-all-urls"]
    allowed = [*grants.servers, *(_shell_rule(run, command) for command in grants.commands)]
    if grants.tools & {"Write", "Edit"}:
        allowed.append("write")
    if grants.commands or "WebFetch" in grants.tools:
        options.append("--allow-all-urls")
    return [*options, *(f"--allow-tool={rule}" for rule in allowed)]


def _shell_rule(run: Run, command: str) -> str:
    """The narrowest rule that allows a command. Copilot CLI matches a program, or a subcommand of a few."""
    words = command.partition("*")[0].split()
    stem = words[:1]
    if len(words) > 1 and words[0] in _WITH_SUBCOMMANDS and not words[1].startswith("-"):
        stem = words[:2]
    allowed = " ".join([*stem, "*"])
    if command != allowed:
        run.note(f"Copilot CLI cannot narrow its shell to `{command}`, so `{allowed}` was allowed.")
    return f"shell({' '.join(stem)}:*)" if stem else "shell"


def actions_of_call(call: Record, given: Record) -> list[Action]:
    """What a call does, from its `tool.execution_start` and its arguments. Empty for a tool that we do not know."""
    name = call["toolName"]
    if "mcpToolName" in call:
        server = call.get("mcpConfigServerName") or call["mcpServerName"]
        return [actions.McpCall(server=server, tool=call["mcpToolName"], arguments=given)]
    match name:
        case "bash" | "powershell" | "edit" | "skill" | "task" | "web_fetch":
            return translated_as(name, given)
        case "view":
            return translated_as("Read", given)
        case "create":
            return translated_as("Write", given)
        case "grep" | "rg":
            return translated_as("Grep", given | {"path": _places(given)})
        case "glob":
            return translated_as("Glob", given | {"path": _places(given)})
        case "apply_patch":
            return patch_actions(text_in(given, "input")) or [actions.OtherAction()]
        case "write_bash" | "write_powershell":
            return [actions.Shell(command=text_in(given, "input"))]
        case "sql" | "update_todo":  # The list of things to do is a table in the session's own database.
            return [actions.UpdatePlan(steps=(text_in(given, "query", "todos"),))]
        case "ask_user":
            choices = labels_of(list_in(given, "choices"), "label")
            return [actions.AskUser(questions=(text_in(given, "question", "message"),), options=choices)]
    return [actions.OtherAction()] if any(name in names for names in TOOLS.values()) else []


def _places(given: Record) -> str:
    """Where a search looks, which may be one path or a list of them."""
    return text_in(given, "path", "paths") or " ".join(labels_of(list_in(given, "paths")))
