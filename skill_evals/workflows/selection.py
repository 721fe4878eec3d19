"""From the paths that a user gave to plans. One unreadable skill does not stop the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.execution.agents import choices
from skill_evals.execution.plan import Kind, Plan, is_named, make_plan
from skill_evals.execution.subject import Subject
from skill_evals.git import Repository
from skill_evals.progress import Progress
from skill_evals.report.sentences import identical
from skill_evals.store.workspace import Workspace
from skill_evals.suites import read_suites
from skill_evals.suites.model import Case, Query, Suite
from skill_evals_runner.job import Bundle

WARNINGS_SHOWN = 5


@dataclass
class Selection:
    plans: list[Plan] = field(default_factory=list)
    unreadable: list[tuple[str, str]] = field(default_factory=list)
    """Each skill's name, and what is wrong."""


def select(kind: Kind, paths: Sequence[Path], config: Config, progress: Progress) -> Selection:
    found = read_suites(paths, config)
    _require_cases_exist(config.settings.case, found)
    ref = config.settings.changed_since
    suites = _changed(found, ref) if ref else found
    beside = [suite for suite in found if suite.skill.description] if config.settings.together else []
    selection = Selection()
    bundles: dict[Path, Bundle] = {}
    for suite in suites:
        settings = config.for_skill(suite.skill)
        Workspace.chosen(settings.workspace)
        subjects = [Subject(suite, settings, choice, beside, bundles) for choice in choices(settings)]
        try:
            plans = [plan for subject in subjects if (plan := make_plan(subject, kind, len(found) == 1 and not ref))]
        except InputError as error:
            selection.unreadable.append((suite.skill.name, str(error)))
            continue
        selection.plans += plans
        if plans and (same := identical(plans[0].manifest)):
            progress.note(f"warning: {suite.skill.name}: {same} --changed-since skips unchanged skills.")
        if plans or not (settings.case or settings.failed):
            _warn(suite, progress)
    if selection.unreadable and not selection.plans:
        raise InputError("\n".join(message for _, message in selection.unreadable))
    for _, message in selection.unreadable:
        progress.note(f"error: {message}")
    if not selection.plans:
        progress.note(_why_nothing(kind, paths, config))
    return selection


def _why_nothing(kind: Kind, paths: Sequence[Path], config: Config) -> str:
    """Having nothing to do is good news under a filter, and a mistake otherwise."""
    if config.settings.failed:
        return "No case failed last time."
    if config.settings.changed_since:
        return f"No skill with a suite has changed since {config.settings.changed_since}."
    wanted = "cases or trigger queries to run" if kind == "run" else "trigger queries"
    raise InputError(f"{', '.join(map(str, paths))}: no {wanted}. `skill-lift init SKILL` starts a suite.")


def _require_cases_exist(names: Sequence[str], suites: Sequence[Suite]) -> None:
    cases = [case for suite in suites for case in suite.cases]
    if not cases and any(problem.severity == "error" for suite in suites for problem in suite.problems):
        return  # The unreadable file is the better message.
    for name in names:
        if not any(is_named(case, name) for case in cases):
            ids = ", ".join(list(dict.fromkeys(str(case.id) for case in cases))[:30])
            raise InputError(f"--case {name}: no case has that id or name. The ids are: {ids or 'none'}")


def _changed(suites: Sequence[Suite], ref: str) -> list[Suite]:
    changes = cache(lambda repository: repository.changed_since(ref))

    def touched(suite: Suite) -> bool:
        if not (repository := Repository.around(suite.skill.path)):
            raise InputError(f"--changed-since: {suite.skill.path} is not in a git repository")
        items: list[Case | Query] = [*suite.cases, *suite.queries]
        sources = (fixture.source for item in items for fixture in item.fixtures)
        linked = (path.resolve() for path in suite.skill.path.rglob("*") if path.is_symlink())
        places = {suite.skill.path, suite.evals_file, *suite.query_files, *suite.private, *sources, *linked}
        return any(path in places or not places.isdisjoint(path.parents) for path in changes(repository))

    return [suite for suite in suites if touched(suite)]


def _warn(suite: Suite, progress: Progress) -> None:
    warnings = [problem for problem in suite.problems if problem.severity == "warning"]
    for problem in warnings[:WARNINGS_SHOWN]:
        progress.note(f"warning: {problem.file}: {problem.message}")
    if hidden := len(warnings[WARNINGS_SHOWN:]):
        progress.note(f"warning: {hidden} more for {suite.skill.name}; `skill-lift check` lists them all.")
