"""Many skills on one page, worst first: summary.md, summary.html and GitHub's step summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from skill_evals import wording
from skill_evals.analysis import Benchmark, matrix, stats
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.spend import add_spends
from skill_evals.analysis.status.figures import SkillFigures
from skill_evals.analysis.status.state import NEEDS_WORK, NO_SUITE, SkillStatus
from skill_evals.records import now
from skill_evals.report import comparisons, markdown, sentences
from skill_evals.report.blocks import Block, Bullets, filled
from skill_evals.report.status_table import SkillRow, StatusTable
from skill_evals.report.status_text import MOST_ROWS, in_markdown

_FATES = ("Broke", "Held", "No longer needed", "Need a look", "Ran only queries")


def in_matrix(benchmarks: Sequence[Benchmark]) -> list[Benchmark]:
    """All that were measured, if some skill ran on several agents or models."""
    measured = [benchmark for benchmark in benchmarks if benchmark.path]
    skills = {Path(benchmark.path or "").parent for benchmark in measured}
    return measured if len(skills) < len(measured) else []


@dataclass(frozen=True)
class Summary:
    """A table of statuses, and what goes with it."""

    table: StatusTable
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
        rows += [SkillRow(SkillStatus(skill=name, state="untested", reason=NO_SUITE)) for name in untested]
        table = StatusTable(sorted(rows, key=lambda row: row.status.rank))
        total = wording.count(len(rows), "result" if is_matrix else "skill")
        if is_part:
            total += ", on the chosen cases alone"
        headline = f"{total}: {table.counts}. Cost: {_cost(benchmarks)}."
        return cls(table, headline, _matrix_blocks(benchmarks))

    @classmethod
    def of_workspace(cls, rows: Sequence[SkillRow], last_command: Sequence[Benchmark]) -> "Summary":
        """Where every skill stands, with what only the command that wrote it knows."""
        table = StatusTable.told_apart(rows)
        remarks = []
        measured = [benchmark for benchmark in last_command if benchmark.path]
        if measured:
            remarks.append(
                f"The last command reported on {wording.count(len(measured), 'iteration')}. Cost: {_cost(measured)}."
            )
        for benchmark in last_command:
            if not benchmark.path and benchmark.status.state != "invalid":
                remarks.append(f"It could not run {benchmark.metadata.skill_name}: {benchmark.status.reason}")
        headline = f"{wording.count(len(rows), 'skill')}: {table.counts}."
        return cls(table, headline, _matrix_blocks(last_command), remarks)

    def markdown(self) -> str:
        parts = ["# Summary", f"**{markdown.escape(self.headline)}**", *in_markdown(self.table)]
        parts += [markdown.prose(remark, 400) for remark in self.remarks]
        parts += [markdown.render_block(block, MOST_ROWS) for block in self.blocks]
        return "\n\n".join(parts) + "\n"


def _cost(benchmarks: Sequence[Benchmark]) -> str:
    return sentences.cost(add_spends([benchmark.spend for benchmark in benchmarks if benchmark.spend]))


def _row(benchmark: Benchmark, is_matrix: bool) -> SkillRow:
    name = benchmark.metadata.skill_name
    if is_matrix and benchmark.path:
        name += f" on {sentences.runner(benchmark)}"
    status = SkillStatus(skill=name, iteration=benchmark.metadata.iteration, **dict(benchmark.status))
    arms = benchmark.run_summary
    if arms.without_skill is None:
        return SkillRow(status, SkillFigures(benchmark.pass_rate))
    extra_cost = stats.difference(arms.with_skill.cost_usd.mean, arms.without_skill.cost_usd.mean)
    return SkillRow(status, SkillFigures(benchmark.pass_rate, benchmark.verdict.lift, extra_cost))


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
