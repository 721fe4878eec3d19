"""Reports that span iterations: a comparison of two, and the matrix of agents and models."""

from collections.abc import Callable

from skill_evals import wording
from skill_evals.analysis import Comparison, Matrix
from skill_evals.analysis.comparison import Figure
from skill_evals.analysis.status.state import with_evidence
from skill_evals.report import outline, sentences
from skill_evals.report.blocks import Bullets, Page, Table, filled, section, table
from skill_evals.report.details import scores
from skill_evals.report.sentences import lift_over
from skill_evals.wording import NOT_MEASURED, percent, signed

_LEFT_OUT = {
    "only_in_a": "only in A",
    "only_in_b": "only in B",
    "changed": "its prompt or files changed",
    "not_scored": "not scored in both",
}


def _rate(name: str, figure: Figure) -> list[str]:
    unit = "" if figure.change is None else " points"
    return [name, percent(figure.a), percent(figure.b), signed(figure.change) + unit]


def _amount(name: str, figure: Figure, show: Callable[[float | None], str]) -> list[str]:
    return [name, show(figure.a), show(figure.b), wording.difference(figure.change, show)]


def _totals(found: Comparison) -> Table:
    rates = {
        "Pass rate": found.pass_rate,
        "Trigger accuracy": found.trigger_accuracy,
        "No-trigger accuracy": found.no_trigger_accuracy,
    }
    amounts = (
        ("Time per run", found.time_seconds, wording.seconds),
        ("Tokens per run", found.tokens, wording.number),
        ("Cost per run", found.cost_usd, wording.dollars),
    )
    rows = [_rate(name, figure) for name, figure in rates.items() if (figure.a, figure.b) != (None, None)]
    rows += [_amount(name, figure, show) for name, figure, show in amounts if (figure.a, figure.b) != (None, None)]
    return Table(["", "A", "B", "B minus A"], rows)


def comparison(found: Comparison) -> Page:
    headline = "There is no verdict, because no case was graded in both iterations."
    if found.verdict.lift is not None:
        rates = f"the pass rate went from {percent(found.pass_rate.a)} to {percent(found.pass_rate.b)}"
        lead = "From A to B" if found.verdict.reason else f"B is {found.verdict.result} than A:"
        headline = with_evidence(f"{lead} {rates}", found.verdict)
    first = [headline, f"A: {found.status_a.line}", f"B: {found.status_b.line}"]
    if found.status_b.state == "broken":  # Its fresh runs are in no rate, and are the stronger evidence.
        first.insert(0, first.pop())
    cases = table(
        ["Case", "A", "B", "B minus A", "Left out" if any(case.left_out for case in found.cases) else None],
        (
            [*_rate(case.name, case.pass_rate), _LEFT_OUT.get(case.left_out or "", "")]
            for case in sorted(found.cases, key=lambda case: (bool(case.left_out), case.pass_rate.change or 0))
        ),
    )
    rubrics = [
        [row.case, row.rubric, row.section or "total", *scores(row.score.a, row.score.b, row.score.change)]
        for row in found.sections
    ]
    queries = [
        ["fixed" if row.fixed else "broken", row.query, "yes" if row.should_trigger else "no"]
        for row in sorted(found.queries, key=lambda row: row.fixed)
    ]
    return Page(
        title=f"{found.a.skill_name}/{found.a.iteration} (A) against {found.b.skill_name}/{found.b.iteration} (B)",
        headline=first[0],
        caveats=filled([Bullets(sentences.HINDERED, found.set_up)]),
        opening=filled(
            [
                *first[1:],
                outline.flips(found.broken, found.fixed, "A", "B"),
                sentences.outlook(found.verdict, "change"),
                Bullets("Warning: a change may not be the skill's.", found.warnings),
                Bullets("These differ between A and B, so they are not compared:", found.differences),
                _totals(found),
            ]
        ),
        sections=[
            *section("Cases", [cases]),
            *section("Rubrics", [Table(["Case", "Rubric", "Section", "A", "B", "B minus A"], rubrics)]),
            *section("Queries", [Table(["Now", "Query", "Should trigger"], queries)]),
        ],
    )


def matrix(found: Matrix) -> Table:
    rows = found.rows
    scored = any(row.with_skill is not None for row in rows) or None
    queried = any((row.trigger_accuracy, row.no_trigger_accuracy) != (None, None) for row in rows) or None
    return table(
        [
            "Skill",
            "Agent",
            "Model",
            "Status",
            *(scored and name for name in ("With skill", "Baseline", "Lift", "Cost per run")),
            *(queried and name for name in ("Trigger", "No-trigger")),
        ],
        (
            [
                row.skill,
                row.agent or NOT_MEASURED,
                row.model or NOT_MEASURED,
                row.status.state + " (set-up got in the way)" * row.hindered,
                percent(row.with_skill),
                percent(row.baseline),
                lift_over(row.verdict.lift, row.baseline_arm),
                wording.dollars(row.cost_usd),
                percent(row.trigger_accuracy),
                percent(row.no_trigger_accuracy),
            ]
            for row in rows
        ),
    )
