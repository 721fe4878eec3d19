"""Reports that span iterations: a comparison of two, and the matrix of agents and models."""

from collections.abc import Callable, Sequence

from skill_evals import wording
from skill_evals.analysis import Comparison, Matrix
from skill_evals.analysis.comparison import CaseChange, Figure, QueryChange
from skill_evals.analysis.status.reasons import with_evidence
from skill_evals.analysis.status.state import Status
from skill_evals.records import Version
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
    rows = [_rate(name, figure) for name, figure in rates.items() if _is_measured(figure)]
    rows += [_amount(name, figure, show) for name, figure, show in amounts if _is_measured(figure)]
    return Table(["", "A", "B", "B minus A"], rows)


def _is_measured(figure: Figure) -> bool:
    return figure.a is not None or figure.b is not None


def _flipped_queries(queries: Sequence[QueryChange]) -> str:
    """Name the first of some queries that were all mended, or that all broke, and count the others."""
    first = queries[0]
    way = "right" if first.fixed else "wrong"
    sentence = f"The query {wording.quote(first.query, 80)} now goes {way}"
    if len(queries) > 1:
        sentence += f", along with {wording.count(len(queries) - 1, 'other')}"
    return f"{sentence}."


def _what_flipped(found: Comparison) -> str | None:
    """Say what broke from A to B, and then what was mended."""
    broken_queries = [row for row in found.queries if not row.fixed]
    fixed_queries = [row for row in found.queries if row.fixed]
    said = []
    for flips, queries in ((found.broken, broken_queries), (found.fixed, fixed_queries)):
        if flips:
            said.append(sentences.flipped(flips, name_case=True))
        if queries:
            said.append(_flipped_queries(queries))
    return " ".join(said) or None


def _what_the_test_shows(found: Comparison) -> str:
    if found.verdict.lift is None:
        return "There is no verdict, because no case was graded in both iterations."
    rates = f"the pass rate went from {percent(found.pass_rate.a)} to {percent(found.pass_rate.b)}"
    lead = "From A to B" if found.verdict.reason else f"B is {found.verdict.result} than A:"
    return with_evidence(f"{lead} {rates}", found.verdict)


def fell_from_elsewhere(status: Status, older: Version, other: Version | None) -> bool:
    """Whether a result is broken or suspect against an `older` version that the `other` side did not test."""
    return status.state in ("broken", "suspect") and (other is None or other.hash != older.hash)


def _first_lines(found: Comparison) -> list[str]:
    """Say what broke or was mended, then what the test shows, and then each iteration's own status."""
    lines = [_what_the_test_shows(found), f"A: {found.status_a.line}"]
    if flipped := _what_flipped(found):
        lines.insert(0, flipped)
    status_b = f"B: {found.status_b.line}"
    older = found.b.old_version
    if older and fell_from_elsewhere(found.status_b, older, found.a.version):
        status_b += f" That version is {older.label}, which is not the one that A tested."
    if found.status_b.state == "broken":  # Its fresh runs are in no rate, and are the stronger evidence.
        return [status_b, *lines]
    return [*lines, status_b]


def _cases(found: Comparison) -> Table:
    def urgency(case: CaseChange) -> tuple[bool, float]:
        return bool(case.left_out), case.pass_rate.change or 0

    rows = []
    for case in sorted(found.cases, key=urgency):
        rows.append([*_rate(case.name, case.pass_rate), _LEFT_OUT.get(case.left_out or "", "")])
    is_any_left_out = any(case.left_out for case in found.cases)
    return table(["Case", "A", "B", "B minus A", "Left out" if is_any_left_out else None], rows)


def _rubrics(found: Comparison) -> Table:
    rows = [
        [row.case, row.rubric, row.section or "total", *scores(row.score.a, row.score.b, row.score.change)]
        for row in found.sections
    ]
    return Table(["Case", "Rubric", "Section", "A", "B", "B minus A"], rows)


def _queries(found: Comparison) -> Table:
    rows = []
    for row in sorted(found.queries, key=lambda row: row.fixed):
        now = "fixed" if row.fixed else "broken"
        rows.append([now, row.query, "yes" if row.should_trigger else "no"])
    return Table(["Now", "Query", "Should trigger"], rows)


def comparison(found: Comparison) -> Page:
    """Lay out a comparison of two iterations, for the terminal, Markdown and `view` alike."""
    headline, *first_lines = _first_lines(found)
    return Page(
        title=f"{found.a.skill_name}/{found.a.iteration} (A) against {found.b.skill_name}/{found.b.iteration} (B)",
        headline=headline,
        caveats=filled([Bullets(sentences.HINDERED, found.set_up)]),
        opening=filled(
            [
                *first_lines,
                outline.flips(found.broken, found.fixed, "A", "B"),
                sentences.outlook(found.verdict, "change"),
                Bullets("Warning: the skill may not be the cause of a change.", found.warnings),
                Bullets("These differ between A and B, so they are not compared:", found.differences),
                _totals(found),
            ]
        ),
        sections=[
            *section("Cases", [_cases(found)]),
            *section("Rubrics", [_rubrics(found)]),
            *section("Queries", [_queries(found)]),
        ],
    )


def matrix(found: Matrix) -> Table:
    """Give a row for each skill, agent and model. Columns about cases or queries appear only if a row has any."""
    has_cases = any(row.with_skill is not None for row in found.rows)
    has_queries = any(row.trigger_accuracy is not None or row.no_trigger_accuracy is not None for row in found.rows)
    headers = ["Skill", "Agent", "Model", "Status"]
    if has_cases:
        headers += ["With skill", "Baseline", "Lift", "Cost per run"]
    if has_queries:
        headers += ["Trigger", "No-trigger"]
    rows = []
    for row in found.rows:
        state = f"{row.status.state} (set-up got in the way)" if row.hindered else row.status.state
        cells = [row.skill, row.agent or NOT_MEASURED, row.model or NOT_MEASURED, state]
        if has_cases:
            lift = lift_over(row.verdict.lift, row.baseline_arm)
            cells += [percent(row.with_skill), percent(row.baseline), lift, wording.dollars(row.cost_usd)]
        if has_queries:
            cells += [percent(row.trigger_accuracy), percent(row.no_trigger_accuracy)]
        rows.append(cells)
    return Table(headers, rows)
