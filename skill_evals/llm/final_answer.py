"""Finds a model's final answer in a reply that may also hold its reasoning, drafts and all."""

import json
import re
from dataclasses import dataclass

from skill_evals.llm.base import InvalidReply

_NAME = r"(?:\w+:)?(?:think|thinking|thought|thoughts|reasoning|reflection|scratchpad|analysis)"
_LANDMARK = re.compile(
    rf"""
    (?P<opening> ^[ \t]* (?: [<\[◁]{_NAME}[>\]▷] | <\|(?:begin_of_thought|start_thinking)\|>
        | (?:<\|start\|>assistant)? <\|channel\|?>(?:analysis|thought) ))
    | (?P<closing> [<\[◁]/{_NAME}[>\]▷] | <\|(?:end_of_thought|end_thinking)\|> | <\|channel\|>final | <channel\|> )
    | (?P<object> \{{ (?= \s* (?: ["'“] | \w+\s*: | \Z )))
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_NO_WORDS = re.compile(r"(?:[\s`.*]|</\w+>|<\|\w+\|>)*")
"""What may follow an answer without adding to it: the end of a code block, a closing tag, a stop token."""


@dataclass(frozen=True)
class _Object:
    start: int
    end: int
    fault: str | None = None


def final_answer(reply: str) -> str:
    """The last JSON object outside the reasoning. An earlier one is a draft, even if the last cannot be used."""
    objects, reasoned = _objects_after_reasoning(reply)
    if not objects:
        if reasoned:
            raise InvalidReply("it had no answer after its reasoning")
        if not reply.strip():
            raise InvalidReply("it had no answer")
        return reply
    last = objects[-1]
    if last.fault:
        raise InvalidReply(f"it had the wrong shape (its last JSON object is not valid: {last.fault})")
    rest = reply[last.end :]
    set_apart = len(objects) == 1 and (reasoned or rest.lstrip().startswith("```"))
    if not (set_apart or _NO_WORDS.fullmatch(rest)):
        raise InvalidReply("it went on after its last JSON object, so that may have been a draft")
    return reply[last.start : last.end]


def _objects_after_reasoning(reply: str) -> tuple[list[_Object], bool]:
    """The JSON objects after the reasoning, and whether any was marked. A tag inside a JSON string is only text."""
    objects: list[_Object] = []
    position = 0
    reasoning = reasoned = False
    while landmark := _LANDMARK.search(reply, position):
        position = landmark.end()
        if landmark["opening"]:
            reasoning = reasoned = True
        elif landmark["closing"]:
            # Many chat templates put the opening tag in the prompt, so the reply has the closing one alone.
            objects = []
            reasoning = False
            reasoned = True
        elif not objects or landmark.start() >= objects[-1].end:
            found = _read_object(reply, landmark.start())
            objects.append(found)
            if not found.fault:
                position = found.end
    if reasoning:  # It never ended, so every object is a draft.
        return [], reasoned
    return objects, reasoned


def _read_object(reply: str, start: int) -> _Object:
    try:
        return _Object(start, json.JSONDecoder().raw_decode(reply, start)[1])
    except json.JSONDecodeError as error:
        return _Object(start, error.pos, error.msg)
    except (RecursionError, ValueError):
        return _Object(start, len(reply), "it is nested too deeply, or holds an endless number")
