"""The child process of the `api` and `local` agents.

It reads a task and then each user turn as lines of JSON, and prints what happens the same way. Before each model turn
it waits for a line from its parent, which keeps the count. It starts once per run, so it imports the SDK only when it
will use it.
"""

import json
import sys
from dataclasses import dataclass
from typing import Any, Protocol

from skill_evals_runner.agents.api import WHOLE_REPLY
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
    is_probe: bool
    timeout: float
    ceiling: Json | None


class Client(Protocol):
    """How the loop reaches a model."""

    def reply(self, system: str, messages: list[Json], tools: list[Json]) -> Json:
        """The model's next message, in the Messages API's form. Emits the request's usage."""


class Conversation:
    """One run's messages, and the loop that answers each user turn."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.messages: list[Json] = []
        self._ceiling = Ceiling(**task.ceiling) if task.ceiling else None
        self._spent = 0.0

    def emit(self, type: str, **fields: Any) -> None:
        if type == "usage" and self._ceiling:
            self._spent += sum(price * fields.get(count, 0) for count, price in self._ceiling.prices.items())
        print(json.dumps({"type": type, **fields}), flush=True)

    def check_ceiling(self) -> None:
        if self._ceiling and self._spent >= self._ceiling.usd:
            raise ceiling_reached(self._ceiling)

    def answer(self, client: Client, turn: str) -> None:
        """Play one user turn."""
        if self.task.options.get("tools") == "off":
            self._without_tools(client, turn)
        else:
            self._with_tools(client, turn)
        self.emit("end_turn")

    def _begin_step(self) -> None:
        """Wait until the parent allows another model turn. It ends this process if the run is over."""
        self.emit("step")
        if not sys.stdin.readline():
            sys.exit()

    def _with_tools(self, client: Client, turn: str) -> None:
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
                return
            content = [self._call(toolbox, call) for call in calls]

    def _without_tools(self, client: Any, turn: str) -> None:
        """Answer in one request. A model that cannot call tools is handed the skill that it finds to fit."""
        if self.task.skills and not self.task.forced and not self.messages:
            self._begin_step()
            if skill := client.choose(self.task.skills, turn):
                self.emit("skill_load", skill=skill["name"])
                turn = f"{skill['body'].strip()}\n\n{turn}"
            if self.task.is_probe:
                self.emit("reply", text=f"Chose {skill['name'] if skill else 'no skill'}.", model=None, stop="end_turn")
                return
        self._exchange(client, PLAIN_SYSTEM, [{"type": "text", "text": turn}], [])

    def _exchange(self, client: Client, system: str, content: list[Json], tools: list[Json]) -> list[Json]:
        """Send one message, and return the blocks of the model's reply."""
        self._begin_step()
        self.check_ceiling()
        self.messages.append({"role": "user", "content": content})
        message = client.reply(system, self.messages, tools)
        # The API rejects a blank text block, even one of its own.
        blocks = [block for block in message["content"] if block["type"] != "text" or block["text"].strip()]
        text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
        stop = message["stop_reason"]
        reason = (message.get("stop_details") or {}).get("explanation")
        self.emit("reply", text=text, model=message.get("model"), stop=stop, reason=reason)
        if stop not in WHOLE_REPLY:
            # Half a command must not run.
            blocks = [block for block in blocks if block["type"] != "tool_use"]
        if blocks:
            self.messages.append({"role": "assistant", "content": blocks})
        return blocks

    def _call(self, toolbox: Toolbox, call: Json) -> Json:
        """Make one tool call, and return its result as a block for the model."""
        self.emit("tool_call", id=call["id"], name=call["name"], input=call["input"])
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
            conversation.answer(client, json.loads(line))
    except AgentError as error:
        conversation.emit("failure", **error.failure.model_dump())


if __name__ == "__main__":
    main()
