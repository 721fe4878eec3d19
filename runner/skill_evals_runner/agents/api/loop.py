"""The child process of the `api` and `local` agents.

It reads a task and then each user turn as lines of JSON, and prints events the same way. It starts once per run,
so it imports the SDK only when it will use it.
"""

import json
import sys
from dataclasses import dataclass
from typing import Any, Protocol

from skill_evals_runner.agents.api.tools import TOOLS, Denied, Toolbox
from skill_evals_runner.job import AgentError, Ceiling, ceiling_reached

Json = dict[str, Any]

SYSTEM = (
    "You are an assistant that works in the current directory. Nobody can answer questions while you work, "
    "so finish the task and then reply."
)
LISTING = (
    "Skills hold instructions for particular tasks. When one fits the request, load it before you begin.\n\n"
    "The following skills are available for use with the Skill tool:\n\n"
)
PLAIN_SYSTEM = "You are a helpful assistant. Answer briefly."


@dataclass(frozen=True)
class Task:
    """What the parent tells the loop about a run, on the first line of its input."""

    agent: str
    model: str
    options: dict[str, str]
    credentials: dict[str, str]
    skills: list[dict[str, str]]
    forced: str | None
    allowed: list[str]
    probe: str | None
    steps: int
    timeout: float
    ceiling: Json | None


class Client(Protocol):
    """How the loop reaches a model."""

    def reply(self, system: str, messages: list[Json], tools: list[Json]) -> Json:
        """The model's next message, in the Messages API's form. Emits the request's usage."""


class _Stop(Exception):
    """The run is over, and the parent has been told why."""


class Conversation:
    """One run's messages, and the loop that answers each user turn."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.step = self._last_step = 0
        self.messages: list[Json] = []
        self._ceiling = Ceiling(**task.ceiling) if task.ceiling else None
        self._spent = 0.0

    def emit(self, type: str, **fields: Any) -> None:
        if type == "usage" and self._ceiling:
            self._spent += sum(price * fields.get(count, 0) for count, price in self._ceiling.prices.items())
        print(json.dumps({"type": type, "step": self.step or None, **fields}), flush=True)

    def check_ceiling(self) -> None:
        if self._ceiling and self._spent >= self._ceiling.usd:
            raise ceiling_reached(self._ceiling)

    def answer(self, client: Client, turn: str) -> str:
        """The answer to one user turn."""
        self._last_step = self.step + self.task.steps
        if self.task.options.get("tools") == "off":
            return self._without_tools(client, turn)
        return self._with_tools(client, turn)

    def _with_tools(self, client: Client, turn: str) -> str:
        toolbox = Toolbox(self.task.skills, self.task.allowed)
        listing = "\n".join(
            f"- {skill['name']}: {' '.join(skill['description'].split())}" for skill in self.task.skills
        )
        content: list[Json] = [{"type": "text", "text": turn}]
        if listing and not self.messages:
            # Not in the system prompt, which then is the same in both arms.
            content.insert(0, {"type": "text", "text": f"<system-reminder>\n{LISTING}{listing}\n\n</system-reminder>"})
        while True:
            blocks = self._exchange(client, SYSTEM, content, TOOLS)
            calls = [block for block in blocks if block["type"] == "tool_use"]
            if not calls:
                return _text(blocks)
            if _text(blocks):
                self.emit("text", text=_text(blocks))
            content = [self._call(toolbox, call) for call in calls]

    def _without_tools(self, client: Any, turn: str) -> str:
        """Answer in one request. A model that cannot call tools is handed the skill that it finds to fit."""
        if self.task.skills and not self.task.forced and not self.messages:
            self.step += 1
            if skill := client.choose(self.task.skills, turn):
                self._loaded(skill["name"])
                turn = f"{skill['body'].strip()}\n\n{turn}"
            if self.task.probe:
                return f"Chose {skill['name'] if skill else 'no skill'}."
        return _text(self._exchange(client, PLAIN_SYSTEM, [{"type": "text", "text": turn}], []))

    def _exchange(self, client: Client, system: str, content: list[Json], tools: list[Json]) -> list[Json]:
        """Send one message, and return the blocks of the model's reply."""
        if self.step >= self._last_step:
            self.emit("out_of_turns")
            raise _Stop
        self.check_ceiling()
        self.step += 1
        self.messages.append({"role": "user", "content": content})
        message = client.reply(system, self.messages, tools)
        # The API rejects a blank text block, even one of its own.
        blocks = [block for block in message["content"] if block["type"] != "text" or block["text"].strip()]
        if message["stop_reason"] not in ("end_turn", "tool_use", "stop_sequence"):
            self.emit("note", text=f"A reply ended early ({message['stop_reason']}).")
            # Half a command must not run.
            blocks = [block for block in blocks if block["type"] != "tool_use"]
        if blocks:
            self.messages.append({"role": "assistant", "content": blocks})
        return blocks

    def _call(self, toolbox: Toolbox, call: Json) -> Json:
        """Make one tool call, and return its result as a block for the model."""
        skill = toolbox.skill_loaded_by(call["name"], call["input"])
        self.emit("tool_call", id=call["id"], name=call["name"], input=call["input"], loads_skill=bool(skill))
        if skill:
            self._loaded(skill)
        denied = failed = False
        try:
            output = toolbox.use(call["name"], call["input"])
        except (OSError, ValueError) as error:
            output = str(error)
            failed = True
            denied = isinstance(error, Denied)
        self.emit("tool_result", id=call["id"], output=output, is_error=failed, denied=denied)
        content = output or "(no output)"
        return {"type": "tool_result", "tool_use_id": call["id"], "content": content, "is_error": failed}

    def _loaded(self, skill: str) -> None:
        self.emit("skill_load", skill=skill)
        if skill == self.task.probe:
            raise _Stop


def _text(blocks: list[Json]) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _connect(conversation: Conversation) -> Client:
    task = conversation.task
    if task.agent == "local":
        from skill_evals_runner.agents.api.local_client import LocalClient

        return LocalClient(task.model, task.options, conversation.emit)
    from skill_evals_runner.agents.api.sdk_client import SdkClient

    return SdkClient(
        task.model, task.options, conversation.emit, task.credentials, task.timeout, conversation.check_ceiling
    )


def main() -> None:
    conversation = Conversation(Task(**json.loads(sys.stdin.readline())))
    try:
        client = _connect(conversation)
        for line in sys.stdin:
            conversation.emit("answer", text=conversation.answer(client, json.loads(line)))
    except AgentError as error:
        conversation.emit("failure", **error.failure.model_dump())
    except _Stop:
        pass


if __name__ == "__main__":
    main()
