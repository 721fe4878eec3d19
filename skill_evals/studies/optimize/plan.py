"""What a search, or the trial of one description, will do."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from skill_evals.errors import InputError
from skill_evals.llm import model_name
from skill_evals.planning.agents import only_agent
from skill_evals.planning.plan import Plan, new_plan
from skill_evals.planning.resume import iteration_to_resume
from skill_evals.planning.selection import all_queries, require_sound
from skill_evals.planning.skill import SkillReader, SkillUnderTest
from skill_evals.records import Manifest
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.studies.optimize import rules
from skill_evals.studies.optimize.analysis import KINDS, Kind, Search
from skill_evals.studies.optimize.measuring import described
from skill_evals.studies.optimize.queries import MORE_QUERIES, QuerySplit, divide, guarded, undivided
from skill_evals.studies.optimize.search import HELD_OUT_TOTAL
from skill_evals.studies.searching.phrases import Words, identity
from skill_evals.studies.searching.rounds import held_out_runs
from skill_evals.suites.model import Query, Suite
from skill_evals.wording import count

_SIDES = ("dev", "held_out", "borrowed", "guards", "last_guards")


def plan_search(suite: Suite, settings: Settings) -> Plan:
    """Plan a search for a description: divide the queries, and borrow those of the neighbours."""
    skill = _read(suite, settings)
    split = _guarded(skill, divide(_queries(skill), settings.held_out / 100, settings.seed))
    last_runs = settings.held_out_runs or held_out_runs(len(split.held_out), settings.repeats, HELD_OUT_TOTAL)
    plan = _plan("optimize", skill, settings, split, {"held_out_runs": last_runs})
    manifest = plan.manifest.model_copy(update={"judge_model": model_name(settings)})
    if uses := _earlier_uses(replace(plan, manifest=manifest), split):
        warning = (
            f"These held-out queries have judged {count(uses, 'earlier search', 'earlier searches')} already. Each "
            f"reuse makes a false gain more likely, so confirm the result on new queries. {MORE_QUERIES}"
        )
        changes = {"notes": (*manifest.notes, warning), "design": manifest.design | {"earlier_uses": uses}}
        manifest = manifest.model_copy(update=changes)
    return replace(plan, manifest=manifest)


def plan_trial(suite: Suite, settings: Settings, description: str) -> Plan:
    """Plan the test of one given description against the skill's own."""
    skill = _read(suite, settings)
    description = description.strip()
    if problem := rules.malformed(description):
        raise InputError(f"--description: {problem}")
    if description.split() == skill.bundle.description.split():
        raise InputError("--description: that is the skill's current description, so there is nothing to compare")
    split = _guarded(skill, undivided(_queries(skill)))
    return _plan("description", skill, settings, split, {"description": description})


def split_of(manifest: Manifest) -> QuerySplit:
    """Read back the division of the queries that a plan recorded."""
    by_number = {query.number: query for query in manifest.queries}
    sides: dict[str, Any] = {side: [by_number[number] for number in manifest.design[side]] for side in _SIDES}
    return QuerySplit(**sides)


def _plan(
    kind: Kind, skill: SkillUnderTest, settings: Settings, split: QuerySplit, must_match: dict[str, object]
) -> Plan:
    design = {side: [query.number for query in getattr(split, side)] for side in _SIDES}
    agent = only_agent(settings)
    queries = [*split.own, *split.borrowed]
    notes = tuple(split.notes)
    return new_plan(kind, skill, agent, settings, (), queries, None, must_match, design=design, notes=notes)


def _read(suite: Suite, settings: Settings) -> SkillUnderTest:
    require_sound(suite, [case for case in suite.cases if case.should_trigger is not None])
    return SkillReader().read(suite, settings.with_, settings.context)


def _queries(skill: SkillUnderTest) -> list[Query]:
    queries = all_queries(skill.suite)
    if not queries:
        raise InputError(f"{skill.suite.skill.path}: no trigger queries. `skill-lift init SKILL --draft` drafts some.")
    described(skill.bundle, "Any text.")  # Frontmatter that cannot be edited is refused before anything is paid for.
    return queries


def _guarded(skill: SkillUnderTest, split: QuerySplit) -> QuerySplit:
    neighbours = {suite.skill.name: all_queries(suite) for suite in skill.neighbour_suites}
    split = guarded(split, skill.bundle.description, neighbours)
    return replace(split, notes=[*split.notes, *_about_neighbours(skill)])


def _about_neighbours(skill: SkillUnderTest) -> Iterator[str]:
    for suite in skill.neighbour_suites:
        if error := next(iter(suite.errors), None):
            yield f"Queries of {suite.skill.name} may be missing from the check: {error.file}: {error.message}"
    path = skill.suite.skill.path
    siblings = [file for file in path.parent.glob("*/SKILL.md") if file.parent != path]
    if siblings and not skill.neighbours:
        yield (
            f"This skill has {count(len(siblings), 'sibling')}, whose requests a wider description may take. "
            "To check that, give their folder to --with."
        )


def _earlier_uses(plan: Plan, split: QuerySplit) -> int:
    """Count the earlier searches whose verdict rested on a query that this one holds out."""
    held_out = {identity(query.text) for query in split.held_out}
    resumed = iteration_to_resume(plan)
    uses = 0
    for kind in KINDS:
        for iteration in plan.folder.iterations(kind):
            if iteration != resumed and held_out & _judged_by(iteration):
                uses += 1
    return uses


def _judged_by(iteration: Iteration) -> set[Words]:
    """Return the queries that gave an earlier search its verdict, if it had one."""
    try:
        search = files.read(iteration.report_path("search.json"), Search)
    except InputError:  # It has no result, or a damaged one, which must not block a new search.
        return set()
    if not search.verdict:
        return set()
    return {identity(row.query) for row in search.queries if row.split != "dev"}
