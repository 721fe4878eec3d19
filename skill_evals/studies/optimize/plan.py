"""What a search or a trial will do. Planning spends nothing and writes nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from skill_evals.analysis.search import Kind, Search
from skill_evals.analysis.wording import count
from skill_evals.errors import InputError
from skill_evals.execution.estimate import estimate
from skill_evals.execution.plan import all_queries
from skill_evals.execution.resume import resumable
from skill_evals.execution.subject import Subject, require_sound
from skill_evals.llm import model_name
from skill_evals.records import Estimate, Manifest
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.store.searches import SearchFolder
from skill_evals.studies.optimize import rules
from skill_evals.studies.optimize.phrases import identity
from skill_evals.studies.optimize.probes import described
from skill_evals.studies.optimize.queries import MORE_QUERIES, QuerySplit, divide, guarded, undivided
from skill_evals.studies.optimize.search import Effort, held_out_runs
from skill_evals.suites.model import Query

KINDS: tuple[Kind, ...] = ("optimize", "description")


@dataclass(frozen=True)
class SearchOptions:
    rounds: int
    candidates: int
    held_out: int
    """In percent."""
    held_out_runs: int | None
    seed: int


@dataclass(frozen=True)
class SearchPlan:
    kind: Kind
    subject: Subject
    division: QuerySplit
    manifest: Manifest
    task: Effort | str
    """How hard to search, or the one description to try."""
    earlier_uses: int = 0


def plan_search(subject: Subject, options: SearchOptions) -> SearchPlan:
    settings = subject.settings
    division = _guarded(subject, divide(_queries(subject), options.held_out / 100, options.seed))
    last_runs = options.held_out_runs or held_out_runs(len(division.held_out), settings.runs)
    chosen = {"seed": options.seed, "held_out": options.held_out, "held_out_runs": last_runs}
    chosen |= {"rounds": options.rounds, "candidates": options.candidates}
    manifest = _manifest("optimize", subject, division, chosen).model_copy(update={"judge_model": model_name(settings)})
    if uses := _earlier_uses(subject, division, resumable(subject, manifest, "optimize")):
        warning = (
            f"These held-out queries have judged {count(uses, 'earlier search', 'earlier searches')} already. Each "
            f"further look makes a false gain likelier, so confirm the result on new queries. {MORE_QUERIES}"
        )
        manifest = manifest.model_copy(update={"notes": (*manifest.notes, warning)})
    effort = Effort(options.rounds, options.candidates, settings.runs, last_runs)
    return SearchPlan("optimize", subject, division, manifest, effort, uses)


def plan_trial(subject: Subject, description: str) -> SearchPlan:
    description = description.strip()
    if problem := rules.malformed(description):
        raise InputError(f"--description: {problem}")
    if description.split() == subject.skill.description.split():
        raise InputError("--description: that is the skill's current description, so there is nothing to compare")
    division = _guarded(subject, undivided(_queries(subject)))
    manifest = _manifest("description", subject, division, {"description": description})
    return SearchPlan("description", subject, division, manifest, description)


def stored_search(iteration: Iteration) -> Search | None:
    return files.read_if_present(SearchFolder(iteration).result_path, Search)


def estimate_search(plan: SearchPlan, jobs: int) -> Estimate:
    """As if no candidate were dropped. Runs that confirm the taking of a neighbour's query come on top."""
    division, task = plan.division, plan.task
    rounds, tried = (task.rounds, task.rounds * task.candidates) if isinstance(task, Effort) else (0, 1)
    runs = [(query, (1 + tried) * plan.subject.settings.runs) for query in division.dev]
    runs += [(query, tried) for query in division.borrowed]
    if isinstance(task, Effort):
        runs += [(query, 2 * task.held_out_runs) for query in division.held_out]
    resumed = resumable(plan.subject, plan.manifest, plan.kind)
    made = [run.record.query for run in resumed.runs() if not run.record.failure] if resumed else []
    if resumed and (search := stored_search(resumed)) and search.finished:
        runs, rounds = [], 0
    left = [(query, max(0, most - made.count(query.number))) for query, most in runs]
    shape = {"queries": len(plan.manifest.queries), "stored_runs": len(made), "may_confirm": bool(division.borrowed)}
    return estimate(plan.subject, jobs, left, rounds, "optimizer").model_copy(update=shape)


def _queries(subject: Subject) -> list[Query]:
    suite = subject.suite
    require_sound(suite, [case for case in suite.cases if case.should_trigger is not None])
    if not (queries := all_queries(suite)):
        raise InputError(f"{suite.skill.path}: no trigger queries. `skill-lift init SKILL --draft` drafts some.")
    described(subject.skill, "Any text.")  # Frontmatter that cannot be edited is refused before anything is paid for.
    return queries


def _guarded(subject: Subject, division: QuerySplit) -> QuerySplit:
    neighbours = {suite.skill.name: all_queries(suite) for suite in subject.neighbour_suites}
    division = guarded(division, subject.skill.description, neighbours)
    return replace(division, notes=[*division.notes, *_about_neighbours(subject)])


def _about_neighbours(subject: Subject) -> Iterator[str]:
    for suite in subject.neighbour_suites:
        if error := next((problem for problem in suite.problems if problem.severity == "error"), None):
            yield f"Queries of {suite.skill.name} may be missing from the check: {error.file}: {error.message}"
    path = subject.suite.skill.path
    siblings = [file for file in path.parent.glob("*/SKILL.md") if file.parent != path]
    if siblings and not subject.neighbours:
        yield (
            f"This skill has {count(len(siblings), 'sibling')}, whose requests a wider description may take. "
            "To check that, give their folder to --with."
        )


def _manifest(kind: Kind, subject: Subject, division: QuerySplit, chosen: Mapping[str, object]) -> Manifest:
    manifest = subject.manifest(kind, queries=[*division.own, *division.borrowed], notes=tuple(division.notes))
    return manifest.model_copy(update={"settings": {**manifest.settings, **chosen}})


def _earlier_uses(subject: Subject, division: QuerySplit, resumed: Iteration | None) -> int:
    held_out = {identity(query.text) for query in division.held_out}
    searches = (stored_search(it) for kind in KINDS for it in subject.folder.iterations(kind) if it != resumed)
    return sum(
        any(identity(row.query) in held_out for row in search.queries if row.split != "dev")
        for search in searches
        if search and search.verdict
    )
