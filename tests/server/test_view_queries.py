"""Editing trigger queries in each dialect, byte for byte."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.errors import InputError
from skill_evals.suites import read_suite
from skill_evals.suites.editing.revising import QueryRevision, revise, written_queries
from tests.support.project import Project

SAVE = {"action": "save", "number": 1, "was": "old", "text": "new"}
ADD = {"action": "add", "text": "new", "should_trigger": False}
REMOVE = {"action": "remove", "number": 1, "was": "old"}
YAML = "# Mine\nqueries:\n  - prompt: old  # why\n    expect: trigger\n\n  # Next\n  - prompt: two\n    expect: no\n"
ONE_LINE = (
    '[\n\t{"query": "old", "should_trigger": 1, "x": 1.50},\n\t{"query": "\\ud83c\\udf75", "should_trigger": 1}\n]'
)
LISTS = '{"draft": true, "positive": ["old"], "negative": ["two"]}'
WINDOWS = '\ufeff{"draft": true, "queries": [{\r\n  "query": "old",\r\n  "should_trigger": true\r\n}]}\r\n'


@pytest.mark.parametrize(
    ("name", "before", "revision", "old", "new"),
    [
        ("triggers.yaml", YAML, SAVE, "old", '"new"'),
        ("triggers.yaml", YAML, SAVE | {"text": "old", "should_trigger": False}, "trigger", '"no_trigger"'),
        ("triggers.yaml", YAML, REMOVE, "  - prompt: old  # why\n    expect: trigger\n", ""),
        ("triggers.yaml", YAML, ADD, "no\n", "no\n  - prompt: new\n    expect: 'no'\n"),
        ("triggers.yaml", "- query: |\n    old\n  should_trigger: true\n", SAVE, "|\n    old", '"new"'),
        ("triggers.json", ONE_LINE, SAVE, "old", "new"),
        ("triggers.json", ONE_LINE, ADD, "1}\n", '1},\n\t{"query": "new", "should_trigger": 0}\n'),
        ("triggers.json", ONE_LINE, REMOVE, '{"query": "old", "should_trigger": 1, "x": 1.50},\n\t', ""),
        ("triggers.json", LISTS, SAVE, '"old"', '{"query": "new", "draft": false}'),
        ("triggers.json", LISTS, ADD, '"two"', '"two", {"query": "new", "draft": false}'),
        ("triggers.json", WINDOWS, SAVE | {"text": "old"}, "true\r\n", 'true,\r\n  "draft": false\r\n'),
        ("evals.json", '{"evals": [{"prompt": "old"}], "triggers": {"positive": ["old"]}}', SAVE, '["old"]', '["new"]'),
    ],
)
def test_only_the_edit_changes(project, name, before, revision, old, new):
    skill, path = project.skill(), project.write(f"skills/tea/evals/{name}", before)
    revise(read_suite(skill), QueryRevision(**revision))
    assert path.read_bytes().decode() == before.replace(old, new)


@pytest.mark.parametrize(
    ("before", "revision", "message"),
    [
        (YAML, SAVE | {"was": "older"}, "has changed"),
        ("- {query: old, expected_skill: mate}", SAVE, "expected_skill is mate"),
        ("- {query: old, expected_skill: mate}", SAVE | {"replaces": "coffee"}, "expected_skill is mate"),
        (YAML, SAVE | {"text": " "}, "needs some text"),
        (YAML, ADD | {"text": "Two", "should_trigger": True}, "This is query 2 already"),
        ("- {query: &q old, should_trigger: true, note: *q}", SAVE, "Nothing was saved"),
        ("- &row {query: old, should_trigger: true}\n- *row", SAVE, "more than one place"),
    ],
)
def test_what_cannot_be_done_exactly_is_refused(project, before, revision, message):
    skill, path = project.skill(), project.write("skills/tea/evals/triggers.yaml", before)
    with pytest.raises(InputError, match=message):
        revise(read_suite(skill), QueryRevision(**revision))
    assert project.read(path) == before


@given(text=st.text(min_size=1).map(str.strip).filter(bool), indent=st.sampled_from([None, 2, "\t"]))
def test_any_text_is_read_back_as_typed(tmp_path_factory, text, indent):
    project = Project(tmp_path_factory.mktemp("any"))
    skill = project.skill()
    project.write("skills/tea/evals/triggers.json", json.dumps([{"query": "old", "trigger": True}], indent=indent))
    for revision in (SAVE | {"text": text}, ADD | {"text": f"{text} too"}):
        revise(read_suite(skill), QueryRevision(**revision))
    rows = written_queries(read_suite(skill))
    assert [(row.text, row.query.should_trigger) for row in rows] == [(text, True), (f"{text} too", False)]


FLIP = SAVE | {"text": "old", "should_trigger": False}
TAKE = SAVE | {"replaces": "mate"}


@pytest.mark.parametrize(
    ("name", "before", "revisions", "after"),
    [
        ("triggers.json", "[]", [ADD], {"new": False}),
        ("triggers.json", '[{"query": "old", "should_trigger": true}]', [REMOVE, ADD], {"new": False}),
        ("triggers.yaml", "- query: old\n  should_trigger: true\n", [REMOVE], {}),
        ("triggers.yaml", "queries:\n  - query: old\n    should_trigger: true\n", [REMOVE, ADD], {"new": False}),
        ("triggers.yaml", "positive: [old]", [FLIP], {"old": False}),
        ("triggers.json", '{"positive": ["old"], "negative": ["two"]}', [FLIP], {"old": False, "two": False}),
        ("triggers.json", '[{"query": "old", "expected_skill": "tea"}]', [FLIP], {"old": False}),
        ("triggers.json", '[{"query": "old", "expected_skill": "mate"}]', [TAKE], {"new": True}),
    ],
)  # fmt: skip
def test_a_list_can_be_emptied_and_filled_and_any_label_flipped(project, name, before, revisions, after):
    skill, _ = project.skill(), project.write(f"skills/tea/evals/{name}", before)
    for revision in revisions:
        revise(read_suite(skill), QueryRevision(**revision))
    assert {query.text: query.should_trigger for query in read_suite(skill).queries} == after


def test_a_comment_goes_with_its_query_and_a_new_query_is_not_held_out(project):
    rows = "  # About old\n  - {query: old, should_trigger: true}\n  - {query: two, should_trigger: true}\n"
    skill, path = project.skill(), project.write("skills/tea/evals/triggers.yaml", f"split: test\nqueries:\n{rows}")
    for revision in (REMOVE, ADD):
        revise(read_suite(skill), QueryRevision(**revision))
    assert "About old" not in project.read(path)
    two, new = read_suite(skill).queries
    assert two.split != new.split


NOTED = "  # Above\n  - old  # beside\n"
NESTED = "- query: old  # beside\n  # Within\n  note: 'a # b'\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"positive:\n{NOTED}  - one\nnegative:\n  - two", f"positive:\n  - one\nnegative:\n  - two\n{NOTED}"),
        (f"negative: []  # None\npositive:\n{NOTED}", f"negative:  # None\n{NOTED}positive:\n    []\n"),
        (f"negative:\n  []\npositive:\n{NOTED}  - one\n", f"negative:\n{NOTED}positive:\n  - one\n"),
        (f"positive:\n{NOTED}  - one\n", f"positive:\n  - one\nshould_not_trigger:\n{NOTED}"),
        (
            f"positive:\n{NESTED}- one\nnegative:\n  - two\n",
            "positive:\n- one\nnegative:\n  - two\n  - query: old  # beside\n    # Within\n    note: 'a # b'\n",
        ),
        (
            f"positive:\n{NOTED}  - one\nnegative: [two]\n",
            'positive:\n  - one\nnegative: [two,\n  # Above\n  # beside\n  "old"]\n',
        ),
        ("positive: [old, # Why\n  one]\nnegative: [two]\n", 'positive: [ # Why\n  one]\nnegative: [two, "old"]\n'),
    ],
)
def test_a_flip_between_two_lists_keeps_every_comment(project, before, after, newline):
    skill, path = project.skill(), project.write("skills/tea/evals/triggers.yaml", before.replace("\n", newline))
    revise(read_suite(skill), QueryRevision(**FLIP))
    assert path.read_bytes().decode() == after.replace("\n", newline)


def test_an_edit_of_the_text_keeps_a_label_that_was_flipped_since(project):
    skill = project.skill()
    project.write("skills/tea/evals/triggers.yaml", "positive: [old, one]\nnegative: [two]\n")
    for revision in (FLIP, SAVE):
        revise(read_suite(skill), QueryRevision(**revision, was_label=True))
    labels = {query.text: query.should_trigger for query in read_suite(skill).queries}
    assert labels == {"one": True, "two": False, "new": False}
