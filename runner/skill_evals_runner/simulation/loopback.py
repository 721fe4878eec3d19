"""The ports on which a run reaches what the runner provides: its mocks, its services and the suite's MCP servers."""

import secrets
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from anyio.abc import SocketAttribute, SocketStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from skill_evals_runner.processes import launcher

LAUNCHER = (sys.executable, "-I", "-S", launcher.__file__)
LONGEST_MESSAGE = 16 * 2**20
BROKEN = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound, OSError)
"""What a connection raises when its other end goes away."""

Handler = Callable[[BufferedByteReceiveStream, SocketStream], Awaitable[None]]


class Loopback:
    """Opens a run's ports, and serves them for as long as `tasks` lasts."""

    def __init__(self, tasks: TaskGroup) -> None:
        self.tasks = tasks
        self.ports: list[int] = []
        """A run without a network is let through to these."""

    async def listen(self, handle: Handler) -> list[str]:
        """Open a port, and return it with the token that the launcher needs. The token keeps other runs out."""
        listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
        token = secrets.token_hex(16)

        async def answer(stream: SocketStream) -> None:
            with suppress(*BROKEN):
                async with stream:
                    incoming = BufferedByteReceiveStream(stream)
                    if secrets.compare_digest(await incoming.receive_until(b"\n", 100), token.encode()):
                        await handle(incoming, stream)

        async def serve() -> None:
            async with listener:
                await listener.serve(answer)

        self.tasks.start_soon(serve)
        self.ports.append(listener.extra(SocketAttribute.local_port))
        return [str(self.ports[-1]), token]
