"""Which of a suite's cases and queries run."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from skill_evals.analysis.gaps import passed_cases
from skill_evals.analysis.grouping import grouped
from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.suite_diff import CaseDiff, diff_suites
from skill_evals.errors import InputError
from skill_evals.planning.agents import AgentConfig
from skill_evals.planning.skill import results_folder
from skill_evals.records import Manifest
from skill_evals.settings import Settings
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites.model import Case, Query, Suite


def require_sound(suite: Suite, cases: Iterable[Case]) -> None:
    """Refuse a suite with errors, except those that concern only cases that will not run."""
    keys = {None, *(case.key for case in cases)}
    errors = [problem for problem in suite.errors if problem.case in keys]
    if errors:
        raise InputError("\n".join(f"{problem.file}: {problem.message}" for problem in errors))


def require_cases_exist(names: Sequence[str], suites: Sequence[Suite]) -> None:
    cases = [case for suite in suites for case in suite.cases]
    if not cases and any(suite.errors for suite in suites):
        return  # The unreadable file is the better message.
    for name in names:
        if not any(is_named(case, [name]) for case in cases):
            ids = ", ".join(list(dict.fromkeys(str(case.id) for case in cases))[:30])
            raise InputError(f"--case {name}: no case has that id or name. The ids are: {ids or 'none'}")


def all_queries(suite: Suite) -> list[Query]:
    """The trigger queries, then the cases that say whether they should trigger."""
    queries = list(suite.queries)
    for case in suite.cases:
        if case.should_trigger is not None and not case.explicit:
            shared = {name: getattr(case, name) for name in ("should_trigger", "split", "fixtures", "inputs", "draft")}
            queries.append(Query(number=len(queries) + 1, text=case.prompt, **shared))
    return queries


def scored_cases(suite: Suite, settings: Settings, agent: AgentConfig, *, held_out: bool) -> list[Case]:
    """The selected cases that count towards the lift. There is at least one."""
    require_cases_exist(settings.case, [suite])
    selected = selected_cases(suite, settings, agent)
    cases = [case for case in selected if case.scored and (held_out or case.split != "held-out")]
    require_sound(suite, cases)
    if not cases:
        raise InputError(
            f"{suite.skill.path}: no {'case' if held_out else 'dev case'} has an assertion to measure with"
        )
    return cases


def selected_cases(suite: Suite, settings: Settings, agent: AgentConfig) -> list[Case]:
    """The cases that `--case` and `--failed` select."""
    if settings.case:
        cases = [case for case in suite.cases if is_named(case, settings.case)]
    else:
        cases = [case for case in suite.cases if not case.skipped]
    if not settings.failed or not cases:
        return cases
    if _is_latest_damaged(results_folder(suite.skill, settings)):  # An older iteration must not pass for it.
        return cases
    earlier = iterations_with_cases(suite, settings, agent)
    if settings.resume:
        _, resumed = earlier[0]
        return [case for case in cases if case.key in resumed.case_hashes]
    passed = _passed_last_time(last_runs(earlier, DependencyReader(suite).measured()))
    return [case for case in cases if case.key not in passed]


def iterations_with_cases(suite: Suite, settings: Settings, agent: AgentConfig) -> list[tuple[Iteration, Manifest]]:
    """What `--failed` goes by, newest first: this agent's iterations or, if it has none, any. There is at least one."""
    folder = results_folder(suite.skill, settings)
    earlier = [(iteration, manifest) for iteration, manifest in folder.readable_iterations() if manifest.cases]
    if not earlier:
        raise InputError(f"--failed: {suite.skill.name} has no earlier iteration in {folder.path.parent}")
    return [(iteration, manifest) for iteration, manifest in earlier if agent.made(manifest)] or earlier


@dataclass(frozen=True)
class LastRun:
    """The last iteration that set out to run one of today's cases, and how the case has changed since."""

    iteration: Iteration
    manifest: Manifest
    case: CaseDiff


def last_runs(newest_first: Sequence[tuple[Iteration, Manifest]], today: MeasuredSuite) -> dict[str, LastRun]:
    """By today's keys. A case that never ran is missing."""
    found: dict[str, LastRun] = {}
    for iteration, manifest in newest_first:
        for key, case in diff_suites(MeasuredSuite.of_manifest(manifest), today).cases.items():
            found.setdefault(key, LastRun(iteration, manifest, case))
    return found


def _passed_last_time(runs: Mapping[str, LastRun]) -> set[str]:
    """Today's keys of the cases that passed, as they are today, the last time that they ran."""
    unchanged = [run for run in runs.values() if run.case.is_unchanged]
    passed = set()
    for iteration, own in grouped(unchanged, lambda run: run.iteration).items():
        with suppress(InputError):  # A damaged iteration cannot show that its cases passed.
            passed_then = passed_cases(iteration.results())
            passed |= {run.case.after.key for run in own if run.case.before.key in passed_then}
    return passed


def _is_latest_damaged(folder: SkillFolder) -> bool:
    stored = folder.iterations()
    return bool(stored) and stored[-1] not in dict(folder.readable_iterations())


def is_named(case: Case, names: Sequence[str]) -> bool:
    """Whether one of the values of `--case` means this case."""
    return not {str(case.id), case.key, case.name}.isdisjoint(names)
