"""Running tasks together, and ending them on a signal."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import anyio

from skill_evals.errors import CommandStopped

T = TypeVar("T")


async def gather(calls: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run the calls together, and return their results in order.

    An error cancels the others, but `CommandStopped` lets them finish, as they are paid for.
    """
    results: dict[int, T] = {}
    refusals: list[CommandStopped] = []

    async def collect(index: int, call: Callable[[], Awaitable[T]]) -> None:
        try:
            results[index] = await call()
        except CommandStopped as refusal:
            if not refusals:
                refusals.append(refusal)

    with _bare_errors():
        async with anyio.create_task_group() as group:
            for index, call in enumerate(calls):
                group.start_soon(collect, index, call)
    if refusals:
        raise refusals[0]
    return [results[index] for index in sorted(results)]


def drive(main: Callable[[], Awaitable[T]]) -> T:
    """Run `main`. Ctrl-C or SIGTERM cancels it, lets it end its processes, and then raises `KeyboardInterrupt`."""

    async def cancellable() -> T:
        loop = asyncio.get_running_loop()
        with anyio.CancelScope() as scope, _on_signals(lambda: loop.call_soon_threadsafe(scope.cancel)):
            return await main()
        raise KeyboardInterrupt

    with _bare_errors():
        return anyio.run(cancellable)


@contextmanager
def _bare_errors() -> Iterator[None]:
    """Raise the first error of an exception group in place of the group."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__


@contextmanager
def _on_signals(stop: Callable[[], object]) -> Iterator[None]:
    """Call `stop` on Ctrl-C or SIGTERM. Only the main thread can handle signals, so on another this does nothing."""
    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            before[number] = signal.signal(number, lambda *_: stop())
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
