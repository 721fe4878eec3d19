"""What a search for a description found, and whether one description is really better than another."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, Literal, get_args

from skill_evals.analysis import stats
from skill_evals.analysis.triggers import Accuracy, Triggers
from skill_evals.records import Provenance, Versioned
from skill_evals.suites.model import Query
from skill_evals_runner.data import Data

SkillsAsked = tuple[str, ...]
"""The skills that one run asked for, in order."""
RunsByQuery = Mapping[int, Sequence[SkillsAsked]]
"""One description's runs, by query number."""
Kind = Literal["optimize", "description"]
KINDS = get_args(Kind)
Result = Literal["better", "worse", "mixed", "inconclusive"]
Status = Literal["original", "winner", "beaten", "dropped", "rejected", "unfinished"]

HARM_LEVEL = 0.1
"""One-sided, and laxer than the test of a gain, since hiding a loss is the worse mistake."""
CONFLICT_GAP = 0.6
"""A query is taken if the share of its runs that come here first rises by this much."""


class Tally(Data):
    """How many of a query's runs loaded the skill."""

    runs: int
    fired: int


class QueryChange(Data):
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


class PairedVerdict(Data):
    """Whether one description routes the same queries better than another."""

    result: Result
    """`mixed` is better in all, but worse on one of the two sides."""
    lift: float
    interval: stats.Interval | None
    """For further queries like these. Null if every query changed by the same amount."""
    p_value: float
    smallest_p: float
    """The least that this many queries and runs could give."""
    before: float
    after: float
    queries: int
    runs: int
    """Per query and description."""
    should_trigger: Side | None
    should_not_trigger: Side | None

    @property
    def harmed(self) -> bool:
        return any(side and side.harmed for side in (self.should_trigger, self.should_not_trigger))


class RoutingConflict(Data):
    """A neighbour's query that a description takes."""

    query: str
    owner: str


class Candidate(Data):
    """One description, and how far it got."""

    description: str
    round: int
    """0 for the original."""
    status: Status
    """`dropped` after one run a query, `beaten` after all its runs, or `rejected` for breaking a rule."""
    reason: str | None = None
    score: float | None = None
    """On the development queries. It chose the winner, so it flatters the winner."""
    runs: int = 0
    """Per development query."""
    taken: tuple[RoutingConflict, ...] = ()


class SearchCost(Data):
    """What a search spent."""

    runs: int
    agent_usd: float | None
    optimizer_usd: float | None
    total_usd: float | None
    priced_cost_usd: float = 0
    """Of the requests whose cost is known."""


class Search(Versioned):
    """search.json, which is also what `optimize --json` and `triggers --description --json` print."""

    kind: Kind
    skill: str
    path: str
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
    queries: tuple[QueryChange, ...]
    neighbour_queries: int
    """How many queries of other skills a candidate had to leave alone."""
    earlier_uses: int
    """Earlier searches and trials that these held-out queries have judged."""
    notes: tuple[str, ...]
    finished: bool
    stopped: str | None
    applied: bool = False
    cost: SearchCost
    provenance: Provenance
    optimizer_model: str | None
    skill_hash: str
    suite_hash: str | None
    settings: dict[str, Any]

    @property
    def taken(self) -> tuple[RoutingConflict, ...]:
        """By the challenger."""
        return next((item.taken for item in self.candidates if item.description == self.challenger), ())

    @property
    def harmful(self) -> bool:
        verdict = self.verdict
        return bool(self.taken or (verdict and (verdict.result == "worse" or verdict.harmed)))


def marks(skill: str, query: Query, seen: RunsByQuery) -> list[float]:
    """For each run, 1 if it went right."""
    return [float((skill in asked) == query.should_trigger) for asked in seen[query.number]]


def score(skill: str, queries: Sequence[Query], seen: RunsByQuery) -> float:
    return stats.tidy(fmean(fmean(marks(skill, query, seen)) for query in queries))


def tally(skill: str, runs: Sequence[SkillsAsked]) -> Tally | None:
    return Tally(runs=len(runs), fired=sum(skill in asked for asked in runs)) if runs else None


def paired_verdict(skill: str, queries: Sequence[Query], before: RunsByQuery, after: RunsByQuery) -> PairedVerdict:
    """Sound only for queries that took no part in writing or choosing the new description."""
    strata = [(marks(skill, query, after), marks(skill, query, before)) for query in queries]
    wanted, unwanted = (
        _side([pair for pair, query in zip(strata, queries, strict=True) if query.should_trigger == label])
        for label in (True, False)
    )
    differences = stats.differences(strata)
    lift, p = stats.tidy(fmean(differences)), stats.permutation_p(strata)
    harmed = any(side and side.harmed for side in (wanted, unwanted))
    return PairedVerdict(
        result="inconclusive" if p > stats.LEVEL else "worse" if lift < 0 else "mixed" if harmed else "better",
        lift=lift,
        interval=stats.t_interval(differences),
        p_value=p,
        smallest_p=stats.smallest_p((len(new), len(old)) for new, old in strata),
        before=score(skill, queries, before),
        after=score(skill, queries, after),
        queries=len(queries),
        runs=len(strata[0][0]),
        should_trigger=wanted,
        should_not_trigger=unwanted,
    )


def _side(strata: Sequence[stats.Stratum]) -> Side | None:
    if not strata:
        return None
    after, before = ([fmean(runs) for runs in arm] for arm in zip(*strata, strict=True))
    # Noise in the other queries must not drown one that plainly broke.
    broke = any(stats.permutation_p([pair], "less") <= HARM_LEVEL / len(strata) for pair in strata)
    return Side(
        before=stats.tidy(fmean(before)),
        after=stats.tidy(fmean(after)),
        accuracy_before=Accuracy.of(sum(share > 0.5 for share in before), len(strata)),
        accuracy_after=Accuracy.of(sum(share > 0.5 for share in after), len(strata)),
        harmed=fmean(after) < fmean(before) - stats.TOLERANCE
        and (broke or stats.permutation_p(strata, "less") <= HARM_LEVEL),
    )


def came_first(skill: str, query: Query, seen: RunsByQuery) -> list[float]:
    """For each run, 1 if it asked for this skill before any other."""
    return [float(asked[:1] == (skill,)) for asked in seen[query.number]]


def conflicts(
    skill: str, suspects: Sequence[Query], before: RunsByQuery, after: RunsByQuery
) -> tuple[RoutingConflict, ...]:
    """The neighbours' queries that come here because of the new description: one plainly, or several somewhat."""
    strata = [(came_first(skill, query, after), came_first(skill, query, before)) for query in suspects]
    # The first run made each of them a suspect, so it is no evidence.
    spread = stats.permutation_p([(new[1:], old[1:]) for new, old in strata], "greater") <= stats.LEVEL / 2
    least = stats.TOLERANCE if spread else CONFLICT_GAP - stats.TOLERANCE
    rises = zip(suspects, stats.differences(strata), strict=True)
    return tuple(
        RoutingConflict(query=query.text, owner=query.expected_skill or "") for query, rise in rises if rise >= least
    )
