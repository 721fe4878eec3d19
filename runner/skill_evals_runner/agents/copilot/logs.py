"""What Copilot CLI's output leaves out, and two of its logs have."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import anyio

from skill_evals_runner.agents.headless import Record, SessionLogs
from skill_evals_runner.events import Usage

MASK = "******"
"""What the program prints in place of text that looks like a secret, such as `Bearer YOUR_TOKEN`."""

_FLUSH_SECONDS = 10
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class ModelReply:
    """One reply of the main conversation, as the model gave it."""

    turn: str
    """The `turnId` of its events in the output."""
    model: str | None
    messages: list[tuple[str, str | None]]
    """The text and the phase of each."""
    has_calls: bool
    is_cut_off: bool
    refusal: str | None
    """Why the reply was blocked, if it was. It may be empty."""
    effort: str | None
    usage: Usage


class RequestLog:
    """The log of model requests, which is written before the program acts on a reply.

    It alone has each request's tokens and how the reply ended, and the text of a reply that hit the output limit.
    """

    def __init__(self, folder: Path) -> None:
        self.variables = {"COPILOT_EVENTS_LOG_DIRECTORY": str(folder), "COPILOT_EVENTS_LOG_INCLUDE_SUBAGENTS": "true"}
        self.replies: deque[ModelReply] = deque()
        """The replies that have been read and not yet taken. The log may be ahead of the output."""
        self._logs = SessionLogs(folder, "events.*.jsonl")

    def read(self) -> Iterator[Usage]:
        """Queue the new replies of the main conversation, and yield the tokens of subagents and compactions."""
        for record, _ in self._logs.new_records():
            match record:
                case {"kind": "model_call_success", "agentId": str()}:
                    yield _usage_of_request(record)
                case {"kind": "model_call_success"}:
                    self.replies.append(_reply(record))
                case {"kind": "compaction_completed", "compactionResult": {"compactionTokensUsed": dict(used)}}:
                    counts = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
                    yield _usage(used.get("model"), *(used.get(count) or 0 for count in counts))


class UnmaskedEvents:
    """The session's own file, from which it resumes. It has the events as they happened, a moment after the output.

    A masked command or answer would be graded wrongly. Real secrets are hidden later, as they are for every agent.
    """

    def __init__(self, home: Path) -> None:
        self._logs = SessionLogs(home / "session-state", "*/events.jsonl")
        self._unread: Iterator[tuple[Record, bool]] = iter(())

    async def find(self, id: str) -> Record | None:
        """The event with this id, or None if it is not written in time. Events must be asked for in their order."""
        with anyio.move_on_after(_FLUSH_SECONDS):
            while True:
                for event, _ in self._unread:
                    if event.get("id") == id:
                        return event
                await anyio.sleep(_POLL_SECONDS)
                self._unread = iter(list(self._logs.new_records()))
        return None


def _reply(record: Record) -> ModelReply:
    chunk = record.get("responseChunk") or {}
    choices = chunk.get("choices") or []
    parts = [choice.get("delta") or {} for choice in choices]
    endings = {choice.get("finish_reason") for choice in choices}
    refusal = " ".join(part["refusal"] for part in parts if part.get("refusal"))
    return ModelReply(
        turn=str(record.get("turn")),
        model=chunk.get("model") or record.get("modelCall", {}).get("model"),
        messages=[(part["content"], part.get("phase")) for part in parts if part.get("content")],
        has_calls=any(part.get("tool_calls") for part in parts),
        is_cut_off="length" in endings,
        refusal=refusal if refusal or "content_filter" in endings else None,
        effort=record.get("reasoningEffort"),
        usage=_usage_of_request(record),
    )


def _usage_of_request(record: Record) -> Usage:
    used = record.get("responseUsage") or {}
    cache = used.get("prompt_tokens_details") or {}
    return _usage(
        record.get("modelCall", {}).get("model"),
        used.get("prompt_tokens") or 0,
        used.get("completion_tokens") or 0,
        cache.get("cached_tokens") or 0,
        cache.get("cache_creation_tokens") or 0,
    )


def _usage(model: str | None, prompt: int, output: int, read: int, written: int) -> Usage:
    """The prompt's count includes what was read from the cache and what was written to it."""
    fresh = max(prompt - read - written, 0)
    return Usage(
        model=model, input_tokens=fresh, output_tokens=output, cache_read_tokens=read, cache_write_tokens=written
    )
