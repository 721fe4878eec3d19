"""The loop's connection to the Messages API."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import anthropic
import httpx2

from skill_evals_runner.agents.api.errors import LONGEST_SILENCE, explain, usage_of
from skill_evals_runner.backoff import can_retry, retry_delay
from skill_evals_runner.job import AgentError

_TRIES = 3


class SdkClient:
    """A `Client` that streams replies through the `anthropic` SDK, and retries a failed request."""

    def __init__(
        self,
        model: str,
        options: Mapping[str, str],
        emit: Callable[..., None],
        credentials: Mapping[str, str],
        timeout: float,
        check_ceiling: Callable[[], None],
    ) -> None:
        self._check_ceiling = check_ceiling
        self._model = model
        self._max_tokens = int(options.get("max_tokens", 16000))
        self._emit = emit
        # The SDK reads its variables once, here. A suite's own `env` has no say in them, and commands never see them.
        original = dict(os.environ)
        _replace_environment({k: v for k, v in original.items() if not k.startswith("ANTHROPIC_")} | dict(credentials))
        self._client = anthropic.Anthropic(max_retries=0, timeout=min(timeout, LONGEST_SILENCE))
        _replace_environment(original)

    def reply(self, system: str, messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> dict[str, Any]:
        # Trying one request again is cheaper than starting the run over.
        for attempts in range(1, _TRIES):
            try:
                return self._request(system, messages, tools)
            except AgentError as error:
                # A hang has already taken much of the run's time, so it is the whole run that starts again.
                if not can_retry(error.failure) or error.failure.kind == "hang":
                    raise
                self._check_ceiling()  # A reply that broke off was billed too.
                seconds = retry_delay(error.failure, attempts)
                self._emit("backoff", seconds=seconds, throttled=error.failure.kind == "rate_limit")
                time.sleep(seconds)
        return self._request(system, messages, tools)

    def _request(self, system: str, messages: list[Any], tools: list[Any]) -> dict[str, Any]:
        *earlier, last = messages
        cached = {**last["content"][-1], "cache_control": {"type": "ephemeral"}}
        sent: list[Any] = [*earlier, {**last, "content": [*last["content"][:-1], cached]}]
        message = None
        try:
            with self._client.messages.stream(
                model=self._model, max_tokens=self._max_tokens, system=system, messages=sent, tools=tools
            ) as stream:
                for _ in stream:
                    message = stream.current_message_snapshot
                    self._emit("progress")
        except (anthropic.AnthropicError, httpx2.HTTPError) as error:
            raise explain(error, "--model") from None
        finally:
            if message:
                self._emit(**usage_of(message).model_dump(exclude_none=True))
        if message is None or message.stop_reason is None:
            raise AgentError("server", "the connection closed in the middle of the reply")
        return message.to_dict(mode="json", exclude_none=True)


def _replace_environment(variables: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)
