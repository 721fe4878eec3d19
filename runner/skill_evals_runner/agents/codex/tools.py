"""What each of Codex's tools does and returns, in the terms that all agents share."""

import json
import posixpath
import re
from typing import Any

from skill_evals_runner.agents.codex.trace import CodexCall
from skill_evals_runner.agents.headless import Record, text_of
from skill_evals_runner.calls.actions import (
    Action,
    AskUser,
    Delegate,
    DeleteFile,
    EditFile,
    McpCall,
    Opaque,
    OtherAction,
    Shell,
    WebFetch,
    WebSearch,
    WriteFile,
)
from skill_evals_runner.calls.arguments import labels_of, list_in, objects_in, text_in
from skill_evals_runner.calls.patches import patch_actions
from skill_evals_runner.calls.translation import translated_as
from skill_evals_runner.events import ToolResult
from skill_evals_runner.shell import read_commands

_OTHER_TOOLS = frozenset(
    {
        *("exec", "wait", "tool_search", "sleep", "curr_time"),
        *("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"),
        *("wait_agent", "list_agents", "list_agent_models", "send_message", "send_input", "followup_task"),
        *("interrupt_agent", "close_agent", "resume_agent"),
    }
)
_NOT_ALLOWED = re.compile(r"unsupported (custom tool )?call|patch rejected")
_NEEDS_APPROVAL = re.compile(r"exec_command failed: .*\bRejected\(")


def actions_in(call: CodexCall) -> list[Action] | None:
    """What the call does, or None for a tool that we do not know."""
    given = call.input
    if given is None:
        return [Opaque()]
    if call.name.startswith("mcp__"):
        server, tool = call.mcp or call.name.removeprefix("mcp__").partition("__")[::2]
        return [McpCall(server=server, tool=tool, arguments=given)]
    match call.name:
        case "exec_command":
            return _command(text_in(given, "cmd"), text_in(given, "workdir"))
        case "write_stdin":
            typed = text_in(given, "chars")
            return _command(typed) if re.search(r"\w", typed) else [OtherAction()]
        case "apply_patch":
            return patch_actions(text_in(given, "input")) or [OtherAction()]
        case "view_image" | "update_plan":
            return translated_as(call.name, given)
        case "web_search":
            return [_on_the_web(given)]
        case "web__run":
            searches: list[Action] = [WebSearch(query=text_in(one, "q")) for one in objects_in(given, "search_query")]
            pages = [WebFetch(url=text_in(one, "ref_id")) for one in objects_in(given, "open")]
            return [*searches, *pages] or [OtherAction()]
        case "spawn_agent":
            task = text_in(given, "task_name")
            return [Delegate(prompt=text_in(given, "message"), agent=text_in(given, "agent_type"), description=task)]
        case "request_user_input" | "request_user_input_async":
            asked = questions_of(call)
            options = [option for _, choices in asked for option in choices]
            return [AskUser(questions=tuple(question for question, _ in asked), options=tuple(options))]
    return [OtherAction()] if call.name in _OTHER_TOOLS else None


def questions_of(call: CodexCall) -> list[tuple[str, list[str]]]:
    """Each question that a call puts to the user, with its choices."""
    asked = []
    for question in objects_in(call.input or {}, "questions"):
        choices = list(labels_of(list_in(question, "options"), "label"))
        asked.append((text_in(question, "title") or text_in(question, "question"), choices))
    return asked


def result_of(call: CodexCall) -> ToolResult:
    """What a call that has ended returned. It lacks its id and its step."""
    match call.result:
        case {"error": str(error)}:
            is_protected = bool(_NEEDS_APPROVAL.match(error))
            command = text_in(call.input or {}, "cmd") if is_protected else None
            denied = is_protected or bool(_NOT_ALLOWED.match(error))
            return ToolResult(output=error, is_error=True, denied=denied, protected=command)
        case {"response_item": item}:
            output = text_of(item.get("output"))
            heading = output.partition("Output:\n")[0]
            failed = re.search(r"^(Process exited with code|Exit code:) [^0]|^Script failed", heading, re.M)
            return ToolResult(output=output, is_error=call.failed or bool(failed))
        case {"value": {"output": str(output), "exit_code": int(code)}} if code != 0:
            return ToolResult(output=f"Process exited with code {code}\n{output}", is_error=True)
        case {"value": value}:
            return ToolResult(output=_returned(value), is_error=call.failed)
    return ToolResult(is_error=call.failed)


def _returned(value: Any) -> str:
    """The text of what a tool gave to a script."""
    match value:
        case str(text) | {"output": str(text)}:
            return text
        case {"image_url": _}:
            return "[image]"
        case {"content": [_, *_] as parts}:
            return "\n".join(part.get("text", f"[{part.get('type')}]") for part in parts)
    return json.dumps(value, ensure_ascii=False) if value else ""


def _command(command: str, folder: str = "") -> list[Action]:
    """A shell command, and the edits of any patch in it, since Codex gives its shell an `apply_patch` too."""
    actions: list[Action] = [Shell(command=command, folder=folder, stands_in_for_reading=True)]
    for part in read_commands(command):
        if part.program == "cd" and part.arguments:
            folder = posixpath.join(folder, part.arguments[-1].text)
        if part.program not in ("apply_patch", "applypatch"):
            continue
        documents = [redirection.document for redirection in part.redirections if redirection.document]
        for word in [*part.arguments, *documents]:
            for edit in patch_actions(word.text):
                if isinstance(edit, WriteFile | EditFile | DeleteFile):
                    actions.append(edit.model_copy(update={"path": posixpath.join(folder, edit.path)}))
    return actions


def _on_the_web(action: Record) -> Action:
    if "url" in action:
        return WebFetch(url=text_in(action, "url"), prompt=text_in(action, "pattern"))
    return WebSearch(query=text_in(action, "query") or "\n".join(map(str, list_in(action, "queries"))))
