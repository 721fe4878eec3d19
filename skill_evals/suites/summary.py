"""What `check` says about the inputs."""

from collections.abc import Iterable, Sequence

from skill_evals.suites.model import Problem, Suite
from skill_evals.suites.parsing.problems import NO_TESTS
from skill_evals.suites.paths import shown
from skill_evals.wording import count
from skill_evals_runner.data import Data, first_few

_SHOWN_APART = 3
Likeness = tuple[str, str]
"""What problems of one kind have in common."""


class CheckResult(Data):
    """One entry of `check --json`. The counts are of entries as written."""

    skill: str
    path: str
    """The skill's folder, absolute."""
    cases: int
    assertions: int
    queries: int
    problems: tuple[Problem, ...]

    @classmethod
    def of(cls, suite: Suite) -> "CheckResult":
        return cls(skill=suite.skill.name, path=str(suite.skill.path), problems=suite.problems, **dict(suite.written))


def count_errors(suites: Iterable[Suite]) -> int:
    return sum(len(suite.errors) for suite in suites)


def _likeness(problem: Problem) -> Likeness:
    return problem.severity, problem.kind or problem.message


def condensed(problems: Iterable[Problem]) -> list[Problem]:
    """The problems, where many of one kind are given as the first, with the number and the places of the rest."""
    alike: dict[Likeness, list[Problem]] = {}
    for problem in problems:
        alike.setdefault(_likeness(problem), []).append(problem)
    lines = []
    for first, *rest in alike.values():
        if len(rest) < _SHOWN_APART:
            lines += [first, *rest]
        else:
            places = dict.fromkeys(problem.place or problem.file for problem in rest)
            more = f"{first.message} ({len(rest):,} more like this: {first_few(places, 3)}; `check --json` lists them)"
            lines.append(first.model_copy(update={"message": more}))
    return lines


def without_tests(suites: Iterable[Suite]) -> list[Suite]:
    """The suites that are warned of as empty, if there are enough of them to be given as one line."""
    bare = [suite for suite in suites if any(problem.kind == NO_TESTS for problem in suite.problems)]
    return bare if len(bare) > _SHOWN_APART else []


def no_tests_line(bare: Sequence[Suite]) -> str:
    """One line for all the skills that have no tests, with each different piece of advice that they were given."""
    advice: dict[str, None] = {}
    for suite in bare:
        advice |= {problem.message.partition("; ")[2]: None for problem in suite.problems if problem.kind == NO_TESTS}
    names = first_few([suite.skill.name for suite in bare], 3)
    return f"{count(len(bare), 'skill')} have no cases and no trigger queries ({names}); {'; '.join(advice)}."


def _without_that_warning(suite: Suite) -> Suite:
    problems = tuple(problem for problem in suite.problems if problem.kind != NO_TESTS)
    return suite.model_copy(update={"problems": problems})


def render(suites: Sequence[Suite]) -> str:
    """The text that `check` prints: a block for each skill, and then the totals."""
    errors = count_errors(suites)
    warnings = sum(len(suite.problems) for suite in suites) - errors
    found = []
    if errors:
        found.append(count(errors, "error"))
    if warnings:
        found.append(count(warnings, "warning"))
    total = f"{count(len(suites), 'skill')} checked: {' and '.join(found) or 'no problems'}."
    if errors:
        total += " Errors must be fixed before a run."
    elif warnings:
        total += " Warnings do not stop a run."
    return "\n\n".join([*_blocks(suites), total])


def _blocks(suites: Sequence[Suite]) -> list[str]:
    """A block for each skill that has tests or a problem of its own. Many skills without either are one line.

    A warning that many skills share is given once, after the blocks.
    """
    bare = without_tests(suites)
    if bare:
        suites = list(map(_without_that_warning, suites))
    silent = [suite for suite in suites if not (suite.evals_file or suite.query_files or suite.problems)]
    counted = {suite.skill.path for suite in bare}
    in_plugins = [suite for suite in silent if suite.skill.path not in counted]
    lines = [no_tests_line(bare)] if bare else []
    if len(in_plugins) > _SHOWN_APART:
        counted.update(suite.skill.path for suite in in_plugins)
        lines.append(f"{count(len(in_plugins), 'skill')} have no suite of their own, but their plugin has one.")
    left_out = counted.intersection(suite.skill.path for suite in silent)
    shared = _shared_warnings(suites)
    blocks = []
    for suite in suites:
        own = [problem for problem in suite.problems if _likeness(problem) not in shared]
        has_only_shared = suite.problems and not (own or suite.evals_file or suite.query_files)
        if suite.skill.path not in left_out and not has_only_shared:
            blocks.append(_render_suite(suite, own))
    return [*blocks, *map(_render_shared, shared.values()), *lines]


def _shared_warnings(suites: Sequence[Suite]) -> dict[Likeness, list[tuple[Suite, Problem]]]:
    """Each kind of warning that more than a few skills have, with all its occurrences."""
    alike: dict[Likeness, list[tuple[Suite, Problem]]] = {}
    for suite in suites:
        for problem in suite.problems:
            if problem.severity == "warning":
                alike.setdefault(_likeness(problem), []).append((suite, problem))
    return {likeness: found for likeness, found in alike.items() if len(_skill_names(found)) > _SHOWN_APART}


def _skill_names(found: Iterable[tuple[Suite, Problem]]) -> list[str]:
    """One name for each skill. Skills in different folders may have the same one."""
    return list({suite.skill.path: suite.skill.name for suite, _ in found}.values())


def _render_shared(found: Sequence[tuple[Suite, Problem]]) -> str:
    names = _skill_names(found)
    _, first = found[0]
    heading = f"{count(len(found), 'warning')} like this, in {count(len(names), 'skill')} ({first_few(names, 3)})"
    return f"{heading}; `check --json` lists them:\n{_problem_line(first, first.file)}"


def _problem_line(problem: Problem, file: str) -> str:
    return f"  {problem.severity:<8} {file}: {' '.join(problem.message.split())}"


def _render_suite(suite: Suite, problems: Iterable[Problem]) -> str:
    folder = shown(suite.skill.path)
    lines = [suite.skill.name if folder == suite.skill.name else f"{suite.skill.name} ({folder})"]

    def short(file: str) -> str:
        return file.removeprefix(f"{folder}/")

    if suite.evals_file:
        counts = f"{count(suite.written.cases, 'case')}, {count(suite.written.assertions, 'assertion')}"
        lines.append(f"  {counts} in {short(shown(suite.evals_file))}")
    if suite.query_files:
        wanted = sum(query.should_trigger for query in suite.queries)
        labels = f" ({wanted} should trigger, {len(suite.queries) - wanted} should not)" if suite.queries else ""
        files = ", ".join(short(shown(file)) for file in suite.query_files)
        lines.append(f"  {count(suite.written.queries, 'query', 'queries')}{labels} in {files}")
    for problem in condensed(problems):
        lines.append(_problem_line(problem, short(problem.file)))
    return "\n".join(lines)
