"""Which rules a suite guards, found by taking many out at once and narrowing down only where a case fell.

The search is a replay of stored runs, which it reads by their numbers. So what it wants next does not depend on the
order in which runs finished, or on a `--resume` in between. It goes in rounds:

1. Each case runs without all the rules but those that it has led to. If nothing falls, it needs no other. If something
   does, the rules that other cases have settled are put back, so that they are not traced twice.
2. For each assertion that fell, a binary search finds the rule at which it does. The rules that the map links to the
   case are taken out first, so a good map makes that short. A wrong map only makes it longer.
3. A rule whose removal alone fails the assertion is a suspect, and gets the gate's test on fresh pairs.

The rules that were found stay in for the next round. So a flipped grade that misled a search costs runs, and hides
nothing: a case is done only once it passes without all the others. docs/evidence.md has the figures.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from skill_evals.analysis import scores
from skill_evals.analysis.cases import Count
from skill_evals.analysis.gate.confirmation import Suspect, against_fresh_runs
from skill_evals.analysis.sampling.wants import Place, Want, first
from skill_evals.analysis.scores import ArmRuns, Marks
from skill_evals.records import WITH_SKILL, RuleLink, StoredRun
from skill_evals_runner.data import digest

Removal = frozenset[int]
"""The rules that a version of the skill lacks, by their places in the list of rules."""
WHOLE: Removal = frozenset()
_FIRST_FRESH_RUN = 4
"""A version gets up to three runs in the search itself."""
_MOST_DESCENTS = 3
_MOST_DEAD_ENDS = 2
"""After so many leads that were not confirmed, an assertion is too unsteady to follow."""


def arm_of(removal: Removal) -> str:
    """The name under which a version's runs are stored."""
    if not removal:
        return WITH_SKILL
    if len(removal) == 1:
        return f"without-rule-{min(removal) + 1}"
    return f"without-{len(removal)}-rules-{digest(repr(sorted(removal)))[:8]}"


def most_runs(rules: int) -> int:
    """The most that one case gets. For a long skill, that is what removing each rule in turn would take."""
    return max(120, 3 * rules)


def likely_runs(rules: int) -> int:
    """What a case takes if it guards one rule: two rounds, one binary search and five fresh pairs."""
    return 6 + math.ceil(math.log2(rules)) + 2 + 10


@dataclass(frozen=True)
class Guard:
    """The evidence that one case breaks without one rule, over all the runs of both versions."""

    case: str
    assertion: str
    with_it: Count
    without_it: Count


@dataclass
class RuleSearch:
    """How far the search has come, and the runs that it wants in order to go on."""

    wants: list[Want] = field(default_factory=list)
    removals: dict[str, Removal] = field(default_factory=dict)
    """Of every arm that it has read or wants."""
    guards: dict[int, Guard] = field(default_factory=dict)
    backed_up: dict[int, tuple[str, str]] = field(default_factory=dict)
    """The rules whose removal failed a case only together with that of others, with the case and the assertion."""
    unconfirmed: set[int] = field(default_factory=set)
    cleared_cases: set[str] = field(default_factory=set)
    """Those that pass without every rule but the ones above."""
    failing: set[tuple[str, str]] = field(default_factory=set)
    """The assertions, by case, that fail with the whole skill too, and so can guard nothing."""
    unsteady: set[tuple[str, str]] = field(default_factory=set)
    """Those that fell, and could not be traced to a rule."""
    exhausted_cases: set[str] = field(default_factory=set)
    """Those that had `most_runs`."""

    @property
    def settled(self) -> set[int]:
        """The rules that stay in from now on."""
        return {*self.guards, *self.backed_up, *self.unconfirmed}


@dataclass(frozen=True)
class _Lead:
    """The rule at which a binary search found an assertion to fall."""

    rule: int
    assertion: str
    falls_alone: bool


class _RunWanted(Exception):
    """The case wants a run that has not been made."""


class _GivenUp(Exception):
    """The case can go no further, since a run errored or it has had the most that it may."""


class _Untraceable(Exception):
    """The assertion that is being followed lacks a grade, or its grades lead to no rule."""


def search(rules: int, cases: Sequence[str], links: Sequence[RuleLink], runs: Iterable[StoredRun]) -> RuleSearch:
    """Replay the search for so many rules and for these cases, as far as the runs go."""
    found = RuleSearch()
    stored = {Place.of(run.record): run for run in runs}
    going = [_CaseSearch(key, rules, links, stored, found) for key in cases]
    while going:
        leads = defaultdict[int, list[tuple[_CaseSearch, _Lead]]](list)
        for case in going:
            with case.as_far_as_it_goes():
                for lead in case.leads():
                    leads[lead.rule].append((case, lead))
        if found.wants:
            break
        for rule, of_rule in leads.items():
            _settle(rule, of_rule, found)
        if found.wants:
            break
        going = [case for case in going if not case.is_over]
    return found


def _settle(rule: int, leads: Sequence[tuple["_CaseSearch", _Lead]], found: RuleSearch) -> None:
    """Test a rule on the cases that led to it, until one confirms it. The others then need no fresh runs."""
    suspects = [(case, lead) for case, lead in leads if lead.falls_alone]
    for case, lead in suspects:
        waiting = len(found.wants)
        with case.as_far_as_it_goes():
            if guard := case.confirm(lead):
                found.guards[rule] = guard
        if rule in found.guards or len(found.wants) > waiting:
            return
    if suspects:
        found.unconfirmed.add(rule)
    else:
        case, lead = leads[0]
        found.backed_up[rule] = case.key, lead.assertion


class _CaseSearch:
    """The search on one case. A method that lacks a run adds it to the wants, and raises `_RunWanted`."""

    def __init__(
        self, key: str, rules: int, links: Sequence[RuleLink], stored: Mapping[Place, StoredRun], found: RuleSearch
    ) -> None:
        self.key = key
        self.is_over = False
        self._stored = stored
        self._found = found
        self._linked = {link.rule for link in links if link.case == key}
        self._order = sorted(range(rules), key=lambda rule: rule not in self._linked)
        self._most_runs = most_runs(rules)
        self._read: set[Place] = set()
        self._dead_ends = Counter[str]()
        self._own: set[int] = set()
        """The rules that it has led to."""

    @contextmanager
    def as_far_as_it_goes(self) -> Iterator[None]:
        try:
            yield
        except _RunWanted:
            pass
        except _GivenUp:
            self.is_over = True

    def leads(self) -> list[_Lead]:
        """Take out the rules that the case is not known to need, and trace each assertion that falls."""
        settled = self._found.settled
        pool = [rule for rule in self._order if rule not in settled]
        fallen = self._fallen(frozenset(self._order) - (self._own & settled)) if pool else []
        if fallen:
            # What passed with still fewer rules needs none of the pool, though a brittle model may fail without them.
            fallen = [assertion for assertion in self._fallen(frozenset(pool)) if assertion in fallen]
        leads: list[_Lead] = []
        for assertion in fallen:
            try:
                explained = (not self._passes({lead.rule}, assertion) for lead in leads if lead.falls_alone)
                if not any(explained):
                    leads.append(self._trace(pool, assertion))
            except _Untraceable:
                self._found.unsteady.add((self.key, assertion))
        self._own.update(lead.rule for lead in leads)
        if not leads:
            self.is_over = True
            self._found.cleared_cases.add(self.key)
        return leads

    def confirm(self, lead: _Lead) -> Guard | None:
        """The gate's test of a break. The fresh runs of the whole skill serve all of the case's suspects."""
        removal = frozenset([lead.rule])
        without = [self._marks(removal, number) for number in first(2)]
        whole = [self._marks(WHOLE, number) for number in first(2)]
        fresh_without, fresh_whole = self._fresh_runs(removal), self._fresh_runs(WHOLE)
        suspect = Suspect(without, whole, [lead.assertion], fresh_without, fresh_whole, _FIRST_FRESH_RUN)
        decision = against_fresh_runs(suspect, suspects=1)
        numbers = range(_FIRST_FRESH_RUN, _FIRST_FRESH_RUN + decision.wanted)
        self._require([removal, WHOLE], numbers)
        if decision.outcome != "confirmed":
            self._dead_ends[lead.assertion] += 1
            return None
        without += [self._marks(removal, number) for number in numbers]
        whole += [self._marks(WHOLE, number) for number in numbers]
        return Guard(self.key, lead.assertion, _count(whole, lead.assertion), _count(without, lead.assertion))

    def _fallen(self, removal: Removal) -> list[str]:
        """The assertions that fail without these rules and pass with them. The whole skill runs only if one fails."""
        self._require([removal], first(2))
        fallen = []
        for assertion in scores.tally(self._marks(removal, number) for number in first(2)):
            name = (self.key, assertion)
            if name in self._found.unsteady or name in self._found.failing:
                continue
            try:
                if self._usually_passes(removal, assertion):
                    continue
                if not self._usually_passes(WHOLE, assertion):
                    self._found.failing.add(name)
                elif self._dead_ends[assertion] >= _MOST_DEAD_ENDS:
                    self._found.unsteady.add(name)
                else:
                    fallen.append(assertion)
            except _Untraceable:
                self._found.unsteady.add(name)
        return fallen

    def _trace(self, pool: Sequence[int], assertion: str) -> _Lead:
        """Find how many of the pool's first rules can go before the assertion falls. The next one is the lead.

        Each step is one run. If the lead then passes alone, a step may have gone wrong, so the last two get more runs.
        """
        linked = len(self._linked.intersection(pool))
        checked = {0, len(pool)}
        for _ in range(_MOST_DESCENTS):
            passing = 0
            failing = len(pool)
            while failing - passing > 1:
                cut = linked if passing < linked < failing else (passing + failing) // 2
                test = self._usually_passes if cut in checked else self._passes
                if test(pool[:cut], assertion):
                    passing = cut
                else:
                    failing = cut
            rule = pool[passing]
            is_checked = {passing, failing} <= checked
            if is_checked or not self._passes([rule], assertion):
                if not self._usually_passes([rule], assertion):
                    return _Lead(rule, assertion, falls_alone=True)
                if is_checked:
                    self._dead_ends[assertion] += 1
                    return _Lead(rule, assertion, falls_alone=False)
            checked |= {passing, failing}
        raise _Untraceable

    def _passes(self, removal: Iterable[int], assertion: str, number: int = 1) -> bool:
        marks = self._marks(frozenset(removal), number)
        if assertion not in marks:
            raise _Untraceable
        return marks[assertion]

    def _usually_passes(self, removal: Iterable[int], assertion: str) -> bool:
        """Whether it passes two runs of three. The third is made only to break a tie."""
        rules = frozenset(removal)
        self._require([rules], first(2))
        in_first = self._passes(rules, assertion, 1)
        return in_first if self._passes(rules, assertion, 2) == in_first else self._passes(rules, assertion, 3)

    def _marks(self, removal: Removal, number: int) -> Marks:
        self._require([removal], range(number, number + 1))
        return scores.lift_marks(self._stored[Place(self.key, arm_of(removal), number)])

    def _fresh_runs(self, removal: Removal) -> ArmRuns:
        runs = []
        place = Place(self.key, arm_of(removal), _FIRST_FRESH_RUN)
        while place in self._stored:
            runs.append(self._stored[place])
            place = place._replace(number=place.number + 1)
        return ArmRuns(runs=runs)

    def _require(self, removals: Iterable[Removal], numbers: range) -> None:
        """Return only if these runs of these versions are stored, and none of them errored."""
        wants = []
        for removal in removals:
            arm = arm_of(removal)
            self._found.removals[arm] = removal
            is_fresh = numbers.start >= _FIRST_FRESH_RUN
            wants.append(Want(self.key, arm, numbers, "confirmation" if is_fresh else "requested"))
        places = {place for want in wants for place in want.places}
        if not places <= self._read and len(self._read | places) > self._most_runs:
            self._found.exhausted_cases.add(self.key)
            raise _GivenUp
        self._read |= places
        if not all(place in self._stored for place in places):
            self._found.wants += wants
            raise _RunWanted
        if any(scores.errored(self._stored[place]) or not self._stored[place].grading for place in places):
            raise _GivenUp


def _count(runs: Iterable[Marks], assertion: str) -> Count:
    return Count.of(scores.tally(runs).get(assertion, []))
