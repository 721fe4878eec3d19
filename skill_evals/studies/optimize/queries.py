"""Which queries steer a search, which judge it, and which belong to the neighbours."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from skill_evals.errors import InputError
from skill_evals.studies.searching.phrases import identity, words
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
    kept = [
        query.model_copy(update={"split": "held-out" if group[0].number in held else "dev"})
        for group in groups
        for query in group
    ]
    dev, held_out = ([query for query in kept if query.split == split] for split in ("dev", "held-out"))
    for label, name in _LABELS.items():
        _require_both_sides(name, *(sum(query.should_trigger == label for query in side) for side in (dev, held_out)))
    return QuerySplit(dev, held_out, notes=[*_repeats(queries, kept), *_doubts(dev, held_out)])


def undivided(queries: Sequence[Query]) -> QuerySplit:
    """For a description that was given, so that every query may judge it."""
    kept = [query for group in _grouped(queries) for query in group]
    lacking = [
        f"There is no {name} query, so a loss on those would go unseen. {MORE_QUERIES}"
        for label, name in _LABELS.items()
        if all(query.should_trigger != label for query in kept)
    ]
    return QuerySplit(kept, (), notes=[*_repeats(queries, kept), *lacking])


def guarded(split: QuerySplit, description: str, neighbours: Mapping[str, Sequence[Query]]) -> QuerySplit:
    """Add the queries that the staged neighbours should win: an equal number from each, the nearest first."""
    theirs = {name: [query for query in queries if query.should_trigger] for name, queries in neighbours.items()}
    owners = {identity(query.text): name for name, queries in theirs.items() for query in queries}

    def owned(query: Query) -> Query:
        settled = query.should_trigger or query.expected_skill
        return query if settled else query.model_copy(update={"expected_skill": owners.get(identity(query.text))})

    dev, held_out = list(map(owned, split.dev)), list(map(owned, split.held_out))
    topic = {word for text in (description, *(q.text for q in dev if q.should_trigger)) for word in words(text)}
    used = {identity(query.text) for query in split.own}
    numbers = itertools.count(max(query.number for query in split.own) + 1)
    queues = [
        [
            query.model_copy(update={"should_trigger": False, "expected_skill": name, "split": None})
            for query in sorted(queries, key=lambda query: -_overlap(set(words(query.text)), topic))
            if identity(query.text) not in used and query.split != "held-out"
        ]
        for name, queries in theirs.items()
    ]
    in_turn = [query for row in itertools.zip_longest(*queues) for query in row if query]
    borrowed = [query.model_copy(update={"number": next(numbers)}) for query in in_turn[:MOST_GUARDS]]
    guards = [*(query for query in dev if query.expected_skill in neighbours), *borrowed]
    notes = [*split.notes, *_unguarded(split.own, theirs, len(in_turn))]
    last_guards = [query for query in held_out if query.expected_skill in neighbours]
    return QuerySplit(dev, held_out, borrowed, guards, last_guards, notes)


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
    """Queries of one text. Those with the same files too are one query, which is held out if any copy is."""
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
    sets = [(query, set(words(query.text))) for query in held_out]
    twins = [quote(q.text, 60) for q, own in sets if any(_overlap(own, other) >= _NEARLY_SAME for other in shown)]
    if twins:
        yield f"Some held-out queries nearly repeat a development query, which flatters the winner: {some(twins)}."
    if drafts := sum(query.draft for query in (*dev, *held_out)):
        yield f"Drafted and not yet reviewed: {count(drafts, 'query', 'queries')}."


def _overlap(first: set[str], second: set[str]) -> float:
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared)
