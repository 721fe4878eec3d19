"""Ask until the reply is usable. Every backend gets the same retries and the same checks.

A reply that has the wrong shape, has no final answer or is a refusal is asked for again, with the fault named. After
one that was cut off, the limit on tokens is raised, and later questions start there. No attempt follows if the limit
cannot rise, as under Claude Code, which sets its own. A local model doubles its limit once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import anyio
from pydantic import BaseModel, ValidationError

from skill_evals.errors import CommandStopped
from skill_evals.llm.base import CutOff, InvalidReply, Meter, Model, Question, SchemaTooLarge, says_schema_is_too_large
from skill_evals.llm.final_answer import final_answer
from skill_evals.llm.truncation import require_whole_prompt
from skill_evals.wording import count
from skill_evals_runner.backoff import can_retry, retry_delay
from skill_evals_runner.events import Usage
from skill_evals_runner.job import FATAL, AgentError
from skill_evals_runner.secrets.redaction import redact

T = TypeVar("T", bound=BaseModel)

TRIES = 7
"""With one request in five failing, this loses about one question in 80,000."""
HANGS = 2
"""Fewer, because each costs a whole deadline."""
MOST_TOKENS = 64_000
"""A reply that needs more is going round in circles."""

_needed_limits: WeakKeyDictionary[Model, int] = WeakKeyDictionary()
"""A model that reasoned past one question's limit will do so again, and each cut-off reply is paid for."""


class _NoReply(InvalidReply):
    """The request itself failed, so rewording it would not help."""


class _Refused(_NoReply):
    """The server would not take the request as it was. Nothing was paid."""


@dataclass
class _Limit:
    """The `max_tokens` of one question. It is never one at which a reply has been cut off already."""

    first: int
    tokens: int
    cut_at: int = 0
    most: int = MOST_TOKENS

    @property
    def is_raised(self) -> bool:
        return self.tokens > self.first

    def increase(self) -> bool:
        """Raise the limit after a reply was cut off. False if it can go no higher."""
        self.cut_at = self.tokens
        self.tokens = min(4 * self.tokens, self.most)
        return self.tokens > self.cut_at

    def decrease(self) -> bool:
        """Lower a limit that the model refused. False if a reply has been cut off at the lower one already."""
        self.tokens = self.most = max(self.tokens // 2, self.first)
        return self.tokens > self.cut_at


async def ask(
    model: Model,
    question: Question,
    shape: type[T],
    meter: Meter,
    *,
    check: Callable[[T], None] | None = None,
    schema: dict[str, Any] | None = None,
    attempts: int = 3,
    can_split: bool = False,
) -> T:
    """A reply of this shape that passes `check`, which raises `InvalidReply` to reject one.

    Raises `InvalidReply` when there is none to be had, and `CommandStopped` when no other question would fare better.
    A caller that `can_split` its question gets `SchemaTooLarge`. Any other's is asked with the schema unenforced.
    """
    schema = schema or shape.model_json_schema()
    limit = _Limit(question.max_tokens, max(question.max_tokens, _needed_limits.get(model, 0)))
    made = 0
    problem = ""
    notes: tuple[str, ...] = ()
    while made < attempts:
        asked = replace(question, parts=question.parts + notes, max_tokens=limit.tokens, limit_raised=limit.is_raised)
        try:
            text = await _complete(model, asked, schema, meter)
            if limit.cut_at:
                _needed_limits[model] = limit.tokens
            reply = _parse(text, shape)
            if check:
                check(reply)
            return reply
        except SchemaTooLarge:
            if can_split:
                raise
            question = replace(question, enforce_schema=False)
        except _Refused as error:
            if not limit.is_raised:
                raise
            if not limit.decrease():
                problem = f"it was cut off at {limit.cut_at:,} tokens, and with a higher limit {error}"
                break
        except _NoReply:
            raise
        except InvalidReply as error:
            made += 1
            problem = redact(str(error))
            if not _may_do_better(error, limit):
                break
            notes = (
                f"An earlier reply to this could not be used: {problem}\nReply again, in full, without that fault.",
            )
    raise InvalidReply(f"no usable reply from {model.name} in {count(made, 'attempt')}: {problem}")


def _may_do_better(error: InvalidReply, limit: _Limit) -> bool:
    """Whether another attempt is worth paying for. After a reply that was cut off, this raises the limit."""
    if isinstance(error, CutOff):
        return error.can_raise and limit.increase()
    return True


async def _complete(model: Model, question: Question, schema: dict[str, Any], meter: Meter) -> str:
    """The text of one reply. A request that fails for a reason that may pass is tried again."""
    tries = hangs = 0
    while True:
        try:
            return await _complete_once(model, question, schema, meter)
        except AgentError as error:
            failure = error.failure
        message = redact(failure.message)
        if failure.kind in FATAL:
            raise CommandStopped(f"The judge ({model.name}) cannot be used: {message}")
        tries += 1
        if failure.kind == "hang":
            hangs += 1
        if failure.kind == "request":
            refusal = SchemaTooLarge if question.enforce_schema and says_schema_is_too_large(message) else _Refused
            raise refusal(f"{model.name} refused the request: {message}")
        if not can_retry(failure):
            delay = f" for the next {failure.retry_after:,.0f} s" if failure.retry_after else ""
            raise _NoReply(f"{model.name} refused the request{delay}: {message}")
        if tries == TRIES or hangs == HANGS:
            raise _NoReply(f"no reply from {model.name} in {tries} tries: {message}")
        await anyio.sleep(retry_delay(failure, tries))


async def _complete_once(model: Model, question: Question, schema: dict[str, Any], meter: Meter) -> str:
    """The text of a reply to the whole question."""
    requests: list[Usage] = []

    def report(usage: Usage | None) -> None:
        if usage:
            requests.append(usage)
        meter(usage)

    text = await model.complete(question, schema, report)
    require_whole_prompt(question, requests)
    return text


def _parse(text: str, shape: type[T]) -> T:
    try:
        return shape.model_validate_json(final_answer(text), strict=True)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc'])) or 'the reply'}: {fault['msg']}" for fault in error.errors()]
        raise InvalidReply(f"it had the wrong shape ({'; '.join(faults[:3])})") from None
