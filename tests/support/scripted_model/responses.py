"""OpenAI's Responses API, with the tools of Codex."""

import json
import shlex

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


class Responses(Shown):
    history = "input"

    @property
    def tools(self):
        added = [tool for item in self.body["input"] for tool in item.get("tools", [])]
        offered = [*self.body.get("tools", []), *added]
        return [tool.get("name", tool["type"]) for group in offered for tool in group.get("tools", [group])]

    def is_model(self, item):
        return super().is_model(item) or item.get("type") in ("function_call", "custom_tool_call")

    def shell(self, command):
        return Call("exec_command", {"cmd": command, "login": False})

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
        return Call("request_user_input_async", {"questions": [{"title": question}]})

    def use_server(self, server, tool, arguments):
        return Call(f"mcp__{server}__{tool}", arguments)

    def overflow(self):
        message = "Your input exceeds the context window of this model. Please adjust your input and try again."
        error = {"code": "context_length_exceeded", "message": message}
        return [{"type": "response.failed", "response": {"id": new_id("resp"), "status": "failed", "error": error}}]

    def spent_credit(self):
        message = "You exceeded your current quota, please check your plan and billing details."
        return Rejection(429, {"type": "insufficient_quota", "code": "insufficient_quota", "message": message})

    def item(self, part):
        if not isinstance(part, Call):
            phase = "commentary" if isinstance(part, Comment) else "final_answer"
            content = [{"type": "output_text", "text": part.text}]
            return {"type": "message", "role": "assistant", "phase": phase, "content": content}
        call = {"call_id": new_id("call"), "name": part.name}
        if part.name not in self.tools and "exec" in self.tools:
            # Newer models reach every tool from JavaScript.
            source = f"text(await tools.{part.name}({json.dumps(part.arguments)}))"
            return call | {"type": "custom_tool_call", "name": "exec", "input": source}
        if isinstance(part.arguments, str):
            return call | {"type": "custom_tool_call", "input": part.arguments}
        return call | {"type": "function_call", "arguments": json.dumps(part.arguments)}

    def reply(self, parts, stop):
        response = {"id": new_id("resp")}
        events = [{"type": "response.created", "response": response}]
        for part in parts:
            events.append({"type": "response.output_item.done", "item": {"id": new_id("item")} | self.item(part)})
        if stop is None:
            return [*events, {"type": "response.completed", "response": response | {"usage": USAGE}}]
        ending = {"usage": USAGE, "status": "incomplete", "incomplete_details": {"reason": STOPS[stop]}}
        return [*events, {"type": "response.incomplete", "response": response | ending}]
