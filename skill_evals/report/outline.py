"""The report on one iteration: the verdict, a plain first screen, and then the details."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from skill_evals import wording
from skill_evals.analysis import Benchmark
from skill_evals.analysis.arms import in_arm
from skill_evals.analysis.cases import CaseArm, CaseRow, worst_first
from skill_evals.analysis.findings import IMPORTED, UNTESTED_EDIT, CaseRemark, Finding
from skill_evals.analysis.gaps import RunError
from skill_evals.analysis.gate.case_pairs import Flip
from skill_evals.analysis.gate.regression import Regression
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.routing import Collision, Route, Routing
from skill_evals.analysis.titles import assertion_title, quoted_title
from skill_evals.analysis.triggers import QueryRow
from skill_evals.records import WITH_SKILL
from skill_evals.report import activity, details, needs_work, sentences
from skill_evals.report.blocks import (
    Block,
    Bullets,
    CommandLine,
    Diff,
    Linked,
    Page,
    Piece,
    Table,
    case_anchor,
    filled,
    pieces,
    section,
    table,
)
from skill_evals.report.needs_work import passes
from skill_evals.wording import NOT_MEASURED, count, percent, signed

ERRORS = "Errors"
NEEDS_WORK = "Needs work"
OVERALL = "Overall"
"""The titles of the sections that a page places by itself."""
_ALWAYS_PASS = "passes_in_both"
_SHOWN_ELSEWHERE = (
    UNTESTED_EDIT,
    IMPORTED,
    _ALWAYS_PASS,
    "cost",
    "held_out",
    *needs_work.LISTED,
    *needs_work.TABULATED,
)
_EXCLUDED = {"negative": "negative case", "about_skill": "only checks loading", "review": "for review"}
_OUTCOMES = {"confirmed": "broken", "not_confirmed": "not confirmed", "not_measured": "not measured"}
_MATRIX_CHARS = 70
"""Skills whose names would be wider than this, side by side, get numbered columns."""


def page(benchmark: Benchmark) -> Page:
    """Lay out the report on one iteration. A section with nothing to show is left out."""
    about = benchmark.metadata
    return Page(
        title=f"{about.skill_name}: {about.iteration}" if about.iteration else about.skill_name,
        caveats=caveats(benchmark.findings),
        headline=benchmark.status.line,
        opening=filled(
            [untested_edit(benchmark), *of_import(benchmark), *sentences.summary(benchmark), gate(benchmark)]
        ),
        sections=[
            *section(ERRORS, errors(benchmark)),
            *section(NEEDS_WORK, needs_work.blocks(benchmark)),
            *section(OVERALL, [_arms(benchmark)]),
            *section("What changed", _changes(benchmark)),
            *section("What the runs did", activity.blocks(benchmark)),
            *section("Findings", _other_findings(benchmark)),
            *section("Triggers", _triggers(benchmark)),
            *section("Routing", routing(benchmark.routing) if benchmark.routing else ()),
            *section("Cases", [_cases(benchmark)]),
            *section("Judge", details.judge(benchmark)),
            *section("Assertions that always pass", _findings(benchmark, _ALWAYS_PASS), folded=True),
            *section("Diff of the skill", [Diff(benchmark.diff) if benchmark.diff else None], folded=True),
            *section("By tag, split and group", details.slices(benchmark), folded=True),
            *section("What this suite can detect", details.sensitivity(benchmark), folded=True),
            *section("Spend", [details.spend(benchmark)], folded=True),
            *section("What made this result", [details.provenance(benchmark)], folded=True),
        ],
        closing=next_step(benchmark),
    )


def next_step(benchmark: Benchmark) -> list[Block]:
    """Give the step that a result ends with, if it is not green."""
    step = benchmark.next_step
    if step is None:
        return []
    return [step.message, CommandLine(step.command)] if step.command else [step.message]


def _findings(benchmark: Benchmark, kind: str) -> list[Block]:
    return [needs_work.finding_block(finding) for finding in benchmark.findings if finding.kind == kind]


def _other_findings(benchmark: Benchmark) -> Iterator[Block]:
    """List the findings that no other part of the report has in full."""
    for finding in benchmark.findings:
        is_a_whole_caveat = finding.before_verdict and all(item in finding.line for item in finding.items)
        if finding.kind not in _SHOWN_ELSEWHERE and not is_a_whole_caveat:
            yield needs_work.finding_block(finding)


def untested_edit(benchmark: Benchmark) -> Block | None:
    """List the changed lines that no case tests. They go directly under the status, which says nothing of them."""
    return next(iter(_findings(benchmark, UNTESTED_EDIT)), None)


def of_import(benchmark: Benchmark) -> list[Block]:
    """Say what another tool's iteration lacks here, and where our totals differ from its own."""
    return [finding.message for finding in benchmark.findings if finding.kind == IMPORTED]


def caveats(findings: Iterable[Finding]) -> list[Block]:
    """List the findings that must be read before the verdict, if there are any."""
    return filled([Bullets(sentences.HINDERED, [finding.line for finding in findings if finding.before_verdict])])


def gate(benchmark: Benchmark) -> Block | None:
    """Give the gate's result if it was asked for, or has found a regression or a missed threshold."""
    found = benchmark.gate
    if found.reasons and (found.strict or "absolute" not in found.basis):
        cases = {case.key: case for case in benchmark.cases}
        about = {check.message: cases.get(check.case or "") for check in found.failures}
        return Bullets(sentences.gate(benchmark), [_with_link(reason, about.get(reason)) for reason in found.reasons])
    return sentences.gate(benchmark) if found.strict else None


def _with_link(sentence: str, case: CaseRow | None) -> str:
    """Link the name of the case that a sentence is about."""
    if case is None:
        return sentence
    before, name, after = sentence.partition(wording.quote(case.name))
    return Linked.of([Piece(before), Piece(name, case_anchor(case.key)), Piece(after)]) if name else sentence


def _arms(benchmark: Benchmark) -> Table | None:
    new_name, base_name = sentences.arm_names(benchmark)
    new = benchmark.run_summary.with_skill
    base = benchmark.run_summary.baseline or new
    delta = benchmark.run_summary.delta
    if not new.runs and not base.runs:
        return None
    lift = NOT_MEASURED if benchmark.verdict.lift is None else f"{signed(benchmark.verdict.lift)} points"
    measures = (
        ("Time per run", wording.seconds, new.time_seconds, base.time_seconds, delta.time_seconds),
        ("Tokens per run", wording.number, new.tokens, base.tokens, delta.tokens),
        ("Cost per run", wording.dollars, new.cost_usd, base.cost_usd, delta.cost_usd),
    )
    rows = [["Pass rate", percent(new.pass_rate.mean), percent(base.pass_rate.mean), lift]]
    for name, show, now, was, change in measures:
        difference = wording.difference(float(change), show) if change else NOT_MEASURED
        rows.append([name, show(now.mean), show(was.mean), difference])
    finished = [_with_errors(f"{arm.runs:,}", arm.errors) for arm in (new, base)]
    rows.append(["Runs finished", *finished, ""])
    extra = [_extra_runs(benchmark, arm) for arm in (WITH_SKILL, benchmark.metadata.baseline_arm)]
    if extra[0] or (base_name and extra[1]):
        rows.append(["Extra runs after a failure", *map(wording.number, extra), ""])
    return table(["", new_name, base_name, base_name and "Difference"], rows)


def _extra_runs(benchmark: Benchmark, arm: str | None) -> int:
    """Count an arm's runs that followed a failure, which are in none of its figures."""
    return sum(case.extra_runs.get(arm or "", 0) for case in benchmark.cases)


def _with_errors(figure: str, errors: int) -> str:
    return f"{figure} ({errors} errored)" if errors else figure


def errors(benchmark: Benchmark) -> Iterator[Block]:
    """List the runs that errored, with those that failed alike in one row."""
    of_runs = [error for error in benchmark.errors if error.run]
    alike = grouped(of_runs, lambda error: (error.arm or WITH_SKILL, error.kind, error.message))
    if alike:
        yield "These are left out of every rate."
    rows = []
    for (arm, kind, message), found in sorted(alike.items(), key=lambda item: -len(item[1])):
        said = message if found[0].is_in_agents_words else Linked.of(pieces(message))
        rows.append([in_arm(arm).capitalize(), kind, said, f"{len(found):,}", _run_of(found[0], benchmark)])
    yield Table(["Arm", "Kind", "Message", "Runs", "First"], rows)


def _run_of(error: RunError, benchmark: Benchmark) -> Linked:
    """Name the run of an error, with a link to it."""
    anchor = "#triggers" if error.case is None else case_anchor(error.case, error.run_number)
    return Linked.of([Piece(sentences.run_name(error, benchmark), anchor)])


def flips(broken: Sequence[Flip], fixed: Sequence[Flip], old: str, new: str) -> Table:
    """List the assertions whose usual result changed, the broken first. `old` and `new` name the two sides."""
    rows = []
    for item in (*broken, *fixed):
        now = "broken" if item.broken else "fixed"
        rows.append([now, item.case, assertion_title(item.assertion), passes(item.old), passes(item.new)])
    return Table(["Now", "Case", "Assertion", f"{old} passed", f"{new} passed"], rows)


def _changes(benchmark: Benchmark) -> Iterator[Block]:
    change = benchmark.regression
    if change is None or not (change.cases or change.lazy):
        return
    old = "Pin" if change.against == "pin" else "Old"
    broken = change.broken
    if change.lazy:  # The table of fresh runs has the same counts, with what the test made of them.
        tested = {(counts.case, counts.assertion) for item in change.confirmations for counts in item.counts}
        broken = tuple(flip for flip in broken if (flip.case, flip.assertion) not in tested)
    if broken or change.fixed:
        yield "Assertions whose usual result changed. A single change may be chance."
        yield flips(broken, change.fixed, old, "New")
    elif not change.lazy:  # The lazy gate has too few runs for a usual result.
        other = "pin" if change.against == "pin" else "old version"
        yield f"No assertion's usual result differs from the {other}'s."
    if change.confirmations:
        how = "Only the fresh runs decide the result."
        if not change.fresh:
            how = "They were compared with the pinned scores, as that version could not be run."
        yield f"Cases that looked broken were run again. These fresh runs are left out of the pass rates. {how}"
        yield "The counts below include both the first runs and the fresh ones."
    yield _confirmations(change, old)
    anchors = {case.name: case_anchor(case.key) for case in benchmark.cases}
    unchecked = [Linked.of([Piece(name, anchors.get(name))]) for name in change.unchecked]
    yield Bullets("Looked broken, and got no fresh runs:", unchecked)
    shared = change.lazy.shared_failures if change.lazy else ()
    failures = [CaseRemark(key=item.key, label=item.case, text=quoted_title(item.assertion)) for item in shared]
    yield needs_work.by_case("Failed in both versions, so the edit is not to blame:", failures)


def _confirmations(change: Regression, old: str) -> Table:
    """Give each tested assertion's counts. The p-value of a test by betting would only mislead beside them."""
    rows = []
    for item in change.confirmations:
        for counts in item.counts:
            result = "suspect" if counts in item.in_doubt else _OUTCOMES[item.outcome]
            fresh = count(len(item.new_scores), "fresh run")
            title = assertion_title(counts.assertion)
            rows.append([item.case, title, passes(counts.old), passes(counts.new), fresh, result])
    return Table(["Case", "Assertion", f"{old} passed", "New passed", "Tested on", "Result"], rows)


def _arm(arm: CaseArm | None) -> str:
    if arm is None:
        return NOT_MEASURED
    return _with_errors(percent(arm.pass_rate), arm.errors)


def _cases(benchmark: Benchmark) -> Table:
    new, base = sentences.arm_names(benchmark)
    excluded = any(case.excluded for case in benchmark.cases)
    return table(
        ["Case", new, base, base and "Difference", "Outside the lift" if excluded else None],
        (
            [
                Linked.of([Piece(case.name, case_anchor(case.key))]),
                _arm(case.with_skill),
                _arm(case.baseline),
                signed(case.lift),
                _EXCLUDED.get(case.excluded or "", ""),
            ]
            for case in worst_first(benchmark.cases)
        ),
    )


def miss(row: QueryRow) -> str:
    """Say in a few words how a query went wrong."""
    if row.correct is None:
        return "not measured"
    if row.triggered is None:
        return "a tie"
    if row.triggered:
        return "loaded wrongly"
    return f"went to {row.went_to}" if row.went_to else "did not load"


def _misses(benchmark: Benchmark) -> Table:
    rows = [row for row in benchmark.triggers.wrong_first if not row.correct]
    return Table(
        ["Query", "Should trigger", "Triggered", "Result"],
        [[row.query, "yes" if row.should_trigger else "no", f"{row.fired} of {row.runs}", miss(row)] for row in rows],
    )


def _triggers(benchmark: Benchmark) -> Iterator[Block]:
    found = benchmark.triggers
    measures = {"Trigger accuracy": found.should_trigger, "No-trigger accuracy": found.should_not_trigger}
    yield Table(
        ["", "Queries right", "95% interval"],
        [[name, sentences.accuracy(item), sentences.bounds(item)] for name, item in measures.items() if item],
    )
    yield _misses(benchmark)


def routing(found: Routing) -> Iterator[Block]:
    """Show which skill each skill's queries went to: the totals, the collisions, a matrix and each skill's accuracy."""
    # Where another skill's near miss went is no fault, and would read as one, so those count only as false loads.
    owned = [route for route in found.routes if route.wanted]
    if owned:
        yield _routing_totals(found, owned)
    yield Bullets("Collisions, worst first:", [_collision(item) for item in found.collisions])
    row_names, column_names = _matrix_names([item.skill for item in found.skills])
    if owned:
        yield "Each skill's queries, by the skill that the agent asked for first:"
    rows = []
    for route in owned:
        went_to = [str(route.went_to.get(skill, "·")) for skill in row_names]
        rows.append([row_names[route.skill], *went_to, str(route.nobody or "·")])
    yield Table(["Meant for", *(f"to {name}" for name in column_names), "to nobody"], rows)
    yield _routing_accuracy(found, row_names)


def _routing_totals(found: Routing, owned: Sequence[Route]) -> str:
    right = sum(item.recall.correct for item in found.skills)
    taken = sum(len(item.queries) for item in found.collisions)
    unclaimed = sum(route.nobody for route in owned)
    return (
        f"Of {count(right + taken + unclaimed, 'query', 'queries')} meant for a skill, {right:,} went to it, "
        f"{taken:,} to another skill and {unclaimed:,} to nobody."
    )


def _collision(item: Collision) -> str:
    meant = count(item.of, "query", "queries")
    examples = wording.some([wording.quote(query, 80) for query in item.queries], 2)
    return f"{item.taken_by} took {len(item.queries)} of {meant} meant for {item.owner}: {examples}"


def _matrix_names(skills: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Return what to call each skill's row, and the columns. Both are numbered if the names would be too wide."""
    names = {skill: skill for skill in skills}
    if len(" to ".join(names)) <= _MATRIX_CHARS:
        return names, list(names)
    numbers = {skill: str(number) for number, skill in enumerate(names, 1)}
    return {skill: f"{number}. {skill}" for skill, number in numbers.items()}, list(numbers.values())


def _routing_accuracy(found: Routing, row_names: Mapping[str, str]) -> Table:
    false_loads = {route.skill: route.went_to.get(route.skill) for route in found.routes if not route.wanted}
    rows = [
        [
            row_names[item.skill],
            sentences.accuracy(item.precision),
            sentences.accuracy(item.recall),
            str(false_loads.get(item.skill) or "·"),
        ]
        for item in found.skills
    ]
    return Table(["Skill", "Precision", "Recall", "Other false loads"], rows)
