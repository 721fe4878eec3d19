"""Which of a suite's cases and queries run."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from skill_evals.analysis.gaps import passed_cases
from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.errors import InputError
from skill_evals.planning.agents import AgentConfig
from skill_evals.planning.skill import results_folder
from skill_evals.settings import Settings
from skill_evals.suites.model import Case, Query, Suite


def require_sound(suite: Suite, cases: Iterable[Case]) -> None:
    """Refuse a suite with errors, except those that concern only cases that will not run."""
    keys = {None, *(case.key for case in cases)}
    errors = [problem for problem in suite.problems if problem.severity == "error" and problem.case in keys]
    if errors:
        raise InputError("\n".join(f"{problem.file}: {problem.message}" for problem in errors))


def require_cases_exist(names: Sequence[str], suites: Sequence[Suite]) -> None:
    cases = [case for suite in suites for case in suite.cases]
    if not cases and any(problem.severity == "error" for suite in suites for problem in suite.problems):
        return  # The unreadable file is the better message.
    for name in names:
        if not any(_is_named(case, [name]) for case in cases):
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
    """By `--case` and `--failed`."""
    cases = [case for case in suite.cases if (_is_named(case, settings.case) if settings.case else not case.skipped)]
    if not settings.failed or not cases:
        return cases
    folder = results_folder(suite.skill, settings)
    earlier = [(iteration, manifest) for iteration, manifest in folder.readable_iterations() if manifest.cases]
    if (stored := folder.iterations()) and stored[-1] not in dict(folder.readable_iterations()):
        return cases  # The latest one is damaged, and an older one must not pass for it.
    earlier = [(iteration, manifest) for iteration, manifest in earlier if agent.made(manifest)] or earlier
    if not earlier:
        raise InputError(f"--failed: {suite.skill.name} has no earlier iteration in {folder.path.parent}")
    if settings.resume:
        return [case for case in cases if case.key in earlier[0][1].case_hashes]
    # A case is left out only if it passed, as it is today, in the last iteration that set out to run it.
    undecided, passed, reader = {case.key: case for case in cases}, set[str](), DependencyReader(suite)
    hashes = {case.key: reader.fixtures.case_hash(case) for case in suite.cases}
    for iteration, manifest in earlier:
        today = _keys_today(manifest.case_hashes, hashes)
        decided = [
            (then, undecided.pop(today[then.key])) for then in manifest.cases if today.get(then.key) in undecided
        ]
        with suppress(InputError):  # A damaged iteration cannot show that its cases passed.
            passed_then = passed_cases(iteration.results()) if decided else set()
            passed |= {
                now.key
                for then, now in decided
                if then.key in passed_then
                and (manifest.case_hashes[then.key], then.checks) == (hashes[now.key], now.checks)
                and (not manifest.dependencies or manifest.dependencies.cases.get(then.key) == reader.of_case(now))
            }
    return [case for case in cases if case.key not in passed]


def _is_named(case: Case, names: Sequence[str]) -> bool:
    return not {str(case.id), case.key, case.name}.isdisjoint(names)


def _keys_today(then: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    """Both give hashes by key. A case with no id changes its key when it moves, and its hash when it is edited."""
    matched = {key: key for key, hash in then.items() if now.get(key) == hash}
    moved = {hash: key for key, hash in now.items() if key not in matched}
    matched |= {key: moved.pop(hash) for key, hash in then.items() if key not in matched and hash in moved}
    unclaimed = now.keys() - matched.values()
    return matched | {key: key for key in then if key not in matched and key in unclaimed}
