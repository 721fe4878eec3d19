"""Ask until the reply is usable. Every backend gets the same retries and the same checks."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import anyio
from pydantic import BaseModel, ValidationError

from skill_evals.errors import CommandStopped
from skill_evals.llm.base import InvalidReply, Meter, Model, Question
from skill_evals_runner.backoff import can_retry, retry_delay
from skill_evals_runner.environment import redact
from skill_evals_runner.job import FATAL, AgentError

T = TypeVar("T", bound=BaseModel)

TRIES = 7
"""With one request in five failing, this loses about one question in 80,000."""
HANGS = 2
"""Fewer, because each costs a whole deadline."""

_FENCED = re.compile(r"```(?:json)?\s*\n(.*)\n\s*```", re.DOTALL)


class _NoReply(InvalidReply):
    """The request itself failed, so rewording it would not help."""


async def ask(
    model: Model,
    question: Question,
    shape: type[T],
    meter: Meter,
    *,
    check: Callable[[T], None] | None = None,
    schema: dict[str, Any] | None = None,
    attempts: int = 3,
) -> T:
    """A reply of this shape that passes `check`, which raises `InvalidReply` to reject one.

    Raises `InvalidReply` when there is none to be had, and `CommandStopped` when no other question would fare better.
    """
    schema = schema or shape.model_json_schema()
    asked = question
    problem = ""
    for _ in range(attempts):
        try:
            reply = _parse(await _complete(model, asked, schema, meter), shape)
            if check:
                check(reply)
        except _NoReply:
            raise
        except InvalidReply as error:
            problem = redact(str(error))
            note = f"An earlier reply to this could not be used: {problem}\nReply again, in full, without that fault."
            asked = replace(question, parts=(*question.parts, note))
        else:
            return reply
    raise InvalidReply(f"no usable reply from {model.name} in {attempts} attempt{'s' * (attempts != 1)}: {problem}")


async def _complete(model: Model, question: Question, schema: dict[str, Any], meter: Meter) -> str:
    tries = hangs = 0
    while True:
        try:
            return await model.complete(question, schema, meter)
        except AgentError as error:
            failure, message = error.failure, redact(str(error))
        if failure.kind in FATAL:
            raise CommandStopped(f"The judge ({model.name}) cannot be used: {message}")
        tries += 1
        hangs += failure.kind == "hang"
        if not can_retry(failure):
            delay = f" for the next {failure.retry_after:,.0f} s" if failure.retry_after else ""
            raise _NoReply(f"{model.name} refused the request{delay}: {message}")
        if tries == TRIES or hangs == HANGS:
            raise _NoReply(f"no reply from {model.name} in {tries} tries: {message}")
        await anyio.sleep(retry_delay(failure, tries))


def _parse(text: str, shape: type[T]) -> T:
    """Backends that cannot enforce a schema often put their JSON in a code block."""
    fenced = _FENCED.search(text) if not text.lstrip().startswith("{") else None
    try:
        return shape.model_validate_json(fenced[1] if fenced else text, strict=True)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc'])) or 'the reply'}: {fault['msg']}" for fault in error.errors()]
        raise InvalidReply(f"it had the wrong shape ({'; '.join(faults[:3])})") from None
