"""JUnit XML. A test fails only where the gate does, so that a CI page and `--strict` tell one story."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from skill_evals import wording
from skill_evals.analysis import Benchmark
from skill_evals.analysis.cases import CaseRow
from skill_evals.analysis.gaps import RunError
from skill_evals.analysis.gate.checks import GateCheck
from skill_evals.analysis.grouping import grouped
from skill_evals.report import sentences


def _add(parent: Element, tag: str, lines: Iterable[str] = (), **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: wording.clip(value, 400) for name, value in attributes.items()})
    element.text = "\n".join(wording.clip(line, 2000) for line in lines) or None
    return element


def _outcome(test: Element, advisory: bool, checks: Sequence[GateCheck], errors: Sequence[RunError] = ()) -> None:
    failures = [check.message for check in checks if check.outcome == "failed"]
    gaps = [f"{error.run}: {error.kind}: {error.message}" for error in errors]
    gaps += [check.message for check in checks if check.outcome == "not_measured"]
    if failures and not advisory:
        _add(test, "failure", failures + gaps, message=failures[0])
    elif gaps:
        _add(test, "error", gaps + failures, message=gaps[0])
    elif failures:
        _add(test, "skipped", failures, message=f"Advisory: {failures[0]}")
    elif skipped := [check.message for check in checks if check.outcome == "skipped"]:
        _add(test, "skipped", message=skipped[0])


def _case_output(case: CaseRow) -> list[str]:
    lines = []
    for item in case.assertions:
        if item.with_skill.graded:
            line = f"{item.with_skill.passed} of {item.with_skill.graded} passed: {item.text}"
            if item.fresh.graded and item.evidence:
                line += f"; so did {item.fresh.passed} of {wording.count(item.fresh.graded, 'fresh run')}"
            lines.append(f"{line} ({item.evidence})" if item.evidence else line)
    return lines


def _tests(suite: Element, benchmark: Benchmark, name: str) -> None:
    checks = grouped(benchmark.gate.checks, lambda check: (check.case, check.query))
    errors = grouped(benchmark.errors, lambda error: (error.case, error.query))
    advisory = benchmark.gate.advisory
    seconds = defaultdict[int | str, float](float)
    for run in benchmark.runs:
        seconds[run.eval_id] += run.result.time_seconds or 0
    for case in benchmark.cases:
        title = case.name if case.name == case.key else f"{case.key}: {case.name}"
        test = _add(suite, "testcase", classname=f"{name}.cases", name=title, time=f"{seconds[case.id]:.3f}")
        _outcome(test, advisory, checks[case.key, None], errors[case.key, None])
        if not len(test) and not any(item.with_skill.graded for item in case.assertions):
            _add(test, "skipped", message="Nothing was graded.")
        _add(test, "system-out", _case_output(case))
    for query in benchmark.triggers.queries:
        if query.number is not None:
            test = _add(suite, "testcase", classname=f"{name}.queries", name=f"{query.number}: {query.query}")
            _outcome(test, advisory, checks[None, query.number], errors[None, query.number])
            if not len(test) and query.correct is None:
                _add(test, "skipped", message="Not measured.")
            _add(test, "system-out", [f"Triggered in {query.fired} of {wording.count(query.runs, 'run')}."])
    for check in checks[None, None]:
        _outcome(_add(suite, "testcase", classname=f"{name}.gate", name=check.name), advisory, [check])
    whole = _add(suite, "testcase", classname=f"{name}.gate", name="fully measured")
    if gap := sentences.incomplete(benchmark):
        _add(whole, "error", [gap], message=gap)


def _count(element: Element) -> None:
    for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    element.set("time", f"{sum(float(test.get('time', 0)) for test in element.iter('testcase')):.3f}")


def render(benchmarks: Sequence[Benchmark]) -> str:
    """Write one test suite for each benchmark, with a test for each case, query and check of the gate."""
    root = Element("testsuites", name="skill-lift")
    skills = [benchmark.metadata.skill_name for benchmark in benchmarks]
    for benchmark in benchmarks:
        about = benchmark.metadata
        name = about.skill_name
        if skills.count(name) > 1:
            name += f" ({' '.join(part for part in (about.agent, about.executor_model) if part)})"
        suite = _add(root, "testsuite", name=name)
        properties = _add(suite, "properties")
        for key, value in benchmark.status:
            _add(properties, "property", name=key, value=value)
        _tests(suite, benchmark, name)
        caveats = [finding.line for finding in benchmark.findings if finding.before_verdict]
        step = [benchmark.next_step.message] if benchmark.next_step else []
        _add(suite, "system-out", [*caveats, benchmark.status.line, *sentences.summary(benchmark), *step])
        _count(suite)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
