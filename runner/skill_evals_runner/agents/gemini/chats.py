"""Gemini CLI's chat logs, which have each reply's tokens, each tool's whole result, and the work of subagents."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skill_evals_runner.agents.headless import Record, SessionLogs, text_of
from skill_evals_runner.agents.recorder import EventRecorder

_IGNORED_MESSAGES = frozenset({"info", "warning", "error"})
_IGNORED_KEYS = frozenset({"sessionId", "$set", "$patch", "$rewindTo"})
"""The keys of a log's header, and of the records that rework the history for the model."""
_FINISHED = ("success", "error", "cancelled")


@dataclass
class LoggedReply:
    """One reply of the model."""

    message: Record


@dataclass
class LoggedCall:
    """A tool call that is about to run."""

    call: Record


@dataclass
class Finished:
    """A tool call with its result."""

    call: Record


@dataclass
class ChatLog:
    """The log of one conversation. It repeats a message each time that it grows, so this gives only what is new."""

    files: SessionLogs
    recorder: EventRecorder
    prompt: str = ""
    """What the user, or the agent that delegated, wrote last."""
    _seen: set[tuple[str, ...]] = field(default_factory=set)

    def news(self) -> Iterator[LoggedReply | LoggedCall | Finished]:
        for record, _ in self.files.new_records():
            kind = record.get("type")
            if kind == "gemini":
                yield from self._in_message(record)
            elif kind == "user":
                self.prompt = text_of(record.get("content")) or self.prompt
            elif kind is None:
                if record and not record.keys() & _IGNORED_KEYS:
                    self.recorder.unknown(f"chat/{next(iter(record))}")
            elif kind not in _IGNORED_MESSAGES:
                self.recorder.unknown(f"chat/{kind}")

    def _in_message(self, message: Record) -> Iterator[LoggedReply | LoggedCall | Finished]:
        # One with neither is Gemini CLI's own, such as the copy that it makes of a reply when it compresses the chat.
        if (message.get("model") or message.get("tokens")) and self._is_new("reply", message["id"]):
            yield LoggedReply(message)
        for call in message.get("toolCalls", []):
            if self._is_new("call", call["id"]):
                yield LoggedCall(call)
            if call.get("status") in _FINISHED and self._is_new("result", call["id"], call.get("timestamp", "")):
                yield Finished(call)

    def _is_new(self, *key: str) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


class Chats:
    """The main conversation of a run, and one more for each subagent."""

    def __init__(self, home: Path, recorder: EventRecorder) -> None:
        self._folder = home / ".gemini" / "tmp"
        self._recorder = recorder
        self._subagents: dict[str, ChatLog] = {}
        self.main = ChatLog(SessionLogs(self._folder, "*/chats/*.jsonl"), recorder)

    def subagents(self) -> dict[str, ChatLog]:
        """The logs so far, by the id of the subagent."""
        for path in self._folder.glob("*/chats/*/*.jsonl"):
            if path.stem not in self._subagents:
                self._subagents[path.stem] = ChatLog(SessionLogs(path.parent, path.name), self._recorder)
        return self._subagents


def as_written(pieces: list[str], logged: str | None) -> str:
    """The text of a reply, from the pieces that were printed.

    When a reply breaks off and is asked for again, the pieces of both tries are printed with nothing between them.
    The log has only the last try, without its comments and invisible marks, so it tells where that try began.
    """
    whole = _joined(pieces)
    if not logged or _as_logged(whole) == logged.strip():
        return whole
    for start in range(1, len(pieces)):
        rest = _joined(pieces[start:])
        if _as_logged(rest) == logged.strip():
            return rest
    return whole


def _joined(pieces: list[str]) -> str:
    """The pieces as one text. JavaScript's strings can be cut between the two halves of an emoji."""
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _as_logged(text: str) -> str:
    text = re.sub("[\u200b-\u200f\ufeff]", "", text)
    return re.sub(r"<!--.*?-->", "", text, flags=re.S).strip()
