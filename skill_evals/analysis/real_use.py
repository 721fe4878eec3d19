"""How a skill fared in real use, and whether that moved when the skill changed.

The intervals are Wilson's for the share of uses with a tool error, Newcombe's for its difference, and from order
statistics for the median time. They treat uses as independent. The p95 time is by nearest rank.

The time of a change comes from the first of these that has uses on both sides: the text that was loaded, a git commit
to the skill apart from its tests, or the first iteration that tested a new version.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import Literal

from skill_evals.analysis import stats
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.stats import Interval
from skill_evals_runner.data import Data

DAYS = 30
Source = Literal["loaded text", "git", "iterations"]


@dataclass
class SkillUse:
    """One load of a skill in an agent's logs, and the work that followed."""

    id: str
    name: str
    folder: str
    body_hash: str | None
    started: datetime
    ended: datetime
    calls: dict[str, bool] = field(default_factory=dict)
    """Whether each tool call failed, by its id."""
    replies: dict[str, int] = field(default_factory=dict)
    """The tokens of each model request, by its reply's id."""

    @property
    def seconds(self) -> float:
        return (self.ended - self.started).total_seconds()


class Period(Data):
    """The errors, time and tokens of a set of uses."""

    uses: int
    tool_calls: int
    tool_errors: int
    error_rate: float
    """The share of uses with at least one tool error."""
    error_rate_interval: Interval
    median_seconds: float
    median_seconds_interval: Interval | None
    p95_seconds: float
    mean_tokens: float | None


class VersionChange(Data):
    """A skill's uses before and after its latest edit."""

    at: datetime
    source: Source
    before: Period
    after: Period
    error_rate_difference: float
    """After minus before."""
    interval: Interval


class SkillUsage(Period):
    """How one skill fared in real use."""

    skill: str
    path: str
    has_suite: bool | None
    """Null if the skill is not on this machine."""
    last_used: datetime
    change: VersionChange | None


def period(uses: Sequence[SkillUse]) -> Period:
    seconds = sorted(use.seconds for use in uses)
    failed = sum(any(use.calls.values()) for use in uses)
    return Period(
        uses=len(uses),
        tool_calls=sum(len(use.calls) for use in uses),
        tool_errors=sum(sum(use.calls.values()) for use in uses),
        error_rate=failed / len(uses),
        error_rate_interval=stats.wilson(failed, len(uses)) or (0, 1),
        median_seconds=stats.tidy(median(seconds)),
        median_seconds_interval=median_interval(seconds),
        p95_seconds=seconds[math.ceil(len(seconds) * 95 / 100) - 1],
        mean_tokens=stats.mean(sum(use.replies.values()) for use in uses if use.replies),
    )


def median_interval(ordered: Sequence[float]) -> Interval | None:
    """Return the median's 95% interval from order statistics, which assumes no distribution. It takes six values."""
    size = len(ordered)
    outside = 0  # How far from each end the interval starts.
    ways = 1
    tail = 1
    while 2 * tail / (1 << size) <= stats.LEVEL:
        outside += 1
        ways = ways * (size - outside + 1) // outside
        tail += ways
    return (ordered[outside - 1], ordered[-outside]) if outside else None


def text_changes(uses: Sequence[SkillUse]) -> list[datetime]:
    """Return when each new text was first loaded. One seen only once may hold a command's output, and is no version."""
    seen = Counter(use.body_hash for use in uses)
    known = [use for use in sorted(uses, key=lambda use: use.started) if use.body_hash and seen[use.body_hash] > 1]
    return [new.started for old, new in pairwise(known) if new.body_hash != old.body_hash]


def latest_change(uses: Sequence[SkillUse], source: Source, times: Iterable[datetime]) -> VersionChange | None:
    """Compare the last version that was used with the one before it. `times` are when the skill changed."""
    edges = sorted(times)
    versions = grouped(uses, lambda use: bisect_right(edges, use.started))
    if len(versions) < 2:
        return None
    old, new = sorted(versions)[-2:]
    before = period(versions[old])
    after = period(versions[new])
    difference = stats.tidy(after.error_rate - before.error_rate)
    # Newcombe's interval for a difference of two proportions, from their Wilson intervals.
    old_low, old_high = before.error_rate_interval
    new_low, new_high = after.error_rate_interval
    down = math.hypot(after.error_rate - new_low, old_high - before.error_rate)
    up = math.hypot(new_high - after.error_rate, before.error_rate - old_low)
    return VersionChange(
        at=edges[new - 1],
        source=source,
        before=before,
        after=after,
        error_rate_difference=difference,
        interval=(stats.tidy(difference - down), stats.tidy(difference + up)),
    )


def ranked(usages: Iterable[SkillUsage]) -> list[SkillUsage]:
    return sorted(usages, key=lambda usage: (-usage.uses, -usage.tool_errors, -usage.p95_seconds, usage.skill))
