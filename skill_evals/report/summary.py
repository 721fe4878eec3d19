"""Many skills on one page, worst first: `status`, summary.md and summary.html."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from skill_evals import wording
from skill_evals.analysis import Benchmark, matrix
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.spend import add_spends
from skill_evals.analysis.status.state import NEEDS_WORK, NO_SUITE, ONLY_ITS_PLUGIN, WORST_FIRST, SkillStatus
from skill_evals.records import now
from skill_evals.report import comparisons, markdown, sentences
from skill_evals.report.blocks import Block, Bullets, filled

_FATES = ("Broke", "Held", "No longer needed", "Need a look", "Ran only queries")
_STALE = "It has changed since."
_MOST_ROWS = 200
_SHOWN_APART = 3
_OF_MANY = {
    NO_SUITE: "They have no cases or queries; the init command starts a suite. --json lists them.",
    ONLY_ITS_PLUGIN: "They have no suite of their own, but their plugin has one. --json lists them.",
}
"""The reasons that many skills may share, as they are said of all those skills."""


Row = tuple[SkillStatus, str | None]
"""A status, with its iteration's folder as a link from the workspace."""


def counts(rows: Sequence[SkillStatus]) -> str:
    """How many skills are in each state, worst first."""
    states = Counter(row.state for row in rows)
    line = ", ".join(f"{states[state]:,} {state}" for state in WORST_FIRST if states[state])
    stale = sum(row.stale for row in rows)
    return f"{line}; {stale:,} changed since the last run" if stale else line


def for_terminal(rows: Sequence[SkillStatus]) -> str:
    lines = [f"{wording.count(len(rows), 'skill')}: {counts(rows)}.", ""]
    rows = _with_many_as_one(_told_apart(rows))
    width = max((len(row.skill) for row in rows), default=0)
    for row in rows:
        line = f"{row.state:<10}  {wording.clip(row.skill):<{width}}  {wording.clip(row.reason, 400)}"
        lines.append(f"{line} {_STALE}" if row.stale else line)
    return "\n".join(lines)


def _with_many_as_one(rows: Sequence[SkillStatus]) -> list[SkillStatus]:
    """The rows, where many skills without a suite are one row in the place of the first."""
    shared = Counter(row.reason for row in rows if row.reason in _OF_MANY)
    kept = []
    given = set()
    for row in rows:
        if shared[row.reason] <= _SHOWN_APART:
            kept.append(row)
        elif row.reason not in given:
            given.add(row.reason)
            skills = wording.count(shared[row.reason], "skill")
            kept.append(SkillStatus(skill=skills, state=row.state, reason=_OF_MANY[row.reason]))
    return kept


def in_matrix(benchmarks: Sequence[Benchmark]) -> list[Benchmark]:
    """All that were measured, if some skill ran on several agents or models."""
    measured = [benchmark for benchmark in benchmarks if benchmark.path]
    skills = {Path(benchmark.path or "").parent for benchmark in measured}
    return measured if len(skills) < len(measured) else []


@dataclass(frozen=True)
class Summary:
    """A table of statuses, and what goes with it."""

    rows: Sequence[Row]
    headline: str
    blocks: Sequence[Block] = ()
    """After a matrix, what became of each skill on each model, and then the figures."""
    remarks: Sequence[str] = ()
    written_at: datetime = field(default_factory=now)

    @classmethod
    def of_command(cls, benchmarks: Sequence[Benchmark], untested: Sequence[str], *, is_part: bool) -> "Summary":
        """What one command found, which explains its exit code. Its rows have no links, as it is shown elsewhere."""
        is_matrix = bool(in_matrix(benchmarks))
        rows = [_row(benchmark, is_matrix) for benchmark in benchmarks]
        rows += [SkillStatus(skill=name, state="untested", reason=NO_SUITE) for name in untested]
        rows.sort(key=lambda row: row.rank)
        total = wording.count(len(rows), "result" if is_matrix else "skill")
        if is_part:
            total += ", on the chosen cases alone"
        headline = f"{total}: {counts(rows)}. Cost: {_cost(benchmarks)}."
        return cls([(row, None) for row in rows], headline, _matrix_blocks(benchmarks))

    @classmethod
    def of_workspace(cls, rows: Sequence[Row], last_command: Sequence[Benchmark]) -> "Summary":
        """Where every skill stands, with what only the command that wrote it knows."""
        statuses = _told_apart([row for row, _ in rows])
        remarks = []
        measured = [benchmark for benchmark in last_command if benchmark.path]
        if measured:
            remarks.append(
                f"The last command reported on {wording.count(len(measured), 'iteration')}. Cost: {_cost(measured)}."
            )
        for benchmark in last_command:
            if not benchmark.path and benchmark.status.state != "invalid":
                remarks.append(f"It could not run {benchmark.metadata.skill_name}: {benchmark.status.reason}")
        headline = f"{wording.count(len(rows), 'skill')}: {counts(statuses)}."
        named = [(status, link) for status, (_, link) in zip(statuses, rows, strict=True)]
        return cls(named, headline, _matrix_blocks(last_command), remarks)

    def markdown(self) -> str:
        table = ["| Skill | Status | Reason |", "|---|---|---|"]
        for row, link in self.rows[:_MOST_ROWS]:
            name = markdown.escape(row.skill, 100)
            if link:
                name = f"[{name}]({link}/benchmark.md)"
            reason = markdown.escape(row.reason, 300)
            if row.stale:
                reason += f" {_STALE}"
            table.append(f"| {name} | {row.state} | {reason} |")
        parts = ["# Summary", f"**{markdown.escape(self.headline)}**", "\n".join(table)]
        if len(self.rows) > _MOST_ROWS:
            parts.append(f"The other {len(self.rows) - _MOST_ROWS:,} are in summary.html.")
        parts += [markdown.escape(remark, 400) for remark in self.remarks]
        parts += [markdown.render_block(block, _MOST_ROWS) for block in self.blocks]
        return "\n\n".join(parts) + "\n"


def _told_apart(rows: Sequence[SkillStatus]) -> list[SkillStatus]:
    """The rows, with their paths in place of a name that several have."""
    names = Counter(row.skill for row in rows)
    return [row.model_copy(update={"skill": row.path}) if names[row.skill] > 1 and row.path else row for row in rows]


def _cost(benchmarks: Sequence[Benchmark]) -> str:
    return sentences.cost(add_spends([benchmark.spend for benchmark in benchmarks if benchmark.spend]))


def _row(benchmark: Benchmark, is_matrix: bool) -> SkillStatus:
    name = benchmark.metadata.skill_name
    if is_matrix and benchmark.path:
        name += f" on {sentences.runner(benchmark)}"
    return SkillStatus(skill=name, iteration=benchmark.metadata.iteration, **dict(benchmark.status))


def _matrix_blocks(benchmarks: Sequence[Benchmark]) -> list[Block]:
    compared = in_matrix(benchmarks)
    if not compared:
        return []
    return filled([*_by_model(compared), comparisons.matrix(matrix(compared))])


def _fate(benchmark: Benchmark) -> str:
    """What became of a skill on a later model."""
    state = benchmark.status.state
    if state == "broken":
        return "Broke"
    if benchmark.lost_cases or state in NEEDS_WORK:
        return "Need a look"
    if not benchmark.cases:
        return "Ran only queries"
    if state in ("held", "helps", "improved"):
        return "Held"
    return "No longer needed" if state == "unneeded" else "Need a look"


def _by_model(benchmarks: Sequence[Benchmark]) -> list[Bullets]:
    """What became of each skill on every model but its agent's first."""
    lists = []
    for of_agent in grouped(benchmarks, lambda each: each.metadata.agent).values():
        by_model = grouped(of_agent, lambda each: each.metadata.settings.get("model"))
        first, *later = by_model
        for model in later:
            fates = grouped(by_model[model], _fate)
            names = {fate: ", ".join(each.metadata.skill_name for each in fates[fate]) for fate in _FATES}
            items = [f"{fate}: {listed}" for fate, listed in names.items() if listed]
            lists.append(Bullets(f"On {model}, against {first}:", items))
    return lists
