"""Reads the trace that Codex writes on request, which is its one full account of tool calls.

Its output and its session log both leave out what a script typed into a running process, a patch that did not apply
and a command that its sandbox stopped. The trace has every call, as it starts and as it ends.
"""

import json
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import zstandard

from skill_evals_runner.agents.headless import Record, SessionLogs, parse_line

VARIABLE = "CODEX_ROLLOUT_TRACE_ROOT"

_HEADER = struct.Struct("<HQ")
"""The lengths of a payload's id and of its body, which follow in that order."""
_IGNORED = frozenset(
    {
        *("rollout_started", "rollout_ended", "recording_completed", "history_item_accepted"),
        *("thread_started", "thread_resumed", "thread_ended", "codex_turn_started", "codex_turn_ended"),
        *("inference_started", "inference_completed", "inference_failed", "inference_cancelled"),
        *("code_cell_initial_response", "code_cell_ended", "code_cell_wait_target_resolved", "stdin_target_resolved"),
        *("compaction_request_started", "compaction_request_completed", "compaction_request_failed"),
        *("compaction_installed", "mcp_tool_call_correlation_assigned", "agent_result_observed"),
        "protocol_event_observed",
    }
)


@dataclass
class CodexCall:
    """One use of a tool, by the model or by a script of the model's. It is filled in as more becomes known."""

    id: str
    name: str
    input: Record | None = None
    """None if it could not be read."""
    thread: str = ""
    script: "CodexCall | None" = None
    """The call of `exec` whose code made it."""
    has_called: bool = False
    """It is a script that has used a tool."""
    mcp: tuple[str, str] | None = None
    """The server and the tool, as they spell themselves."""
    ended: bool = False
    failed: bool = False
    result: Record | None = None
    """None if it has not ended, or could not be read."""


def tool_name(namespace: str | None, name: str) -> str:
    """The name of a tool, with its namespace in front, as a script spells it, where the name alone says too little."""
    if namespace and (namespace == "web" or namespace.startswith("mcp__")):
        return f"{namespace}__{name}"
    return name


def input_of(name: str, request: Record) -> Record:
    """The arguments in a model's request for a tool. A tool that takes plain text gets it under one key."""
    if "input" in request:
        return {"code" if name == "exec" else "input": request["input"]}
    arguments = request.get("arguments", "")
    return arguments if isinstance(arguments, dict) else parse_line(arguments)


class Trace:
    """The calls of one run, in the order in which Codex made them. Each process of Codex adds a folder to it."""

    def __init__(self, root: Path, on_unknown: Callable[[str], None]) -> None:
        self._root = root
        self._on_unknown = on_unknown
        self._folders: dict[Path, tuple[SessionLogs, _Payloads]] = {}
        self._scripts: dict[tuple[str, str], CodexCall | None] = {}
        self.calls: dict[str, CodexCall] = {}
        self.started_by: dict[str, str] = {}
        """For the thread of each subagent, the id of the call that started it."""

    @property
    def exists(self) -> bool:
        """Whether Codex has begun a trace, which it does before it asks its model."""
        return bool(self._folders)

    def news(self) -> Iterator[tuple[CodexCall, bool]]:
        """Each call that has started or ended since the last look, and whether this is its end."""
        for folder in sorted(self._root.glob("trace-*")):
            if folder not in self._folders:
                self._folders[folder] = SessionLogs(folder, "trace.jsonl"), _Payloads(folder / "payloads")
        for log, payloads in self._folders.values():
            for record, _ in log.new_records():
                yield from self._read(record.get("payload", {}), record.get("thread_id") or "", payloads)

    def _read(self, event: Record, thread: str, payloads: "_Payloads") -> Iterator[tuple[CodexCall, bool]]:
        call = self.calls.get(event.get("tool_call_id", ""))
        match event:
            case {"type": "code_cell_started", "runtime_cell_id": cell, "model_visible_call_id": id}:
                self._scripts[thread, cell] = self.calls.get(id)
            case {"type": "tool_call_started", "tool_call_id": id}:
                self.calls[id] = self._started(event, thread, payloads.read(event.get("invocation_payload")) or {})
                yield self.calls[id], False
            case {"type": "tool_call_runtime_started", "kind": {"server": server, "tool": tool}} if call:
                call.mcp = server, tool
            case {"type": "tool_call_runtime_ended"} if call and call.name == "spawn_agent":
                spawned = payloads.read(event.get("runtime_payload")) or {}
                self.started_by[spawned.get("agent_thread_id") or spawned.get("new_thread_id") or ""] = call.id
            case {"type": "tool_call_ended"} if call:
                call.ended = True
                call.failed = event.get("status") != "completed"
                call.result = payloads.read(event.get("result_payload"))
                yield call, True
            case {"type": "tool_call_runtime_started" | "tool_call_runtime_ended"}:
                pass
            case _ if event.get("type") not in _IGNORED:
                self._on_unknown(f"trace/{event.get('type')}")

    def _started(self, event: Record, thread: str, invocation: Record) -> CodexCall:
        call = CodexCall(event["tool_call_id"], event.get("summary", {}).get("label", "unknown"), thread=thread)
        match invocation:
            case {"tool_name": name, "payload": dict(request)}:
                call.name = tool_name(invocation.get("tool_namespace"), name)
                call.input = input_of(name, request)
        call.script = self._scripts.get((thread, event.get("requester", {}).get("runtime_cell_id")))
        if call.script:
            call.script.has_called = True
        return call


@dataclass
class _Shard:
    """A Zstandard file of payloads that may still be growing."""

    stream: "zstandard.ZstdDecompressionObj" = field(
        default_factory=lambda: zstandard.ZstdDecompressor().decompressobj()
    )
    offset: int = 0
    unread: bytearray = field(default_factory=bytearray)


class _Payloads:
    """The JSON values to which a trace's events refer. Codex writes each before the event that names it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shards: dict[int, _Shard] = {}
        self._bodies: dict[str, bytes] = {}

    def read(self, reference: Record | None) -> Record | None:
        """The object that a reference stands for, or None if Codex did not keep it whole in a form that we know."""
        try:
            value = json.loads(self._text(reference or {}))
        except (LookupError, TypeError, ValueError, OSError, zstandard.ZstdError):
            return None
        return value if isinstance(value, dict) else None

    def _text(self, reference: Record) -> str:
        """A payload as JSON. Long strings are stored apart, and the body is then a list of the text between them."""
        if reference["raw_payload_id"] not in self._bodies:
            self._load(reference["shard"])
        body = self._bodies[reference["raw_payload_id"]].decode()
        if not reference.get("parts"):
            return body
        text, *fragments = json.loads(body)
        for part, fragment in zip(reference["parts"], fragments, strict=True):
            text += self._text(part) + fragment
        return str(text)

    def _load(self, number: int) -> None:
        shard = self._shards.setdefault(number, _Shard())
        with (self._folder / f"{number:06}.zst").open("rb") as file:
            file.seek(shard.offset)
            compressed = file.read()
        shard.offset += len(compressed)
        shard.unread += shard.stream.decompress(compressed)
        while len(shard.unread) >= _HEADER.size:
            id_length, body_length = _HEADER.unpack_from(shard.unread)
            start = _HEADER.size + id_length
            end = start + body_length
            if end > len(shard.unread):
                return
            self._bodies[shard.unread[_HEADER.size : start].decode()] = bytes(shard.unread[start:end])
            del shard.unread[:end]
