"""What a report leads with: the assertions that failed, worst first, and the findings on cases, grouped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from skill_evals import wording
from skill_evals.analysis import Benchmark
from skill_evals.analysis.cases import AssertionRow, CaseRow, Count
from skill_evals.analysis.findings import CaseRemark, Finding
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.titles import assertion_title, quoted_title
from skill_evals.report import sentences
from skill_evals.report.blocks import Block, Bullets, Linked, Piece, Table, case_anchor, table
from skill_evals.wording import NOT_MEASURED, count

_Pattern = Literal["broken", "worse", "always fails", "flaky", "fails in both arms"]
_WORST_FIRST: tuple[_Pattern, ...] = get_args(_Pattern)
_CASES_NAMED = 4
LISTED = ("worse", "faults")
"""The findings that this section lists."""
TABULATED = ("fails_in_both", "flaky")
"""Those that its table takes the place of."""


@dataclass(frozen=True)
class _Failure:
    """One assertion, with the cases in which it fails in the same way."""

    text: str
    pattern: _Pattern
    found: Sequence[tuple[CaseRow, AssertionRow]]

    def total(self, arm: Literal["with_skill", "baseline", "fresh"]) -> Count:
        counts: list[Count] = [getattr(item, arm) for _, item in self.found]
        return Count(passed=sum(each.passed for each in counts), graded=sum(each.graded for each in counts))

    @property
    def urgency(self) -> tuple[int, int]:
        runs = self.total("with_skill")
        return _WORST_FIRST.index(self.pattern), runs.passed - runs.graded

    @property
    def cases(self) -> Linked:
        """Their names. Each leads to a run that failed."""
        return _names([Piece(case.name, case_anchor(case.key, item.failed_run)) for case, item in self.found])


def blocks(benchmark: Benchmark) -> Iterator[Block | None]:
    """Lay out the section. It is empty if nothing failed."""
    failures = _failures(benchmark)
    yield _table(benchmark, failures)
    if any(failure.pattern == "fails in both arms" for failure in failures):
        yield "Where an assertion fails in both arms, the skill may not cover it or the assertion may be wrong."
    yield from (finding_block(finding) for finding in benchmark.findings if finding.kind in LISTED)
    queries = benchmark.triggers.queries
    wrong = sum(row.correct is False for row in queries)
    if wrong and benchmark.cases:
        link = Piece(f"{wrong:,} of {count(len(queries), 'query', 'queries')}", "#triggers")
        yield Linked.of([link, Piece(" went wrong.")])


def in_brief(benchmark: Benchmark) -> Bullets:
    """List the failed assertions, a line for each."""
    lines = []
    for failure in _failures(benchmark):
        runs = failure.total("with_skill")
        fresh = failure.total("fresh")
        graded = runs.graded + fresh.graded
        failed = f"failed {graded - runs.passed - fresh.passed:,} of {count(graded, 'run')}"
        lines.append(f"{quoted_title(failure.text, 100)} {failed}, in {failure.cases}")
    return Bullets("Needs work:", lines)


def finding_block(finding: Finding) -> Block:
    """Show a finding. What it says of several cases alike is said once."""
    if finding.remarks:
        return by_case(finding.message, finding.remarks)
    return Bullets(finding.message, finding.items) if finding.items else finding.message


def by_case(lead: str, remarks: Sequence[CaseRemark]) -> Bullets:
    """List remarks, each after the cases that it was made of."""
    items = []
    for text, alike in grouped(remarks, lambda remark: remark.text).items():
        names = _names([Piece(remark.label, case_anchor(remark.key)) for remark in alike])
        items.append(Linked.of([*names.pieces, Piece(f": {text}" if text else "")]))
    return Bullets(lead, items)


def passes(found: Count) -> str:
    return f"{found.passed} of {found.graded}" if found.graded else NOT_MEASURED


def _names(cases: Sequence[Piece]) -> Linked:
    pieces = []
    for case in cases[:_CASES_NAMED]:
        pieces += [Piece(wording.clip(case.text, 60), case.anchor), Piece(", ")]
    hidden = len(cases) - _CASES_NAMED
    pieces[-1] = Piece(f" and {hidden:,} more" if hidden > 0 else "")
    return Linked.of(pieces)


def _against_the_older(benchmark: Benchmark) -> dict[tuple[str, str], _Pattern]:
    """By case and assertion, what the comparison with the old version or the pin found.

    An assertion's own counts lack the fresh runs of the old version, and under the lazy gate all of its runs.
    """
    change = benchmark.regression
    if change is None:
        return {}
    found: dict[tuple[str, str], _Pattern] = {}
    if change.lazy and change.against == "old_version":
        found |= {(each.case, each.assertion): "fails in both arms" for each in change.lazy.shared_failures}
        doubted = [each for item in change.doubted for each in item.in_doubt]
        found |= {(each.case, each.assertion): "worse" for each in (*change.broken, *doubted)}
    found |= {(item.case, name): "broken" for item in change.confirmed for name in item.assertions}
    return found


def _pattern(item: AssertionRow, compared: _Pattern | None) -> _Pattern | None:
    """How an assertion fails with the skill, if it does. `compared` is what `_against_the_older` has for it."""
    passed = item.with_skill.passed + item.fresh.passed
    graded = item.with_skill.graded + item.fresh.graded
    baseline = item.baseline
    if passed == graded:
        return None
    if compared in ("broken", "worse"):
        return compared
    if item.with_skill.passed * baseline.graded < baseline.passed * item.with_skill.graded:
        return "worse"
    if passed:
        return "flaky"
    return "fails in both arms" if baseline.graded and not item.about_skill else compared or "always fails"


def _failures(benchmark: Benchmark) -> list[_Failure]:
    rows = [(case, item) for case in benchmark.cases for item in case.assertions]
    compared = _against_the_older(benchmark)
    alike = grouped(rows, lambda row: (row[1].text, _pattern(row[1], compared.get((row[0].name, row[1].text)))))
    failures = [_Failure(text, pattern, found) for (text, pattern), found in alike.items() if pattern]
    return sorted(failures, key=lambda failure: failure.urgency)


def _table(benchmark: Benchmark, failures: Sequence[_Failure]) -> Table:
    new, base = sentences.arm_names(benchmark)
    rows = []
    for failure in failures:
        _, first = failure.found[0]
        title = assertion_title(failure.text) + (" (outside the lift)" if first.about_skill else "")
        counts = [passes(failure.total(arm)) for arm in ("with_skill", "baseline", "fresh")]
        rows.append([title, failure.cases, failure.pattern, *counts, first.evidence or ""])
    fresh = "Fresh runs" if any(failure.total("fresh").graded for failure in failures) else None
    arms = [name and f"Passed ({name.lower()})" for name in (new, base, fresh)]
    return table(["Assertion", "In", "How", *arms, "Evidence from a failed run"], rows)
