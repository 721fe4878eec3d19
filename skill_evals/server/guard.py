"""Keeps other web pages out. Any of them can send a request to loopback, so binding there is not enough."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skill_evals.report.html.templating import policy
from skill_evals.server.player import PREFIX

BODY_BYTES = 1_000_000
_LOOPBACK = ("127.0.0.1", "localhost")


@dataclass(frozen=True)
class RequestGuard:
    """Refuses a request that does not come from the server's own pages, and sets the security headers."""

    app: ASGIApp
    token: str
    """The first part of every path. A cookie would also go to every other port of this host."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("Content-Security-Policy", policy(live=True))
                headers.setdefault("X-Frame-Options", "DENY")
                headers.setdefault("Cross-Origin-Resource-Policy", "same-origin")
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Referrer-Policy"] = "same-origin"
                headers["Cache-Control"] = "no-store"
            await send(message)

        respond = self._refusal(scope) or self.app
        await respond(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        own = f"http://{headers.get('host')}"
        # A page that has pointed its own name at loopback still sends that name. Any port may be forwarded here.
        is_ours = host.partition(":")[0] in _LOOPBACK
        if is_ours and scope["path"].startswith(PREFIX) and scope["method"] == "GET":
            return None  # Its ticket is its secret, and the frame that asks has no origin.
        if not is_ours or headers.get("origin", own) != own:
            return PlainTextResponse("This server answers only its own pages.", 403)
        token = scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(token.encode(), self.token.encode()):
            return PlainTextResponse("Open the address that `skill-lift view` printed. It changes at each start.", 403)
        if scope["method"] in ("GET", "HEAD"):
            return None
        if headers.get("origin") != own or headers.get("content-type") != "application/json":
            return PlainTextResponse("This server takes changes only from its own pages.", 403)
        length = headers.get("content-length", "")
        if not length.isdecimal() or int(length) > BODY_BYTES:
            return PlainTextResponse(f"That is over the limit of {BODY_BYTES:,} bytes.", 413)
        return None
