"""No value is read as the wrong kind of thing, and none that a case needs is dropped."""

import json

import pytest

from tests.support.project import case

ANSWER = "Fire to Cone six,\nwith salt. Call glaze( at 1.5 | done"
GRADES = [
    ({"type": "content_contains", "pattern": "Cone (six|6)"}, True),
    ({"type": "content_not_contains", "pattern": "raku|salt"}, False),
    ({"type": "contains", "pattern": r"at \d"}, True),
    ({"type": "icontains", "pattern": "cone.*SIX"}, True),
    ({"type": "contains", "regex": "C.ne"}, True),
    ({"type": "contains", "value": "sa?lt", "regex": True}, True),
    ({"type": "contains", "value": "sa?lt", "isRegex": True}, True),
    ({"type": "contains", "pattern": "raku|salt", "regex": False}, False),
    ({"type": "contains", "value": "raku|salt"}, False),
    ({"type": "contains", "pattern": "glaze("}, True),
    ({"type": "contains_all", "patterns": ["salt", "six|6"]}, True),
    ({"type": "contains", "patterns": ["raku", "six|6"]}, False),
    ({"type": "contains_any", "patterns": ["raku", "six|6"]}, True),
    ({"type": "contains_none", "patterns": ["raku", "six|6"]}, False),
    ({"type": "regex", "pattern": "cone", "flags": "gi"}, True),
    ({"type": "regex", "pattern": "six.*salt", "flags": "s"}, True),
    ({"type": "regex", "pattern": "salt", "negate": True}, False),
    ({"type": "regex", "pattern": "salt", "negate": False}, True),
    ({"type": "not_contains", "value": "salt", "invert": True}, True),
    ({"type": "contains", "value": "raku", "expected": False}, True),
    ({"type": "contains", "pattern": "raku|wood", "should_match": False}, True),
    ({"type": "file_exists", "path": "plan.md", "expected": False}, True),
    ({"type": "file_exists", "path": "plan.md", "exists": True}, False),
    ({"type": "contains", "value": "salt", "target": "response"}, True),
    ({"type": "contains", "value": "cone", "flags": "i"}, True),
    ({"type": "regex", "pattern": "cone", "options": "i"}, True),
    ({"type": "not_regex", "pattern": "/salt/"}, True),
    ({"type": "not_contains", "value": "SALT", "flags": "gi"}, False),
    ({"type": "contains", "value": "salt", "negate": "true"}, False),
    ({"type": "contains", "value": "salt", "expected": "false"}, False),
    ({"type": "contains", "expected": "false"}, False),
    ({"type": "contains", "value": "sa?lt", "regex": "True"}, True),
    ({"type": "contains", "value": "salt", "must_not": True}, False),
    ({"type": "file_exists", "path": "plan.md", "must_exist": "false"}, True),
    ({"type": "contains", "value": "salt", "should_pass": True, "polarity": "positive"}, True),
]


def test_each_assertion_is_graded_as_its_author_meant(project):
    project.skill(cases=[case(1, *(written | {"text": json.dumps(written)} for written, _ in GRADES))])
    project.cli("run", "skills/tea", "--agent", project.agent(f"print({ANSWER!r})"), "--runs", 1, "--no-baseline")
    rows = project.read(project.iteration() / "eval-1/with_skill/run-1/grading.json")["expectations"]
    assert {row["text"]: row["passed"] for row in rows} == {json.dumps(written): passed for written, passed in GRADES}


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        *(
            ({"type": "contains", "pattern": text}, "plain text or a regular")
            for text in ("f(x)", "$5", "| a | b |", "C++")
        ),
        ({"type": "regex", "pattern": "/cone/i"}, "/pattern/flags"),
        ({"type": "regex", "pattern": "/salt|raku/"}, "/pattern/flags"),
        ({"type": "contains", "value": "a", "scope": "report.md"}, "`scope`"),
        ({"type": "regex", "pattern": "a", "flags": "x"}, "`flags`"),
        ({"type": "contains", "value": "a", "min_count": 3}, "`min_count`"),
        ({"type": "contains", "value": "a", "max": 1}, "`max`"),
        ({"type": "contains", "value": "a", "target": "report.md"}, "`target`"),
        ({"type": "contains", "value": "a", "file_path": "report.md"}, "`file_path`"),
        ({"type": "contains", "value": "a", "section": "Summary"}, "`section`"),
        ({"type": "contains_all", "values": ["a", "b"], "negate": True}, "no opposite"),
        ({"type": "contains", "value": "a", "should_pass": False}, "`should_pass`"),
        ({"type": "contains", "value": "a", "expect": "absent"}, "`expect`"),
        ({"type": "regex", "pattern": "a", "polarity": "negative"}, "`polarity`"),
        ({"type": "contains", "values": ["a", "b"], "any": True}, "`any`"),
        ({"type": "contains", "values": ["a", "b"], "logic": "OR"}, "`logic`"),
    ],
)
def test_an_assertion_with_two_meanings_or_none_is_not_graded(read_case, written, reason):
    found, problems = read_case(assertions=[written, "Is tea"])
    assert [check.supported for check in found.assertions] == [False, True]
    [problem] = problems
    assert reason in problem


@pytest.mark.parametrize("text", ["oolong", "app.py", "glaze(", 80])
def test_a_plain_pattern_is_the_check_that_it_was(read_case, text):
    checks = [read_case(assertions=[{"type": "contains", key: text}])[0].assertions for key in ("pattern", "value")]
    assert checks[0] == checks[1]


def test_a_sentence_among_patterns_is_named(read_case):
    _, [problem] = read_case(must_have=["Mentions the water temperature", "8[05] degrees", "green tea"])
    assert "`must_have` is matched as a regular expression" in problem


@pytest.mark.parametrize(
    "keys",
    [
        {"context": "It is hour 12."},
        {"context": {"hour": 12}},
        {"context": "現在は焼成の十二時間目です"},
        {"userContext": ["A novice"]},
        {"system_prompt": "You are a potter."},
        {"chat_history": [{"role": "user", "content": "Hello"}]},
        {"vars": {"cone": 6}},
        {"input": "cone,6"},
        {"scenario": "The kiln has been firing for twelve hours, and the cones have only just begun to bend."},
        {"user_replies": [{"prompt": "And now?", "context": "An hour has passed."}]},
    ],
)
def test_a_case_that_lost_its_context_is_not_evaluated(read_case, keys):
    found, problems = read_case(**keys)
    assert "its context is under" in found.skipped
    assert any("is not evaluated" in problem for problem in problems)


@pytest.mark.parametrize(
    "keys",
    [
        {"context": "billing"},
        {"context": ""},
        {"scenario": "A first firing"},
        {"judge_context": "Be fair."},
        {"input": "Brew"},
    ],
)
def test_a_label_or_a_note_is_no_context(read_case, keys):
    assert read_case(**keys)[0].skipped is None


def test_the_context_of_a_whole_suite_is_that_of_each_case(read):
    [found] = read({"system_prompt": "You are a potter.", "evals": [case(1)]}).cases
    assert "`system_prompt` at the top of the suite" in found.skipped


def test_such_a_case_is_in_no_result_unless_it_is_named(project):
    project.skill(cases=[case("busy", context="It is hour 12."), case("plain")])
    run = ("run", "skills/tea", "--agent", project.agent(), "--runs", 1, "--json")
    assert project.cli(*run).json[0]["metadata"]["evals_run"] == ["plain"]
    assert project.cli(*run, "--case", "busy").json[0]["metadata"]["evals_run"] == ["busy"]
