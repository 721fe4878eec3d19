"""transcript.md: a run as a person reads it."""

import json
import re

from skill_evals_runner.calls.standard_form import in_standard_form
from skill_evals_runner.events import AgentText, Answer, Event, Gap, SkillLoad, ToolCall, ToolResult, UserMessage
from skill_evals_runner.job import Outcome


def transcript_markdown(prompt: str, outcome: Outcome) -> str:
    first_message = next((event for event in outcome.events if isinstance(event, UserMessage)), None)
    blocks = [f"## Eval Prompt\n\n{prompt}", "## Transcript"]
    blocks += filter(None, (_block(event) for event in in_standard_form(outcome.events) if event is not first_message))
    blocks.append(f"## Status\n\n{outcome.status}")
    if outcome.failure:
        blocks.append(_fenced(f"{outcome.failure.kind}: {outcome.failure.message}"))
    return "\n\n".join(blocks) + "\n"


def _block(event: Event) -> str | None:
    match event:
        case AgentText(role="subagent" | "housekeeping" as role):
            return f"**{role.capitalize()}**\n\n{_fenced(event.text)}"
        case UserMessage() | AgentText() | Answer():
            label = {"user": "User", "text": "Agent", "answer": "Answer"}[event.type]
            return f"**{label}**\n\n{_fenced(event.text)}"
        case ToolCall():
            label = "Tool call" if event.by == "agent" else f"Tool call by the {event.by}"
            return f"**{label}**\n\n{_fenced(f'{event.name} {json.dumps(event.input, ensure_ascii=False)}')}"
        case Gap():
            return f"**Not recorded**\n\n{_fenced(event.reason)}"
        case ToolResult():
            label = "denied" if event.denied else "error" if event.is_error else "result"
            return f"**Tool {label}**\n\n{_fenced(event.output)}"
        case SkillLoad():
            return f"**Skill loaded{' (forced)' if event.forced else ''}**\n\n{_fenced(event.skill)}"
    return None


def _fenced(text: str) -> str:
    """A fence longer than any inside, so that the text cannot close it."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
