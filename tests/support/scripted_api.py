"""A scripted Messages API on loopback. A policy is a function from a Request to a Reply, an Error or a Hang."""

from __future__ import annotations

import json
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

LISTING_HEADER = "The following skills are available for use with the Skill tool:"
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _blocks(content: str | list | None) -> list[dict]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


@dataclass
class Request:
    """One HTTP request, with shortcuts for what policies usually look at."""

    method: str
    path: str
    headers: dict[str, str]
    body: dict
    size: int
    time: float

    def texts(self, role: str | None = None) -> list[str]:
        return [
            block["text"]
            for message in self.body.get("messages", [])
            if role in (None, message["role"])
            for block in _blocks(message.get("content"))
            if block.get("type") == "text"
        ]

    @property
    def prompt(self) -> str:
        """The first user text that the CLI did not inject itself."""
        injected = ("<system-reminder>", "<command-", "<local-command-")
        return next((t for t in self.texts("user") if not t.lstrip().startswith(injected)), "")

    @property
    def step(self) -> int:
        """How many assistant messages the conversation already holds."""
        return sum(m["role"] == "assistant" for m in self.body.get("messages", []))

    @property
    def tools(self) -> list[str]:
        return [tool.get("name", "") for tool in self.body.get("tools", [])]

    @property
    def skills(self) -> dict[str, str]:
        """Listed skills in order: name -> first line of its description ("" if none)."""
        found = {}
        for body in self.texts():
            if LISTING_HEADER in body:
                listing = body.split(LISTING_HEADER, 1)[1].strip().split("\n\n")[0]
                found.update(re.findall(r"^- (\S+?)(?: \(\S+\))?(?:: (.*))?$", listing, re.M))
        return found


@dataclass
class Reply:
    """A successful message. `cut_after` drops the connection after that many SSE events."""

    content: list[dict]
    input_tokens: int = 100
    output_tokens: int = 20
    cache_read: int = 0
    cache_write: int = 0
    stop_reason: str | None = None
    cut_after: int | None = None
    stop_details: dict | None = None


@dataclass
class Error:
    status: int
    message: str = "mock failure"
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Hang:
    """Accept the request and say nothing until the server stops."""

    send_headers: bool = False


Policy = Callable[[Request], Reply | Error | Hang]


def text(value: str) -> dict:
    return {"type": "text", "text": value}


def tool_use(name: str, /, **arguments) -> dict:
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:20]}", "name": name, "input": arguments}


def script(*steps: Reply | Error | Hang) -> Policy:
    """Answer step N of every conversation with steps[N], then with plain text."""
    return lambda req: steps[req.step] if req.step < len(steps) else Reply([text("done")])


def keyword_trigger(rules: dict[str, str], look_first: bool = False) -> Policy:
    """Invoke the first listed skill containing rules[keyword] when the prompt has keyword."""

    def policy(req: Request) -> Reply:
        wanted = [part for word, part in rules.items() if word.lower() in req.prompt.lower()]
        names = [name for name in req.skills if any(part in name for part in wanted)]
        if names and look_first and req.step == 0:
            return Reply([tool_use("Bash", command="ls", description="List files")])
        if names and req.step == int(look_first):
            return Reply([tool_use("Skill", skill=names[0])])
        return Reply([text("done")])

    return policy


def _message(reply: Reply, model: str) -> dict:
    uses_tool = any(block["type"] == "tool_use" for block in reply.content)
    return {
        "id": f"msg_{uuid.uuid4().hex[:20]}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": reply.content,
        "stop_reason": reply.stop_reason or ("tool_use" if uses_tool else "end_turn"),
        "stop_details": reply.stop_details,
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens,
            "cache_creation_input_tokens": reply.cache_write,
            "cache_read_input_tokens": reply.cache_read,
            "output_tokens": reply.output_tokens,
        },
    }


def _events(message: dict, chunk: int = 16) -> Iterator[dict]:
    """Split a message into SSE events. The true output count only comes in message_delta."""
    opening = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            empty, kind, key, payload = {"input": {}}, "input_json_delta", "partial_json", json.dumps(block["input"])
        else:
            empty, kind, key, payload = {"text": ""}, "text_delta", "text", block["text"]
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        for at in range(0, len(payload), chunk):
            yield {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": kind, key: payload[at : at + chunk]},
            }
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {
            "stop_reason": message["stop_reason"],
            "stop_sequence": None,
            "stop_details": message["stop_details"],
        },
        "usage": {"output_tokens": message["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ScriptedAPI

    def log_message(self, *args) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError):  # A client killed mid-reply is normal here.
            super().handle()

    def _serve(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length") or 0))
        try:
            body = json.loads(raw or "{}")
        except ValueError:
            body = None
        if not isinstance(body, dict):
            return self._error(Error(400, "body is not a JSON object"))
        headers = {k.lower(): v for k, v in self.headers.items()}
        req = Request(self.command, self.path, headers, body, len(raw), time.time())
        self.server.record(req)

        route = (self.command, urlsplit(self.path).path)  # As a proxy, it is sent a whole URL.
        if route == ("POST", "/v1/messages/count_tokens"):
            return self._json(200, {"input_tokens": len(raw) // 4})
        if route != ("POST", "/v1/messages"):
            return self._error(Error(404, "no such route"))

        reply = self.server.policy(req)
        self.server.stopping.wait(self.server.latency)
        if isinstance(reply, Error):
            self._error(reply)
        elif isinstance(reply, Hang):
            if reply.send_headers:
                self._start_stream()
            self.server.stopping.wait()
            self.close_connection = True
        elif body.get("stream"):
            self._stream(reply, body.get("model", "mock"))
        else:
            self._json(200, _message(reply, body.get("model", "mock")))
        return None

    do_GET = do_HEAD = do_POST = _serve

    def _error(self, error: Error) -> None:
        detail = {"type": ERROR_TYPES.get(error.status, "api_error"), "message": error.message}
        self._json(error.status, {"type": "error", "error": detail}, error.headers)

    def _json(self, status: int, value: dict, headers: dict[str, str] | None = None) -> None:
        data = json.dumps(value).encode()
        self.send_response(status)
        for name, item in {"content-type": "application/json", "content-length": len(data), **(headers or {})}.items():
            self.send_header(name, str(item))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def _start_stream(self) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def _stream(self, reply: Reply, model: str) -> None:
        self._start_stream()
        for sent, event in enumerate(_events(_message(reply, model))):
            if sent == reply.cut_after:
                self.close_connection = True
                return
            data = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.server.stopping.wait(self.server.event_delay)
        self.wfile.write(b"0\r\n\r\n")


class ScriptedAPI(ThreadingHTTPServer):
    """`latency` is seconds before the first byte, `event_delay` seconds between SSE events."""

    request_queue_size = 128

    def __init__(self, policy: Policy | None = None, *, port=0, latency=0.0, event_delay=0.0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.policy = policy or script()
        self.latency, self.event_delay = latency, event_delay
        self.requests: list[Request] = []
        self.stopping = threading.Event()
        self._lock = threading.Lock()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}"

    def record(self, req: Request) -> None:
        with self._lock:
            self.requests.append(req)

    def __enter__(self) -> ScriptedAPI:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc) -> None:
        self.stopping.set()
        self.shutdown()
        self.server_close()
