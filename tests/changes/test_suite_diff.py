"""The diff of two suites, on suites that are written in a few characters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.changes.measured import MeasuredCase, MeasuredQuery, MeasuredSuite
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.records import CaseDependencies


def case(key, prompt="p", grades="a", name=None, **runs):
    """Each letter of `grades` is an assertion. A capital is an edit of the one with the small letter."""
    fingerprints = {letter.lower(): {"assertion": letter} for letter in grades}
    dependencies = CaseDependencies(runs={"prompt": prompt, **runs}, grades=fingerprints)
    return MeasuredCase(str(key), name or f"eval-{key}", dict.fromkeys(fingerprints), dependencies, prompt, prompt)


def outcome(before, after, **traits):
    diff = diff_suites(MeasuredSuite(before), MeasuredSuite(after, **traits))
    kinds = [f"{each.before.key}>{key} {each.kind}" for key, each in diff.cases.items()]
    kinds += [f"{each.key} new" for each in diff.new_cases]
    return kinds + [f"{each.key} removed" for each in diff.removed_cases]


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        ([case(1)], [case(1)], ["1>1 same"]),
        ([case(1)], [case(7)], ["1>7 renumbered"]),
        ([case(1)], [case(1, "q")], ["1>1 runs_changed"]),
        ([case(1)], [case(1, grades="A")], ["1>1 grades_changed"]),
        ([case(1)], [case(1, grades="ab")], ["1>1 grades_changed"]),
        ([case(1)], [case(7, fixtures="f")], ["1>7 runs_changed"]),
        ([case(1, name="leaf")], [case(7, "q", name="leaf")], ["1>7 runs_changed"]),
        ([case(1)], [case(7, "q")], ["7 new", "1 removed"]),
        ([case(1)], [case(1, "q"), case(2)], ["1>2 renumbered", "1 new"]),
        ([case(1), case(2, "q")], [case(1, "q")], ["2>1 renumbered", "1 removed"]),
        # Two cases with one prompt are told apart by their assertions.
        ([case(1), case(2, grades="b")], [case(1, grades="b"), case(2)], ["2>1 renumbered", "1>2 renumbered"]),
        ([case(1)], [case(1, modes="x")], ["1>1 runs_changed"]),
    ],
)
def test_what_became_of_each_case(before, after, kinds):
    assert outcome(before, after) == kinds


def test_a_case_that_was_left_out_is_not_removed():
    assert outcome([case(1), case(2, "q")], [case(1)], left_out={"2": "eval-2"}) == ["1>1 same"]


def test_file_modes_count_only_where_both_sides_have_them():
    assert outcome([case(1)], [case(1, modes="x")], has_modes=False) == ["1>1 same"]


def test_a_side_without_fingerprints_is_compared_by_its_input_hashes():
    old = [MeasuredCase("1", "eval-1", {"a": None}, input_hash="p")]

    assert outcome(old, [case(3, fixtures="unknown then")]) == ["1>3 renumbered"]
    assert outcome(old, [case(1, "q")]) == ["1>1 runs_changed"]


def test_what_became_of_each_query():
    asked = MeasuredQuery({"prompt": "p"})
    before = dict.fromkeys([("kept", True), ("flipped", True), ("gone", False), ("edited", True)], asked)
    after = dict.fromkeys([("added", True), ("flipped", False), ("kept", True)], asked)
    after["edited", True] = MeasuredQuery({"prompt": "p", "fixtures": "f"})

    assert diff_suites(MeasuredSuite(queries=before), MeasuredSuite(queries=after)).lines() == [
        "“flipped”: `should_trigger` changed",
        "“gone”: the query was removed",
        "“edited”: the fixtures changed",
        "“added”: the query is new",
    ]


CONTENTS = st.lists(st.tuples(st.sampled_from("pqr"), st.sampled_from(["a", "A", "b", "ab"])), max_size=6)


def suite_of(contents):
    return MeasuredSuite([case(key, *content) for key, content in enumerate(contents)])


@given(CONTENTS, st.randoms())
def test_no_reordering_is_a_change(contents, chance):
    shuffled = chance.sample(contents, len(contents))

    assert diff_suites(suite_of(contents), suite_of(shuffled)).is_unchanged


@given(CONTENTS, CONTENTS)
def test_every_case_is_accounted_for_once_and_any_other_edit_is_seen(before, after):
    diff = diff_suites(suite_of(before), suite_of(after))

    assert len(diff.by_earlier_key) == len(diff.cases)
    assert len(diff.cases) + len(diff.removed_cases) == len(before)
    assert len(diff.cases) + len(diff.new_cases) == len(after)
    assert diff.is_unchanged == (sorted(before) == sorted(after)) == (not diff.lines())
