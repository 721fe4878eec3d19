"""When a failed run or request is tried again. Each caller decides only how many attempts it makes."""

import math
import random
from collections.abc import Mapping

from skill_evals_runner.job import TRANSIENT, Failure

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 8.0
LONGEST_RETRY_AFTER = 900
"""A provider that asks for more seconds than this has a limit that will not lift while the user waits."""


def can_retry(failure: Failure) -> bool:
    """Whether another attempt may succeed, and soon enough to wait for."""
    return failure.kind in TRANSIENT and (failure.retry_after or 0) <= LONGEST_RETRY_AFTER


def retry_delay(failure: Failure, attempts: int) -> float:
    """The seconds to wait after this many attempts. Jitter keeps what failed together from coming back together."""
    backoff = min(FIRST_BACKOFF * 2.0 ** (attempts - 1), LONGEST_BACKOFF) * random.uniform(0.75, 1)
    return max(backoff, failure.retry_after or 0)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a Retry-After header asks for, or None if there is no usable one."""
    try:
        seconds = float(headers.get("retry-after", ""))
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None
