"""The flags of a command that a page starts or shows: those that `view` was given, and those of an earlier result."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from skill_evals.errors import InputError
from skill_evals.git import as_cloned
from skill_evals.server.catalog import SkillEntry
from skill_evals.settings import OPTIONS
from skill_evals.store.invocation import FILE_NAME, read_invocation
from skill_evals.store.iteration import MANIFEST, Iteration
from skill_evals_runner.secrets.credentials import secrets_in
from skill_evals_runner.secrets.redaction import REDACTED, conceal, redact

Flags = Mapping[str, Any]
"""By the option's key."""
OF_THE_AGENT = ("agent", "model", "agent_option")
_OF_THE_JUDGE = ("judge", "judge_model", "judge_url")


def as_arguments(flags: Flags, commands: str) -> list[str]:
    """Write those of the flags that these commands take."""
    arguments = []
    for key, given in flags.items():
        option = OPTIONS[key]
        if not option.is_for(commands):
            continue
        for value in given if isinstance(given, tuple | list) else [given]:
            arguments.append(option.flag if value is True else f"{option.flag}={value}")
    return arguments


def study_arguments(command: str, entry: SkillEntry, source: Iteration | None) -> list[str]:
    """A study of the skill. Unless `view` names an agent or a judge, it has those that made `source`."""
    given = entry.config.flags
    earlier = _flags_of(source) if source else {}
    flags: dict[str, Any] = {}
    for keys in (OF_THE_AGENT, _OF_THE_JUDGE):
        if given.keys().isdisjoint(keys):
            flags |= {key: earlier[key] for key in keys if earlier.get(key)}
    options = as_arguments({**flags, **given}, f"{command} AGENT MODEL GRADING")
    return [command, str(entry.skill_path or "SKILL"), *options, workspace_argument(entry)]


def workspace_argument(entry: SkillEntry) -> str:
    """New results belong beside the earlier ones."""
    return f"--workspace={entry.folder.workspace_path}"


def for_a_shell(arguments: Sequence[str]) -> str:
    """The command for a person to copy, with its secrets hidden."""
    conceal(*secrets_in([("", argument.partition("=")[2]) for argument in arguments]))
    return shlex.join(["skill-lift", *map(redact, arguments)])


def _flags_of(iteration: Iteration) -> Flags:
    """What an iteration was run with. One that came with a clone chooses no program, and no address for a key."""
    flags = {}
    with suppress(InputError):
        if all(as_cloned(iteration.path / name) is None for name in (MANIFEST, FILE_NAME)):
            invocation = read_invocation(iteration)
            settings = iteration.manifest().settings
            flags = dict(invocation.options) if invocation else {}
            flags |= {"agent": settings.get("agent"), "model": settings.get("model")}  # Of a matrix, its own.
    return {key: value for key, value in flags.items() if REDACTED not in str(value)}
