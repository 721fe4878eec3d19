"""Plain text for a terminal or a log."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from skill_evals import wording
from skill_evals.analysis import Benchmark, Comparison
from skill_evals.analysis.advice.next_step import NextStep
from skill_evals.report import activity, comparisons, needs_work, outline, sentences
from skill_evals.report.blocks import Block, Bullets, CommandLine, Diff, Table, filled

_SUMMARY_ITEMS = 5
MOST_STEPS = 5
_WARNINGS = ("pin_differs", "pin_stale", "pin_triggers", "suite_edited", "cut_short", "unread_files", "unchecked_edit")
"""The findings that change how the verdict should be read."""


def render_block(block: Block, limit: int | None = None) -> str:
    match block:
        case Table(headers, rows):
            from tabulate import tabulate

            cells = [[wording.clip(cell, 60) for cell in row] for row in rows]
            return tabulate(cells, [wording.clip(header) for header in headers], disable_numparse=True)
        case Bullets(lead, items):
            shown = [f"- {wording.clip(item, 400)}" for item in items[:limit]]
            if len(items) > len(shown):
                shown.append(f"- and {len(items) - len(shown):,} more")
            return "\n".join([wording.clip(lead, 400), *shown])
        case Diff(text) | CommandLine(text):
            return text
    return wording.clip(block, 1000)


def render_blocks(blocks: Iterable[Block | None]) -> str:
    return "\n\n".join(map(render_block, filled(blocks)))


def summary(benchmark: Benchmark, name_agent: bool = False) -> str:
    """Give the verdict, and the few things that a user must not miss."""
    blocks = [
        outline.untested_edit(benchmark),
        *outline.of_import(benchmark),
        _failed_assertions(benchmark),
        activity.recurring_errors(benchmark),
        *sentences.summary(benchmark),
        sentences.first_error(benchmark),
        _missed_queries(benchmark),
        *(finding.line for finding in benchmark.findings if finding.kind in _WARNINGS),
        outline.gate(benchmark),
        sentences.spent(benchmark),
    ]
    subject = _subject(benchmark, name_agent)
    first, *rest = [*render_blocks(outline.caveats(benchmark.findings)).splitlines(), benchmark.status.line]
    lines = [render_block(line) for line in (f"{subject}: {first}", *rest)]
    for block in filled(blocks):
        lines += render_block(block, _SUMMARY_ITEMS).splitlines()
    return "\n  ".join(lines)


def _subject(benchmark: Benchmark, name_agent: bool) -> str:
    subject = benchmark.metadata.skill_name
    if name_agent and sentences.runner(benchmark):
        subject += f" on {sentences.runner(benchmark)}"
    return subject


def next_steps(benchmarks: Sequence[Benchmark], name_agent: bool = False) -> str:
    """Give the next step of each result that is not green, worst first. Of many, only the first few are given."""
    worst_first = sorted(benchmarks, key=lambda benchmark: benchmark.status.rank)
    steps = [(_subject(each, name_agent), each.next_step) for each in worst_first if each.next_step]
    return named_steps(steps[:MOST_STEPS], len(steps), is_alone=len(benchmarks) == 1)


def named_steps(steps: Sequence[tuple[str, NextStep]], total: int, *, is_alone: bool) -> str:
    """Give these steps, each for its subject, and say where the rest of the `total` are."""
    lines = []
    for subject, step in steps:
        lead = "Next" if is_alone else f"Next for {subject}"
        lines.append(render_block(f"{lead}: {step.message}"))
        if step.command:
            lines.append(f"  {_way_to_folder(step)}{step.command}")
    if total > len(steps):
        others = wording.count(total - len(steps), "other result")
        lines.append(f"For {others}, the next step is at the end of its report.")
    return "\n".join(lines)


def _way_to_folder(step: NextStep) -> str:
    """The `cd` that a command needs if this one runs elsewhere. A workspace from another machine needs none."""
    folder = Path(step.folder or ".")
    if not folder.is_dir() or folder.samefile("."):
        return ""
    return f"cd {shlex.quote(str(folder))} && "


def what_is_left(unfinished: Sequence[Benchmark]) -> str:
    """Price the finishing of several results at once."""
    steps = [benchmark.next_step for benchmark in unfinished if benchmark.next_step]
    if not steps:
        return ""
    costs = [step.cost_usd for step in steps]
    known = sum(filter(None, costs))
    price = wording.total(None if None in costs else known, known)
    runs = wording.count(sum(step.runs or 0 for step in steps), "more run")
    results = wording.count(len(steps), "result")
    return f"Next: Finish {results}: about {runs} ({'price unknown' if price == wording.dollars(None) else price})."


def _failed_assertions(benchmark: Benchmark) -> Bullets | None:
    """List the assertions that failed, unless the gate gives its own reasons."""
    return None if isinstance(outline.gate(benchmark), Bullets) else needs_work.in_brief(benchmark)


def _missed_queries(benchmark: Benchmark) -> Bullets | None:
    """List the queries that went wrong, if they give the state and the gate does not list them."""
    is_listed_by_gate = benchmark.gate.strict and "absolute" in benchmark.gate.basis
    is_about_cases = benchmark.cases and benchmark.status.state != "misfires"
    if is_about_cases or is_listed_by_gate:
        return None
    wrong = [row for row in benchmark.triggers.queries if row.correct is False]
    return Bullets("Missed:", [f"{wording.quote(row.query, 80)}: {outline.miss(row)}" for row in wrong])


def routing(benchmark: Benchmark) -> str:
    """Give the confusion matrix, or nothing if the skill had no competition."""
    return render_blocks(outline.routing(benchmark.routing)) if benchmark.routing else ""


def comparison(comparison: Comparison) -> str:
    page = comparisons.comparison(comparison)
    details = (block for section in page.sections for block in section.blocks)
    return render_blocks([page.title, *page.caveats, page.headline, *page.opening, *details])
