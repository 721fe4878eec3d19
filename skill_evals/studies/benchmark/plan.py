"""What `run` or `triggers` will do for one skill on one agent."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from skill_evals.analysis import analyse
from skill_evals.changes.skill_diff import diff
from skill_evals.errors import InputError
from skill_evals.planning.agents import AgentConfig
from skill_evals.planning.checkout import ignored_files
from skill_evals.planning.plan import Plan, new_plan, thresholds_of
from skill_evals.planning.resume import iteration_to_resume
from skill_evals.planning.selection import all_queries, require_sound, selected_cases
from skill_evals.planning.skill import SkillReader, SkillUnderTest, results_folder
from skill_evals.planning.versions import (
    NoOlderVersion,
    SkillVersion,
    context_of,
    find_baseline,
    find_pinned,
)
from skill_evals.records import OLD_SKILL, WITHOUT_SKILL, Pin, Unselected
from skill_evals.settings import Settings
from skill_evals.store.committed import pin_path, read_pin
from skill_evals.studies.benchmark.old_suite import suite_edits
from skill_evals.suites.bundles import fields_of
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import shown
from skill_evals_runner.data import first_few

Kind = Literal["run", "triggers"]


def plan_benchmark(
    kind: Kind, suite: Suite, settings: Settings, agent: AgentConfig, reader: SkillReader, alone: bool
) -> Plan | None:
    """None if nothing is selected. A new skill has no older version, which is an error only if it is `alone`."""
    cases = selected_cases(suite, settings, agent) if kind == "run" else []
    triggers = kind == "triggers" or not (settings.no_triggers or settings.case or settings.failed)
    queries = (list(suite.queries) if kind == "run" else all_queries(suite)) if triggers else []
    require_sound(suite, cases if kind == "run" else [c for c in suite.cases if c.should_trigger is not None])
    if settings.strict and kind == "run" and not suite.cases and (pin := read_pin(suite)) and pin.cases:
        raise InputError(f"{pin_path(suite)}: the suite that it pins is gone. Restore it, or delete the pin.")
    if not cases and not queries:
        if kind == "run" and not settings.case and suite.cases and all(case.skipped for case in suite.cases):
            raise InputError(f"{suite.evals_file}: no case can be evaluated: {suite.cases[0].skipped}")
        if settings.strict and kind == "run" and not settings.case:
            _require_nothing_to_guard(suite, settings, agent, reader)
        return None
    skill = reader.read(suite, settings.with_, settings.context)
    # A pin's trigger accuracy was measured without the competition of --together.
    old, pin, notes = (
        _comparison(skill, settings, alone)
        if cases
        else (None, None if settings.together else read_pin(skill.suite), [])
    )
    if old and not pin:
        if context_of(old.skill) == "plugin" and settings.context == "auto" and skill.layout.plugin:
            skill = reader.read(suite, settings.with_, "plugin")  # The old version needs it, so both get it.
        old = old.beside(skill.bundle)
    if skipped := [str(case.id) for case in suite.cases if case.skipped and cases and not settings.case]:
        notes.append(f"These cases are not evaluated, and `skill-lift check` says why: {first_few(skipped)}.")
    baseline_arm = OLD_SKILL if old and not pin else WITHOUT_SKILL
    selected = {case.key for case in cases}
    left_out = {case.key: case.name or str(case.id) for case in suite.cases if case.key not in selected}
    plan = new_plan(
        kind,
        skill,
        agent,
        settings,
        cases,
        queries,
        old,
        unselected=Unselected(cases=left_out, queries=0 if triggers else len(suite.queries)),
        triggers=triggers,
        baseline_arm=baseline_arm if cases and not settings.no_baseline else None,
        diff=diff(old.skill, skill.bundle) if old else None,
        suite_edits=tuple(suite_edits(suite, old)) if old and not pin and not settings.evals else (),
        frontmatter_changed=old is not None and fields_of(old.skill) != fields_of(skill.bundle),
        strict=settings.strict,
        no_confirm=settings.no_confirm,
        confirmation="sequential",
        thresholds=thresholds_of(skill.suite, settings),
        pin=pin,
        notes=tuple(notes),
    )
    iteration_to_resume(plan)  # Refuse now, before another skill's runs are paid for.
    return plan


def _require_nothing_to_guard(suite: Suite, settings: Settings, agent: AgentConfig, reader: SkillReader) -> None:
    """With nothing to run, `--strict` would exit 0. That is right only if there is no skill left in doubt."""
    if not suite.cases:
        return
    earlier = [pair for pair in results_folder(suite.skill, settings).readable_iterations() if pair[1].cases]
    iteration, manifest = next((pair for pair in earlier if agent.made(pair[1])), earlier[0])
    held = manifest.model_copy(update={"strict": True, "thresholds": thresholds_of(suite, settings)})
    last = analyse(replace(iteration.results(), manifest=held))
    today = reader.read(suite, settings.with_, settings.context).bundle.hash
    # Each case passed in the last iteration that had it, which may be older than the last of all.
    deciding = [next((then for _, then in earlier if case.key in then.case_hashes), manifest) for case in suite.cases]
    edited = any(not then.version or then.version.hash != today for then in deciding)
    asked = {(query.text, query.should_trigger) for _, then in earlier for query in then.queries}
    new_queries = not settings.no_triggers and any((q.text, q.should_trigger) not in asked for q in suite.queries)
    for in_doubt, reason in (
        (edited, "the skill has been edited since"),
        (new_queries, "some of its queries have never run"),
        (not agent.made(manifest), "that was on another agent or model"),
        (last.gate.failed, f"{iteration.name} fails the gate for another reason"),
        (not last.complete, f"{iteration.name} was not fully measured"),
    ):
        if in_doubt:
            raise InputError(
                f"--failed --strict: no case of {suite.skill.name} failed last time, but {reason}. "
                "Drop --failed to gate it."
            )


def _comparison(
    skill: SkillUnderTest, settings: Settings, alone: bool
) -> tuple[SkillVersion | None, Pin | None, list[str]]:
    """The older version or the pin that this iteration is held to, and what the user should know of it."""
    suite, folder = skill.suite, results_folder(skill.suite.skill, settings)
    notes = []
    if settings.baseline != "none" and not settings.no_baseline:
        try:
            context = "plugin" if skill.layout.plugins else settings.context if skill.layout.plugin else "skill"
            old = find_baseline(settings.baseline, suite, skill.bundle, folder, context)
            return old, None, list(_limits_of(old, skill))
        except NoOlderVersion as error:
            if alone:
                raise
            notes.append(f"{error}, so it is compared with no skill.")
    elif settings.baseline != "none":
        notes.append(f"--no-baseline is set, so this is not compared with --baseline {settings.baseline}.")
    pin = read_pin(suite)
    pinned = find_pinned(pin, suite, folder) if pin else None
    if pin and not pinned and settings.strict:
        notes.append("The pinned version is in neither git nor the workspace, so only its stored scores are used.")
    return pinned, pin, notes


def _limits_of(old: SkillVersion, skill: SkillUnderTest) -> Iterator[str]:
    if pin_path(skill.suite).exists():
        yield "warning: --baseline takes the place of the pin, so a case that both versions fail will not be noticed."
    if ignored := [shown(path) for path in ignored_files(skill.layout)] if old.version.commit else []:
        yield f"warning: git ignores {first_few(ignored)}, so the old version has today's, and a break there is unseen."
