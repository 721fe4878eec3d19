"""What `run` or `triggers` will do for one skill on one agent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from skill_evals.changes.skill_diff import diff
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.planning.agents import AgentConfig, agent_configs
from skill_evals.planning.checkout import ignored_files
from skill_evals.planning.listing import listing
from skill_evals.planning.old_suite import suite_edits
from skill_evals.planning.plan import Plan, new_plan
from skill_evals.planning.resume import iteration_to_resume, pin_when_resumed, sampling_when_resumed
from skill_evals.planning.selection import all_queries, require_sound, selected_cases
from skill_evals.planning.skill import SkillReader, SkillUnderTest, results_folder
from skill_evals.planning.suite_terms import thresholds_of
from skill_evals.planning.versions import NoOlderVersion, SkillVersion, context_of, find_baseline, find_pinned
from skill_evals.records import OLD_SKILL, WITHOUT_SKILL, Design, Pin, QueryPlan, Unselected
from skill_evals.settings import ContextChoice, Settings
from skill_evals.store.committed import pin_path, read_pin
from skill_evals.suites.model import Case, Query, Suite
from skill_evals.suites.paths import shown
from skill_evals_runner.data import digest, first_few

Kind = Literal["run", "triggers"]


@dataclass(frozen=True)
class _Selection:
    """What the command's options take from a suite."""

    cases: Sequence[Case]
    queries: Sequence[Query]
    measures_triggers: bool
    unselected: Unselected


@dataclass
class _Older:
    """The older version or the pin that an iteration is held to, and what the user should know of it."""

    baseline: SkillVersion | None = None
    pin: Pin | None = None
    pinned: SkillVersion | None = None
    """The version that the pin is of, if it could be found."""
    notes: list[str] = field(default_factory=list)


def plan_benchmark(
    kind: Kind, suite: Suite, settings: Settings, agent: AgentConfig, reader: SkillReader, alone: bool
) -> Plan | None:
    """Plan one iteration, or return None if nothing is selected.

    A new skill has no older version, which is an error only if it is `alone` in its command.
    """
    selection = _for_run(suite, settings, agent) if kind == "run" else _for_triggers(suite)
    if not selection.cases and not selection.queries:
        return None
    skill = reader.read(suite, settings.with_, settings.context)
    older = _find_older(kind, skill, settings, agent, selection, alone)
    if older.baseline:
        if context_of(older.baseline.skill) == "plugin" and settings.context == "auto" and skill.layout.plugin:
            skill = reader.read(suite, settings.with_, "plugin")  # The old version needs it, so both get it.
        older.baseline = older.baseline.beside(skill.bundle)
    old = older.baseline or older.pinned
    baseline_arm = _baseline_arm(older, selection, settings)
    sampling = sampling_when_resumed(kind, results_folder(suite.skill, settings), agent, settings)
    sampling = sampling or _sampling(older, baseline_arm, settings)
    if sampling == "lazy" and baseline_arm == WITHOUT_SKILL:  # No run without the skill can change the gate.
        baseline_arm = None
    frontmatter_changed = old is not None and listing(old.skill, suite) != listing(skill.bundle, suite)

    plan = new_plan(
        kind,
        skill,
        agent,
        settings,
        selection.cases,
        selection.queries,
        old,
        unselected=selection.unselected,
        triggers=selection.measures_triggers,
        baseline_arm=baseline_arm,
        sampling=sampling,
        diff=diff(old.skill, skill.bundle) if old else None,
        suite_edits=tuple(suite_edits(suite, older.baseline)) if older.baseline and not settings.evals else (),
        frontmatter_changed=frontmatter_changed,
        query_plan=_query_plan(sampling, older, selection, settings, frontmatter_changed),
        strict=settings.strict,
        no_confirm=settings.no_confirm,
        thresholds=thresholds_of(skill.suite, settings),
        pin=older.pin,
        notes=(*older.notes, *_notes_on_skipped(suite, selection, settings)),
    )
    iteration_to_resume(plan)  # Refuse now, before another skill's runs are paid for.
    return plan


def _for_run(suite: Suite, settings: Settings, agent: AgentConfig) -> _Selection:
    cases = selected_cases(suite, settings, agent)
    measures_triggers = not (settings.no_triggers or settings.case or settings.failed)
    queries = suite.queries if measures_triggers else ()
    require_sound(suite, cases)
    if settings.strict and not suite.cases:
        pin = read_pin(suite)
        if pin and pin.cases:
            raise InputError(f"{pin_path(suite)}: the suite that it pins is gone. Restore it, or delete the pin.")
    is_all_skipped = bool(suite.cases) and all(case.skipped for case in suite.cases)
    if is_all_skipped and not queries and not settings.case:
        raise InputError(f"{suite.evals_file}: no case can be evaluated: {suite.cases[0].skipped}")
    if settings.strict and not settings.case and not thresholds_of(suite, settings).advisory:
        _require_critical_cases(suite)
    unselected = _unselected(suite, cases, queries=len(suite.queries) - len(queries))
    return _Selection(cases, queries, measures_triggers, unselected)


def _require_critical_cases(suite: Suite) -> None:
    """Raise `InputError` if a critical assertion would go unchecked, since the gate could then not pass."""
    for case in suite.cases:
        if case.skipped and any(check.critical for check in case.checks):
            raise InputError(
                f"{suite.evals_file}: case {case.id} has a critical assertion, and cannot be evaluated: {case.skipped}"
            )


def _for_triggers(suite: Suite) -> _Selection:
    require_sound(suite, [case for case in suite.cases if case.should_trigger is not None])
    return _Selection((), all_queries(suite), True, _unselected(suite, ()))


def _unselected(suite: Suite, selected: Sequence[Case], queries: int = 0) -> Unselected:
    keys = {case.key for case in selected}
    others = [case for case in suite.cases if case.key not in keys]
    names = {case.key: case.label for case in others}
    return Unselected(cases=names, prompts=tuple(digest(case.prompt) for case in others), queries=queries)


def _baseline_arm(older: _Older, selection: _Selection, settings: Settings) -> str | None:
    if not selection.cases or settings.no_baseline:
        return None
    return OLD_SKILL if older.baseline else WITHOUT_SKILL


def _sampling(older: _Older, baseline_arm: str | None, settings: Settings) -> Design:
    """Pairs answer how two arms differ. The gate asks only whether something broke, and one arm has no pairs."""
    if settings.runs != "auto":
        return "fixed"
    is_gate = settings.strict and bool(older.baseline or older.pin) and not settings.pairwise
    if is_gate:
        return "lazy"
    # A later model is compared with the first, which takes as many runs of each, whatever their own lifts need.
    agents = [config.label for config in agent_configs(settings)]
    if len(set(agents)) < len(agents):
        return "fixed"
    return "rounds" if baseline_arm else "lazy"


def _query_plan(
    sampling: Design, older: _Older, selection: _Selection, settings: Settings, frontmatter_changed: bool
) -> QueryPlan:
    """The lazy gate runs queries only as far as they could change its answer.

    A pin's are always run, since it must notice a new model that chooses otherwise. Without scored cases the queries
    get the absolute check, and `--together` asks for their routing.
    """
    has_scored_cases = any(case.scored for case in selection.cases)
    is_gate = older.baseline is not None or (older.pin is not None and settings.strict)
    if (
        sampling != "lazy"
        or not is_gate
        or not has_scored_cases
        or not selection.measures_triggers
        or settings.together
    ):
        return "majority"
    has_threshold = (settings.gate.min_trigger_accuracy, settings.gate.min_no_trigger_accuracy) != (None, None)
    if older.baseline and not frontmatter_changed and not has_threshold:
        return "spared"
    return "screened"


def _find_older(
    kind: Kind, skill: SkillUnderTest, settings: Settings, agent: AgentConfig, selection: _Selection, alone: bool
) -> _Older:
    """The version that `--baseline` names or, failing that, the pin."""
    older = _named_baseline(skill, settings, alone) if selection.cases else _Older()
    # A pin's trigger accuracy was measured without the competition of --together.
    if older.baseline or (settings.together and not selection.cases):
        return older
    folder = results_folder(skill.suite.skill, settings)
    if pin := read_pin(skill.suite):
        older.pin = pin_when_resumed(kind, pin, folder, agent, settings)
    if older.pin and selection.cases:
        older.pinned = find_pinned(older.pin, skill.suite, skill.bundle, folder)
        if not older.pinned and settings.strict:
            older.notes.append(
                "The pinned version is in neither git nor the workspace, so only its stored scores are used."
            )
    return older


def _named_baseline(skill: SkillUnderTest, settings: Settings, alone: bool) -> _Older:
    if settings.baseline == "none":
        return _Older()
    if settings.no_baseline:
        return _Older(notes=[f"--no-baseline is set, so this is not compared with --baseline {settings.baseline}."])
    folder = results_folder(skill.suite.skill, settings)
    try:
        old = find_baseline(settings.baseline, skill.suite, skill.bundle, folder, _context_for_old(skill, settings))
    except NoOlderVersion as error:
        if alone:
            raise
        return _Older(notes=[f"{error}, so it is compared with no skill."])
    return _Older(baseline=old, notes=_limits_of(old.beside(skill.bundle), skill))


def _context_for_old(skill: SkillUnderTest, settings: Settings) -> ContextChoice:
    """The old version is staged in its plugin if today's is, and may need that even if today's does not."""
    if skill.layout.plugins:
        return "plugin"
    return settings.context if skill.layout.plugin else "skill"


def _limits_of(old: SkillVersion, skill: SkillUnderTest) -> list[str]:
    """Warnings about what a comparison with this version cannot show."""
    warnings = []
    if pin_path(skill.suite).exists():
        warnings.append(
            "warning: --baseline takes the place of the pin, so a case that both versions fail will not be noticed."
        )
    if ignored := _lent_files(old, skill):
        names = first_few([shown(path) for path in ignored])
        warnings.append(
            f"warning: git ignores {names}, so both versions use the current copy. A break there will be missed."
        )
    return warnings


def _lent_files(old: SkillVersion, skill: SkillUnderTest) -> list[Path]:
    """The ignored files that an old version is given from today's, since git and snapshots hold none."""
    commit = old.version.commit
    if not commit:
        names = [file.path for file in old.skill.files if file.ignored]
        return [skill.suite.skill.path / name for name in names if not (old.path and (old.path / name).exists())]
    ignored = ignored_files(skill.layout)
    repository = Repository.around(skill.suite.skill.path)
    if not (ignored and repository):
        return []
    tracked = set(repository.files_at(commit))
    return [path for path in ignored if path not in tracked]


def _notes_on_skipped(suite: Suite, selection: _Selection, settings: Settings) -> list[str]:
    skipped = [str(case.id) for case in suite.cases if case.skipped]
    if not skipped or not selection.cases or settings.case:
        return []
    return [f"These cases are not evaluated, and `skill-lift check` says why: {first_few(skipped)}."]
