"""An audit in words: the terminal's summary, audit.md and audit.html."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skill_evals.analysis.controls import COMMAND_SUCCEEDS
from skill_evals.analysis.titles import quoted_title
from skill_evals.report import markdown, terminal
from skill_evals.report.blocks import Block, Bullets, Page, Table, filled, section, table
from skill_evals.report.html.templating import render_template
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.studies.audit.analysis import (
    AssertionFinding,
    Audit,
    AuditedCase,
    AuditedRule,
    RuleState,
    SolutionFailure,
)
from skill_evals.studies.audit.listing import MARKS, as_text, listing
from skill_evals.suites import bundle
from skill_evals.suites.hollow_cases import ON_ECHO, ON_NOTHING
from skill_evals.suites.paths import shown
from skill_evals.wording import count, quote, some
from skill_evals_runner.job import Bundle

_ITEMS_IN_A_TERMINAL = 5
_RULES_IN_A_LIST = 10


class _Advice(NamedTuple):
    """What a state means for a rule, in the singular and the plural, and what to do about it."""

    one: str
    many: str
    remedy: str


_OF_RULES: dict[RuleState, _Advice] = {
    "untested": _Advice("is untested", "are untested", "Add a case, or have skill-lift init --draft write some"),
    "unguarded": _Advice("is not guarded", "are not guarded", "Add a case that needs the rule, or cut the rule"),
    "failing": _Advice(
        "is tested by an assertion that fails even with the rule in place",
        "are tested by assertions that fail even with the rules in place",
        "Fix the rule or the assertion",
    ),
    "unprompted": _Advice(
        "is tested, but the agent does it unprompted",
        "are tested, but the agent does them unprompted",
        "Such a rule may be dead weight: cut it, or make its case harder",
    ),
    "backed_up": _Advice(
        "broke a case only when other rules were removed too",
        "broke a case only when other rules were removed too",
        "The skill may say the same thing twice: keep one",
    ),
    "unsettled": _Advice("is not settled", "are not settled", "Fix what is listed above, and audit again with --reuse"),
}
"""The worst come first."""


def audited_skill(iteration: Iteration, name: str) -> Bundle:
    """The skill as it was audited, with its plugin and linked files."""
    return bundle(iteration.snapshot_path, name=name).model_copy(update={"surroundings": iteration.surroundings()})


def write(iteration: Iteration, audit: Audit, result_path: Path) -> None:
    """Store audit.json, audit.md and audit.html."""
    files.write(result_path, audit)
    files_shown = listing(audit, audited_skill(iteration, audit.skill))
    text = markdown.render_page(page(audit))
    for file in files_shown:
        text += f"\n## {markdown.escape(file.path)}\n\n{markdown.fenced(as_text(file), 'text')}\n"
    files.write(iteration.report_path("audit.md"), text)
    html = render_template("audit.html", live=False, **page_values(audit, iteration))
    files.write(iteration.report_path("audit.html"), html)


def page_values(audit: Audit, iteration: Iteration) -> dict[str, object]:
    """What the template needs, for the stored page and for `view`."""
    files_shown = listing(audit, audited_skill(iteration, audit.skill))
    return {"audit": audit, "page": page(audit), "listing": files_shown, "marks": MARKS}


def summary(audit: Audit, iteration: Iteration) -> str:
    """The headline, and then the worst problems, each with its remedy."""
    lines = [f"{audit.skill}: {_headline(audit)}"]
    for block in filled([*_opening(audit), *_problems(audit)]):
        lines += terminal.render_block(block, _ITEMS_IN_A_TERMINAL).splitlines()
    places = f"Page: {shown(iteration.report_path('audit.html'))}\nReport: {shown(iteration.report_path('audit.md'))}"
    return "\n  ".join(lines) + f"\n{places}"


def page(audit: Audit) -> Page:
    return Page(
        title=f"{audit.skill}: {Path(audit.path).name}",
        headline=_headline(audit),
        opening=filled(_opening(audit)),
        sections=[*section("Problems", _problems(audit, _RULES_IN_A_LIST)), *section("Cases", [_cases(audit)])],
    )


def _headline(audit: Audit) -> str:
    total = len(audit.rules)
    if not total:
        return "It has no rules to test."
    if not audit.mutated and audit.map_problem:
        return f"It has {count(total, 'rule')}, and no model has said which of them the suite tests."
    state: RuleState = "guarded" if audit.mutated else "tested"
    found = len(audit.rules_in(state))
    headline = f"{found:,} of {count(total, 'rule')} {'is' if total == 1 else 'are'} {state}"
    if audit.cases_left_out:
        return f"{headline} by the {count(len(audit.cases), 'case')} that you chose."
    if unsettled := len(audit.rules_in("unsettled")):
        return f"{headline}, and {count(unsettled, 'is', 'are')} not settled."
    return f"{headline}."


def _opening(audit: Audit) -> Iterator[str]:
    """What the headline rests on, and whether the cases are sound."""
    if audit.mutated:
        yield f"A rule is guarded if removing it made a case fail. That took {count(audit.runs, 'run')}."
    if audit.map_problem:
        lead = "No model has said which of the others are tested. " if audit.mutated else ""
        yield f"{lead}{audit.map_problem}"
    elif audit.map_model and audit.mutated:
        yield f"Whether the others are tested is the opinion of a model, {audit.map_model}."
    elif audit.map_model:
        yield f"That is the opinion of a model, {audit.map_model}. --mutate shows which are really guarded."
    unknown = [rule for rule in audit.rules if rule.tested_by is None]
    if audit.cases_left_out:
        left_out = count(audit.cases_left_out, "case was", "cases were")
        yield f"{left_out} left out, so nothing is known of the other rules."
    elif unknown and not audit.map_problem:
        yield f"Its answer could not be verified for {count(len(unknown), 'rule')}."
    faulty = sum(bool(case.problems) for case in audit.cases)
    unsolved = sum(not case.has_solution for case in audit.cases)
    cases = count(len(audit.cases), "case")
    if faulty:
        yield f"{faulty:,} of {cases} {'has a problem' if faulty == 1 else 'have problems'}."
    elif not any(case.gaps for case in audit.cases):
        yield f"No problem was found in its {cases}."
    if unchecked := [case for case in audit.cases if _solution(case) == "not checked"]:
        names = some([case.name for case in unchecked])
        yield f"No assertion of these cases can grade a solution, so their solutions were not checked: {names}."
    if unsolved:
        yield f"{count(unsolved, 'case has', 'cases have')} no solution. Add one to show that a case can be passed."


def _problems(audit: Audit, most_rules: int | None = None) -> Iterator[Block]:
    """A list for each kind of problem, the worst first. Its lead says what to do."""
    cases = audit.cases
    yield Bullets("These could not be tried. Fix the cause, and audit again:", list(_gaps(audit)))
    hollow = [case.name for case in cases if "passes_on_nothing" in case.problems]
    yield Bullets(f"An empty answer passes these cases. {ON_NOTHING}:", hollow)
    leaky = [case.name for case in cases if "passes_on_echo" in case.problems]
    yield Bullets(f"Repeating the prompt and claiming success passes these cases. {ON_ECHO}:", leaky)
    failures = []
    for case in cases:
        failures += [f"{case.name}: {_failure(each)}" for each in case.solution_failures]
    yield Bullets("The case's own solution fails these. Fix the assertion or the solution:", failures)
    never = _assertions([case for case in cases if "never_passed" in case.problems], "never_passed")
    yield Bullets("These have failed in every stored run. Give the case a solution, to see if it can pass:", never)
    unsteady = _assertions(list(cases), "unsteady")
    yield Bullets("These are too flaky to trace to a rule. Make the prompt or the assertion more exact:", unsteady)
    for state, advice in _OF_RULES.items():
        rules = audit.rules_in(state)
        remedy = "Go on with --resume" if state == "unsettled" and audit.stopped else advice.remedy
        lead = f"{count(len(rules), 'rule')} {advice.one if len(rules) == 1 else advice.many}. {remedy}:"
        named = list(map(_rule, rules[:most_rules]))
        if len(rules) > len(named):
            named.append(f"and {len(rules) - len(named):,} more, which are marked in the text below")
        yield Bullets(lead, named)
    in_both = _assertions(list(cases), "passes_in_both")
    yield Bullets("These passed every stored run, with or without the skill. Make them harder, or drop them:", in_both)


def _failure(failure: SolutionFailure) -> str:
    """A program's last line says most about why it failed, so a long message loses its middle."""
    first, *rest = failure.evidence.splitlines() or [""]
    evidence = f"{first} … {' '.join(rest[-2:])}" if len(rest) > 2 else failure.evidence
    return evidence if failure.assertion == COMMAND_SUCCEEDS else f"{quoted_title(failure.assertion)}: {evidence}"


def _gaps(audit: Audit) -> Iterator[str]:
    """After a stop, which says how to go on, most of what is missing was simply not reached."""
    for case in () if audit.stopped else audit.cases:
        for gap in case.gaps:
            yield f"{case.name}: {gap}"


def _assertions(cases: list[AuditedCase], finding: AssertionFinding) -> list[str]:
    found = []
    for case in cases:
        found += [f"{case.name}: {quoted_title(each.text)}" for each in case.assertions if finding in each.findings]
    return found


def _rule(rule: AuditedRule) -> str:
    return f"{rule.file}:{rule.line} {quote(rule.text, 100)}"


def _cases(audit: Audit) -> Table:
    rows = []
    for case in sorted(audit.cases, key=lambda case: not case.problems):
        tested = [rule for rule in audit.rules if case.id in (rule.tested_by or ())]
        problems = ", ".join(problem.replace("_", " ") for problem in case.problems)
        if not problems:
            problems = "not known" if case.gaps else "none"
        rows.append([case.name, problems, _solution(case), f"{len(tested):,}"])
    return table(["Case", "Problems", "Solution", None if audit.map_problem else "Rules that it tests"], rows)


def _solution(case: AuditedCase) -> str:
    if not case.has_solution:
        return "none"
    if case.solution_failures:
        return "fails"
    if case.solution_passes:
        return "passes"
    return "not known" if case.gaps else "not checked"
