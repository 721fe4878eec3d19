"""What a command does at a usage limit: it stops or, under `--wait`, sleeps until the limit resets."""

import time
from datetime import datetime

import anyio

from skill_evals.errors import UsageLimitReached
from skill_evals.progress import Progress
from skill_evals_runner.backoff import LONGEST_RETRY_AFTER
from skill_evals_runner.job import Failure

_LATE_SECONDS = 60
"""The wait when a limit should have reset already, since the provider's clock and ours may differ."""
_LONGEST_SLEEP = 30
_LONGEST_LIMIT = 366 * 86400
"""A reset that is further off than this is a mistake, and may be no date at all."""


class UsageLimit:
    """Whether a usage limit holds the command up. There is one, as agents and the judge often share an account."""

    def __init__(self, wait: bool, resumable: bool, progress: Progress) -> None:
        self._wait = wait
        self._resumable = resumable
        self._progress = progress
        self._asleep_until = 0.0
        self.stop: UsageLimitReached | None = None

    def reached(self, who: str, failure: Failure) -> None:
        """Act on a usage limit. Raises `UsageLimitReached`, unless the caller is to `wait` and then try again."""
        now = time.time()
        seconds = failure.retry_after
        if seconds is None or seconds > _LONGEST_LIMIT:
            until = now + LONGEST_RETRY_AFTER
            reset = "does not say when it resets"
        elif seconds > 0:
            until = now + seconds
            reset = f"resets at {_local_time(until)}"
        else:
            until = now + _LATE_SECONDS
            reset = "should have reset by now"
        news = f"{who} has reached a usage limit, which {reset} ({failure.message.rstrip('.')})."
        if not self._wait:
            self.stop = self.stop or UsageLimitReached(f"{news} Nothing more was started.", self._resumable, cause=news)
            raise self.stop
        if until > self._asleep_until + _LATE_SECONDS or now > self._asleep_until:  # Each run under way brings it too.
            self._progress.note(f"{news} Waiting until {_local_time(until)}.")
        self._asleep_until = max(self._asleep_until, until)

    async def wait(self) -> None:
        """Sleep until the limit has reset, if one was reached."""
        # By the wall clock and in short sleeps, because the event loop's clock stands still while a laptop sleeps.
        while time.time() < self._asleep_until:
            await anyio.sleep(min(self._asleep_until - time.time(), _LONGEST_SLEEP))

    def require_none(self) -> None:
        """Raise `UsageLimitReached` if a limit has stopped the command."""
        if self.stop:
            raise self.stop


def _local_time(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(round(timestamp)).astimezone():%Y-%m-%d %H:%M %Z}"
