"""Many skills on one page, worst first: `status`, summary.md and summary.html."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from skill_evals import wording
from skill_evals.analysis import Benchmark, matrix
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.spend import add_spends
from skill_evals.analysis.status.state import NO_SUITE, WORST_FIRST, SkillStatus
from skill_evals.records import now
from skill_evals.report import comparisons, markdown, sentences
from skill_evals.report.blocks import Block, Bullets, filled

_FATES = {
    "Broke": ("broken",),
    "Held": ("held", "helps", "improved"),
    "No longer needed": ("unneeded",),
    "Need a look": ("failing", "incomplete", "hurts", "unclear"),
}
_MOST_ROWS = 200


def counts(rows: Sequence[SkillStatus]) -> str:
    states = Counter(row.state for row in rows)
    stale = sum(row.stale for row in rows)
    line = ", ".join(f"{states[state]:,} {state}" for state in WORST_FIRST if states[state])
    return line + (f"; {stale:,} changed since the last run" if stale else "")


def for_terminal(rows: Sequence[SkillStatus]) -> str:
    names = Counter(row.skill for row in rows)
    rows = [row.model_copy(update={"skill": row.path}) if names[row.skill] > 1 and row.path else row for row in rows]
    width = max((len(row.skill) for row in rows), default=0)
    lines = [
        f"{row.state:<10}  {wording.clip(row.skill):<{width}}  {wording.clip(row.reason, 400)}"
        + " It has changed since." * row.stale
        for row in rows
    ]
    return "\n".join([f"{wording.count(len(rows), 'skill')}: {counts(rows)}.", "", *lines])


@dataclass(frozen=True)
class Summary:
    """The results of one command."""

    rows: Sequence[tuple[SkillStatus, str | None]]
    """Each with its iteration's folder, as a link from the workspace."""
    headline: str
    blocks: Sequence[Block]
    written_at: datetime = field(default_factory=now)

    @classmethod
    def of(
        cls, benchmarks: Sequence[Benchmark], workspace: Path, is_matrix: bool, untested: Sequence[str], is_part: bool
    ) -> "Summary":
        rows = [_row(each, workspace, is_matrix) for each in benchmarks]
        rows += [(SkillStatus(skill=name, state="untested", reason=NO_SUITE), None) for name in untested]
        rows.sort(key=lambda pair: pair[0].rank)
        spend = add_spends([benchmark.spend for benchmark in benchmarks if benchmark.spend])
        cost = sentences.cost(spend)
        total = wording.count(len(rows), "result" if is_matrix else "skill")
        measured = [benchmark for benchmark in benchmarks if benchmark.path]
        blocks: list[Block] = [*_by_model(measured), comparisons.matrix(matrix(measured))] if is_matrix else []
        total += ", on the chosen cases alone" * is_part
        return cls(rows, f"{total}: {counts([row for row, _ in rows])}. Cost: {cost}.", filled(blocks))

    def markdown(self, *, linked: bool = True) -> str:
        """Links lead nowhere from a page that GitHub shows."""
        lines = ["| Skill | Status | Reason |", "|---|---|---|"]
        for row, link in self.rows[:_MOST_ROWS]:
            name = markdown.escape(row.skill, 100)
            name = f"[{name}]({link}/benchmark.md)" if linked and link else name
            lines.append(f"| {name} | {row.state} | {markdown.escape(row.reason, 300)} |")
        parts = ["# Summary", f"**{markdown.escape(self.headline)}**", "\n".join(lines)]
        parts += [f"The other {hidden:,} are in summary.html."] if (hidden := len(self.rows[_MOST_ROWS:])) else []
        return "\n\n".join([*parts, *(markdown.render_block(block, _MOST_ROWS) for block in self.blocks)]) + "\n"


def _row(benchmark: Benchmark, workspace: Path, is_matrix: bool) -> tuple[SkillStatus, str | None]:
    about = benchmark.metadata
    name = f"{about.skill_name} on {sentences.runner(benchmark)}" if is_matrix and benchmark.path else about.skill_name
    link = benchmark.path and quote(os.fsencode(Path(os.path.relpath(benchmark.path, workspace)).as_posix()))
    return SkillStatus(skill=name, iteration=about.iteration, **dict(benchmark.status)), link


def _fate(benchmark: Benchmark) -> str:
    state = benchmark.status.state
    return "unclear" if benchmark.lost_cases and state != "broken" else state


def _by_model(benchmarks: Sequence[Benchmark]) -> list[Bullets]:
    """What became of each skill on every model but its agent's first."""
    lists = []
    for of_agent in grouped(benchmarks, lambda each: each.metadata.agent).values():
        first, *later = grouped(of_agent, lambda each: each.metadata.settings.get("model")).items()
        for model, results in later:
            fates = {
                fate: [each.metadata.skill_name for each in results if _fate(each) in states]
                for fate, states in _FATES.items()
            }
            items = [f"{fate}: {', '.join(names)}" for fate, names in fates.items() if names]
            lists.append(Bullets(f"On {model}, against {first[0]}:", items))
    return lists
