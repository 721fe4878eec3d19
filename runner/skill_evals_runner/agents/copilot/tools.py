"""Copilot CLI's tools: which of them a run may use, and what a call of each does."""

from skill_evals_runner.agents.base import Run
from skill_evals_runner.agents.grants import ToolGrants
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.calls import actions
from skill_evals_runner.calls.actions import Action
from skill_evals_runner.calls.patches import patch_actions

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
    if name == "apply_patch":
        return patch_actions(_text(given, "input")) or [actions.OtherAction()]
    if action := _file_action(name, given) or _other_action(name, given):
        return [action]
    return [actions.OtherAction()] if any(name in names for names in TOOLS.values()) else []


def _file_action(name: str, given: Record) -> Action | None:
    path = _text(given, "path") or _text(given, "paths")
    match name:
        case "view":
            return actions.ReadFile(path=path)
        case "create":
            return actions.WriteFile(path=path, content=_text(given, "file_text"))
        case "edit":
            return actions.EditFile(path=path, old=_text(given, "old_str"), new=_text(given, "new_str"))
        case "grep" | "rg":
            return actions.SearchFiles(pattern=_text(given, "pattern"), path=path, glob=_text(given, "glob"))
        case "glob":
            return actions.ListFiles(path=path, pattern=_text(given, "pattern"))
    return None


def _other_action(name: str, given: Record) -> Action | None:
    description = _text(given, "description")
    match name:
        case "bash" | "powershell":
            return actions.Shell(command=_text(given, "command"), description=description)
        case "write_bash" | "write_powershell":
            return actions.Shell(command=_text(given, "input"))
        case "skill":
            return actions.UseSkill(skill=_text(given, "skill"))
        case "task":
            prompt = _text(given, "prompt")
            return actions.Delegate(prompt=prompt, agent=_text(given, "agent_type"), description=description)
        case "web_fetch":
            return actions.WebFetch(url=_text(given, "url"))
        case "sql" | "update_todo":  # The list of things to do is a table in the session's own database.
            return actions.UpdatePlan(steps=(_text(given, "query") or _text(given, "todos"),))
        case "ask_user":
            question = _text(given, "question") or _text(given, "message")
            return actions.AskUser(questions=(question,), options=tuple(_text(given, "choices", "\n").splitlines()))
    return None


def _text(given: Record, key: str, separator: str = " ") -> str:
    """An argument as text. The model writes the arguments, so they may be of any type."""
    value = given.get(key)
    if isinstance(value, list):
        return separator.join(map(str, value))
    return "" if value is None else str(value)
