"""What a search for a description found, and whether one description is really better than another."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Literal, get_args

from skill_evals.analysis import stats
from skill_evals.analysis.triggers import Accuracy, Triggers
from skill_evals.studies.searching.analysis import Entrant, PairedTest, SearchRecord, paired_test
from skill_evals.suites.model import Query
from skill_evals_runner.data import Data

SkillsAsked = tuple[str, ...]
"""The skills that one run asked for, in order."""
RunsByQuery = Mapping[int, Sequence[SkillsAsked]]
"""One description's runs, by query number."""
Kind = Literal["optimize", "description"]
KINDS = get_args(Kind)

HARM_LEVEL = 0.1
"""One-sided, and laxer than the test of a gain, since hiding a loss is the worse mistake."""
CONFLICT_GAP = 0.6
"""A query is taken if the share of its runs that come here first rises by this much."""


class Tally(Data):
    """How many of a query's runs loaded the skill."""

    runs: int
    fired: int


class QueryGain(Data):
    """One query under the original description and under the challenger."""

    number: int
    query: str
    should_trigger: bool
    split: str | None
    before: Tally | None
    after: Tally | None


class Side(Data):
    """The should-trigger queries, or the others."""

    before: float
    """The share of runs that went right, as a mean over queries."""
    after: float
    accuracy_before: Accuracy
    """By the majority of each query's runs, as `triggers` reports it."""
    accuracy_after: Accuracy
    harmed: bool
    """It fell by more than chance explains."""


class PairedVerdict(PairedTest):
    """Whether one description routes the same queries better than another."""

    queries: int
    should_trigger: Side | None
    should_not_trigger: Side | None

    @property
    def harmed(self) -> bool:
        return any(side and side.harmed for side in (self.should_trigger, self.should_not_trigger))


class RoutingConflict(Data):
    """A neighbour's query that a description takes."""

    query: str
    owner: str


class Candidate(Entrant):
    """One description, and how far it got."""

    description: str
    taken: tuple[RoutingConflict, ...] = ()


class Search(SearchRecord):
    """search.json, which is also what `optimize --json` and `triggers --description --json` print."""

    kind: Kind
    original: str
    challenger: str | None
    """What `after` stands for everywhere: the leader of a search, or the description that was given."""
    winner: str | None
    """The candidate that scored best and broke no rule. Null if none beat the original."""
    verdict: PairedVerdict | None
    """On the held-out queries, or on all of them for a given description. Null if they were not run."""
    triggers: Triggers | None = None
    """For a given description, its accuracy as benchmark.json has it."""
    candidates: tuple[Candidate, ...]
    queries: tuple[QueryGain, ...]
    neighbour_queries: int
    """How many queries of other skills a candidate had to leave alone."""

    @property
    def taken(self) -> tuple[RoutingConflict, ...]:
        """The neighbours' queries that the challenger takes."""
        return next((item.taken for item in self.candidates if item.description == self.challenger), ())

    @property
    def harmful(self) -> bool:
        verdict = self.verdict
        return bool(self.taken or (verdict and (verdict.result == "worse" or verdict.harmed)))


def marks(skill: str, query: Query, seen: RunsByQuery) -> list[float]:
    """Score each run of a query: 1 if it went right, and otherwise 0."""
    return [float((skill in asked) == query.should_trigger) for asked in seen[query.number]]


def score(skill: str, queries: Sequence[Query], seen: RunsByQuery) -> float:
    """Return the share of runs that went right, as a mean over the queries."""
    return stats.tidy(fmean(fmean(marks(skill, query, seen)) for query in queries))


def tally(skill: str, runs: Sequence[SkillsAsked]) -> Tally | None:
    return Tally(runs=len(runs), fired=sum(skill in asked for asked in runs)) if runs else None


def paired_verdict(skill: str, queries: Sequence[Query], before: RunsByQuery, after: RunsByQuery) -> PairedVerdict:
    """Test a new description against the old one, on all the queries and then on each kind for harm.

    It is sound only for queries that took no part in writing or choosing the new description.
    """

    def strata(chosen: Iterable[Query]) -> list[stats.Stratum]:
        return [(marks(skill, query, after), marks(skill, query, before)) for query in chosen]

    verdict = PairedVerdict(
        **dict(paired_test(strata(queries))),
        queries=len(queries),
        should_trigger=_side(strata(query for query in queries if query.should_trigger)),
        should_not_trigger=_side(strata(query for query in queries if not query.should_trigger)),
    )
    if verdict.result == "better" and verdict.harmed:
        return verdict.model_copy(update={"result": "mixed"})
    return verdict


def _side(strata: Sequence[stats.Stratum]) -> Side | None:
    if not strata:
        return None
    after = [fmean(new) for new, _ in strata]
    before = [fmean(old) for _, old in strata]
    fell = fmean(after) < fmean(before) - stats.TOLERANCE
    # Noise in the other queries must not drown one that plainly broke.
    broke = any(stats.permutation_p([pair], "less") <= HARM_LEVEL / len(strata) for pair in strata)
    return Side(
        before=stats.tidy(fmean(before)),
        after=stats.tidy(fmean(after)),
        accuracy_before=Accuracy.of(sum(share > 0.5 for share in before), len(strata)),
        accuracy_after=Accuracy.of(sum(share > 0.5 for share in after), len(strata)),
        harmed=fell and (broke or stats.permutation_p(strata, "less") <= HARM_LEVEL),
    )


def came_first(skill: str, query: Query, seen: RunsByQuery) -> list[float]:
    """Score each run of a query: 1 if it asked for this skill before any other, and otherwise 0."""
    return [float(asked[:1] == (skill,)) for asked in seen[query.number]]


def conflicts(
    skill: str, suspects: Sequence[Query], before: RunsByQuery, after: RunsByQuery
) -> tuple[RoutingConflict, ...]:
    """Find the neighbours' queries that come here because of the new description: one plainly, or several somewhat."""
    strata = [(came_first(skill, query, after), came_first(skill, query, before)) for query in suspects]
    # The first run made each of them a suspect, so it is no evidence.
    spread = stats.permutation_p([(new[1:], old[1:]) for new, old in strata], "greater") <= stats.LEVEL / 2
    least = stats.TOLERANCE if spread else CONFLICT_GAP - stats.TOLERANCE
    rises = zip(suspects, stats.differences(strata), strict=True)
    return tuple(
        RoutingConflict(query=query.text, owner=query.expected_skill or "") for query, rise in rises if rise >= least
    )
