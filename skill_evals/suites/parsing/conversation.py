"""The user's messages in a case, and the assertions that are written beside them."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from skill_evals.errors import InputError
from skill_evals.suites.finding.other_runners import TESTS_NAME
from skill_evals.suites.fixtures import PathResolver
from skill_evals.suites.parsing.assertions import assertions_of_case, listed_assertions
from skill_evals.suites.parsing.documents import decode, read_bytes
from skill_evals.suites.parsing.entries import as_list, normal
from skill_evals.suites.parsing.prompts import fill_placeholders
from skill_evals.suites.parsing.written.suite import WrittenCase, WrittenTurn
from skill_evals.wording import brief

_PROMPT_PATH = re.compile(r"[\w.][\w./\\-]{0,300}\.(md|txt|prompt)")


class PlacedAssertion(NamedTuple):
    """An assertion as written, and the turn that it was written under."""

    raw: Any
    turn: int | None = None


@dataclass(frozen=True)
class WrittenConversation:
    """What a case has the user say, and every assertion that it has."""

    messages: list[str]
    assertions: list[PlacedAssertion]


def read_conversation(case: WrittenCase, resolver: PathResolver) -> WrittenConversation:
    """The user's messages in order, which is `prompt`, then `turns`, then `user_replies`, with their assertions."""
    assertions = [PlacedAssertion(raw) for raw in assertions_of_case(case)]
    messages = []
    rows = case.turns
    if prompt := _prompt(case, resolver):
        messages.append(prompt)
        # Beside a prompt, sentences under `expects` are what is expected of the answer.
        sentences = _sentences_under_expects(case)
        assertions += [PlacedAssertion(sentence) for sentence in sentences]
        rows = [row for row in rows if row not in sentences]
    for row in rows + case.user_replies:
        log = case.log.about(f"turn {len(messages) + 1}")
        turn = WrittenTurn(row if isinstance(row, dict) else {"prompt": row}, log)
        if message := _message(turn):
            messages.append(message)
        assertions += [PlacedAssertion(raw, len(messages) or None) for raw in listed_assertions(turn)]
    if len(messages) == 1:
        assertions = [PlacedAssertion(assertion.raw) for assertion in assertions]
    return WrittenConversation([fill_placeholders(message) for message in messages], assertions)


def _sentences_under_expects(case: WrittenCase) -> list[str]:
    sentences = []
    for key in case.keys("turns"):
        if normal(key) == "expects":
            sentences += [item for item in as_list(case.raw[key]) if isinstance(item, str)]
    return sentences


def _message(turn: WrittenTurn) -> str | None:
    turn.report_unknown()
    if turn.role not in (None, "user"):
        turn.log.error(f"has the role {brief(turn.role)}; only the user's messages can be scripted", kind="wrong role")
        return None
    message = turn.prompt
    if not message:
        turn.log.error(turn.lacks("message", "prompt"))
    return message


def _prompt(case: WrittenCase, resolver: PathResolver) -> str | None:
    """The first message. One that is only the path of a text file stands for that text, unless the file is an input."""
    text = case.prompt
    path = case.prompt_file if text is None else _path_in(text, case)
    if not path:
        return text
    try:
        file = resolver.find_file(path)
        is_among_tests = any(TESTS_NAME.search(folder) for folder in file.parts[-4:-1])
        if text and not is_among_tests and "prompt" not in path.lower():
            return text  # Such as README.md, which is what the agent is to work on.
        return decode(read_bytes(file)).replace("\r\n", "\n").strip() or None
    except InputError as error:
        if text is None or "/" in text:
            case.log.error(f"the prompt's file: {error}")
        return path


def _path_in(prompt: str, case: WrittenCase) -> str | None:
    path = prompt.removeprefix("file://")
    if _PROMPT_PATH.fullmatch(path) and path not in str(case.files):
        return path
    return None
