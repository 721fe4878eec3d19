"""Which skill takes whose requests, when several compete."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.triggers import Accuracy, query_rows
from skill_evals.records import Results
from skill_evals_runner.data import Data

Destinations = Mapping[tuple[str, bool], Mapping[str, str | None]]
"""The skill that each query went to, by row of the confusion matrix: a skill, and whether it should have won."""


class Route(Data):
    """One row of the confusion matrix."""

    skill: str
    wanted: bool
    """True for the queries that this skill should win. False for those that it must leave, and that name no winner."""
    went_to: dict[str, int]
    nobody: int


class SkillRouting(Data):
    """One skill's precision and recall when it competes with others."""

    skill: str
    precision: Accuracy
    recall: Accuracy


class Collision(Data):
    """The queries that one skill took from another."""

    owner: str
    taken_by: str
    queries: tuple[str, ...]
    of: int
    """How many queries the owner should have won."""


class Routing(Data):
    """Which of the competing skills each query went to."""

    skills: tuple[SkillRouting, ...]
    routes: tuple[Route, ...]
    collisions: tuple[Collision, ...]
    """Worst first."""


def routing(results: Results, together: Sequence[Results]) -> Routing | None:
    """The confusion matrix, if the skill had any competition."""
    by_skill = {item.manifest.skill: item for item in (*together, results)}
    if len(by_skill) == 1 and not results.manifest.neighbours:
        return None
    rows = _destinations([by_skill[name] for name in sorted(by_skill)])
    if not rows:
        return None
    routes = [_route(skill, wanted, went) for (skill, wanted), went in rows.items()]
    names = set(by_skill)
    for route in routes:
        names |= {route.skill, *route.went_to}
    skills = tuple(_precision_and_recall(name, routes) for name in sorted(names))
    return Routing(skills=skills, routes=tuple(routes), collisions=_collisions(rows))


def _destinations(library: Sequence[Results]) -> Destinations:
    """Where each query went. A request that several suites list for one winner counts once."""
    rows = defaultdict[tuple[str, bool], dict[str, str | None]](dict)
    owned = set()
    for results in library:
        skill = results.manifest.skill
        for row in query_rows(results):
            if not row.runs:
                continue
            owner = skill if row.should_trigger else row.expected_skill
            rows[owner or skill, owner is not None].setdefault(row.query, row.went_to)
            if owner is not None:
                owned.add(row.query)

    kept = {}
    for skill, wanted in sorted(rows, key=lambda row: (not row[1], row[0])):
        # A request that some skill should win is counted in that skill's row alone.
        went = {query: to for query, to in rows[skill, wanted].items() if wanted or query not in owned}
        if went:
            kept[skill, wanted] = went
    return kept


def _route(skill: str, wanted: bool, went: Mapping[str, str | None]) -> Route:
    counts = Counter(to for to in went.values() if to is not None)
    return Route(skill=skill, wanted=wanted, went_to=dict(sorted(counts.items())), nobody=len(went) - counts.total())


def _precision_and_recall(skill: str, routes: Sequence[Route]) -> SkillRouting:
    right = 0
    wrong = 0
    should_have_won = 0
    for route in routes:
        taken = route.went_to.get(skill, 0)
        if route.skill == skill and route.wanted:
            right = taken
            should_have_won = sum(route.went_to.values()) + route.nobody
        elif route.skill == skill or route.wanted:  # What another skill must merely leave is free for this one.
            wrong += taken
    return SkillRouting(
        skill=skill, precision=Accuracy.of(right, right + wrong), recall=Accuracy.of(right, should_have_won)
    )


def _collisions(rows: Destinations) -> tuple[Collision, ...]:
    collisions = []
    for (owner, wanted), went in rows.items():
        for to, queries in grouped(went, went.get).items():
            if wanted and to is not None and to != owner:
                collisions.append(Collision(owner=owner, taken_by=to, queries=tuple(queries), of=len(went)))
    return tuple(sorted(collisions, key=lambda item: (-len(item.queries), item.of, item.owner, item.taken_by)))
