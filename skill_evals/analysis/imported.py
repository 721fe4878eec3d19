"""Where the results of another tool's iteration lack something, or differ from the totals that it gives itself."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from skill_evals.analysis.cases import RunSummary
from skill_evals.analysis.findings import IMPORTED, Finding
from skill_evals.analysis.scores import CaseRuns
from skill_evals.records import Grading, Imported, Results

_FIGURES = {
    "pass_rate": ("pass rate", "{:.0%}"),
    "time_seconds": ("mean time", "{:,.1f} s"),
    "tokens": ("mean tokens", "{:,.0f}"),
}
_ROUNDED_AMOUNT = 0.01
"""The share by which a time or a number of tokens may differ through rounding."""


def about_import(results: Results, cases: Sequence[CaseRuns], summary: RunSummary) -> Iterator[Finding]:
    imported = results.imported
    if imported is None:
        return
    differences = list(_differences(imported, summary))
    if differences:
        reasons = list(_reasons(results, imported, cases, summary))
        if imported.gaps:
            reasons.append("The lines below say what else sets them apart.")
        why = " ".join(reasons) or "Its figures do not follow from the grading rows and timings of its runs."
        message = f"Our totals differ from those in its benchmark.json: {'; '.join(differences)}. {why}"
        yield Finding(kind=IMPORTED, message=message)
    yield from (Finding(kind=IMPORTED, message=gap) for gap in imported.gaps)


def _ours(summary: RunSummary, owner: str, figure: str) -> float | None:
    if owner == "delta":
        return float(summary.delta.pass_rate) if figure == "pass_rate" and summary.delta.pass_rate else None
    arm = getattr(summary, owner)
    return getattr(arm, figure).mean if arm else None


def _differences(imported: Imported, summary: RunSummary) -> Iterator[str]:
    for (owner, figure), theirs in imported.totals.items():
        ours = _ours(summary, owner, figure)
        if owner == "delta":
            # Each side has rounded a difference of two rates.
            if ours is not None and abs(ours - theirs) > 3 * Imported.ROUNDING:
                yield f"the lift is {ours * 100:+z.0f} points here and {theirs * 100:+z.0f} there"
            continue
        name, form = _FIGURES[figure]
        allowed = Imported.ROUNDING if figure == "pass_rate" else max(0.5, theirs * _ROUNDED_AMOUNT)
        if figure != "pass_rate" and not theirs:  # It writes 0 for what was not measured.
            continue
        if ours is None:
            yield f"the {name} of {owner} is unknown here and {form.format(theirs)} there"
        elif abs(ours - theirs) > allowed:
            yield f"the {name} of {owner} is {form.format(ours)} here and {form.format(theirs)} there"


def _reasons(results: Results, imported: Imported, cases: Sequence[CaseRuns], summary: RunSummary) -> Iterator[str]:
    """The ways of counting in which we differ from other tools, as far as they matter to these results."""
    gradings = [run.grading for run in results.runs if run.grading]
    if any(grade.about_skill for grading in gradings for grade in grading.expectations):
        yield "An assertion that only says that the skill was used is in none of our rates."
    if any(grading.ungraded for grading in gradings):
        yield "A row without a verdict is not counted as failed."
    if results.manifest.baseline_arm and any(bool(case.new.scores) != bool(case.base.scores) for case in cases):
        yield "A case that has grades in one arm only is in neither arm's rate."
    yield from dict.fromkeys(_other_means(results, imported, summary))
    lift = _ours(summary, "delta", "pass_rate")
    if lift and abs(lift + imported.totals.get(("delta", "pass_rate"), 0)) <= 3 * Imported.ROUNDING < abs(lift):
        yield "It subtracts the tested version from the baseline, and we do the opposite."
    for figure, lacking in (("time_seconds", "seconds"), ("tokens", "tokens")):
        is_stated = any(imported.totals[key] for key in imported.totals if key[1] == figure and key[0] != "delta")
        if is_stated and not all(getattr(run.record, lacking) for run in results.runs):
            yield f"A run whose timing has no {lacking}, or 0, is left out of that mean."


def _other_means(results: Results, imported: Imported, summary: RunSummary) -> Iterator[str]:
    for (arm, figure), theirs in imported.totals.items():
        ours = _ours(summary, arm, figure)
        if figure != "pass_rate" or ours is None or abs(ours - theirs) <= Imported.ROUNDING:
            continue
        graded = [run.grading for run in results.runs if run.record.arm == arm and run.grading and run.grading.rows]
        if not graded:
            continue
        over_runs = fmean(_passed(grading) / grading.rows for grading in graded)
        over_rows = sum(map(_passed, graded)) / sum(grading.rows for grading in graded)
        if abs(over_runs - theirs) <= Imported.ROUNDING:
            yield "Its rate is a mean over all runs, and ours gives each case the same weight."
        elif abs(over_rows - theirs) <= Imported.ROUNDING:
            yield "Its rate pools all assertions, and ours gives each case the same weight."


def _passed(grading: Grading) -> int:
    return sum(grade.passed for grade in grading.expectations)
