"""Finds the cases and runs that another tool stored more than once, so that each counts once."""

import re
from dataclasses import replace

from skill_evals.store.imported.folders import FoundCase
from skill_evals.store.imported.own_totals import ListedRun

_MARK_OF_A_COPY = re.compile(r"(?i)([ ._-]+\(?(copy|backup|bak|orig|old)\)?([ _-]?\(?\d+\)?)?| \(\d+\))$")


def without_duplicates(cases: list[FoundCase]) -> tuple[list[FoundCase], list[str]]:
    """Each case once, and the folders of each one that was stored more often."""
    groups: list[list[FoundCase]] = []
    for case in cases:
        same = [group for group in groups if all(_is_same_case(case, other) for other in group)]
        if same:
            same[0].append(case)
        else:
            groups.append([case])
    return list(map(_merged, groups)), [_described(group) for group in groups if len(group) > 1]


def without_repeats(listed: list[ListedRun]) -> tuple[list[ListedRun], list[ListedRun]]:
    """Each listed run once, and the repeats. Two runs may get the same grades, so only a number shows a repeat."""
    kept: list[ListedRun] = []
    repeats = []
    seen: dict[tuple[object, ...], list[ListedRun]] = {}
    for each in listed:
        earlier = seen.setdefault((each.id, each.name, each.arm, each.number), [])
        if each.number is not None and each in earlier:
            repeats.append(each)
        else:
            earlier.append(each)
            kept.append(each)
    return kept, repeats


def _is_same_case(one: FoundCase, other: FoundCase) -> bool:
    """Ids are copied by mistake and prompts are shared by variants of a task, so neither decides alone."""
    has_same_id = str(one.id) == str(other.id)
    both_state_ids = one.stated_id is not None and other.stated_id is not None
    both_are_numbered = isinstance(one.id, int) and isinstance(other.id, int)
    if (both_state_ids or both_are_numbered) and not has_same_id:
        return False
    has_same_name = one.name == other.name or _is_named_as_a_copy(one, other)
    if one.prompt and other.prompt:
        has_same_prompt = one.prompt.split() == other.prompt.split()
        signs = [has_same_id, has_same_name, has_same_prompt, _has_same_grades(one, other)]
        return signs.count(True) >= 2 and (has_same_prompt or has_same_name)
    if has_same_name:
        return True
    if has_same_id:
        return both_state_ids or one.key.isdigit() or other.key.isdigit()
    # Without metadata, a copy in a numbered folder is known by its grades, evidence and all.
    return isinstance(one.id, int) != isinstance(other.id, int) and _has_same_grades(one, other)


def _is_named_as_a_copy(one: FoundCase, other: FoundCase) -> bool:
    """As `eval-tea copy` is of `eval-tea`. A case may be called `ad-copy` too, so their grades must be the same."""
    names = {_MARK_OF_A_COPY.sub("", case.name) for case in (one, other)}
    return len(names) == 1 and _has_same_grades(one, other)


def _has_same_grades(one: FoundCase, other: FoundCase) -> bool:
    arms = [arm for arm in one.arms if one.graded(arm) and other.graded(arm)]
    return bool(arms) and all(one.graded(arm)[0].grading == other.graded(arm)[0].grading for arm in arms)


def _source_of(arm: str, group: list[FoundCase]) -> FoundCase:
    """The copy with the most graded runs of an arm. Among equals it is one that skill-creator's aggregator reads."""
    having = [case for case in group if arm in case.arms]
    return max(having, key=lambda case: (len(case.graded(arm)), "/run-" in case.arms[arm][0].place))


def _merged(group: list[FoundCase]) -> FoundCase:
    arms = {arm: _source_of(arm, group).arms[arm] for case in group for arm in case.arms}
    first = _source_of(next(iter(arms)), group)
    merged = replace(first, arms=arms)
    for case in group:
        merged.stated_name = merged.stated_name or case.stated_name
        merged.prompt = merged.prompt or case.prompt
        if merged.stated_id is None:
            merged.stated_id = case.stated_id
    return merged


def _described(group: list[FoundCase]) -> str:
    places = " and ".join(case.place for case in group)
    arms = dict.fromkeys(arm for case in group for arm in case.arms)
    if all(_has_same_grades(group[0], case) for case in group[1:]):
        return places
    taken = dict.fromkeys(_source_of(arm, group).place for arm in arms)
    return f"{places} (their grades differ, and come from {' and '.join(taken)})"
