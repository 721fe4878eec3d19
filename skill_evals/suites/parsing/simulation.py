"""The keys `user`, `mocks`, `services` and `network`.

A mistake in one is an error and never a warning, since the run would then reach the real thing, or nobody.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from skill_evals.checks.patterns import validate_pattern
from skill_evals.errors import InputError
from skill_evals.suites.fixtures import PathResolver
from skill_evals.suites.parsing.documents import decode, read_bytes
from skill_evals.suites.parsing.entries import Entry, as_list, as_text, brief, nearest, normal, quoted
from skill_evals_runner.confinement.network import Host
from skill_evals_runner.job import Needs
from skill_evals_runner.simulation.model import Mocks, MockTool, Rule, ScriptedAnswer, Service, User

MAX_USER_TURNS = 100
_COMMAND_NAME = re.compile(r"\w[\w.+-]{0,99}")
_MCP_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_KEYS = {
    "user": ("instructions", "answers", "otherwise", "max_turns"),
    "mocks": ("commands", "mcp"),
    "services": ("command", "url_variable"),
    "network": ("open", "true", "on", "off", "false", "none"),
}
_OF_A_TOOL = ("rules", "description", "input_schema")


def read_simulation(entry: Entry, resolver: PathResolver, base: Needs) -> dict[str, Any]:
    """The fields of `Needs` that the entry sets."""
    readers: dict[str, Callable[[Any], object]] = {
        "user": _user,
        "mocks": lambda written: _MockReader(resolver).read(written, base.mocks),
        "services": _services,
        "network": _network,
    }
    given = {}
    for key, read in readers.items():
        written = entry.get(key)
        if written and _is_a_note(key, written):
            entry.log.warn(f"`{key}` is only text, so it is ignored; docs/simulation.md shows what it takes")
        elif written is not None:
            try:
                given[key] = read(written)
            except InputError as error:
                entry.log.error(str(error))
    return given


def _is_a_note(key: str, written: Any) -> bool:
    """Suites have long kept words of their own under these keys. What is close to ours is a mistake, and no note."""
    ours = _KEYS[key]
    if key == "network":
        return isinstance(written, str) and written.isalpha() and not nearest(written.lower(), ours)
    return all(
        isinstance(item, str)
        or (
            isinstance(item, dict)
            and not any(isinstance(value, list | dict) or nearest(normal(name), ours) for name, value in item.items())
        )
        for item in as_list(written)
    )


def _object(written: Any, place: str, *keys: str) -> dict[str, Any]:
    """With `keys`, it may have no others but notes."""
    if not isinstance(written, dict):
        raise InputError(f"`{place}` must be an object, not {brief(written)}")
    if not keys:
        return written
    fields = {normal(key): value for key, value in written.items() if value is not None}
    for key in fields:
        if key not in (*keys, "comment", "note", "name", "description") and not key.startswith(("$", "_")):
            hint = f"did you mean `{close}`?" if (close := nearest(key, keys)) else f"it takes {quoted(keys)}"
            raise InputError(f"`{place}` has no key {quoted([key])}; {hint}")
    return fields


def _text(fields: dict[str, Any], key: str, place: str, *, required: bool = False) -> str | None:
    lines = [as_text(line) for line in as_list(fields.get(key))]
    if None in lines:
        raise InputError(f"`{place}.{key}` must be text in quotes, not {brief(fields[key])}")
    text = "\n".join(filter(None, lines))
    if required and not text.strip():
        raise InputError(f"`{place}` needs `{key}`")
    return text or None


def _when(fields: dict[str, Any], place: str) -> str | None:
    if isinstance(fields.get("when"), list):
        raise InputError(f"`{place}.when` must be one regular expression; join choices with |")
    if pattern := _text(fields, "when", place):
        try:
            validate_pattern("pattern", pattern)
        except InputError as error:
            raise InputError(f"`{place}.when`: {error}") from error
    return pattern


def _number(fields: dict[str, Any], key: str, place: str, allowed: range, default: int) -> int:
    text = str(fields.get(key, default)).removesuffix(".0")
    if not (text.isdecimal() and len(text) < 9 and int(text) in allowed):
        raise InputError(
            f"`{place}.{key}` must be a whole number from {allowed[0]} to {allowed[-1]}, not {brief(text)}"
        )
    return int(text)


def _user(written: Any) -> User | None:
    if written is False:
        return None
    fields = _object(written, "user", *_KEYS["user"])
    if ("instructions" in fields) == bool(fields.get("answers") or "otherwise" in fields):
        raise InputError("`user` takes either `instructions`, which a model plays, or `answers` and `otherwise`")
    answers = []
    for index, row in enumerate(as_list(fields.get("answers"))):
        answer = _object(row, place := f"user.answers[{index}]", "when", "say")
        answers.append(ScriptedAnswer(when=_when(answer, place), say=_text(answer, "say", place, required=True) or ""))
    return User(
        instructions=_text(fields, "instructions", "user", required="instructions" in fields),
        answers=tuple(answers),
        otherwise=_text(fields, "otherwise", "user"),
        max_turns=_number(fields, "max_turns", "user", range(1, MAX_USER_TURNS + 1), User().max_turns),
    )


def _services(written: Any) -> tuple[Service, ...]:
    services: list[Service] = []
    for index, row in enumerate(as_list(written)):
        fields = _object(row, place := f"services[{index}]", *_KEYS["services"])
        variable = _text(fields, "url_variable", place, required=True) or ""
        if not re.fullmatch(r"[A-Za-z_]\w*", variable) or any(other.url_variable == variable for other in services):
            raise InputError(f"`{place}.url_variable` must be a variable's name that no other service has")
        if isinstance(fields.get("command"), list):
            raise InputError(f"`{place}.command` must be one line for a shell, not a list")
        services.append(Service(command=_text(fields, "command", place, required=True) or "", url_variable=variable))
    return tuple(services)


def _network(written: Any) -> tuple[str, ...] | None:
    if (word := str(written).strip().lower()) in _KEYS["network"]:
        return None if word in ("open", "true", "on") else ()
    hosts = tuple(str(host).strip() for host in as_list(written))
    for host in hosts:
        try:
            name = Host.of(host).name
        except ValueError:
            name = ""
        if not name or not (isinstance(written, list) or "." in name):
            raise InputError(f'`network` must be "open", "off" or a list of hosts, and {brief(host)} is none of them')
    return hosts


class _MockReader:
    """A case's rules go ahead of the suite's for the same command or tool."""

    def __init__(self, resolver: PathResolver) -> None:
        self._resolver = resolver

    def read(self, written: Any, base: Mocks) -> Mocks:
        fields = _object(written or {}, "mocks", *_KEYS["mocks"])
        commands = dict(base.commands)
        for name, rules in _named(fields.get("commands", {}), "mocks.commands", _COMMAND_NAME):
            commands[name] = self._rules(rules, f"mocks.commands.{name}") + commands.get(name, ())
        servers = {name: dict(tools) for name, tools in base.mcp.items()}
        for server, tools in _named(fields.get("mcp", {}), "mocks.mcp", _MCP_NAME):
            known = servers.setdefault(server, {})
            for name, tool in _named(tools, f"mocks.mcp.{server}", _MCP_NAME):
                known[name] = self._tool(tool, f"mocks.mcp.{server}.{name}", known.get(name, MockTool(rules=())))
        return Mocks(commands=commands, mcp=servers)

    def _tool(self, written: Any, place: str, base: MockTool) -> MockTool:
        is_described = isinstance(written, dict) and any(normal(key) in _OF_A_TOOL for key in written)
        fields = _object(written, place, *_OF_A_TOOL, "files") if is_described else {"rules": written}
        schema = {"type": "object"} | _object(fields.get("input_schema", base.input_schema), f"{place}.input_schema")
        if schema["type"] != "object":
            raise InputError(f'`{place}.input_schema` must have "type": "object"')
        files = _object(fields.get("files", {}), f"{place}.files")
        return MockTool(
            rules=self._rules(fields.get("rules", []), place) + base.rules,
            description=_text(fields, "description", place) or base.description,
            input_schema=schema,
            files=base.files | {name: _text(files, name, f"{place}.files") or "" for name in files},
        )

    def _rules(self, written: Any, place: str) -> tuple[Rule, ...]:
        rules: list[Rule] = []
        for index, row in enumerate([{"output": written}] if isinstance(written, str) else as_list(written)):
            where = f"{place}[{index}]"
            if rules and rules[-1].when is None:
                raise InputError(f"`{where}` is never reached, because the rule before it has no `when`")
            fields = _object(row, where, "when", "output", "output_file", "stderr", "exit", "error")
            code = _number(fields, "exit", where, range(256), int(str(fields.get("error")).lower() == "true"))
            stderr = _text(fields, "stderr", where) or ""
            rules.append(Rule(when=_when(fields, where), output=self._output(fields, where), stderr=stderr, exit=code))
        return tuple(rules)

    def _output(self, fields: dict[str, Any], place: str) -> str:
        if not (path := _text(fields, "output_file", place)):
            output = fields.get("output", "")
            return output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
        if "output" in fields:
            raise InputError(f"`{place}` takes `output` or `output_file`, not both")
        try:
            return decode(read_bytes(self._resolver.find_file(path))).replace("\r\n", "\n")
        except InputError as error:
            raise InputError(f"`{place}.output_file`: {error}") from error


def _named(written: Any, place: str, names: re.Pattern[str]) -> list[tuple[str, Any]]:
    entries = list(_object(written, place).items())
    for name, _ in entries:
        if not names.fullmatch(name):
            raise InputError(f"`{place}`: {brief(name)} must be a plain name, with no arguments and no folder")
    return entries
