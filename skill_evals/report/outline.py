"""The report on one iteration: the verdict, a plain first screen, and then the details."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from skill_evals import wording
from skill_evals.analysis import Benchmark
from skill_evals.analysis.cases import CaseArm, CaseRow, Count
from skill_evals.analysis.findings import Finding
from skill_evals.analysis.gate.regression import Flip
from skill_evals.analysis.triggers import QueryRow, Routing
from skill_evals.report import details, sentences
from skill_evals.report.blocks import Block, Bullets, Diff, Page, Table, filled, section, table
from skill_evals.wording import NOT_MEASURED, count, percent, signed

_EXCLUDED = {"negative": "negative case", "about_skill": "only checks loading", "review": "for review"}
_OUTCOMES = {"confirmed": "broken", "not_confirmed": "not confirmed", "not_measured": "not measured"}
_MATRIX_CHARS = 70
"""Skills whose names would be wider than this, side by side, get numbered columns."""


def page(benchmark: Benchmark) -> Page:
    about = benchmark.metadata
    return Page(
        title=f"{about.skill_name}: {about.iteration}" if about.iteration else about.skill_name,
        caveats=caveats(benchmark.findings),
        headline=benchmark.status.line,
        opening=filled([*sentences.summary(benchmark), gate(benchmark), _arms(benchmark)]),
        sections=[
            *section("Errors", errors(benchmark)),
            *section("What changed", _changes(benchmark)),
            *section("Cases", [_cases(benchmark)]),
            *section("Triggers", _triggers(benchmark)),
            *section("Routing", routing(benchmark.routing) if benchmark.routing else ()),
            *section("Findings", [Bullets(f.message, f.items) if f.items else f.message for f in benchmark.findings]),
            *section("Judge", details.judge(benchmark)),
            *section("Failed assertions", [_failures(benchmark)], folded=True),
            *section("Diff of the skill", [Diff(benchmark.diff) if benchmark.diff else None], folded=True),
            *section("By tag, split and group", details.slices(benchmark), folded=True),
            *section("What this suite can see", details.sensitivity(benchmark), folded=True),
            *section("Spend", [details.spend(benchmark)], folded=True),
            *section("What made this result", [details.provenance(benchmark)], folded=True),
        ],
    )


def caveats(findings: Iterable[Finding]) -> list[Block]:
    return filled([Bullets(sentences.HINDERED, [finding.line for finding in findings if finding.before_verdict])])


def gate(benchmark: Benchmark) -> Block | None:
    """Shown when it was asked for, or has found a regression or a missed threshold."""
    found = benchmark.gate
    if found.reasons and (found.strict or "absolute" not in found.basis):
        return Bullets(sentences.gate(benchmark), found.reasons)
    return sentences.gate(benchmark) if found.strict else None


def _arms(benchmark: Benchmark) -> Table | None:
    summary, (new_name, base_name) = benchmark.run_summary, sentences.arm_names(benchmark)
    new, base, delta = summary.with_skill, summary.baseline or summary.with_skill, summary.delta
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
    finished = (f"{arm.runs:,}" + (f" ({arm.errors} errored)" if arm.errors else "") for arm in (new, base))
    return table(["", new_name, base_name, base_name and "Difference"], [*rows, ["Runs finished", *finished, ""]])


def errors(benchmark: Benchmark) -> Iterator[Block]:
    alike = defaultdict(list)
    for error in benchmark.errors:
        if error.run:
            alike[error.arm or "", error.kind, error.message].append(error.run)
    if alike:
        yield "These are left out of every rate."
    yield Table(
        ["Arm", "Kind", "Message", "Runs", "First"],
        [
            [arm, kind, message, f"{len(runs):,}", runs[0]]
            for (arm, kind, message), runs in sorted(alike.items(), key=lambda item: -len(item[1]))
        ],
    )


def _of(found: Count) -> str:
    return f"{found.passed} of {found.graded}" if found.graded else NOT_MEASURED


def flips(broken: Sequence[Flip], fixed: Sequence[Flip], old: str, new: str) -> Table:
    return Table(
        ["Now", "Case", "Assertion", f"{old} passed", f"{new} passed"],
        [
            ["broken" if item.broken else "fixed", item.case, item.assertion, _of(item.old), _of(item.new)]
            for item in (*broken, *fixed)
        ],
    )


def _changes(benchmark: Benchmark) -> Iterator[Block]:
    change = benchmark.regression
    if change is None or not change.cases:
        return
    old = "Pin" if change.against == "pin" else "Old"
    if change.broken or change.fixed:
        yield "Assertions whose usual result changed. One of these alone may be noise."
        yield flips(change.broken, change.fixed, old, "New")
    else:
        yield f"No assertion's usual result differs from the {'pin' if old == 'Pin' else 'old version'}'s."
    if change.confirmations:
        how = "on those alone" if change.fresh else "against the pinned scores, as that version could not be run"
        yield f"Cases that looked broken got fresh runs, which are in no other rate, and were tested {how}."
    yield Table(
        ["Case", "Fresh runs", old, "New", "Evidence", "Result"],
        [
            [
                item.case,
                f"{len(item.new_scores)} of {item.planned}",
                percent(item.old_rate),
                percent(item.new_rate),
                wording.p_value(item.p_value),
                _OUTCOMES[item.outcome],
            ]
            for item in change.confirmations
        ],
    )
    yield Bullets("Looked broken, and got no fresh runs:", change.unchecked)


def _arm(arm: CaseArm | None) -> str:
    if arm is None:
        return NOT_MEASURED
    return percent(arm.pass_rate) + (f" ({arm.errors} errored)" if arm.errors else "")


def _cases(benchmark: Benchmark) -> Table:
    new, base = sentences.arm_names(benchmark)
    excluded = any(case.excluded for case in benchmark.cases)

    def urgency(case: CaseRow) -> tuple[bool, float, float]:
        return bool(case.excluded), min(0, case.lift or 0), case.with_skill.pass_rate or 0

    return table(
        ["Case", new, base, base and "Difference", "Outside the lift" if excluded else None],
        (
            [
                case.name,
                _arm(case.with_skill),
                _arm(case.baseline),
                signed(case.lift),
                _EXCLUDED.get(case.excluded or "", ""),
            ]
            for case in sorted(benchmark.cases, key=urgency)
        ),
    )


def _failures(benchmark: Benchmark) -> Table:
    new, base = sentences.arm_names(benchmark)
    return table(
        ["Case", "Assertion", new, base, "Evidence from a failed run"],
        (
            [
                case.name,
                item.text + (" (outside the lift)" if item.about_skill else ""),
                _of(item.with_skill),
                _of(item.baseline),
                item.evidence,
            ]
            for case in benchmark.cases
            for item in case.assertions
            if item.evidence is not None
        ),
    )


def miss(row: QueryRow) -> str:
    if row.correct is None:
        return "not measured"
    if row.triggered is None:
        return "a tie"
    return "loaded wrongly" if row.triggered else f"went to {row.went_to}" if row.went_to else "did not load"


def _misses(benchmark: Benchmark) -> Table:
    rows = sorted((row for row in benchmark.triggers.queries if not row.correct), key=lambda row: row.correct is None)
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
    # Where another skill's near miss went is no fault, and would read as one, so those rows give only false loads.
    owned = [route for route in found.routes if route.wanted]
    false_loads = {route.skill: route.went_to.get(route.skill) for route in found.routes if not route.wanted}
    if owned:
        right = sum(item.recall.correct for item in found.skills)
        taken, unclaimed = sum(len(item.queries) for item in found.collisions), sum(route.nobody for route in owned)
        yield (
            f"Of {count(right + taken + unclaimed, 'query', 'queries')} meant for a skill, {right:,} went to it, "
            f"{taken:,} to another skill and {unclaimed:,} to nobody."
        )
    yield Bullets(
        "Collisions, worst first:",
        [
            f"{item.taken_by} took {len(item.queries)} of {count(item.of, 'query', 'queries')} meant for {item.owner}: "
            + wording.some([wording.quote(query, 80) for query in item.queries], 2)
            for item in found.collisions
        ],
    )
    names = {item.skill: item.skill for item in found.skills}
    columns = names
    if len(" to ".join(names)) > _MATRIX_CHARS:
        columns = {name: str(number) for number, name in enumerate(names, 1)}
        names = {name: f"{columns[name]}. {name}" for name in names}
    if owned:
        yield "Each skill's queries, by the skill that the agent asked for first:"
    yield Table(
        ["Meant for", *(f"to {column}" for column in columns.values()), "to nobody"],
        [
            [names[route.skill], *(str(route.went_to.get(skill, "·")) for skill in names), str(route.nobody or "·")]
            for route in owned
        ],
    )
    yield Table(
        ["Skill", "Precision", "Recall", "Other false loads"],
        [
            [
                names[item.skill],
                sentences.accuracy(item.precision),
                sentences.accuracy(item.recall),
                str(false_loads.get(item.skill) or "·"),
            ]
            for item in found.skills
        ],
    )
