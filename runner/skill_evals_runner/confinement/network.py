"""`network`: a sandbox with no network, from which a proxy in the runner leads to the allowed hosts alone.

Anthropic's sandbox-runtime works the same way. It is not used because it needs Node, socat and ripgrep, starts a Node
process for each run, and brings a bubblewrap of its own, which cannot start inside ours.
"""

import base64
import json
import os
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

import anyio
from anyio.abc import ByteReceiveStream, SocketListener, SocketStream, UNIXSocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from skill_evals_runner.confinement.hosts import Host
from skill_evals_runner.processes.launcher import handover_path
from skill_evals_runner.simulation.loopback import BROKEN, LAUNCHER, Loopback

_PROXY = ("127.0.0.1", 61080)
"""In the sandbox, where no other port is taken. Linux hands out none this high by itself."""
_OWN_NAMES = ("localhost", "127.0.0.1")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_HOP_HEADER = re.compile(rb"(proxy-)?connection:|proxy-authorization:", re.IGNORECASE)
_LONGEST_HEAD = 2**16

Isolation = tuple[Sequence[str], dict[str, str]]
"""What goes ahead of the agent's command line in a sandbox without a network, and the variables that it needs."""


class Proxy:
    """An HTTP proxy that refuses all but the allowed hosts. It goes on through any proxy of the user's."""

    def __init__(self, hosts: Iterable[str], variables: Mapping[str, str], on_refusal: Callable[[str], None]) -> None:
        self.hosts: list[Host] = []
        for written in hosts:
            with suppress(ValueError):  # A model's address that is no URL is the agent's to complain of.
                self.hosts.append(Host.of(written))
        self._variables = {name.upper(): value for name, value in sorted(variables.items())}
        self._on_refusal = on_refusal

    async def serve(self, client: SocketStream) -> None:
        """Handle one connection from the sandbox."""
        with suppress(*BROKEN, ValueError):
            async with client:
                incoming = BufferedByteReceiveStream(client)
                first, *headers = (await incoming.receive_until(b"\r\n\r\n", _LONGEST_HEAD)).split(b"\r\n")
                method, target, version = first.decode("latin-1").split(" ")
                host = Host.of(target)
                if not any(allowed.covers(host) for allowed in self.hosts):
                    self._on_refusal(host.name if host.port in (80, 443) else f"{host.name}:{host.port}")
                    await _refuse(client, "403 Forbidden", f"This run's `network` does not allow {host.name}.")
                    return
                upstream = self._upstream(host, "HTTPS_PROXY" if method == "CONNECT" else "HTTP_PROXY")
                try:
                    server = await _connect(host, upstream)
                except OSError as error:
                    await _refuse(client, "502 Bad Gateway", f"{host.name} cannot be reached: {error}")
                    return
                async with server:
                    if method == "CONNECT" and not upstream:
                        await client.send(b"HTTP/1.1 200 OK\r\n\r\n")
                    else:
                        await server.send(_head(method, target, version, headers, upstream))
                    await _join(incoming, client, server)

    def _upstream(self, host: Host, variable: str) -> SplitResult | None:
        """The user's own proxy for this host, if one applies."""
        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        url = self._variables.get(variable) or self._variables.get("ALL_PROXY")
        direct = {"no": self._variables.get("NO_PROXY", "")}
        if not url or _is_loopback(host.name) or proxy_bypass_environment(f"{host.name}:{host.port}", direct):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")


@asynccontextmanager
async def isolated(proxy: Proxy, loopback: Loopback, scratch: Path) -> AsyncIterator[Isolation]:
    """Serve the proxy and the allowed loopback ports to one sandbox that has no network of its own."""
    proxy.hosts += [Host(name, port) for name in _OWN_NAMES for port in loopback.ports]
    handlers: dict[tuple[str, int], Callable[[SocketStream], Awaitable[None]]] = {_PROXY: proxy.serve}
    for host in proxy.hosts:
        if _is_loopback(host.name) and host.port:
            address = (host.name.replace("localhost", "127.0.0.1"), host.port)
            handlers.setdefault(address, partial(_forward, host))
    # What the agent starts for itself is on the sandbox's own loopback, unless the machine's is allowed as a whole.
    direct = ",".join(name for name in _OWN_NAMES if Host(name) not in proxy.hosts)
    variables = dict.fromkeys(_PROXY_VARIABLES, "http://{}:{}".format(*_PROXY)) | {"NO_PROXY": direct}
    folder = scratch / f"network-{os.urandom(8).hex()}"
    folder.mkdir()
    opened = os.open(folder, os.O_RDONLY)
    try:
        handover = await anyio.create_unix_listener(handover_path(opened))
    finally:
        os.close(opened)

    async def serve() -> None:
        with scope, suppress(*BROKEN, anyio.EndOfStream):
            async with handover, await handover.accept() as stream:
                assert isinstance(stream, UNIXSocketStream)
                _, sockets = await stream.receive_fds(1, len(handlers))
            async with anyio.create_task_group() as tasks:
                for number, handle in zip(sockets, handlers.values(), strict=False):
                    tasks.start_soon(_accept, socket.socket(fileno=number), handle)

    scope = anyio.CancelScope()
    loopback.tasks.start_soon(serve)
    try:
        launch = [*LAUNCHER, "isolate", str(folder), json.dumps(list(handlers))]
        yield launch, variables | {name.lower(): value for name, value in variables.items()}
    finally:
        scope.cancel()


def _is_loopback(name: str) -> bool:
    return bool(re.fullmatch(r"localhost|127(\.\d+){3}", name))


async def _accept(listening: socket.socket, handle: Callable[[SocketStream], Awaitable[None]]) -> None:
    async with await SocketListener.from_socket(listening) as listener:
        await listener.serve(handle)


async def _forward(host: Host, client: SocketStream) -> None:
    with suppress(*BROKEN):
        async with client, await _connect(host, None) as server:
            await _join(client, client, server)


async def _connect(host: Host, upstream: SplitResult | None) -> SocketStream:
    if upstream:
        return await anyio.connect_tcp(upstream.hostname or "", upstream.port or 80)
    return await anyio.connect_tcp(host.name, host.port or 80)


def _head(method: str, target: str, version: str, headers: list[bytes], upstream: SplitResult | None) -> bytes:
    """The head of a request as it is passed on, to the server itself or to the user's proxy."""
    lines = [header for header in headers if not _HOP_HEADER.match(header)]
    if not upstream:
        target = urlsplit(target)._replace(scheme="", netloc="").geturl() or "/"
    elif upstream.username:
        login = unquote(f"{upstream.username}:{upstream.password or ''}")
        lines.append(b"Proxy-Authorization: Basic " + base64.b64encode(login.encode()))
    if method != "CONNECT":  # A second request on this connection would go unchecked.
        lines.append(b"Connection: close")
    return b"\r\n".join([f"{method} {target} {version}".encode("latin-1"), *lines, b"", b""])


async def _refuse(client: SocketStream, status: str, why: str) -> None:
    await client.send(f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{why}\n".encode())


async def _join(incoming: ByteReceiveStream, client: SocketStream, server: SocketStream) -> None:
    async def copy(source: ByteReceiveStream, target: SocketStream) -> None:
        with suppress(*BROKEN):
            async for chunk in source:
                await target.send(chunk)
        with suppress(*BROKEN):
            await target.send_eof()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(copy, incoming, server)
        await copy(server, client)
        tasks.cancel_scope.cancel()
