"""One scripted model behind four APIs on loopback: Messages, Responses, chat completions and Gemini.

A policy maps what the model is `Shown` to an agent-neutral action, so one test serves every agent.
"""

import json
import re
import uuid
from dataclasses import dataclass, field
from itertools import groupby

from tests.support import scripted_api
from tests.support.scripted_api import Error, Hang, ScriptedAPI

# Every reply costs this much. Each API divides it up in its own way.
INPUT, CACHED, OUTPUT, REASONING = 600, 400, 30, 20


@dataclass
class Say:
    text: str


@dataclass
class Call:
    """A tool call in the agent's own terms."""

    name: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Shell:
    command: str


@dataclass
class Load:
    """Ask for a skill in the way that the agent offers."""

    skill: str


def play(*actions):
    """A policy that takes one action per model turn, and then says "done"."""
    return lambda shown: actions[shown.step] if shown.step < len(actions) else Say("done")


def _strings(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


class Shown:
    """One request. A subclass per API knows how to read it and how to answer."""

    history = "messages"

    def __init__(self, path, headers, body):
        self.path, self.headers, self.body = path, headers, body

    @property
    def text(self):
        """Every string in the request."""
        return "\n".join(_strings(self.body))

    @property
    def step(self):
        """How many model turns the conversation already holds."""
        return sum(ours for ours, _ in groupby(self.body[self.history], self.is_model))

    @property
    def model(self):
        return self.body["model"]

    def is_model(self, item):
        return item.get("role") in ("assistant", "model")

    def native(self, action):
        if isinstance(action, Shell):
            return self.shell(action.command)
        return self.load(action.skill) if isinstance(action, Load) else action


class Messages(Shown):
    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    def shell(self, command):
        return Call("Bash", {"command": command})

    def load(self, skill):
        return Call("Skill", {"skill": skill})

    def reply(self, action):
        say = isinstance(action, Say)
        block = scripted_api.text(action.text) if say else scripted_api.tool_use(action.name, **action.arguments)
        return scripted_api.Reply([block], INPUT, OUTPUT + REASONING, CACHED)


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
        return self.shell(f"cat .agents/skills/{skill}/SKILL.md")

    def item(self, action):
        if isinstance(action, Say):
            return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": action.text}]}
        call = {"call_id": _new_id("call"), "name": action.name}
        if action.name in self.tools or "exec" not in self.tools:
            return call | {"type": "function_call", "arguments": json.dumps(action.arguments)}
        # Newer models reach every tool from JavaScript.
        source = f"text(await tools.{action.name}({json.dumps(action.arguments)}))"
        return call | {"type": "custom_tool_call", "name": "exec", "input": source}

    def reply(self, action):
        response = {"id": _new_id("resp")}
        usage = {
            "input_tokens": INPUT + CACHED,
            "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens": OUTPUT + REASONING,
            "output_tokens_details": {"reasoning_tokens": REASONING},
            "total_tokens": INPUT + CACHED + OUTPUT + REASONING,
        }
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": {"id": _new_id("item")} | self.item(action)},
            {"type": "response.completed", "response": response | {"usage": usage}},
        ]


class Chat(Shown):
    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run a command"})

    def load(self, skill):
        return Call("skill", {"name": skill})

    def reply(self, action):
        if isinstance(action, Say):
            delta, reason = {"content": action.text}, "stop"
        else:
            function = {"name": action.name, "arguments": json.dumps(action.arguments)}
            call = {"index": 0, "id": _new_id("call"), "type": "function", "function": function}
            delta, reason = {"tool_calls": [call]}, "tool_calls"
        usage = {
            "prompt_tokens": INPUT + CACHED,
            "prompt_tokens_details": {"cached_tokens": CACHED},
            "completion_tokens": OUTPUT + REASONING,
            "completion_tokens_details": {"reasoning_tokens": REASONING},
            "total_tokens": INPUT + CACHED + OUTPUT + REASONING,
        }
        chunk = {"id": _new_id("chat"), "model": self.model}
        return [
            chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
            chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
        ]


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

    def reply(self, action):
        say = isinstance(action, Say)
        part = {"text": action.text} if say else {"functionCall": {"name": action.name, "args": action.arguments}}
        usage = {
            "promptTokenCount": INPUT + CACHED,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": OUTPUT,
            "thoughtsTokenCount": REASONING,
            "totalTokenCount": INPUT + CACHED + OUTPUT + REASONING,
        }
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"candidates": [candidate], "usageMetadata": usage, "modelVersion": self.model}]


_STREAMS = {"/responses": Responses, "/chat/completions": Chat, ":streamGenerateContent": Gemini}


class _Handler(scripted_api._Handler):
    def do_CONNECT(self):
        self.server.elsewhere.append(self.path)
        self._error(Error(403, "this proxy leads nowhere"))

    def do_POST(self):
        route = self.path.split("?")[0]
        api = next((api for ending, api in _STREAMS.items() if route.endswith(ending)), None)
        if api is None:
            return self._serve()
        raw = self.rfile.read(int(self.headers["content-length"]))
        action = self.server.decide(api(self.path, {k.lower(): v for k, v in self.headers.items()}, json.loads(raw)))
        self.close_connection = True
        if isinstance(action, Error):
            detail = {"code": action.status, "message": action.message}
            return self._json(action.status, {"error": detail}, action.headers)
        if isinstance(action, Hang):
            return self.server.stopping.wait()
        self._start_stream()
        for event in action:
            data = f"data: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        return self.wfile.write(b"0\r\n\r\n")


class ScriptedModel(ScriptedAPI):
    """`script` is the policy, and may be replaced between runs. `shown` holds every model request.

    As an agent's proxy, it refuses every other host, and lists those that were asked for in `elsewhere`.
    """

    def __init__(self, script=None):
        super().__init__(lambda request: self.decide(Messages(request.path, request.headers, request.body)))
        self.RequestHandlerClass = _Handler
        self.script = script or play()
        self.shown, self.elsewhere = [], []

    def decide(self, shown):
        self.shown.append(shown)
        action = shown.native(self.script(shown))
        return action if isinstance(action, Error | Hang) else shown.reply(action)
