"""OpenAI's chat completions API, with the tools of OpenCode."""

import json

from tests.support.scripted_model.actions import Call, Rejection, Say
from tests.support.scripted_model.shown import CACHED, INPUT, OUTPUT, REASONING, Shown, new_id

STOPS = {"length": "length", "refusal": "content_filter"}
USAGE = {
    "prompt_tokens": INPUT + CACHED,
    "prompt_tokens_details": {"cached_tokens": CACHED},
    "completion_tokens": OUTPUT + REASONING,
    "completion_tokens_details": {"reasoning_tokens": REASONING},
    "total_tokens": INPUT + CACHED + OUTPUT + REASONING,
}


class Chat(Shown):
    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run a command"})

    def load(self, skill):
        return Call("skill", {"name": skill})

    def read(self, path):
        return Call("read", {"filePath": path})

    def write(self, path, content):
        return Call("write", {"filePath": path, "content": content})

    def ask(self, question, options):
        if "question" not in self.tools:
            return Say(question)
        choices = [{"label": option, "description": option} for option in options]
        return Call("question", {"questions": [{"question": question, "header": "Question", "options": choices}]})

    def use_server(self, server, tool, arguments):
        return Call(f"{server}_{tool}", arguments)

    def overflow(self):
        message = "This model's maximum context length is 128000 tokens. However, your messages resulted in 130000."
        return Rejection(400, {"type": "invalid_request_error", "code": "context_length_exceeded", "message": message})

    def spent_credit(self):
        message = (
            "You exceeded your current quota, please check your plan and billing details. For more information on "
            "this error, read the docs: https://platform.openai.com/docs/guides/error-codes/api-errors."
        )
        return Rejection(429, {"type": "insufficient_quota", "code": "insufficient_quota", "message": message})

    def reply(self, parts, stop):
        texts, calls = [], []
        for part in parts:
            if isinstance(part, Call):
                function = {"name": part.name, "arguments": json.dumps(part.arguments)}
                calls.append({"index": len(calls), "id": new_id("call"), "type": "function", "function": function})
            else:
                texts.append(part.text)
        delta = {"role": "assistant"}
        if texts:
            delta["content"] = "\n\n".join(texts)
        if calls:
            delta["tool_calls"] = calls
        reason = STOPS.get(stop, "tool_calls" if calls else "stop")
        chunk = {"id": new_id("chat"), "model": self.model}
        return [
            chunk | {"choices": [{"index": 0, "delta": delta}]},
            chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": USAGE},
        ]
