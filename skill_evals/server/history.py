"""The values of the pages that span iterations: Compare and Trends."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from skill_evals.analysis import Benchmark, compare
from skill_evals.analysis.status.trends import trends
from skill_evals.changes.skill_diff import diff
from skill_evals.records import Version
from skill_evals.report import comparisons
from skill_evals.report.html import charts
from skill_evals.server.catalog import SkillCatalog, SkillEntry, analysed, summary_of
from skill_evals.server.pickers import caption, plain_caption
from skill_evals.store import files
from skill_evals.store.imported import read_results
from skill_evals.store.iteration import Iteration
from skill_evals.suites import bundle
from skill_evals.workflows.compare import last_comparable

_ITERATIONS_CHARTED = 40


@dataclass(frozen=True)
class ShownDiff:
    """One card beside a comparison."""

    title: str
    diff: str | None
    note: str | None = None


def comparison_values(catalog: SkillCatalog, entry: SkillEntry, asked: Mapping[str, str]) -> dict[str, Any]:
    """Compare the iterations that were `asked` for as `a` and `b`, or else the skill's last two that can be."""
    own = [f"{entry.id}/{iteration.name}" for iteration in entry.iterations()]
    comparable = [] if {"a", "b"} <= {*asked} else last_comparable(entry.iterations())
    defaults = [f"{entry.id}/{iteration.name}" for iteration in comparable] or ["", ""]
    names = [asked.get(side, default) for side, default in zip("ab", defaults, strict=True)]
    choices = _choices(catalog, entry, names)
    if not all(names):
        return {"choices": choices, "chosen": own * 2, "page": None}
    a, b = (_named_iteration(catalog, name) for name in names)
    results_a, benchmark_a = analysed(a)
    results_b, benchmark_b = analysed(b)
    diffs = [
        _behind_a_fall("B", benchmark_b, results_a.manifest.version),
        _between(a, b),
        _behind_a_fall("A", benchmark_a, None),
    ]
    page = comparisons.comparison(compare(results_a, results_b))
    return {"choices": choices, "chosen": names, "page": page, "diffs": list(filter(None, diffs))}


def _choices(catalog: SkillCatalog, entry: SkillEntry, chosen: list[str]) -> dict[str, dict[str, str]]:
    """By skill, the caption of each iteration. This skill comes first, and only its own are analysed."""
    choices = {}
    for name, other in ({entry.id: entry} | catalog.entries()).items():
        caption_of = caption if name == entry.id else plain_caption
        choices[name] = {f"{name}/{each.name}": caption_of(each) for each in reversed(other.iterations())}
    for name in filter(None, chosen):  # A trial is listed only when it was asked for.
        iteration = _named_iteration(catalog, name)
        choices[name.partition("/")[0]][name] = caption(iteration)
    return {name: captions for name, captions in choices.items() if captions}


def _named_iteration(catalog: SkillCatalog, name: str) -> Iteration:
    skill, _, iteration = name.partition("/")
    return catalog.entry(skill).iteration(iteration)


def _between(a: Iteration, b: Iteration) -> ShownDiff:
    title = "The skill, from A to B"
    if not (is_plain_folder(a.snapshot_path) and is_plain_folder(b.snapshot_path)):
        return ShownDiff(title, None, "No copy of the skill is stored with both.")
    changes = diff(bundle(a.snapshot_path), bundle(b.snapshot_path))
    return ShownDiff(title, changes, None if changes else "Both tested the same version.")


def _behind_a_fall(side: str, benchmark: Benchmark, shown: Version | None) -> ShownDiff | None:
    """The edit that a broken or suspect side was measured on, unless that is from the version that is `shown`."""
    older = benchmark.regression and benchmark.regression.version
    if not older or not comparisons.fell_from_elsewhere(benchmark.status, older, shown):
        return None
    title = f"The skill, from {older.label} to {side}"
    note = f"{side} is {benchmark.status.state} against that version."
    if benchmark.regression and benchmark.regression.against == "pin":
        title = f"The skill, from its pin to {side}"
    if benchmark.diff is None:
        note += " No copy of it was found when the run was made."
    elif not benchmark.diff:
        note += " Its files are the same."
    return ShownDiff(title, benchmark.diff, note)


def is_plain_folder(path: Path) -> bool:
    """Whether it is a folder with no link in it, so that reading it reads nothing outside the workspace."""
    return path.is_dir() and not any(map(Path.is_symlink, (path, *path.rglob("*"))))


def trend_values(entry: SkillEntry) -> dict[str, Any]:
    """Chart the skill's latest iterations, and list them all."""
    measured = []
    damaged: list[str] = []
    for iteration in entry.iterations():
        with files.noting_damage(damaged):
            manifest = iteration.manifest() if iteration.ours else read_results(iteration).manifest
            measured.append((summary_of(iteration), manifest))
    recent = measured[-_ITERATIONS_CHARTED:]
    names = [benchmark.metadata.iteration or "" for benchmark, _ in recent]
    links = {name: f"review/{quote(name)}/" for name in names}
    figures = [(title, lines, charts.over_time(title, links, lines)) for title, lines in trends(recent).items()]
    benchmarks = [benchmark for benchmark, _ in measured]
    return {"benchmarks": benchmarks, "figures": figures, "links": links, "damaged": damaged}
