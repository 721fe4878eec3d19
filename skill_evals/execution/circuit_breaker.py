"""Giving up on an agent or a model that cannot work."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from skill_evals.errors import CommandStopped


class CircuitBreaker:
    """Once an agent or a model has stopped the command, as on a bad key, it is not tried again. Other work goes on."""

    def __init__(self) -> None:
        self._reasons: dict[Hashable, str] = {}

    def require_usable(self, who: Hashable) -> None:
        """Raise `CommandStopped` if this agent or model has stopped the command before."""
        if who in self._reasons:
            raise CommandStopped(self._reasons[who])

    @contextmanager
    def guard(self, who: Hashable) -> Iterator[None]:
        """Wrap a use of the agent or model, and remember a stop that it causes."""
        self.require_usable(who)
        try:
            yield
        except CommandStopped as stop:
            self._reasons.setdefault(who, str(stop))
            raise
