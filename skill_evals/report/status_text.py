"""The table of skills as text, for a terminal and in Markdown."""

from collections import Counter
from collections.abc import Mapping, Sequence

from skill_evals import wording
from skill_evals.analysis.status.state import NO_SUITE, ONLY_ITS_PLUGIN, SkillStatus
from skill_evals.report import markdown
from skill_evals.report.status_table import SkillRow, StatusTable

MOST_ROWS = 200
_BARS = "▁▂▃▄▅▆▇█"
_SHOWN_APART = 3
_OF_MANY = {
    NO_SUITE: "They have no cases or queries; `skill-lift init` starts a suite. --json lists them.",
    ONLY_ITS_PLUGIN: "They have no suite of their own, but their plugin has one. --json lists them.",
}
"""The reasons that many skills may share, as they are said of all those skills."""


def for_terminal(table: StatusTable, width: int) -> str:
    """The counts, the legend, each skill's reason and, nearest the prompt, the table.

    The trend is left out unless it fits in `width`.
    """
    short = StatusTable(_with_many_as_one(table.rows))
    lines = _aligned(short, with_trend=short.has_trend)
    if max(map(len, lines)) > width:
        lines = _aligned(short, with_trend=False)
    reasons = [f"{wording.clip(row.status.skill)}: {row.reason}" for row in short.rows]
    legend = [f"  {state:<10}  {meaning}" for state, meaning in table.legend.items()]
    legend += [f"  {sentence}" for sentence in table.notes]
    headline = f"{wording.count(len(table.rows), 'skill')}: {table.counts}."
    parts = [[headline], ["Legend:", *legend], reasons, lines]
    return "\n\n".join("\n".join(part) for part in parts)


def _aligned(table: StatusTable, *, with_trend: bool) -> list[str]:
    headers = table.headers
    grid = [["State", "Skill", *headers]]
    trends = ["Trend"]
    for row in table.rows:
        figures = [cell.text for cell in table.cells(row, headers)]
        grid.append([row.status.state, wording.clip(row.status.skill), *figures])
        trends.append(_bars(row.figures.trend))
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]

    lines = []
    for cells, trend in zip(grid, trends, strict=True):
        names = map(str.ljust, cells[:2], widths[:2])
        numbers = map(str.rjust, cells[2:], widths[2:])
        lines.append("  ".join([*names, *numbers, trend if with_trend else ""]).rstrip())
    return lines


def _bars(trend: Mapping[str, float] | None) -> str:
    return "".join(_BARS[round(rate * (len(_BARS) - 1))] for rate in (trend or {}).values())


def _with_many_as_one(rows: Sequence[SkillRow]) -> list[SkillRow]:
    """The rows, where many skills without a suite are one row in the place of the first. It has their total sizes."""
    shared = Counter(row.status.reason for row in rows if row.status.reason in _OF_MANY)
    kept = []
    given = set()
    for row in rows:
        reason = row.status.reason
        if shared[reason] <= _SHOWN_APART:
            kept.append(row)
        elif reason not in given:
            given.add(reason)
            kept.append(_as_one([other.status for other in rows if other.status.reason == reason]))
    return kept


def _as_one(alike: Sequence[SkillStatus]) -> SkillRow:
    status = SkillStatus(
        skill=wording.count(len(alike), "skill"),
        state=alike[0].state,
        reason=_OF_MANY[alike[0].reason],
        description_tokens=sum(each.description_tokens or 0 for each in alike),
        body_tokens=sum(each.body_tokens or 0 for each in alike),
    )
    return SkillRow(status)


def in_markdown(table: StatusTable) -> list[str]:
    """The table and its legend, as paragraphs."""
    headers = table.headers
    trend = ["Trend"] if table.has_trend else []
    grid = [["Skill", "State", *headers, *trend, "Reason"]]
    grid.append(["---", "---", *["--:"] * len(headers), *["---"] * len(trend), "---"])
    for row in table.rows[:MOST_ROWS]:
        cells = [_linked(markdown.escape(row.status.skill, 100), row, row.status.iteration), row.status.state]
        for cell in table.cells(row, headers):
            cells.append(_linked(cell.text, row, cell.iteration))
        if trend:
            cells.append(_bars(row.figures.trend))
        grid.append([*cells, markdown.prose(row.reason, 700)])

    parts = ["\n".join(f"| {' | '.join(cells)} |" for cells in grid)]
    if len(table.rows) > MOST_ROWS:
        parts.append(f"The other {len(table.rows) - MOST_ROWS:,} are in summary.html.")
    legend = "\n".join(f"- **{state}**: {markdown.prose(meaning)}" for state, meaning in table.legend.items())
    return [*parts, f"<details>\n<summary>Legend</summary>\n\n{legend}\n\n{' '.join(table.notes)}\n\n</details>"]


def _linked(text: str, row: SkillRow, iteration: str | None) -> str:
    address = row.link(iteration, "benchmark.md")
    return f"[{text}]({address})" if address else text
