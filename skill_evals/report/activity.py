"""The section "What the runs did": recurring errors, unopened files, and where the extra tokens and time went."""

from collections.abc import Callable, Iterator

from skill_evals import wording
from skill_evals.analysis import Benchmark
from skill_evals.analysis.activity.model import Activity, PerRun, RecurringError, ToolShare, UsageByArm
from skill_evals.records import OLD_SKILL
from skill_evals.report import sentences
from skill_evals.report.blocks import Block, Bullets, Linked, Piece, Table, case_anchor, table
from skill_evals.wording import NOT_MEASURED, count, number, seconds

_TOOLS_SHOWN = 8
_NOTICEABLE_SECONDS = 0.5
_KINDS = {
    "input": "Tokens sent",
    "cache_read": "Tokens read from the cache",
    "cache_write": "Tokens written to the cache",
    "output": "Tokens that the model wrote",
}


def blocks(benchmark: Benchmark) -> Iterator[Block | None]:
    """Lay out the section. A part with nothing to say is left out."""
    activity = benchmark.activity
    if activity:
        yield from _errors(benchmark, activity)
        yield _unopened(activity)
    yield from (finding.message for finding in benchmark.findings if finding.kind == "cost")
    if activity and activity.usage:
        yield " ".join(_largest_parts(activity.usage))
        yield _usage(benchmark, activity.usage)
        yield from _tools(activity.usage)


def recurring_errors(benchmark: Benchmark) -> Bullets | None:
    """List the errors that a terminal's summary must not miss: those that the skill adds, and those of most runs."""
    activity = benchmark.activity
    if activity is None:
        return None
    other = "on the old version" if benchmark.metadata.baseline_arm == OLD_SKILL else "without it"
    lines = []
    for error in activity.recurring_errors:
        share = len(error.runs) / activity.runs
        if share > 0.5 or share * activity.baseline_runs > (error.baseline_runs or 0) or not error.baseline_runs:
            line = f"{wording.quote(error.message, 200)} in {len(error.runs):,} of {count(activity.runs, 'run')}"
            if error.baseline_runs is not None:
                line += f", and {_in_baseline(error, activity)} {other}"
            lines.append(line)
    return Bullets("Errors that recur with the skill:", lines)


def _in_baseline(error: RecurringError, activity: Activity) -> str:
    return NOT_MEASURED if error.baseline_runs is None else f"{error.baseline_runs:,} of {activity.baseline_runs:,}"


def _errors(benchmark: Benchmark, activity: Activity) -> Iterator[Block]:
    new, base = sentences.arm_names(benchmark)
    names = {case.key: case.name for case in benchmark.cases}
    rows = []
    for error in activity.recurring_errors:
        first = Piece(f"{names[error.case]}, run {error.run_number}", case_anchor(error.case, error.run_number))
        met = f"{len(error.runs):,} of {activity.runs:,}"
        rows.append([error.message, met, _in_baseline(error, activity), Linked.of([first])])
    other = (base or "Old version") if activity.baseline_runs else None
    yield table(["Error that recurs", new, other, "First seen in"], rows)


def _unopened(activity: Activity) -> Block:
    if activity.unopened_files is None:
        return f"It is not known whether the runs opened the skill's other files. {activity.unopened_unknown}"
    lead = "No run with the skill opened these files of it, and no script that was used names them:"
    return Bullets(lead, [Linked.of([Piece(path)]) for path in activity.unopened_files])


def _largest_parts(usage: UsageByArm) -> Iterator[str]:
    """Say in a few sentences what accounts for the extra tokens and time, if there are any."""
    if sum(kind.extra for kind in usage.tokens.values()) >= 1:
        turns = usage.model_turns
        if turns and turns.extra >= 0.5:
            yield (
                f"A run takes {_tenths(turns.with_skill)} model turns in place of {_tenths(turns.baseline)}, "
                "and each turn sends the whole conversation again."
            )
        if usage.body_tokens:
            yield f"The skill's body is about {count(usage.body_tokens, 'token')}."
        wordiest = max(usage.tools, key=lambda share: share.returned_tokens.extra, default=None)
        if wordiest and wordiest.returned_tokens.extra >= 1:
            extra = number(wordiest.returned_tokens.extra)
            yield f"Of the tools, {wording.quote(wordiest.tool, 60)} adds the most text: about {extra} tokens."
    if usage.seconds_outside_tools:
        parts = {wording.quote(each.tool, 60): each.seconds.extra for each in usage.tools if each.seconds}
        parts["the model, outside any tool"] = usage.seconds_outside_tools.extra
        slowest = max(parts, key=lambda name: parts[name])
        if sum(parts.values()) >= _NOTICEABLE_SECONDS:
            yield f"The largest part of the extra time, {seconds(parts[slowest])}, goes to {slowest}."


def _usage(benchmark: Benchmark, usage: UsageByArm) -> Table:
    measures: list[tuple[str, PerRun | None, Callable[[float], str]]] = [
        *((_KINDS[kind], tokens, number) for kind, tokens in usage.tokens.items()),
        ("Model turns", usage.model_turns, _tenths),
        ("Time outside tools", usage.seconds_outside_tools, seconds),
    ]
    rows = []
    for name, found, show in measures:
        if found and show(found.with_skill) != show(found.baseline):
            rows.append([name, show(found.with_skill), show(found.baseline), wording.difference(found.extra, show)])
    return table(["In each run", *sentences.arm_names(benchmark), "Difference"], rows)


def _tools(usage: UsageByArm) -> Iterator[Block]:
    differing = [share for share in usage.tools if _differs(share)]
    rows = []
    for share in differing[:_TOOLS_SHOWN]:
        calls = wording.difference(share.calls.extra, _tenths)
        returned = wording.difference(share.returned_tokens.extra, number)
        extra_time = share.seconds.extra if share.seconds else None
        rows.append([share.tool, calls, returned, wording.difference(extra_time, seconds)])
    time = "Extra time" if usage.seconds_outside_tools else None
    yield table(["Tool, in each run", "Extra calls", "Extra tokens returned (estimate)", time], rows)
    if len(differing) > _TOOLS_SHOWN:
        yield f"benchmark.json has {count(len(differing) - _TOOLS_SHOWN, 'more tool')}."


def _differs(share: ToolShare) -> bool:
    is_slower_or_faster = share.seconds is not None and abs(share.seconds.extra) >= _NOTICEABLE_SECONDS
    return is_slower_or_faster or abs(share.calls.extra) >= 0.05 or abs(share.returned_tokens.extra) >= 1


def _tenths(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")
