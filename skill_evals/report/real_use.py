"""`history --from-logs`, for a terminal."""

from collections.abc import Sequence

from tabulate import tabulate

from skill_evals import wording
from skill_evals.analysis.real_use import DAYS, Period, SkillUsage, VersionChange

_HEADERS = ("Skill", "Uses", "Tool errors", "p95 time", "Mean tokens", "Suite", "Folder")
_SUITE = {True: "yes", False: "no suite", None: "not found"}
_SOURCES = {
    "loaded text": "a new text was first loaded",
    "git": "a change was committed",
    "iterations": "a new version was first tested",
}


def describe(usages: Sequence[SkillUsage]) -> str:
    blocks = [f"Skills used in the last {DAYS} days", tabulate(map(_row, usages), _HEADERS, disable_numparse=True)]
    changes = [_change(usage.skill, usage.change) for usage in usages if usage.change]
    if changes:
        blocks += [*changes, "Intervals are 95%. The requests differed too, so the edit need not be the cause."]
    if any(usage.has_suite is False for usage in usages):
        blocks.append("`skill-lift init SKILL` starts a suite; with --from-transcript FILE, from a conversation.")
    return "\n\n".join(blocks)


def _row(usage: SkillUsage) -> tuple[str, ...]:
    return (
        wording.clip(usage.skill, 64),
        wording.number(usage.uses),
        f"{usage.tool_errors:,} of {wording.count(usage.tool_calls, 'call')}",
        wording.seconds(usage.p95_seconds),
        wording.number(usage.mean_tokens),
        _SUITE[usage.has_suite],
        wording.clip(usage.path),
    )


def _change(skill: str, change: VersionChange) -> str:
    rows = [("Before", *_period(change.before)), ("After", *_period(change.after))]
    low, high = change.interval
    if low > 0:
        reading = "more often"
    elif high < 0:
        reading = "less often"
    else:
        reading = "no clear change"
    return "\n".join(
        [
            f"{wording.clip(skill, 64)}: {_SOURCES[change.source]} on {change.at.astimezone():%Y-%m-%d %H:%M}",
            tabulate(rows, ("", "Uses", "With a tool error", "Median time", "p95 time"), disable_numparse=True),
            f"Uses with a tool error: {reading}, {wording.signed(change.error_rate_difference)} points "
            f"({wording.span(change.interval)}).",
        ]
    )


def _period(period: Period) -> tuple[str, ...]:
    errors = " to ".join(map(wording.percent, period.error_rate_interval))
    times = " to ".join(map(wording.seconds, period.median_seconds_interval or ())) or "too few for an interval"
    return (
        wording.number(period.uses),
        f"{wording.percent(period.error_rate)} ({errors})",
        f"{wording.seconds(period.median_seconds)} ({times})",
        wording.seconds(period.p95_seconds),
    )
