"""Turns the keys `user`, `mocks`, `services` and `network` into what a run is given."""

import json
from collections.abc import Callable
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.fixtures import PathResolver
from skill_evals.suites.parsing.documents import decode, read_bytes
from skill_evals.suites.parsing.entries import as_list, nearest, normal
from skill_evals.suites.parsing.written.simulation import (
    NETWORK_WORDS,
    WrittenMocks,
    WrittenRule,
    WrittenService,
    WrittenTool,
    WrittenUser,
)
from skill_evals.suites.parsing.written.suite import WithNeeds
from skill_evals.suites.parsing.written.values import VARIABLE_NAME
from skill_evals_runner.job import Needs
from skill_evals_runner.simulation.model import Mocks, MockTool, Rule, ScriptedAnswer, Service, User

_KEYS_UNDER = {"user": WrittenUser.names, "mocks": WrittenMocks.names, "services": WrittenService.names}


def read_simulation(entry: WithNeeds, resolver: PathResolver, base: Needs) -> dict[str, Any]:
    """The fields of `Needs` that the entry sets. The first mistake under each key is reported as an error."""
    readers: dict[str, Callable[[], object]] = {
        "user": lambda: _user(entry),
        "mocks": lambda: _mocks(entry, base.mocks, resolver),
        "services": lambda: _services(entry.services),
        "network": lambda: entry.network,
    }
    given = {}
    for key, read in readers.items():
        written = entry.get(key)
        if written and _is_a_note(key, written):
            entry.log.warn(f"`{key}` is only text, so it is ignored; docs/simulation.md shows what it takes")
        elif written is not None:
            try:
                given[key] = read()
            except InputError as error:
                entry.log.error(str(error))
    return given


def _is_a_note(key: str, written: Any) -> bool:
    """Whether a value is only words of the author's own, which suites have long kept under these keys.

    What is close to our own keys or words is a mistake, and no note.
    """
    if key == "network":
        return isinstance(written, str) and written.isalpha() and not nearest(written.lower(), NETWORK_WORDS)
    ours = tuple(_KEYS_UNDER[key])
    return all(_is_plain_words(item, ours) for item in as_list(written))


def _is_plain_words(item: Any, ours: tuple[str, ...]) -> bool:
    if not isinstance(item, dict):
        return isinstance(item, str)
    is_nested = any(isinstance(value, list | dict) for value in item.values())
    return not is_nested and not any(nearest(normal(name), ours) for name in item)


def _user(entry: WithNeeds) -> User | None:
    if entry.get("user") is False:
        return None
    user = entry.user
    is_played = bool(user.keys("instructions"))
    is_scripted = bool(user.get("answers") or user.keys("otherwise"))
    if is_played == is_scripted:
        raise InputError("`user` takes either `instructions`, which a model plays, or `answers` and `otherwise`")
    if is_played and not user.instructions.strip():
        raise InputError("`user` needs `instructions`")
    return User(
        instructions=user.instructions or None,
        answers=tuple(ScriptedAnswer(when=answer.when, say=answer.say) for answer in user.answers),
        otherwise=user.otherwise or None,
        max_turns=user.max_turns or User().max_turns,
    )


def _services(written: list[WrittenService]) -> tuple[Service, ...]:
    services: dict[str, Service] = {}
    for service in written:
        variable = service.url_variable
        if not VARIABLE_NAME.fullmatch(variable) or variable in services:
            raise InputError(f"`{service.place}.url_variable` must be a variable's name that no other service has")
        services[variable] = Service(command=service.command, url_variable=variable)
    return tuple(services.values())


def _mocks(entry: WithNeeds, base: Mocks, resolver: PathResolver) -> Mocks:
    """The entry's mocks with those of `base`. For the same command or tool, the entry's rules go first."""
    if not entry.get("mocks"):
        return base
    mocks = entry.mocks
    commands = dict(base.commands)
    for name, rules in mocks.commands.items():
        commands[name] = _rules(rules, resolver) + commands.get(name, ())
    servers = {name: dict(tools) for name, tools in base.mcp.items()}
    for server, tools in mocks.mcp.items():
        known = servers.setdefault(server, {})
        for name, tool in tools.items():
            known[name] = _tool(tool, known.get(name, MockTool(rules=())), resolver)
    return Mocks(commands=commands, mcp=servers)


def _tool(tool: WrittenTool, base: MockTool, resolver: PathResolver) -> MockTool:
    return MockTool(
        input_schema=tool.input_schema or base.input_schema,
        rules=_rules(tool.rules, resolver) + base.rules,
        description=tool.description or base.description,
        files=base.files | tool.files,
    )


def _rules(written: list[WrittenRule], resolver: PathResolver) -> tuple[Rule, ...]:
    rules: list[Rule] = []
    for rule in written:
        if rules and rules[-1].when is None:
            raise InputError(f"`{rule.place}` is never reached, because the rule before it has no `when`")
        code = rule.exit
        if code is None:
            code = 1 if rule.error else 0
        rules.append(Rule(stderr=rule.stderr, when=rule.when, output=_output(rule, resolver), exit=code))
    return tuple(rules)


def _output(rule: WrittenRule, resolver: PathResolver) -> str:
    output = rule.output
    if path := rule.output_file:
        if output is not None:
            raise InputError(f"`{rule.place}` takes `output` or `output_file`, not both")
        try:
            return decode(read_bytes(resolver.find_file(path))).replace("\r\n", "\n")
        except InputError as error:
            raise InputError(f"`{rule.place}.output_file`: {error}") from error
    if output is None:
        return ""
    return output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
