"""Reading a trace while Codex is still writing it."""

import json
import struct
import tempfile
from pathlib import Path

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from skill_evals_runner.agents.codex.tools import actions_in
from skill_evals_runner.agents.codex.trace import CodexCall, Trace
from skill_evals_runner.calls.actions import Opaque

VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["title", "options", "q"]), inner),
    max_leaves=4,
)
KEYS = st.sampled_from(["cmd", "workdir", "chars", "input", "path", "questions", "plan", "message", "search_query"])
TOOLS = ["exec_command", "write_stdin", "apply_patch", "view_image", "request_user_input_async", "web__run", "mcp__a"]


def payload(id, value):
    body = json.dumps(value, ensure_ascii=False).encode()
    return struct.pack("<HQ", len(id), len(body)) + id.encode() + body


def started(id):
    reference = {"raw_payload_id": id, "shard": 1}
    return {"payload": {"type": "tool_call_started", "tool_call_id": id, "invocation_payload": reference}}


def append(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(content)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.text(), st.integers(0, 80)), max_size=5))
def test_each_call_is_read_once_wherever_a_look_falls(commands):
    with tempfile.TemporaryDirectory() as root:
        trace = Trace(Path(root), pytest.fail)
        stream = zstandard.ZstdCompressor().compressobj()
        seen = []
        for number, (command, cut) in enumerate(commands):
            invocation = {"tool_name": "exec_command", "payload": {"arguments": json.dumps({"cmd": command})}}
            packed = stream.compress(payload(str(number), invocation)) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
            line = json.dumps(started(str(number))).encode() + b"\n"
            for name, content in (("payloads/000001.zst", packed), ("trace.jsonl", line)):
                for piece in (content[:cut], content[cut:]):
                    append(Path(root, "trace-1", name), piece)
                    seen += [call.input["cmd"] for call, _ in trace.news()]

    assert seen == [command for command, _ in commands]


@pytest.mark.parametrize("shard", [None, b"not Zstandard", zstandard.compress(payload("1", {"renamed": True}))])
def test_a_call_that_cannot_be_read_may_have_done_anything(tmp_path, shard):
    if shard:
        append(tmp_path / "trace-1/payloads/000001.zst", shard)
    events = [started("1"), {"payload": {"type": "novelty"}}]
    append(tmp_path / "trace-1/trace.jsonl", "".join(f"{json.dumps(event)}\n" for event in events).encode())
    unknown = []

    [(call, _)] = Trace(tmp_path, unknown.append).news()

    assert (actions_in(call), unknown) == ([Opaque()], ["trace/novelty"])


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(TOOLS), st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_arguments_of_a_known_tool_give_an_action(name, arguments):
    assert actions_in(CodexCall("1", name, arguments))
