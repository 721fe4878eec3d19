"""What the user asked in one conversation, and whether a skill loaded for it."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from skill_evals.errors import InputError
from skill_evals.logs.records import LogFile, LogRecord
from skill_evals.suites.model import Skill
from skill_evals.suites.parsing.prompts import own_names, without_invocation


@dataclass
class UserRequest:
    """One thing that the user typed, and whether the skill loaded for it."""

    number: int
    text: str
    loaded: bool


def requests_in(path: Path, skill: Skill) -> list[UserRequest]:
    """What the user typed in this log, in order."""
    requests: list[UserRequest] = []
    try:
        for record in LogFile(path):
            if record.opens_turn and record.typed and not record.in_subagent:
                invoked = without_invocation(record.typed, skill) is not None
                requests.append(UserRequest(len(requests) + 1, record.typed, invoked))
            elif requests and _loads(record, skill):
                requests[-1].loaded = True
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    if not requests:
        raise InputError(
            f"{path}: holds no request from a user. Give a conversation's log from ~/.claude/projects/PROJECT/, "
            "and not a subagent's"
        )
    return requests


def _loads(record: LogRecord, skill: Skill) -> bool:
    names = [block.skill.rpartition(":")[2] for block in record.message.content if block.skill]
    if loaded := record.loaded:
        names.append(PureWindowsPath(loaded[0]).name)
    return not own_names(skill).isdisjoint(names)
