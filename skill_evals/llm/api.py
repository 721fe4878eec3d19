"""The Messages API, through the `anthropic` SDK."""

import base64
import os
from typing import TYPE_CHECKING, Any

import anyio

from skill_evals.llm.base import IMAGES, PDF, CutOff, InvalidReply, Media, Meter, Question, describe_schema
from skill_evals_runner.agents.api.errors import LONGEST_SILENCE, explain, usage_of
from skill_evals_runner.job import AgentError

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from anthropic.types import Message

LONGEST_REPLY = 600.0
_SLOWEST_TOKENS_A_SECOND = 35
_UNUSABLE = {
    "refusal": "the model declined to answer",
    "schema_enforcement_failed": "it did not fit the schema",
}


class ApiModel:
    """A `Model` that answers through the Messages API."""

    reports_cost = False
    media_types = IMAGES | {PDF}
    max_chars = 400_000

    def __init__(self, name: str, timeout: float) -> None:
        self.name = name
        self.origin = "" if name.startswith("claude-") else os.environ.get("ANTHROPIC_BASE_URL", "")
        self._silence = min(timeout, LONGEST_SILENCE)
        self._client: AsyncAnthropic | None = None
        self._connecting = anyio.Lock()

    async def complete(self, question: Question, schema: dict[str, Any], meter: Meter) -> str:
        async with self._connecting:
            # The import takes seconds, which the event loop cannot spare while agents run.
            self._client = self._client or await anyio.to_thread.run_sync(self._connect, abandon_on_cancel=True)
        deadline = max(LONGEST_REPLY, question.max_tokens // _SLOWEST_TOKENS_A_SECOND)
        try:
            with anyio.fail_after(deadline):
                message = await self._request(self._client, question, schema, meter)
        except TimeoutError:
            raise AgentError("hang", f"the reply was still unfinished after {deadline:g} s") from None
        if message.stop_reason is None:
            raise AgentError("server", "the connection closed in the middle of the reply")
        if message.stop_reason == "max_tokens":
            raise CutOff
        if message.stop_reason == "model_context_window_exceeded":
            raise CutOff("the end of the model's context", can_raise=False)
        if message.stop_reason in _UNUSABLE:
            raise InvalidReply(_UNUSABLE[message.stop_reason])
        return "".join(block.text for block in message.content if block.type == "text")

    async def aclose(self) -> None:
        if self._client:
            with anyio.CancelScope(shield=True):
                await self._client.close()

    def _connect(self) -> "AsyncAnthropic":
        from anthropic import AsyncAnthropic

        return AsyncAnthropic(max_retries=0, timeout=self._silence)

    async def _request(
        self, client: "AsyncAnthropic", question: Question, schema: dict[str, Any], meter: Meter
    ) -> "Message":
        import anthropic
        import httpx2

        message = None
        system = question.system
        output_config: Any = anthropic.omit
        if question.enforce_schema:
            output_config = {"format": {"type": "json_schema", "schema": anthropic.transform_schema(schema)}}
        else:
            system += f"\n\n{describe_schema(schema)}"
        try:
            async with client.messages.stream(
                model=self.name,
                max_tokens=question.max_tokens,
                system=system,
                messages=[{"role": "user", "content": content_blocks(question)}],
                output_config=output_config,
            ) as stream:
                async for _ in stream:
                    message = stream.current_message_snapshot
        except (anthropic.AnthropicError, httpx2.HTTPError) as error:
            raise explain(error, "--judge-model") from None
        finally:
            # A reply that broke off was billed too.
            if message:
                meter(usage_of(message))
        if message is None:
            raise AgentError("server", "the endpoint sent no message; is ANTHROPIC_BASE_URL right?")
        return message


def content_blocks(question: Question) -> list[Any]:
    """The question's parts as the API's blocks, without blank text, which it rejects."""
    return [_block(part) for part in question.parts if isinstance(part, Media) or part.strip()]


def _block(part: str | Media) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": base64.b64encode(part.content).decode()}
    return {"type": "document" if part.media_type == PDF else "image", "source": source}
