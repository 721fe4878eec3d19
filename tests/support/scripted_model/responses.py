"""OpenAI's Responses API, with the tools of Codex."""

import json
import shlex
from dataclasses import dataclass
from itertools import groupby

from tests.support.scripted_model.actions import Call, Comment, Rejection, Say
from tests.support.scripted_model.shown import CACHED, INPUT, OUTPUT, REASONING, Shown, new_id

STOPS = {"length": "max_output_tokens", "refusal": "content_filter"}
USAGE = {
    "input_tokens": INPUT + CACHED,
    "input_tokens_details": {"cached_tokens": CACHED},
    "output_tokens": OUTPUT + REASONING,
    "output_tokens_details": {"reasoning_tokens": REASONING},
    "total_tokens": INPUT + CACHED + OUTPUT + REASONING,
}


@dataclass
class Native:
    """A part of a reply, as this API writes it."""

    item: dict


@dataclass
class Reported:
    """An action, and what the provider reports with it: the prompt's size, another model, or an error's code."""

    action: object
    input_tokens: int | None = None
    model: str | None = None
    error: str | None = None


class Responses(Shown):
    history = "input"

    @property
    def tools(self):
        added = [tool for item in self.body["input"] for tool in item.get("tools", [])]
        offered = [*self.body.get("tools", []), *added]
        return [tool.get("name", tool["type"]) for group in offered for tool in group.get("tools", [group])]

    @property
    def asks_for_summary(self):
        return json.loads(self.headers.get("x-codex-turn-metadata", "{}")).get("request_kind") == "compaction"

    def is_model(self, item):
        return super().is_model(item) or item.get("type") in ("function_call", "custom_tool_call")

    def shell(self, command):
        return Call("exec_command", {"cmd": command})

    def load(self, skill):
        return self.read(f".agents/skills/{skill}/SKILL.md")

    def read(self, path):
        return self.shell(f"cat {shlex.quote(path)}")

    def write(self, path, content):
        added = "".join(f"+{line}\n" for line in content.removesuffix("\n").split("\n"))
        return Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch")

    def ask(self, question, options):
        if "request_user_input_async" not in self.tools:
            return Say(question)
        return Call("request_user_input_async", {"questions": [{"title": question, "options": list(options)}]})

    def use_server(self, server, tool, arguments):
        return Call(f"mcp__{server}__{tool}".replace("-", "_"), arguments)

    def overflow(self):
        message = "Your input exceeds the context window of this model. Please adjust your input and try again."
        error = {"code": "context_length_exceeded", "message": message}
        return [{"type": "response.failed", "response": {"id": new_id("resp"), "status": "failed", "error": error}}]

    def spent_credit(self):
        message = "You exceeded your current quota, please check your plan and billing details."
        return Rejection(429, {"type": "insufficient_quota", "code": "insufficient_quota", "message": message})

    def answer(self, action):
        if not isinstance(action, Reported):
            return super().answer(action)
        first, *items, last = super().answer(action.action)
        if action.input_tokens:
            total = action.input_tokens + USAGE["output_tokens"]
            last["response"]["usage"] = USAGE | {"input_tokens": action.input_tokens, "total_tokens": total}
        if action.model:
            first["response"]["headers"] = {"openai-model": action.model}
        if action.error:
            last = {"type": "response.failed", "response": {"error": {"code": action.error, "message": "Stopped."}}}
        return [first, *items, last]

    def item(self, part):
        if isinstance(part, Native):
            return part.item
        if not isinstance(part, Call):
            phase = "commentary" if isinstance(part, Comment) else "final_answer"
            content = [{"type": "output_text", "text": part.text}]
            return {"type": "message", "role": "assistant", "phase": phase, "content": content}
        call = {"call_id": new_id("call"), "name": part.name}
        namespace, _, name = part.name.rpartition("__")
        if namespace:
            call |= {"namespace": namespace, "name": name}
        if isinstance(part.arguments, str):
            return call | {"type": "custom_tool_call", "input": part.arguments}
        return call | {"type": "function_call", "arguments": json.dumps(part.arguments)}

    def scripted(self, parts):
        """The parts, with one script in place of the calls that this model can make only from JavaScript."""
        if "exec" not in self.tools:
            return parts
        inner = [part for part in parts if isinstance(part, Call) and part.name.split("__")[-1] not in self.tools]
        if not inner:
            return parts
        lines = []
        # Calls that are awaited together start in any order, so only those to one tool are.
        for name, group in groupby(inner, lambda call: call.name):
            calls = ", ".join(f"tools.{name}({json.dumps(call.arguments)})" for call in group)
            lines.append(f"for (const result of await Promise.all([{calls}])) text(result);")
        return [*(part for part in parts if part not in inner), Call("exec", "\n".join(lines))]

    def reply(self, parts, stop):
        response = {"id": new_id("resp")}
        events = [{"type": "response.created", "response": response}]
        for part in self.scripted(parts):
            events.append({"type": "response.output_item.done", "item": {"id": new_id("item")} | self.item(part)})
        if stop is None:
            return [*events, {"type": "response.completed", "response": response | {"usage": USAGE}}]
        ending = {"usage": USAGE, "status": "incomplete", "incomplete_details": {"reason": STOPS[stop]}}
        return [*events, {"type": "response.incomplete", "response": response | ending}]
