"""Plain text for a terminal or a log."""

from collections.abc import Iterable

from skill_evals import wording
from skill_evals.analysis import Benchmark, Comparison
from skill_evals.report import comparisons, outline, sentences
from skill_evals.report.blocks import Block, Bullets, Command, Diff, Table, filled

_SUMMARY_ITEMS = 5
_WARNINGS = ("pin_differs", "pin_stale", "pin_triggers", "suite_edited", "cut_short", "unread_files")
"""The findings that change how the verdict should be read."""


def _block(block: Block, limit: int | None = None) -> str:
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
        case Diff(text) | Command(text):
            return text
    return wording.clip(block, 1000)


def render_blocks(blocks: Iterable[Block | None]) -> str:
    return "\n\n".join(map(_block, filled(blocks)))


def summary(benchmark: Benchmark, name_agent: bool = False) -> str:
    """Give the verdict, and the few things that a user must not miss."""
    blocks = [
        *sentences.summary(benchmark),
        sentences.first_error(benchmark),
        _missed_queries(benchmark),
        *(finding.line for finding in benchmark.findings if finding.kind in _WARNINGS),
        outline.gate(benchmark),
        sentences.spent(benchmark),
    ]
    subject = benchmark.metadata.skill_name
    if name_agent and sentences.runner(benchmark):
        subject += f" on {sentences.runner(benchmark)}"
    first, *rest = [*render_blocks(outline.caveats(benchmark.findings)).splitlines(), benchmark.status.line]
    lines = [_block(line) for line in (f"{subject}: {first}", *rest)]
    for block in filled(blocks):
        lines += _block(block, _SUMMARY_ITEMS).splitlines()
    return "\n  ".join(lines)


def _missed_queries(benchmark: Benchmark) -> Bullets | None:
    """List the queries that went wrong, if they are all that ran and the gate does not list them."""
    is_listed_by_gate = benchmark.gate.strict and "absolute" in benchmark.gate.basis
    if benchmark.cases or is_listed_by_gate:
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
