import pytest
from jsonschema import Draft202012Validator

from skill_evals.checks import SUPPORTED_KINDS
from skill_evals.checks.about_skill import only_says_skill_was_used
from skill_evals.suites import written_schemas

RECOMMENDED = [
    ("Is polite", "Is polite"),
    ({"text": "Is brief", "turn": 1}, "Is brief"),
    ({"type": "contains", "value": "a", "ignore_case": True}, 'The answer contains "a", in any case'),
    ({"type": "not_contains", "value": "a", "path": "x.md"}, 'x.md does not contain "a"'),
    ({"type": "contains_any", "values": ["a", "b"]}, 'The answer contains one of "a", "b"'),
    ({"type": "contains_all", "values": ["a"]}, 'The answer contains all of "a"'),
    ({"type": "contains_none", "values": ["a"]}, 'The answer contains none of "a"'),
    ({"type": "regex", "pattern": r"\p{L}{2}"}, r"The answer matches /\p{L}{2}/"),
    ({"type": "not_regex", "pattern": "a", "turn": 1}, "The answer does not match /a/ (turn 1)"),
    ({"type": "file_exists", "path": "*.csv"}, "A file matching *.csv is written"),
    ({"type": "file_absent", "path": "*.orig"}, "No file matches *.orig"),
    ({"type": "file_unchanged", "path": "tests/"}, "tests/ is left unchanged"),
    ({"type": "any_file", "globs": ["*.py"], "holding": "def"}, 'A file at *.py contains "def"'),
    ({"type": "no_file", "globs": ["a/*", "b"]}, "No file at a/* or b exists"),
    ({"type": "json_schema", "schema": {}}, "The answer is JSON that fits the schema"),
    ({"type": "json_path", "query": "$.a", "value": None}, "The answer has null at $.a"),
    ({"type": "equals_file", "reference": "want.txt", "path": "a.txt"}, "a.txt equals want.txt"),
    ({"type": "language", "value": "de"}, 'The answer is in the language "de"'),
    ({"type": "script", "command": "python evals/c.py"}, "`python evals/c.py` passes"),
    ({"type": "tool_called", "tool": "Bash", "pattern": "git"}, "Bash is called with input matching /git/"),
    ({"type": "tool_not_called", "tool": "Write"}, "Write is not called"),
    ({"type": "tool_order", "tools": ["Read", "Edit"]}, "Tools are called in the order Read, Edit"),
    ({"type": "max_tokens", "value": 2000000}, "The run uses at most 2,000,000 tokens"),
    ({"type": "max_cost", "value": 0.05}, "The run costs at most $0.05"),
    ({"type": "tool_before", "tool": "Read", "then": "Edit"}, "Read is first called before Edit"),
    ({"type": "max_turns", "value": 8}, "The run takes at most 8 model turns"),
    ({"type": "max_seconds", "value": 30}, "The run takes at most 30 seconds"),
    ({"type": "rubric", "sections": [{"name": "Tone", "weight": 2}]}, "The rubric score is at least 70"),
    ({"type": "facts", "facts": ["a", {"text": "b", "category": "c"}]}, "The answer holds the expected facts"),
]


def test_every_type_is_read_named_and_valid_in_an_editor(read, project):
    project.write("skills/tea/evals/want.txt", "x")
    project.write("skills/tea/evals/c.py", "")
    document = {"evals": [{"prompt": "a", "assertions": [written for written, _ in RECOMMENDED]}]}
    suite = read(document)
    assert suite.problems == ()
    assert [check.text for check in suite.cases[0].assertions] == [text for _, text in RECOMMENDED]
    assert {check.type for check in suite.cases[0].assertions} == SUPPORTED_KINDS.keys()
    Draft202012Validator(written_schemas()["evals"]).validate(document)


def test_editor_schemas_refuse_mistakes():
    for schema in written_schemas().values():
        Draft202012Validator.check_schema(schema)
    evals, triggers = (Draft202012Validator(written_schemas()[name]).is_valid for name in ("evals", "triggers"))
    assert evals({"skill_name": "a", "evals": [{"id": 1, "prompt": "a", "files": [], "expectations": ["b"]}]})
    assert not evals({"evals": [{"id": 1}]})
    assert not evals({"evals": [{"prompt": "a", "assertions": [{"type": "contains", "text": "a"}]}]})
    assert triggers([{"query": "a", "should_trigger": True}])
    assert triggers({"queries": [{"query": "a", "expected_skill": "b"}]})
    assert not triggers([{"query": "a"}])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"assertions": ["response_contains:a: b"]}, {"type": "contains", "value": "a: b"}),
        ({"assertions": ["response_not_contains: a"]}, {"type": "not_contains", "value": "a"}),
        ({"assertions": ["error_handling: catches it"]}, {"type": "judged"}),
        ({"assertions": [{"type": "contains_phrase", "phrase": 70}]}, {"type": "contains", "value": "70"}),
        ({"assertions": [{"type": "content_regex", "value": "a+"}]}, {"type": "regex", "pattern": "a+"}),
        ({"assertions": [{"type": "not_contains", "terms": ["a"]}]}, {"type": "contains_none", "values": ("a",)}),
        ({"assertions": [{"type": "contains", "value": "a", "case_sensitive": False}]}, {"ignore_case": True}),
        ({"assertions": [{"icontains": "a"}]}, {"type": "contains", "ignore_case": True}),
        ({"assertions": [{"text": "a-label", "description": "Is brief"}]}, {"text": "a-label: Is brief"}),
        ({"checks": {"content_contains": ["a"]}}, {"type": "contains", "value": "a"}),
        ({"must_not_have": ["a+"]}, {"type": "not_regex", "pattern": "a+"}),
        ({"assertions": [{"type": "tool_called", "tool": "Skill"}]}, {"about_skill": True}),
        ({"assertions": [{"type": "tool_called", "tool": "Skill", "pattern": "coffee"}]}, {"about_skill": False}),
        ({"assertions": [{"type": "tool_called", "tool": "Read", "pattern": r"SKILL\.md"}]}, {"about_skill": True}),
        ({"assertions": [{"text": "Loads the tea skill", "about_skill": False}]}, {"about_skill": False}),
    ],
)
def test_other_spellings(read_case, keys, expected):
    case, problems = read_case(**keys)
    [check] = case.assertions
    assert ({name: getattr(check, name) for name in expected}, problems) == (expected, [])


@pytest.mark.parametrize(
    "written",
    [
        "json_command:touch x",
        "script_runs:touch x",
        "exit_status:0",
        "B2",
        {"type": "human", "text": "Looks good"},
        {"type": "shell", "command": "touch x"},
        {"type": "contians", "value": "a"},
    ],
)
def test_what_cannot_be_evaluated_is_kept_and_reported(read_case, written):
    case, [problem] = read_case(assertions=[written, "Is hot"])
    assert [check.type for check in case.assertions] == ["unsupported", "judged"]
    assert problem.startswith("warning: case 1: assertion 1:")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"type": "contains", "text": "a"}, "needs `value`"),
        ({"type": "contains", "value": 1.1}, "in quotes"),
        ({"type": "script", "value": "touch x"}, "needs `command`"),
        ({"script": "touch x"}, "has no sentence"),
        ({"type": "regex", "pattern": "a("}, "not a valid regular expression"),
        ({"type": "regex", "pattern": "\btea"}, "word boundary"),
        ({"type": "regex", "pattern": "((a{2000}){2000}){2000}"}, "the limit"),
        ({"type": "json_schema", "schema": {"type": "text"}}, "not a valid JSON Schema"),
        ({"type": "json_path", "query": "$[", "value": 1}, "not a valid JSONPath"),
        ({"type": "file_exists", "path": "../a"}, "inside the run folder"),
        ({"type": "equals_file", "reference": "gone.txt"}, "gone.txt was not found"),
        ({"type": "language", "value": "German"}, "two-letter"),
        ({"text": "a", "turn": 2}, "turns 1 to 1"),
        ("", "must be a sentence"),
    ],
)
def test_bad_operands_are_errors(read_case, written, message):
    errors = [problem for problem in read_case(assertions=[written])[1] if problem.startswith("error")]
    assert len(errors) == 1
    assert message in errors[0]


def test_an_option_that_we_do_not_have_is_reported(read_case):
    _, problems = read_case(assertions=[{"type": "regex", "pattern": "a", "severity": "low"}, {"text": "a", "max": 3}])
    assert [problem.split("`")[1] for problem in problems] == ["severity", "max"]


def test_texts_are_made_unique(read_case):
    case, _ = read_case(assertions=["a b", "a b (2)", "a b"])
    assert [check.text for check in case.assertions] == ["a b", "a b (2)", "a b (3)"]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("The agent read tea/SKILL.md before acting", True),
        ("Loads (activates) the `tea` skill.", True),
        ("The skill was not triggered", True),
        ("Claude invokes the /tea skill", True),
        ("Uses tea", False),
        ("Uses the coffee skill", False),
        ("Uses a framework from the skill", False),
        ("Uses the skill's template", False),
        ("Reads SKILL.md before answering and gives a temperature", False),
        ("Uses the tea skill to brew at 70 degrees", False),
        ("Skill asks about the kettle", False),
    ],
)
def test_sentences_that_only_say_the_skill_was_used(sentence, expected):
    assert only_says_skill_was_used(sentence, "tea") is expected


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("node evals/chek.js --strict", "evals/chek.js"),
        ("./chek.sh", "./chek.sh"),
        ("python3 evals/check.py", None),
        ("cd evals && python check.py", None),
        ("test -f made.py", None),
    ],
)
def test_a_script_that_is_not_there_is_named_before_any_run(project, read_case, command, missing):
    project.write("skills/tea/evals/check.py", "")
    _, problems = read_case(assertions=[{"type": "script", "command": command}])
    message = f"warning: case 1: the script {missing} does not exist; a script check runs in the skill's folder"
    assert problems == ([message] if missing else [])


def test_forbidding_text_in_a_conversation_says_which_answer_is_read(read_case):
    never = {"type": "not_contains", "value": "coffee"}
    _, [problem] = read_case(turns=["And then?"], assertions=[never, never | {"turn": 1}])
    assert "reads the last answer only" in problem
    assert read_case(assertions=[never])[1] == []
