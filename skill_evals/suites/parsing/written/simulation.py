"""The objects under `user`, `mocks`, `services` and `network`, and the types of their keys.

A mistake in one raises `InputError` and is never a warning, since the run would then reach the real thing, or nobody.
"""

import re
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from skill_evals.checks.patterns import validate_pattern
from skill_evals.errors import InputError
from skill_evals.suites.parsing.entries import Definitions, Entry, Schema, ValueType, as_list, as_text, normal
from skill_evals.suites.parsing.forms import Key, StrictForm, require_object
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.written.values import TEXT_SCHEMA, Unchecked, list_schema
from skill_evals.wording import brief
from skill_evals_runner.confinement.hosts import Host

F = TypeVar("F", bound=StrictForm)
V = TypeVar("V")
MAX_USER_TURNS = 100
_OPEN_NETWORK = ("open", "true", "on")
NETWORK_WORDS = (*_OPEN_NETWORK, "off", "false", "none")
_COMMAND_NAME = re.compile(r"\w[\w.+-]{0,99}")
_MCP_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


class ExactText(ValueType[str]):
    """Text with its blank space kept, or a list of lines. It is empty if the key is absent."""

    def read(self, value: Any, name: str, log: ProblemLog) -> str:
        lines = [as_text(line) for line in as_list(value)]
        if None in lines:
            raise InputError(f"`{name}` must be text in quotes, not {brief(value)}")
        return "\n".join(line for line in lines if line)

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "string"}


class ShellLine(ExactText):
    """A command for a shell. A list is refused, since its author would mean it as a program and its arguments."""

    def read(self, value: Any, name: str, log: ProblemLog) -> str:
        if isinstance(value, list):
            raise InputError(f"`{name}` must be one line for a shell, not a list")
        return super().read(value, name, log)


class Condition(ValueType[str | None]):
    """A regular expression, or None for one that anything matches."""

    def read(self, value: Any, name: str, log: ProblemLog) -> str | None:
        if isinstance(value, list):
            raise InputError(f"`{name}` must be one regular expression; join choices with |")
        pattern = ExactText().read(value, name, log)
        if not pattern:
            return None
        try:
            validate_pattern("pattern", pattern)
        except InputError as error:
            raise InputError(f"`{name}`: {error}") from error
        return pattern

    def schema(self, definitions: Definitions) -> Schema:
        return TEXT_SCHEMA


@dataclass(frozen=True)
class WholeNumber(ValueType[int | None]):
    """A whole number within bounds, with or without quotes."""

    least: int
    most: int

    def read(self, value: Any, name: str, log: ProblemLog) -> int | None:
        if value is None:
            return None
        text = str(value).removesuffix(".0")
        if not (text.isdecimal() and len(text) < 9 and self.least <= int(text) <= self.most):
            raise InputError(f"`{name}` must be a whole number from {self.least} to {self.most}, not {brief(text)}")
        return int(text)

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "integer", "minimum": self.least, "maximum": self.most}


class IsTrue(ValueType[bool]):
    """Whether the key holds `true`, with or without quotes."""

    def read(self, value: Any, name: str, log: ProblemLog) -> bool:
        return str(value).lower() == "true"

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "boolean"}


class InputSchema(ValueType[dict[str, Any] | None]):
    """The JSON Schema of a tool's arguments, which MCP requires to be that of an object."""

    def read(self, value: Any, name: str, log: ProblemLog) -> dict[str, Any] | None:
        if value is None:
            return None
        schema = {"type": "object"} | require_object(value, name)
        if schema["type"] != "object":
            raise InputError(f'`{name}` must have "type": "object"')
        return schema

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "object"}


class Hosts(ValueType[tuple[str, ...] | None]):
    """The hosts that a run may reach, or None if it may reach any."""

    def read(self, value: Any, name: str, log: ProblemLog) -> tuple[str, ...] | None:
        word = str(value).strip().lower()
        if word in NETWORK_WORDS:
            return None if word in _OPEN_NETWORK else ()
        hosts = tuple(str(host).strip() for host in as_list(value))
        for host in hosts:
            host_name = _host_name(host)
            # Outside a list, a word without a dot is more likely a misspelt `off` than a host.
            if not host_name or not (isinstance(value, list) or "." in host_name):
                raise InputError(
                    f'`{name}` must be "open", "off" or a list of hosts, and {brief(host)} is none of them'
                )
        return hosts

    def schema(self, definitions: Definitions) -> Schema:
        return {"anyOf": [{"enum": ["open", "off"]}, list_schema(TEXT_SCHEMA)]}


def _host_name(host: str) -> str:
    try:
        return Host.of(host).name
    except ValueError:
        return ""


@dataclass(frozen=True)
class ObjectOf(ValueType[F]):
    """An object of a given form."""

    form: type[F]

    def read(self, value: Any, name: str, log: ProblemLog) -> F:
        return self.form(value, name, log)

    def schema(self, definitions: Definitions) -> Schema:
        return self.form.reference(definitions)


@dataclass(frozen=True)
class ListOf(ValueType[list[F]]):
    """A list of objects of a given form. A lone one is a list of one."""

    form: type[F]

    def read(self, value: Any, name: str, log: ProblemLog) -> list[F]:
        return [self.form(row, f"{name}[{index}]", log) for index, row in enumerate(as_list(value))]

    def schema(self, definitions: Definitions) -> Schema:
        return list_schema(self.form.reference(definitions))


@dataclass(frozen=True)
class ByName(ValueType[dict[str, V]], Generic[V]):
    """An object whose keys are names that the user chooses, which must match `pattern` if there is one."""

    values: ValueType[V]
    pattern: re.Pattern[str] | None = None

    def take(self, entry: Entry, role: str) -> Any:
        value = entry.get(role)
        return {} if value is None else value

    def read(self, value: Any, name: str, log: ProblemLog) -> dict[str, V]:
        written = require_object(value, name)
        for key in written:
            if self.pattern and not self.pattern.fullmatch(key):
                raise InputError(f"`{name}`: {brief(key)} must be a plain name, with no arguments and no folder")
        return {key: self.values.read(item, f"{name}.{key}", log) for key, item in written.items()}

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "object", "additionalProperties": self.values.schema(definitions)}


class WrittenAnswer(StrictForm):
    """What the user says to a question."""

    when = Key(Condition(), "A regular expression for the question. Without it, any question matches.")
    say = Key(ExactText(), "The answer.")

    required = (("say",),)


class WrittenUser(StrictForm):
    """Who answers the agent's questions."""

    instructions = Key(ExactText(), "What a model needs to know in order to play the user.")
    answers = Key(ListOf(WrittenAnswer), "Scripted answers. The first that matches is given.")
    otherwise = Key(ExactText(), "What the user says if none of `answers` matches.")
    max_turns = Key(WholeNumber(1, MAX_USER_TURNS), "How often the user replies in one run.")


class WrittenService(StrictForm):
    """A server that lives as long as one run."""

    command = Key(ShellLine(), "A shell command that starts the server. It is to listen on 127.0.0.1, at $PORT.")
    url_variable = Key(ExactText(), "The variable in which the agent gets the server's address.")

    required = (("command",), ("url_variable",))


class WrittenRule(StrictForm):
    """How a mock answers a call."""

    when = Key(Condition(), "A regular expression for the arguments. Without it, any call matches.")
    output = Key(Unchecked({}), "Text, or any other JSON value, which is written out as JSON.")
    output_file = Key(ExactText(), "A file of the suite that holds the output.")
    stderr = Key(ExactText(), "What a command prints to standard error.")
    exit = Key(WholeNumber(0, 255), "A command's exit code.")
    error = Key(IsTrue(), "The call fails.")


class RuleList(ListOf[WrittenRule]):
    """The rules of one mock. Bare text is a rule that always gives that text."""

    def read(self, value: Any, name: str, log: ProblemLog) -> list[WrittenRule]:
        if isinstance(value, str):
            value = [{"output": value}]
        return super().read(value, name, log)


class WrittenTool(StrictForm):
    """One tool of a mocked MCP server."""

    rules = Key(RuleList(WrittenRule), "The first rule that matches a call answers it.")
    description = Key(ExactText(), "What the agent is told about the tool.")
    input_schema = Key(InputSchema(), "The JSON Schema of the tool's arguments.")
    files = Key(ByName(ExactText()), "The text that `{{file:PATH}}` in an output stands for, by path.")

    def name_of(self, role: str) -> str:
        # A tool may be written as its rules alone, and then has no key `rules` that a message could name.
        return self.place if role == "rules" else super().name_of(role)


class ToolOrRules(ValueType[WrittenTool]):
    """A mocked tool, written in full or as its rules alone."""

    def read(self, value: Any, name: str, log: ProblemLog) -> WrittenTool:
        marks = ("rules", "description", "input_schema")
        is_in_full = isinstance(value, dict) and any(normal(key) in marks for key in value)
        return WrittenTool(value if is_in_full else {"rules": value}, name, log)

    def schema(self, definitions: Definitions) -> Schema:
        return {"anyOf": [list_schema(WrittenRule.reference(definitions)), WrittenTool.reference(definitions)]}


class WrittenMocks(StrictForm):
    """Commands and MCP tools that rules answer."""

    commands = Key(ByName(RuleList(WrittenRule), _COMMAND_NAME), "The rules of each command.")
    mcp = Key(ByName(ByName(ToolOrRules(), _MCP_NAME), _MCP_NAME), "The tools of each server.")
