import json
import shlex
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.checks import json_data, patterns
from skill_evals.judging import needs_judge
from skill_evals.judging.paths import matching_outputs as matching
from skill_evals.records import Tokens
from skill_evals_runner.events import Answer, NoToolCalls, SkillLoad, ToolCall, Usage, UserMessage

TEA = "Brew Oolong at 90 °C.\nServe in a café."
SLOW_PATTERN, SLOW_TEXT = "^(a|aa)+$", "a" * 200 + "!"


@pytest.mark.parametrize(
    ("assertion", "passed"),
    [
        ({"type": "contains", "value": "Oolong"}, True),
        ({"type": "contains", "value": "oolong"}, False),
        ({"type": "contains", "value": "oolong", "ignore_case": True}, True),
        ({"type": "contains", "value": "cafe\u0301"}, True),
        ({"type": "not_contains", "value": "Oolong"}, False),
        ({"type": "not_contains", "value": "coffee"}, True),
        ({"type": "contains_any", "values": ["coffee", "Serve"]}, True),
        ({"type": "contains_any", "values": ["coffee", "milk"]}, False),
        ({"type": "contains_all", "values": ["Brew", "Serve"]}, True),
        ({"type": "contains_all", "values": ["Brew", "milk"]}, False),
        ({"type": "contains_none", "values": ["coffee", "Serve"]}, False),
        ({"type": "contains_none", "values": ["coffee", "milk"]}, True),
        ({"type": "regex", "pattern": r"\d+ °C"}, True),
        ({"type": "regex", "pattern": "^Serve"}, True),
        ({"type": "regex", "pattern": r"\AServe"}, False),
        ({"type": "regex", "pattern": "^brew", "ignore_case": True}, True),
        ({"type": "not_regex", "pattern": r"\d"}, False),
        ({"type": "not_regex", "pattern": "milk"}, True),
        ({"type": "not_regex", "pattern": "x*"}, False),
        ({"type": "regex", "pattern": "("}, None),
        ({"type": "contains", "value": "a,b\n1", "path": "deep/er/t.csv"}, True),
        ({"type": "regex", "pattern": "^a,b$", "path": "t.csv"}, True),
        ({"type": "contains", "value": "Oolong", "path": "*.csv"}, False),
        ({"type": "contains", "value": "x,y", "path": "*.csv"}, True),
        ({"type": "not_contains", "value": "x,y", "path": "*.csv"}, False),
        ({"type": "not_contains", "value": "x", "path": "absent.txt"}, False),
        ({"type": "not_regex", "pattern": "x", "path": "absent.txt"}, False),
        ({"type": "not_contains", "value": "x", "path": "blob"}, None),
        ({"type": "file_exists", "path": "*.csv"}, True),
        ({"type": "file_exists", "path": "*.md"}, False),
        ({"type": "file_exists", "path": "response.md"}, False),
    ],
)
def test_checks_on_text_and_files(bench, assertion, passed):
    files = {"deep/er/t.csv": b"\xef\xbb\xbfa,b\r\n1,2\r\n", "u.csv": b"x,y", "blob": b"\0\1"}
    assert bench.check(assertion, TEA, files)[0] is passed


def test_a_response_md_that_the_agent_wrote_is_a_file(bench):
    assert bench.check({"type": "contains", "value": "mine", "path": "response.md"}, "no", {"response.md": b"mine"})[0]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a.md", ["a.md"]),
        ("*.md", ["a.md", "docs/a.md", "docs/x/b.md"]),
        ("docs/*.md", ["docs/a.md"]),
        ("docs/**/*.md", ["docs/a.md", "docs/x/b.md"]),
        ("./docs/x/", ["docs/x/b.md"]),
        ("outputs/docs/a.md", ["docs/a.md"]),
        ("docs\\a.md", ["docs/a.md"]),
        ("app/[id].tsx", ["app/[id].tsx"]),
        ("../a.md", []),
        ("/a.md", ["a.md"]),
        ("", []),
    ],
)
def test_paths(pattern, expected):
    assert matching(pattern, ["a.md", "docs/a.md", "docs/x/b.md", "app/[id].tsx"]) == expected


@given(st.text("ab*?[]!/.-", max_size=12), st.lists(st.text("ab[]/", min_size=1, max_size=6), unique=True))
def test_any_pattern_selects_among_the_names(pattern, names):
    assert set(matching(pattern, names)) <= set(names)


def test_rows_keep_their_order_kind_and_flags(bench):
    case = bench.case(
        {"type": "json_path", "query": "$", "value": 1, "text": "first"},
        "a sentence",
        {"type": "unsupported", "reason": "It is for a person.", "text": "by eye"},
        {"type": "tool_called", "tool": "Skill", "about_skill": True, "text": "last"},
    )
    grading = bench.grade(case, bench.run("1", steps=[NoToolCalls()]))
    assert needs_judge(case)
    assert [(row.text, row.kind, row.passed, row.about_skill) for row in grading.expectations] == [
        ("first", "json_path", True, False),
        ("last", "tool_called", False, True),
    ]
    assert [(row.text, row.unsupported) for row in grading.ungraded] == [("a sentence", False), ("by eye", True)]
    assert (grading.summary.pass_rate, grading.judge_model) == (0.5, None)


ROWS = '{"rows": [{"n": 1, "ok": true}, {"n": 1.0, "ok": false}], "none": null}'
HAS_ROWS = {"type": "json_schema", "schema": {"type": "object", "required": ["rows"]}}


@pytest.mark.parametrize(
    ("assertion", "answer", "passed"),
    [
        (HAS_ROWS, ROWS, True),
        (HAS_ROWS, f"Run:\n```sh\nls\n```\nIt gives:\n```json\n{ROWS}\n```\nDone.", True),
        (HAS_ROWS, f"```\r\n{ROWS}\r\n```\r\n", True),
        (HAS_ROWS, "{}", False),
        pytest.param({"type": "json_schema", "schema": {"multipleOf": 0.1}}, "1e999", None, id="overflow"),
        (HAS_ROWS, "no JSON here", False),
        (HAS_ROWS, '{"rows": NaN}', False),
        pytest.param(HAS_ROWS, "[" * 100_000, None, id="deep"),
        ({"type": "json_schema", "schema": {"type": "nonsense"}}, ROWS, None),
        ({"type": "json_schema", "schema": {"$ref": "#"}}, ROWS, None),
        ({"type": "json_schema", "schema": {"$ref": "#/$defs/a", "$defs": {"a": {"type": "array"}}}}, ROWS, False),
        ({"type": "json_schema", "schema": {"pattern": "^é+$"}}, '"éé"', True),
        ({"type": "json_schema", "schema": {"pattern": "^é+$"}}, '"ée"', False),
        ({"type": "json_path", "query": "$.rows[0].n", "value": 1}, ROWS, True),
        ({"type": "json_path", "query": "rows[0].n", "value": "1"}, ROWS, False),
        ({"type": "json_path", "query": "$.rows[0].ok", "value": 1}, ROWS, False),
        ({"type": "json_path", "query": "$.rows[*].n", "value": 1}, ROWS, True),
        ({"type": "json_path", "query": "$.rows[*].ok", "value": True}, ROWS, False),
        ({"type": "json_path", "query": "$.rows[*].ok", "value": [True, False]}, ROWS, True),
        ({"type": "json_path", "query": "$.none", "value": None}, ROWS, True),
        ({"type": "json_path", "query": "$.absent", "value": None}, ROWS, False),
        ({"type": "json_path", "query": "$.a", "value": 1}, '{"a": "\\ud800"}', False),
        ({"type": "json_path", "query": "$[", "value": 1}, ROWS, None),
    ],
)
def test_json_data(bench, assertion, answer, passed):
    assert bench.check(assertion, answer)[0] is passed


def test_every_matching_file_must_fit_and_a_json_file_has_no_fence(bench):
    files = {"a.json": ROWS.encode(), "b.json": f"```json\n{ROWS}\n```".encode()}
    passed, evidence = bench.check(HAS_ROWS | {"path": "*.json"}, files=files)
    assert passed is False
    assert "b.json" in evidence


def test_a_ref_is_never_fetched(bench, serve):
    api = serve()
    passed, reason = bench.check({"type": "json_schema", "schema": {"$ref": f"{api.url}/schema.json"}}, "{}")
    assert (passed, api.requests) == (None, [])
    assert "nothing is fetched" in reason


@pytest.mark.parametrize(
    ("assertion", "answer"),
    [
        ({"type": "not_regex", "pattern": SLOW_PATTERN}, SLOW_TEXT),
        ({"type": "tool_called", "tool": "Bash", "pattern": SLOW_PATTERN}, ""),
        ({"type": "json_schema", "schema": {"pattern": SLOW_PATTERN}}, json.dumps(SLOW_TEXT)),
        ({"type": "json_schema", "schema": {"patternProperties": {SLOW_PATTERN: {}}}}, json.dumps({SLOW_TEXT: 1})),
        ({"type": "json_path", "query": "$[?match(@, '(a|aa)+')]", "value": 1}, json.dumps([SLOW_TEXT])),
    ],
    ids=["regex", "tool", "schema", "schema keys", "path"],
)
def test_no_pattern_hangs_grading(bench, monkeypatch, assertion, answer):
    monkeypatch.setattr(patterns, "PATTERN_SECONDS", 0.2)
    monkeypatch.setattr(json_data, "WORKER_SECONDS", 1)
    passed, reason = bench.check(assertion, answer, steps=[ToolCall(name="Bash", input={"command": SLOW_TEXT})])
    assert passed is None
    assert "did not finish" in reason


@pytest.mark.parametrize(
    ("code", "answer", "passed"),
    [
        ("en", "Brew the leaves for three minutes, then pour the tea into a warm cup.", True),
        ("fr-CA", "Laissez infuser les feuilles trois minutes.\n```\nprint('this is the English code')\n```", True),
        ("fr", "Brew the leaves for three minutes, then pour the tea into a warm cup.", False),
        ("zh", "这是中文的回答，谢谢", True),
        ("nb", "Dette er et svar på norsk, og det er ganske kort.", True),
        ("en", "OK", None),
        ("en", "", False),
        ("english", "Brew the leaves for three minutes, then pour the tea.", None),
    ],
)
def test_language(bench, code, answer, passed):
    assert bench.check({"type": "language", "value": code}, answer)[0] is passed


def test_equals_file(bench, tmp_path):
    (tmp_path / "want.csv").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    (tmp_path / "want.bin").write_bytes(b"\0\r\n")
    text, binary = ({"type": "equals_file", "reference": tmp_path / name} for name in ("want.csv", "want.bin"))
    assert bench.check(text, "a\nb")[0]
    assert bench.check(text, "a\nc") == (False, "Line 2 of the answer is “c”; in want.csv it is “b”.")
    assert bench.check(text | {"path": "o"}, files={"o": b"a\n"})[0] is False
    assert bench.check(text | {"path": "o"}, files={"o": b"\0"})[0] is False
    assert bench.check(binary | {"path": "o"}, files={"o": b"\0\r\n"})[0]
    assert bench.check(binary | {"path": "o"}, files={"o": b"\0\n"})[0] is False
    assert bench.check(text | {"reference": tmp_path / "gone"}, "a")[0] is None


def test_equals_file_sees_bytes_that_are_not_utf8(bench, tmp_path):
    (tmp_path / "want.csv").write_bytes("é".encode("latin-1"))
    assertion = {"type": "equals_file", "reference": tmp_path / "want.csv", "path": "o"}
    assert bench.check(assertion, files={"o": "é".encode("latin-1")})[0]
    assert bench.check(assertion, files={"o": "è".encode("latin-1")})[0] is False


@pytest.mark.parametrize(
    ("assertion", "passed"),
    [
        ({"type": "tool_called", "tool": "Bash"}, True),
        ({"type": "tool_called", "tool": "shell", "pattern": r'^git commit -m "x"$'}, True),
        ({"type": "tool_called", "tool": "Bash", "pattern": "push"}, False),
        ({"type": "tool_called", "tool": "Read"}, True),
        ({"type": "tool_called", "tool": "create_issue"}, True),
        ({"type": "tool_called", "tool": "mcp__github__*"}, True),
        ({"type": "tool_called", "tool": "mcp__jira__create_issue"}, False),
        ({"type": "tool_called", "tool": "Skill", "pattern": "tea"}, True),
        ({"type": "tool_not_called", "tool": "Write"}, True),
        ({"type": "tool_not_called", "tool": "bash"}, False),
        ({"type": "tool_order", "tools": ["Read", "create_issue"]}, True),
        ({"type": "tool_order", "tools": ["Bash", "Read"]}, False),
        ({"type": "tool_order", "tools": ["Bash", "Bash"]}, False),
    ],
)
def test_tools(bench, assertion, passed):
    steps = [
        SkillLoad(skill="tea"),
        ToolCall(name="read_file"),
        ToolCall(name="run_shell_command", input={"command": 'git commit -m "x"'}),
        ToolCall(name="mcp__github__create_issue"),
    ]
    assert bench.check(assertion, steps=steps)[0] is passed


@pytest.mark.parametrize(("kind", "spent"), [("max_tokens", 30), ("max_cost", 0.3), ("max_seconds", 2)])
def test_ceilings(bench, kind, spent):
    known = {"tokens": Tokens(input=10, cache_read=20), "cost_usd": 0.1 + 0.2, "seconds": 2}
    assert bench.check({"type": kind, "value": spent}, **known)[0] is True
    assert bench.check({"type": kind, "value": spent * 0.99}, **known)[0] is False
    assert bench.check({"type": kind, "value": spent})[0] is None


@pytest.mark.parametrize(
    ("assertion", "passed"),
    [
        ({"type": "contains", "value": "one"}, False),
        ({"type": "contains", "value": "two"}, True),
        ({"type": "contains", "value": "one", "turn": 1}, True),
        ({"type": "tool_called", "tool": "Bash"}, True),
        ({"type": "tool_called", "tool": "Bash", "turn": 2}, False),
        ({"type": "tool_called", "tool": "Skill", "turn": 1}, True),
        ({"type": "max_tokens", "value": 10, "turn": 1}, True),
        ({"type": "max_tokens", "value": 10, "turn": 2}, False),
        ({"type": "max_cost", "value": 10, "turn": 2}, None),
        ({"type": "max_seconds", "value": 3, "turn": 2}, True),
        ({"type": "script", "command": 'grep -q one "$SKILL_LIFT_OUTPUTS/response.md"', "turn": 1}, True),
        ({"type": "script", "command": 'grep -q Bash "$SKILL_LIFT_TRANSCRIPT"', "turn": 2}, False),
        ({"type": "not_contains", "value": "x", "turn": 3}, False),
        ({"type": "judged", "turn": 3}, False),
        ({"type": "not_contains", "value": "x", "turn": 4}, None),
    ],
)
def test_turns(bench, assertion, passed):
    events = [
        *(SkillLoad(skill="tea"), UserMessage(text="a"), ToolCall(name="Bash"), Usage(input_tokens=5)),
        *(Answer(text="one"), UserMessage(text="b", at=7), Usage(input_tokens=50), Answer(text="two", at=9)),
    ]
    assert bench.check(assertion, events=events, case={"follow_ups": ["b", "c"]})[0] is passed


def script(bench, source, **fields):
    (bench.skill.path / "check.py").write_text(f"import os, sys\n{source}", encoding="utf-8")
    return {"type": "script", "command": f"{shlex.quote(sys.executable)} check.py", **fields}


@pytest.mark.parametrize(
    ("source", "passed", "evidence"),
    [
        ("print(open(os.environ['SKILL_LIFT_OUTPUTS'] + '/a.txt').read())", True, "héllo"),
        ("print(open(os.environ['SKILL_LIFT_TRANSCRIPT']).read())", True, '"type":"answer"'),
        ("sys.exit('too few rows')", False, "too few rows"),
        ("sys.exit(7)", None, "exited with 7"),
        ("open(os.environ['SKILL_LIFT_OUTPUTS'] + '/b')", False, "exception: FileNotFoundError"),
        ("print('x' * 100_000 + 'end')", True, "characters left out"),
        ("print(os.environ.get('ANTHROPIC_API_KEY', 'no key'))", True, "no key"),
    ],
)
def test_scripts(bench, monkeypatch, source, passed, evidence):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-dummy-for-this-test")
    result = bench.check(script(bench, source), files={"a.txt": "héllo".encode()})
    assert result[0] is passed
    assert evidence in result[1]
    assert "skill-lift-check-" not in result[1]


def test_a_script_has_a_deadline(bench):
    passed, reason = bench.check(script(bench, "import time; time.sleep(600)", timeout=0.3))
    assert (passed, reason) == (None, "The script did not finish in 0.3 seconds.")


def test_a_script_changes_neither_the_run_nor_the_skill(bench):
    (bench.skill.path / "helper.py").touch()
    case = bench.case(script(bench, "import helper, shutil; shutil.rmtree(os.environ['SKILL_LIFT_OUTPUTS'])"))
    run = bench.run("kept", {"a.txt": b"a"})
    assert bench.grade(case, run).summary.passed == 1
    assert (run.answer(), list(run.outputs())) == ("kept", ["a.txt"])
    assert sorted(path.name for path in bench.skill.path.iterdir()) == ["check.py", "helper.py"]


def test_the_answer_can_be_named_by_the_file_that_it_is_stored_in(bench):
    named = {"type": "contains", "value": "oolong", "path": "response.md"}
    assert bench.check(named, "oolong") == (True, "Found “oolong” in the answer.")
    assert bench.check(named | {"path": "outputs/response.md"}, "oolong")[0] is True
    assert bench.check(named, "oolong", {"response.md": b"mint"})[0] is False
    assert bench.check(named | {"path": "*.md"}, "oolong")[0] is False
    assert bench.check({"type": "file_exists", "path": "response.md"}, "oolong")[0] is False


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        ({"type": "tool_not_called", "tool": "*"}, True),
        ({"type": "tool_called", "tool": "Read"}, False),
        ({"type": "tool_called", "tool": "Read", "pattern": "SKILL.md"}, True),
        ({"type": "tool_called", "tool": "Skill"}, True),
    ],
)
def test_a_skill_load_is_a_call_only_to_those_who_ask_for_it(bench, check, passed):
    steps = [ToolCall(name="Read", input={"path": "tea/SKILL.md"}, loads_skill=True), SkillLoad(skill="tea")]
    assert bench.check(check, steps=steps)[0] is passed
