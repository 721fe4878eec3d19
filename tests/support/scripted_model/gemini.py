"""Google's Gemini API, with the tools of Gemini CLI."""

import json
import re
from dataclasses import dataclass, field

from tests.support.scripted_model.actions import Call, Rejection, Say
from tests.support.scripted_model.shown import CACHED, INPUT, OUTPUT, REASONING, Shown

STOPS = {None: "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
USAGE = {
    "promptTokenCount": INPUT + CACHED,
    "cachedContentTokenCount": CACHED,
    "candidatesTokenCount": OUTPUT,
    "thoughtsTokenCount": REASONING,
    "totalTokenCount": INPUT + CACHED + OUTPUT + REASONING,
}


class Gemini(Shown):
    history = "contents"

    @property
    def model(self):
        return re.search(r"/models/([^:]+)", self.path)[1]

    @property
    def tools(self):
        return [tool["name"] for group in self.body.get("tools", []) for tool in group.get("functionDeclarations", [])]

    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def load(self, skill):
        return Call("activate_skill", {"name": skill})

    def read(self, path):
        return Call("read_file", {"file_path": path})

    def write(self, path, content):
        return Call("write_file", {"file_path": path, "content": content})

    def ask(self, question, options):
        if "ask_user" not in self.tools:
            return Say(question)
        choices = [{"label": option, "description": option} for option in options]
        asked = {"question": question, "header": "Question", "type": "choice", "options": choices}
        return Call("ask_user", {"questions": [asked]})

    def use_server(self, server, tool, arguments):
        return Call(f"mcp_{server}_{tool}", arguments)

    def overflow(self):
        message = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
        return Rejection(400, {"code": 400, "status": "INVALID_ARGUMENT", "message": message})

    def spent_credit(self):
        message = "Your project has exceeded its monthly spending cap."
        return Rejection(429, {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": message})

    def reply(self, parts, stop):
        content = []
        for part in parts:
            if isinstance(part, Call):
                content.append({"functionCall": {"name": part.name, "args": part.arguments}})
            else:
                content.append({"text": part.text})
        candidate = {"content": {"role": "model", "parts": content or [{"text": ""}]}, "finishReason": STOPS[stop]}
        return [{"candidates": [candidate], "usageMetadata": USAGE, "modelVersion": self.model}]


class GeminiAtOnce(Gemini):
    """A request that is not streamed. Gemini CLI makes these for its own purposes, such as a summary."""

    @property
    def is_routing(self):
        schema = self.body.get("generationConfig", {}).get("responseJsonSchema", {})
        return "complexity_score" in schema.get("properties", {})

    def reply(self, parts, stop):
        return super().reply(parts, stop)[0]


@dataclass
class Router:
    """Answers the request by which Gemini CLI, on its default model, chooses between Flash and Pro.

    These requests are kept apart from `shown` and cost nothing unless `is_billed`, so that one test serves every agent.
    """

    complexity: int = 10
    """From 1 to 100. A high score gets Pro."""
    is_billed: bool = False
    shown: list = field(default_factory=list)

    def answer(self, shown):
        self.shown.append(shown)
        reply = shown.answer(
            Say(json.dumps({"complexity_reasoning": "Scripted.", "complexity_score": self.complexity}))
        )
        if not self.is_billed:
            del reply["usageMetadata"]
        return reply
