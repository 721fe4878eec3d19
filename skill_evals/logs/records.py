"""The messages of one log, a line at a time. The format is not documented, so all else in a log is passed over."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, Field, field_validator

from skill_evals_runner.data import Data

_COMMAND = re.compile(r"<command-name>(/[^<\s]+)</command-name>")
_ARGUMENTS = re.compile(r"<command-args>(.*)</command-args>", re.DOTALL)
_LOADED = re.compile(r"Base directory for this skill: ([^\n]+)\n(.*)", re.DOTALL)
_NOT_TYPED = ("<local-command-", "<bash-", "<task-notification", "<system-reminder", "<ide_", "[Request interrupted")
_TOKENS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class ContentBlock(Data):
    """One part of a message: text, a tool call or its result."""

    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: dict[str, Any] = Field(default_factory=dict)
    tool_use_id: str = ""
    is_error: bool | None = None

    @property
    def skill(self) -> str | None:
        """The skill that this call asks for."""
        asks = self.type == "tool_use" and self.name == "Skill"
        return str(self.input.get("skill", "")).lstrip("/") if asks else None


class Message(Data):
    """What the user or the model sent."""

    id: str = ""
    """Each block of a reply has a record of its own, and they all repeat its id and its usage."""
    model: str | None = None
    content: list[ContentBlock]
    usage: dict[str, Any] | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _as_blocks(cls, content: Any) -> Any:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @property
    def tokens(self) -> int | None:
        """All that the reply used, cached ones included, or None if the log does not say."""
        if not self.usage:
            return None
        counts = [self.usage.get(key) for key in _TOKENS]
        return sum(count for count in counts if isinstance(count, int))


class LogRecord(Data):
    """One line of a log: a message, and where it stands in the conversation."""

    type: str
    uuid: str
    timestamp: AwareDatetime
    message: Message
    is_meta: bool = Field(default=False, alias="isMeta")
    is_summary: bool = Field(default=False, alias="isCompactSummary")
    in_subagent: bool = Field(default=False, alias="isSidechain")
    source_call: str = Field(default="", alias="sourceToolUseID")

    @cached_property
    def text(self) -> str:
        texts = (block.text for block in self.message.content if block.type == "text")
        return "\n".join(text for text in texts if not text.startswith(_NOT_TYPED))

    @property
    def opens_turn(self) -> bool:
        """Whether this is a new message from the user, which ends the agent's work on the last request."""
        results = any(block.type == "tool_result" for block in self.message.content)
        return self.type == "user" and not (self.is_meta or self.is_summary or results)

    @property
    def typed(self) -> str:
        """The request as the user typed it."""
        command = _COMMAND.search(self.text) if self.text.startswith("<command-") else None
        if command:
            arguments = _ARGUMENTS.search(self.text)
            return f"{command[1]} {arguments[1] if arguments else ''}".strip()
        return self.text.strip()

    @property
    def loaded(self) -> tuple[str, str] | None:
        """The folder and the text of the skill that this record hands to the agent."""
        found = _LOADED.match(self.text) if self.type == "user" and self.is_meta else None
        return (found[1].strip(), found[2]) if found else None


class LogFile:
    """A log on disk. Iterating over it gives each of its records once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unreadable = 0
        """Lines that were torn, or of a shape that is not known."""

    def __iter__(self) -> Iterator[LogRecord]:
        seen = set()
        with self.path.open(encoding="utf-8-sig", errors="replace") as lines:
            for line in filter(str.strip, lines):
                try:
                    raw = json.loads(line)
                    if not isinstance(raw, dict) or raw.get("type") not in ("user", "assistant"):
                        continue
                    record = LogRecord.model_validate(raw)
                except (ValueError, RecursionError):
                    self.unreadable += 1
                    continue
                # The CLI makes up a reply of its own when a conversation is taken up again, perhaps days later.
                if record.uuid not in seen and record.message.model != "<synthetic>":
                    seen.add(record.uuid)
                    yield record
