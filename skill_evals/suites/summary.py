"""What `check` says about the inputs."""

from collections.abc import Iterable, Sequence

from skill_evals.suites.model import Problem, Suite
from skill_evals.suites.paths import shown
from skill_evals.wording import count
from skill_evals_runner.data import Data, first_few

_SHOWN_APART = 3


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


def condensed(problems: Iterable[Problem]) -> list[Problem]:
    """The problems, where many of one kind are given as the first, with the number and the places of the rest."""
    alike: dict[tuple[str, str], list[Problem]] = {}
    for problem in problems:
        alike.setdefault((problem.severity, problem.kind or problem.message), []).append(problem)
    lines = []
    for first, *rest in alike.values():
        if len(rest) < _SHOWN_APART:
            lines += [first, *rest]
        else:
            places = dict.fromkeys(problem.place or problem.file for problem in rest)
            more = f"{first.message} ({len(rest):,} more like this: {first_few(places, 3)}; `check --json` lists them)"
            lines.append(first.model_copy(update={"message": more}))
    return lines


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
    return "\n\n".join([*map(_render_suite, suites), total])


def _render_suite(suite: Suite) -> str:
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
    for problem in condensed(suite.problems):
        lines.append(f"  {problem.severity:<8} {short(problem.file)}: {' '.join(problem.message.split())}")
    return "\n".join(lines)
