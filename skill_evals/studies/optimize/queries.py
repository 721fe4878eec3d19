"""Which queries steer a search, which judge it, and which belong to the neighbours."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from skill_evals.errors import InputError
from skill_evals.studies.searching.phrases import Words, identity, words
from skill_evals.studies.searching.split import hold_out
from skill_evals.suites.model import Query
from skill_evals.wording import count, quote, some

MORE_QUERIES = "skill-lift init --draft drafts more for you to review."
MOST_GUARDS = 40
ENOUGH_HELD_OUT = 8
_NEARLY_SAME = 0.8
_LABELS = {True: "should-trigger", False: "should-not-trigger"}


@dataclass(frozen=True)
class QuerySplit:
    """The queries of a search, by the part that each plays."""

    dev: Sequence[Query]
    held_out: Sequence[Query]
    borrowed: Sequence[Query] = ()
    """From the neighbours' suites, relabelled as queries that this skill must leave."""
    guards: Sequence[Query] = ()
    """The borrowed queries, and the development queries that a staged neighbour should win."""
    last_guards: Sequence[Query] = ()
    """The held-out queries that a staged neighbour should win. They can reject a winner, but not choose another."""
    notes: Sequence[str] = ()

    @property
    def own(self) -> list[Query]:
        return sorted([*self.dev, *self.held_out], key=lambda query: query.number)


def divide(queries: Sequence[Query], share: float, seed: int) -> QuerySplit:
    """Hold out `share` of each label, unless the suite says which. Copies of a text are never on both sides."""
    groups = _grouped(queries)
    held: set[int] = set()
    for label in (True, False):
        labelled = [group for group in groups if group[0].should_trigger == label]
        held |= {query.number for query in hold_out(labelled, lambda query: words(query.text), share, seed)}
    dev: list[Query] = []
    held_out: list[Query] = []
    for group in groups:
        if group[0].number in held:
            held_out += [query.model_copy(update={"split": "held-out"}) for query in group]
        else:
            dev += [query.model_copy(update={"split": "dev"}) for query in group]
    for label, name in _LABELS.items():
        _require_both_sides(name, _count_labelled(dev, label), _count_labelled(held_out, label))
    return QuerySplit(dev, held_out, notes=[*_repeats(queries, dev + held_out), *_doubts(dev, held_out)])


def _count_labelled(queries: Sequence[Query], should_trigger: bool) -> int:
    return sum(query.should_trigger == should_trigger for query in queries)


def undivided(queries: Sequence[Query]) -> QuerySplit:
    """Hold nothing out. A description that was given was chosen by no query, so every query may judge it."""
    kept = [query for group in _grouped(queries) for query in group]
    lacking = [
        f"There is no {name} query, so a loss on those would go unseen. {MORE_QUERIES}"
        for label, name in _LABELS.items()
        if not _count_labelled(kept, label)
    ]
    return QuerySplit(kept, (), notes=[*_repeats(queries, kept), *lacking])


def guarded(split: QuerySplit, description: str, neighbours: Mapping[str, Sequence[Query]]) -> QuerySplit:
    """Add the queries that the staged neighbours should win: an equal number from each, the nearest first."""
    theirs = {}
    owners: dict[Words, str] = {}
    for name, queries in neighbours.items():
        theirs[name] = [query for query in queries if query.should_trigger]
        owners |= {identity(query.text): name for query in theirs[name]}
    dev = [_with_owner(query, owners) for query in split.dev]
    held_out = [_with_owner(query, owners) for query in split.held_out]
    available = _borrowable(theirs, split.own, _topic(description, dev))
    first_number = max(query.number for query in split.own) + 1
    borrowed = [
        query.model_copy(update={"number": number})
        for number, query in enumerate(available[:MOST_GUARDS], first_number)
    ]
    return QuerySplit(
        dev,
        held_out,
        borrowed,
        guards=[*_meant_for(neighbours, dev), *borrowed],
        last_guards=_meant_for(neighbours, held_out),
        notes=[*split.notes, *_unguarded(split.own, theirs, len(available))],
    )


def _with_owner(query: Query, owners: Mapping[Words, str]) -> Query:
    """Name the neighbour whose suite claims a should-not-trigger query, unless the query names one itself."""
    if query.should_trigger or query.expected_skill:
        return query
    return query.model_copy(update={"expected_skill": owners.get(identity(query.text))})


def _meant_for(skills: Collection[str], queries: Sequence[Query]) -> list[Query]:
    return [query for query in queries if query.expected_skill in skills]


def _topic(description: str, dev: Sequence[Query]) -> set[str]:
    """Return the words of the skill's description, and of the queries that should load it."""
    topic = set(words(description))
    for query in dev:
        if query.should_trigger:
            topic.update(words(query.text))
    return topic


def _borrowable(theirs: Mapping[str, Sequence[Query]], own: Sequence[Query], topic: set[str]) -> list[Query]:
    """Relabel the neighbours' queries as ones to leave alone. The neighbours take turns, each with its nearest."""
    used = {identity(query.text) for query in own}
    queues = []
    for name, queries in theirs.items():
        free = [query for query in queries if identity(query.text) not in used and query.split != "held-out"]
        free.sort(key=lambda query: -_overlap(set(words(query.text)), topic))
        relabelled = {"should_trigger": False, "expected_skill": name, "split": None}
        queues.append([query.model_copy(update=relabelled) for query in free])
    in_turn: list[Query] = []
    for turn in itertools.zip_longest(*queues):
        in_turn += filter(None, turn)
    return in_turn


def _unguarded(own: Sequence[Query], theirs: Mapping[str, Sequence[Query]], available: int) -> Iterator[str]:
    if absent := sorted({query.expected_skill for query in own if query.expected_skill} - theirs.keys()):
        yield f"Some queries should go to skills that are not staged ({some(absent)}). Add them with --with."
    if silent := [name for name, queries in theirs.items() if not queries]:
        yield f"Some neighbours have no should-trigger query, so nothing protects their requests: {some(silent)}."
    if available > MOST_GUARDS:
        yield f"Of the neighbours' {available:,} queries, the {MOST_GUARDS} nearest to this skill are checked."
    claimed = {identity(query.text) for queries in theirs.values() for query in queries}
    if both := [quote(query.text, 60) for query in own if query.should_trigger and identity(query.text) in claimed]:
        yield f"A neighbour's suite claims these queries too, and they count as this skill's: {some(both)}."


def _grouped(queries: Sequence[Query]) -> list[list[Query]]:
    """Group the queries by their text. Those with the same files too are one query, held out if any copy is."""
    groups = defaultdict[tuple[str, ...], dict[object, Query]](dict)
    for query in queries:
        group = groups[identity(query.text)]
        first = group.setdefault(query.fixtures, query)
        if first.should_trigger != query.should_trigger:
            raise InputError(f"{quote(query.text)} is listed both as should-trigger and as not. Remove one of the two.")
        if query.split == "held-out" or not first.split:
            group[query.fixtures] = first.model_copy(update={"split": query.split})
    return [list(group.values()) for group in groups.values()]


def _require_both_sides(name: str, dev: int, held_out: int) -> None:
    if dev and held_out:
        return
    opening = f"The suite has {count(dev + held_out, f'{name} query', f'{name} queries')}"
    if dev + held_out > 1:
        side = "development" if held_out else "held-out"
        raise InputError(f"{opening}, and `split` leaves no {side} query among them. A search needs some on each side.")
    raise InputError(
        f"{opening}. A search needs at least 2 of each kind, one to steer it and one to judge it, and about 10 of each "
        f"to prove a gain. {MORE_QUERIES}"
    )


def _repeats(queries: Sequence[Query], kept: Sequence[Query]) -> Iterator[str]:
    numbers = {query.number for query in kept}
    if repeats := [quote(query.text, 60) for query in queries if query.number not in numbers]:
        yield f"Repeated queries count once: {some(repeats)}."


def _doubts(dev: Sequence[Query], held_out: Sequence[Query]) -> Iterator[str]:
    if len(held_out) < ENOUGH_HELD_OUT:
        yield f"Only {len(held_out)} queries are held out, which is too few to tell much. {MORE_QUERIES}"
    shown = [set(words(query.text)) for query in dev]
    twins = []
    for query in held_out:
        own = set(words(query.text))
        if any(_overlap(own, other) >= _NEARLY_SAME for other in shown):
            twins.append(quote(query.text, 60))
    if twins:
        yield f"Some held-out queries nearly repeat a development query, which overstates the gain: {some(twins)}."
    if drafts := sum(query.draft for query in (*dev, *held_out)):
        yield f"Drafted and not yet reviewed: {count(drafts, 'query', 'queries')}."


def _overlap(first: set[str], second: set[str]) -> float:
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared)
