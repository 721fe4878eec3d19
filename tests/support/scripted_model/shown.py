"""What the dialects share."""

import uuid
from itertools import groupby

from tests.support.scripted_api import Error, Hang
from tests.support.scripted_model.actions import (
    Ask,
    Load,
    Overflow,
    Read,
    Rejection,
    Shell,
    SpentCredit,
    Turn,
    UseServer,
    Write,
)

# Every reply costs this much. Each API divides it up in its own way.
INPUT, CACHED, OUTPUT, REASONING = 600, 400, 30, 20


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _strings(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []


class Shown:
    """One request. A subclass per API knows how to read it and how to answer.

    It has `tools`, a method for each neutral action, and `reply`, which is given only `Say`, `Comment` and `Call`.
    """

    history = "messages"

    def __init__(self, path, headers, body):
        self.path, self.headers, self.body = path, headers, body

    @property
    def text(self):
        """Every string in the request."""
        return "\n".join(_strings(self.body))

    @property
    def latest(self):
        """Every string in the last item of the history."""
        return "\n".join(_strings(self.body[self.history][-1]))

    @property
    def step(self):
        """How many model turns the conversation already holds."""
        return sum(ours for ours, _ in groupby(self.body[self.history], self.is_model))

    @property
    def model(self):
        return self.body["model"]

    @property
    def asks_for_summary(self):
        """Whether the agent is compacting its history rather than working."""
        return not self.tools

    def is_model(self, item):
        return item.get("role") in ("assistant", "model")

    def native(self, action):
        """Turns a neutral use of a tool into the call that this agent understands."""
        match action:
            case Shell(command):
                return self.shell(command)
            case Load(skill):
                return self.load(skill)
            case Read(path):
                return self.read(path)
            case Write(path, content):
                return self.write(path, content)
            case Ask(question, options):
                return self.ask(question, options)
            case UseServer(server, tool, arguments):
                return self.use_server(server, tool, arguments)
        return action

    def answer(self, action):
        """What the server sends for an action."""
        match action:
            case Error() | Hang() | Rejection():
                return action
            case Overflow():
                return self.overflow()
            case SpentCredit():
                return self.spent_credit()
            case Turn():
                return self.reply([self.native(part) for part in action.parts], action.stop)
        return self.reply([self.native(action)], None)
