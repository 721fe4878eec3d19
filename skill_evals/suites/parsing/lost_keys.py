"""The keys that nothing reads, and without which a case would not measure what its author meant."""

import re

from skill_evals.suites.parsing.entries import Entry, normal, quoted
from skill_evals.suites.parsing.written.suite import WrittenCase, WrittenTop, WrittenTurn

HOLDS_FILES = re.compile(r"^(input|workspace|context|setup|seed|initial|test|fixture)_(files?|dirs?|data)$")
HOLDS_CHECKS = re.compile(r"assert|expect|check|criteri|must|should|rubric|grad(er|ing)|verif|validat|contain")
HOLDS_CONTEXT = re.compile(
    r"^(?!(expected|grad(er|ing)|judge|eval(uat(or|ion))?|max)_)([a-z]+_)?(context|history|background|situation)$"
    r"|^(append_)?system(_(prompt|message|instructions?))?$"
    r"|^(prior|previous|earlier|initial|setup|context)_(messages|turns|conversation|state|prompt)$"
    r"|^(given|preconditions?|preamble|inputs|vars|variables)$"
)
_DESCRIBES_THE_SITUATION = ("scenario", "instructions", "persona", "data", "document", "code", "diff")
"""Keys that are as often a title or a label. They count only where they hold more than that."""
_LONGEST_LABEL = 12
"""In words."""


def lost_context(case: WrittenCase, top: WrittenTop) -> str | None:
    """Why a case lacks what its agent was meant to know, if it does.

    The text is not given to the agent instead, since some suites keep notes for the grader under the same keys.
    """
    turns = [WrittenTurn(row, case.log) for row in (*case.turns, *case.user_replies) if isinstance(row, dict)]
    keys = _second_input(case)
    for entry in (case, *turns):
        keys += _with_context(entry) + _with_a_situation(entry)
    if keys:
        place = quoted(dict.fromkeys(keys))
    elif keys := _with_context(top):
        place = f"{quoted(keys)} at the top of the suite"
    else:
        return None
    return f"its context is under {place}, which is not read; move that into `prompt`, or rename the key to `notes`"


def _with_context(entry: Entry) -> list[str]:
    """A single word is a label, as in `"context": "billing"`."""
    return [key for key in entry.unread() if HOLDS_CONTEXT.search(normal(key)) and _is_longer(entry.raw[key], 1)]


def _with_a_situation(entry: Entry) -> list[str]:
    keys = [key for key in entry.unread() if normal(key) in _DESCRIBES_THE_SITUATION]
    return [key for key in keys if _is_longer(entry.raw[key], _LONGEST_LABEL)]


def _second_input(case: WrittenCase) -> list[str]:
    """`input` is another name for `prompt`. Beside a different prompt, it is what the agent is to work on."""
    keys = [key for key in case.keys("prompt") if case.raw[key] not in (None, "")]
    return [key for key in keys[1:] if normal(key) == "input" and case.raw[key] != case.raw[keys[0]]]


def _is_longer(value: object, words: int) -> bool:
    """Whether a value is data, several lines, or text of more than so many words."""
    if isinstance(value, str):
        # Chinese and Japanese have no spaces, and about a word to every six bytes.
        length = len(value.split()) if value.isascii() else max(len(value.split()), len(value.encode()) // 6)
        return length > words or "\n" in value.strip()
    return isinstance(value, list | dict) and bool(value)
