import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skill_evals.checks import SUPPORTED_KINDS
from skill_evals.suites.model import Suite
from skill_evals.suites.parsing.operands import KEYS
from skill_evals.suites.parsing.written.suite import WrittenCase, WrittenQuery, WrittenTop

CHECK = "Gives a temperature"


def messages(suite, severity):
    return [problem.message for problem in suite.problems if problem.severity == severity]


@pytest.mark.parametrize(
    "document",
    [
        {"skill_name": "tea", "evals": [{"id": 1, "prompt": "Brew", "files": [], "expectations": [CHECK]}]},
        {"evals": [{"id": 0, "prompt": "Brew", "assertions": [{"id": "0.1", "text": CHECK}]}]},
        {"cases": [{"task": "Brew", "assertions": [{"name": "t", "description": CHECK, "type": "semantic"}]}]},
        {"evals": [{"prompt": "Brew", "assertions": [{"text": CHECK, "passed": False, "evidence": "no"}]}]},
        [
            {
                "id": "a",
                "question": "Brew",
                "expected_skill": "tea",
                "expected_script": None,
                "expected_behavior": [CHECK],
            }
        ],
        {"skills": ["tea"], "expects": [{"query": "Brew", "checks": [CHECK]}]},
        {"testCases": [{"Prompt": "Brew", "Expected-Behaviors": CHECK}]},
        {"evals": {"first": {"input": "Brew", "checks": [{"name": "t", "check": CHECK}]}}},
        {"prompt": ["Brew"], "assertions": [CHECK]},
        {"evals": [{"prompt": "Brew", "expects": [CHECK]}]},
    ],
)
@pytest.mark.parametrize("form", ["json", "yaml"])
def test_dialects_give_one_model(read, document, form):
    suite = read(document if form == "json" else yaml.safe_dump(document), f"evals.{form}")
    [case] = suite.cases
    assert (case.prompt, case.should_trigger, suite.problems) == ("Brew", None, ())
    assert [(check.type, check.text, check.turn) for check in case.checks] == [("judged", CHECK, None)]
    assert dict(suite.written) == {"cases": 1, "assertions": 1, "queries": 0}


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("triggers.json", [{"query": "a", "should_trigger": True}, {"prompt": "b", "should_trigger": "false"}]),
        ("eval_queries.json", {"queries": [{"q": "a", "expect": "trigger"}, {"q": "b", "expect": "no-trigger"}]}),
        ("trigger-cases.json", {"should_trigger": ["a"], "should_not_trigger": ["b"]}),
        ("my-triggers.yml", "- {input: a, should_trigger: yes}\n- {input: b, should_trigger: no}"),
        ("triggers.json", {"evals": [{"query": "a", "expected_skill": "tea"}, {"query": "b", "expected_skill": None}]}),
        ("tea.json", {"output_evals": [], "trigger_evals": {"should_trigger": ["a"], "should_not_trigger": ["b"]}}),
        ("evals.json", [{"query": "a", "should_trigger": True}, {"query": "b", "should_trigger": False}]),
    ],
)
def test_trigger_dialects(read, name, document):
    suite = read(document, name)
    assert [(query.number, query.text, query.should_trigger) for query in suite.queries] == [
        (1, "a", True),
        (2, "b", False),
    ]
    assert (suite.cases, suite.problems) == ((), ())


def test_splits_come_from_the_row_or_the_file_name(read):
    read([{"query": "a", "should_trigger": True}, {"query": "b", "should_trigger": False}], "train_queries.json")
    rows = [{"query": "A", "should_trigger": True}, {"query": "c", "expected_skill": "coffee", "split": "train"}]
    suite = read(rows, "validation_queries.json")
    assert [(q.number, q.split) for q in suite.queries] == [(1, "dev"), (2, "dev"), (3, "held-out"), (4, "dev")]
    assert (suite.queries[3].should_trigger, suite.queries[3].expected_skill) == (False, "coffee")
    assert messages(suite, "warning") == ['query 1: "A" also appears in another split, so it is not really held out']


def test_stored_results_and_our_own_files_are_not_inputs(read):
    row = {"query": "a", "should_trigger": True}
    read({"results": [row]}, "baseline.json")
    read([row | {"trigger_rate": 1}], "trigger-results.json")
    read({"evals": [{"prompt": "a", "assertions": ["b"]}]}, "pin.json")
    suite = read({"results": [row]}, "trigger-eval.json")
    assert (suite.cases, suite.queries, messages(suite, "error")) == ((), (), [])
    assert sum("holds the results of a run" in message for message in messages(suite, "warning")) == 1


def test_routing_labels_and_drafts(read):
    rows = [
        {"prompt": "a", "expected_skill": None, "tags": "x, y", "split": "test", "group": "g", "draft": False},
        {"prompt": "b", "expected_skill": "coffee"},
        {"prompt": "c", "should_trigger": True},
    ]
    suite = read({"advisory": True, "draft": True, "evals": rows})
    first = suite.cases[0]
    assert (first.tags, first.split, first.group, suite.advisory) == (("x", "y"), "held-out", "g", True)
    assert [(case.should_trigger, case.draft) for case in suite.cases] == [(False, False), (False, True), (True, True)]
    assert [message[:30] for message in messages(suite, "warning")] == ["cases 2, 3: written by a model"]


def test_conversations(read_case):
    case, problems = read_case(prompt=None, turns=["a", {"prompt": "b", "assertions": ["B"]}], assertions=["All"])
    assert (case.prompt, case.follow_ups, problems) == ("a", ("b",), [])
    assert [(check.text, check.turn) for check in case.assertions] == [("All", None), ("B", 2)]
    assert read_case(user_replies=["Yes"])[0].follow_ups == ("Yes",)
    assert "only the user's messages" in read_case(messages=[{"role": "assistant", "content": "Hi"}])[1][0]


@pytest.mark.parametrize(
    ("written", "prompt", "explicit"),
    [
        ("/tea brew in <run-dir>/a", "brew in __RUN_DIR__/a", True),
        ("$tea brew in ${RUN_DIR}", "brew in __RUN_DIR__", True),
        ("/kitchen:tea\nbrew", "brew", True),
        ("/tea", "tea", True),
        ("/teapot brew", "/teapot brew", False),
        ("/tea/pot is broken", "/tea/pot is broken", False),
    ],
)
def test_prompts(read_case, written, prompt, explicit):
    case, _ = read_case(prompt=written)
    assert (case.prompt, case.explicit) == (prompt, explicit)


def test_keys_are_safe_and_distinct(read):
    ids = ["../../x", "x", "X", 1, "1", "CON", "..", "茶" * 200, "a/b", "a\\b"]
    suite = read([{"id": id, "prompt": "a", "expected_output": "b"} for id in ids])
    keys = [case.key for case in suite.cases]
    assert [case.id for case in suite.cases] == ids
    assert len({key.lower() for key in keys}) == len(ids)
    assert all(key.strip(".") and not set(key) & set("/\\") and len(key.encode()) < 120 for key in keys)
    assert messages(suite, "warning") == ['the id "1" is used more than once; the later case is stored as 1-2']


def test_needs_of_a_case_are_laid_over_the_suite(read, project):
    project.write("skills/tea/evals/mcp.json", {"mcpServers": {"pot": {"command": "pot"}}})
    own = {"prompt": "a", "env": {"B": 2, "C": "<run-dir>"}, "allowed_tools": "Read, Bash(git log:*)", "setup": ""}
    top = {"env": {"A": "a", "B": "b"}, "setup": "git init", "mcp_config": "mcp.json"}
    plain, changed, prose = read(top | {"evals": ["a", own, {"prompt": "a", "setup": "A repo with a file"}]}).cases
    assert (plain.needs.setup, plain.needs.mcp_config) == ("git init", {"mcpServers": {"pot": {"command": "pot"}}})
    assert changed.needs.env == {"A": "a", "B": "2", "C": "__RUN_DIR__"}
    assert (changed.needs.allowed_tools, changed.needs.setup) == (("Read", "Bash(git log:*)"), None)
    assert prose.needs.setup is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"asertions": ["a"]}, "warning: case 1: `asertions` is not understood, and is ignored; did you mean `assert"),
        ({"pass_criteria_list": ["a"]}, "warning: case 1: `pass_criteria_list` is not understood"),
        ({"query": "Other"}, "warning: case 1: `query` is ignored, because it means the same as `prompt`"),
        ({"prompt": " "}, "error: case 1: `prompt` is empty"),
        ({"prompt": {"a": 1}}, "error: case 1: `prompt` must be text"),
        ({"should_trigger": "maybe"}, "error: case 1: `should_trigger` must be true or false"),
        ({"should_trigger": True, "expected_skill": "coffee"}, "error: case 1: `should_trigger` is true, but"),
        ({"expected_skill": ["tea", "coffee"]}, "error: case 1: `expected_skill` must be the name of one skill"),
        ({"evaluation": {"assertions": ["a"]}}, "warning: case 1: `evaluation` is not understood"),
        ({"fail_if": ["a"]}, "warning: case 1: `fail_if` is not understood"),
        ({"fixture": ["gone.csv"]}, "error: case 1: fixture gone.csv was not found"),
        ({"files": [{"url": "a", "save_as": "b"}]}, "error: case 1: fixture needs `path` and either"),
        ({"expected_output": None}, "warning: case 1: nothing to grade"),
    ],
)
def test_nothing_is_misread_silently(read_case, keys, message):
    assert read_case(**keys)[1][0].startswith(message)


BOMB = "a: &a0 [x, x]\n" + "".join(f"k{n}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("evals.json", {"things": []}, "found `things`; expected one of `evals`"),
        ("evals.json", [{"ask": "a"}], "found `ask`; expected one of `prompt`"),
        ("evals.json", '{"evals": [], "evals": []}', "`evals` appears twice"),
        ("evals.json", '[{"prompt": "a"},]', "comma"),
        ("evals.json", "```json\n[]\n```", "Markdown fence"),
        ("evals.json", '["\\ud83d"]', "half of a character"),
        ("evals.json", "[]".encode("utf-16"), "UTF-8"),
        ("evals.json", "[" * 100_000, "levels deep"),
        ("evals.json", " " * 10_000_001, "larger than 10 MB"),
        ("evals.json", ["a"] * 10_001, "the limit is 10,000"),
        ("evals.yaml", "- " * 100_000, "levels deep"),
        ("evals.yaml", BOMB, "aliases expand"),
        ("evals.yaml", "evals: &a [*a]", "levels deep"),
        ("evals.yaml", "evals: []\nevals: []", "line 2: the key `evals` appears twice"),
        ("evals.yaml", "- name: 茶 é\r\n  prompt: Close issue #12", "line 2: YAML takes `#12` for a comment"),
        ("evals.yaml", "- prompt: Fix #12", "line 1: YAML takes `#12` for a comment"),
        ("evals.yaml", "- prompt: a\n  expected_output: #fff", "line 2: YAML takes `#fff` for a comment"),
        ("cases.json", '[{"prompt": "a", "assertions": ["b"]},]', "comma"),
        ("cases.json", '[{"prompt": "a", "assertions": ["b"]}]'.encode("utf-16"), "UTF-8"),
        ("tea-triggers.json", '[{"query": "a", "should_trigger": True}]', "not valid JSON"),
        ("evals.yaml", "evals: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("triggers.json", [{"query": "a"}], "query 1: has no label"),
        ("triggers.json", {"prompts": []}, "found `prompts`; expected one of `queries`"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_files_name_the_cause(read, name, content, message):
    [error] = messages(read(content, name), "error")
    assert message in error


def test_yaml_keeps_what_was_typed_and_merges_anchors(read):
    text = "_base: &base {assertions: [{type: contains_any, values: [no, 007, 12:30, 2024-01-02, 5]}]}\n"
    suite = read(f"\ufeff{text}evals:\n- <<: *base\n  prompt: Brew it  # a comment\n", "evals.yaml")
    assert suite.cases[0].assertions[0].values == ("no", "007", "12:30", "2024-01-02", "5")
    assert suite.problems == ()


def _objects(table, values):
    return st.dictionaries(st.sampled_from([names[0] for names in table.values()]), values, max_size=5)


_WORDS = st.sampled_from(["tea", "a(", "..", "evals", "", "a\0", "SKILL.md", "$.a", *SUPPORTED_KINDS])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.just(0.5) | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=2),
    max_leaves=4,
)
_CHECKS = st.builds(
    lambda kind, rest: rest | {"type": kind},
    st.sampled_from(list(SUPPORTED_KINDS)),
    _objects(KEYS, _VALUES),
)
_CASES = st.builds(
    lambda checks, rest: {"prompt": "a", "assertions": checks} | rest,
    st.lists(_CHECKS),
    _objects(WrittenCase.names, _VALUES),
)


@settings(suppress_health_check=list(HealthCheck))
@given(
    _objects(WrittenTop.names, _VALUES), st.lists(_CASES, max_size=3), st.lists(_objects(WrittenQuery.names, _VALUES))
)
def test_any_content_gives_a_suite_and_no_entry_vanishes(read, top, cases, queries):
    read(queries, "triggers.json")
    suite = read(top | {"evals": cases})
    assert Suite.model_validate_json(suite.model_dump_json()).cases == suite.cases
    if not messages(suite, "error"):
        assert (len(suite.cases), len(suite.queries)) == (len(cases), suite.written.queries)
        assert sum(len(case.assertions) for case in suite.cases) == suite.written.assertions


def test_a_near_miss_of_another_skill_names_the_winner(read):
    rows = [{"query": name, "should_trigger": False, "near_miss_of": name} for name in ("coffee", "tea")]
    assert [query.expected_skill for query in read(rows, "triggers.json").queries] == ["coffee", None]


@pytest.mark.parametrize(
    "extra",
    [
        {"defaults": {"assertions": ["a"]}},
        {"defaultTest": {"assert": [{"type": "contains", "value": "a"}]}},
        {"files": ["menu.csv"]},
        {"regression_cases": ["a"]},
        {"more": [{"query": "a", "should_trigger": True}]},
    ],
    ids=str,
)
def test_tests_under_an_unknown_key_are_named(read, extra):
    suite = read({"evals": [{"prompt": "Brew", "assertions": [CHECK]}], "owner": {"team": "tea"}} | extra)
    assert messages(suite, "warning") == [f"`{next(iter(extra))}` is not understood, and is ignored"]


def test_a_broken_data_file_is_not_taken_for_a_suite(read):
    assert messages(read('{"price": 3,', "menu.json"), "error") == []


@pytest.mark.parametrize(
    ("written", "sentence"),
    [
        ({"description": "Is it rude?", "expected": "no"}, "Is it rude? Expected: no"),
        ({"description": "Is it rude?", "value": False}, "Is it rude? Expected: false"),
        ({"description": "It is polite", "expected": True}, "It is polite"),
        ({"description": "The tone", "value": "It is polite"}, "It is polite"),
    ],
)
def test_an_expected_answer_stays_with_its_question(read_case, written, sentence):
    case, _ = read_case(assertions=[{"type": "llm_judge"} | written])
    assert case.assertions[0].text == sentence


@pytest.mark.parametrize("folder", ["__RUN_DIR__", "{{run_dir}}", "$RUN_DIR"])
def test_the_run_folder_in_a_check(read_case, folder):
    case, _ = read_case(assertions=[{"type": "file_exists", "path": f"{folder}/out/a.csv"}])
    assert case.assertions[0].path == "out/a.csv"


@pytest.mark.parametrize(
    ("item", "path"),
    [
        ({"source": "evals/menu.csv", "dest": "data/today.csv"}, "data/today.csv"),
        ({"src": "evals/menu.csv", "to": "data/"}, "data/menu.csv"),
        ({"file": "evals/menu.csv"}, "evals/menu.csv"),
    ],
)
def test_a_fixture_given_as_an_object_is_the_file(read_case, project, item, path):
    source = project.write("skills/tea/evals/menu.csv", "oolong")
    case, problems = read_case(files=[item])
    assert ([(file.path, file.source) for file in case.fixtures], problems) == ([(path, source)], [])


def test_a_trigger_file_prepares_its_own_queries(read):
    queries = {"should_trigger": ["a"], "should_not_trigger": ["b"]}
    read({"env": {"A": "1"}, "evals": [{"prompt": "Brew", "assertions": [CHECK]}]})
    suite = read({"setup": "git init", "env": {"B": "2"}, "advisory": True} | queries, "triggers.json")
    assert (suite.needs.setup, suite.needs.env) == ("git init", {"A": "1", "B": "2"})
    assert suite.cases[0].needs.setup is None
    assert "`advisory` is ignored here" in messages(suite, "warning")[0]
    [error] = messages(read({"setup": "make", "should_trigger": ["c"]}, "trigger-set.json"), "error")
    assert "differ from those of" in error


def test_an_order_that_needs_the_skill_is_no_part_of_the_lift(read_case):
    orders = [{"type": "tool_order", "tools": [first, "Bash"]} for first in ("Skill", "Read")]
    assert [check.about_skill for check in read_case(assertions=orders)[0].assertions] == [True, False]
