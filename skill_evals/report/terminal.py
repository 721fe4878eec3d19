"""Plain text for a terminal or a log."""

from collections.abc import Iterable

from skill_evals import wording
from skill_evals.analysis import Benchmark, Comparison
from skill_evals.report import comparisons, outline, sentences
from skill_evals.report.blocks import Block, Bullets, Diff, Table, filled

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
            more = [f"- and {len(items) - len(shown):,} more"] if len(items) > len(shown) else []
            return "\n".join([wording.clip(lead, 400), *shown, *more])
        case Diff(text):
            return text
    return wording.clip(block, 1000)


def render_blocks(blocks: Iterable[Block | None]) -> str:
    return "\n\n".join(map(_block, filled(blocks)))


def summary(benchmark: Benchmark, name_agent: bool = False) -> str:
    """The verdict, and the few things that a user must not miss."""
    wrong = (row for row in benchmark.triggers.queries if row.correct is False)
    missed = [f"{wording.quote(row.query, 80)}: {outline.miss(row)}" for row in wrong]
    listed = benchmark.gate.strict and "absolute" in benchmark.gate.basis
    blocks = [
        *sentences.summary(benchmark),
        sentences.first_error(benchmark),
        None if benchmark.cases or listed else Bullets("Missed:", missed),
        *(finding.line for finding in benchmark.findings if finding.kind in _WARNINGS),
        outline.gate(benchmark),
        sentences.spent(benchmark),
    ]
    lines = [line for block in filled(blocks) for line in _block(block, _SUMMARY_ITEMS).splitlines()]
    about = benchmark.metadata
    agent = sentences.runner(benchmark) if name_agent else ""
    first_lines = [*render_blocks(outline.caveats(benchmark.findings)).splitlines(), benchmark.status.line]
    first_lines[0] = f"{about.skill_name}{agent and f' on {agent}'}: {first_lines[0]}"
    return "\n  ".join([*map(_block, first_lines), *lines])


def routing(benchmark: Benchmark) -> str:
    """The confusion matrix. Empty if the skill had no competition."""
    return render_blocks(outline.routing(benchmark.routing)) if benchmark.routing else ""


def comparison(comparison: Comparison) -> str:
    page = comparisons.comparison(comparison)
    details = (block for section in page.sections for block in section.blocks)
    return render_blocks([page.title, *page.caveats, page.headline, *page.opening, *details])
