"""Serves mocked tools over one connection, with the official MCP SDK."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import Any, cast

from anyio import DelimiterNotFound
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from skill_evals_runner.simulation.loopback import BROKEN, LONGEST_MESSAGE
from skill_evals_runner.simulation.model import MockTool


class _Connection:
    """As much of a text file as the SDK's transport uses."""

    def __init__(self, incoming: BufferedByteReceiveStream, outgoing: SocketStream, drop: Callable[[], None]) -> None:
        self._drop = drop
        self._incoming = incoming
        self._outgoing = outgoing

    async def __aiter__(self) -> AsyncIterator[str]:
        with suppress(*BROKEN):
            try:
                while True:
                    yield (await self._incoming.receive_until(b"\n", LONGEST_MESSAGE)).decode("utf-8", "replace")
            except DelimiterNotFound:
                self._drop()

    async def write(self, text: str) -> None:
        with suppress(*BROKEN):
            await self._outgoing.send(text.encode())

    async def flush(self) -> None:
        pass


async def serve(
    name: str,
    tools: Mapping[str, MockTool],
    answer: Callable[[str, dict[str, Any]], tuple[str, bool]],
    drop: Callable[[], None],
    incoming: BufferedByteReceiveStream,
    outgoing: SocketStream,
) -> None:
    """Serve one connection. `answer` gives a tool's output, and whether that is an error.

    `drop` is told of a message that is too long to read, which ends the connection.
    """

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        listed = (types.Tool(name=n, description=t.description, input_schema=t.input_schema) for n, t in tools.items())
        return types.ListToolsResult(tools=list(listed))

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        output, failed = answer(params.name, params.arguments or {})
        return types.CallToolResult(content=[types.TextContent(type="text", text=output)], is_error=failed)

    server = Server(name, version="1", on_list_tools=list_tools, on_call_tool=call_tool)
    connection = cast(Any, _Connection(incoming, outgoing, drop))
    async with stdio_server(connection, connection) as (received, sent):
        await server.run(received, sent, server.create_initialization_options())
