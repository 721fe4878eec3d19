"""Pairs the tool calls of a transcript with their results."""

from collections.abc import Iterable

from skill_evals_runner.events import Event, ToolCall, ToolResult


def exchanges(events: Iterable[Event]) -> list[tuple[ToolCall, ToolResult | None]]:
    """Each tool call, with its result if it got one."""
    pairs: list[tuple[ToolCall, ToolResult | None]] = []
    waiting: dict[str, int] = {}
    for event in events:
        if isinstance(event, ToolCall):
            waiting[event.id] = len(pairs)
            pairs.append((event, None))
        elif isinstance(event, ToolResult) and event.id in waiting:
            index = waiting.pop(event.id)
            call, _ = pairs[index]
            pairs[index] = (call, event)
    return pairs
