"""What checks read as the answer, and which runs are compared, through the command line."""

import json
import re

import pytest

from tests.support.project import case
from tests.support.scripted_api import Error, Reply, script, text, tool_use

pytestmark = pytest.mark.slow

AGENTS = ["api", pytest.param("claude", marks=pytest.mark.claude_code)]
PLAN = "Brew oolong. " + "Steep it for three minutes. " * 6
OOLONG = {"type": "contains", "value": "oolong"}
NO_MILK = {"type": "not_contains", "value": "milk"}
LOOK = tool_use("Bash", command="true")


def says(words, **options):
    return Reply([text(words)], **options)


def in_order(*replies):
    left = list(replies)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


def findings(result):
    return {finding["kind"]: finding for finding in result["findings"]}


def grades(result):
    return [row["passed"] for run in result["runs"] for row in run["expectations"]]


@pytest.fixture
def run(project, serve):
    """`run(agent, policy, *options)` gives the result of the project's skill. `run.api` has the requests."""

    def once(agent, policy, *options, code=0, command="run"):
        once.api = serve(policy)
        project.use_claude(once.api) if agent == "claude" else project.use_api(once.api)
        options = ("--agent", agent, "--runs", 1, "--retries", 0, "--json", *options)
        return project.cli(command, "skills", *options, code=code).json[0]

    return once


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(
    ("last", "passed", "unclear"),
    [
        ("That is all.", [True, True], 0),
        ("Das ist alles.", [False, True], 1),
        ("Or oolong with milk.", [True, False], 0),
    ],
)
def test_an_answer_before_the_last_call(project, run, agent, last, passed, unclear):
    project.skill(cases=[case(1, OOLONG, NO_MILK)])
    result = run(agent, script(Reply([text(PLAN), LOOK]), says(last)), "--no-baseline")
    assert grades(result) == passed
    assert str(result["runs"]).count("it would pass on another message") == unclear
    assert len(findings(result).get("unclear_answer", {}).get("items", [])) == unclear


def test_a_script_and_a_later_grading_also_tell_of_an_unclear_answer(project, run):
    reads = {"type": "script", "command": 'grep -q oolong "$SKILL_LIFT_OUTPUTS/response.md"'}
    project.skill(cases=[case(1, reads, OOLONG | {"turn": 1})])
    run("api", script(Reply([text(PLAN), LOOK]), says("Das ist alles.")), "--no-baseline")
    [result] = project.cli("grade", "skills/tea", "--json").json
    assert len(findings(result)["unclear_answer"]["items"]) == 2


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(
    ("replies", "kind", "said"),
    [
        ([Reply([LOOK]), Reply([])], "crash", "without an answer"),
        ([says("Brew oo", stop_reason="refusal")], "request", "The model refused"),
    ],
)
def test_an_empty_or_refused_run_is_an_error(project, run, agent, replies, kind, said):
    project.skill(cases=[case(1, NO_MILK)])
    [error] = run(agent, in_order(*replies), "--no-baseline", code=3)["errors"]
    assert error["kind"] == kind and said in error["message"]


@pytest.mark.parametrize(
    ("program", "code"),
    [("print(' ')", 3), ("open('tea.txt', 'w')", 0), ("os.remove('old.txt')", 0)],
)
def test_a_silent_program_is_graded_only_if_it_did_something(project, program, code):
    project.skill(cases=[case(1, NO_MILK, setup="touch old.txt")])
    options = ("--agent", project.agent(program), "--runs", 1, "--retries", 0, "--no-baseline", "--json")
    [result] = project.cli("run", "skills", *options, code=code).json
    assert grades(result) == ([] if code else [True])
    assert ("last reply was empty" in str(result["findings"])) == ("remove" in program)


@pytest.mark.parametrize(("when", "kind"), [("'oolong' in prompt", "unequal_arms"), ("True", "mixed_models")])
def test_a_run_that_another_model_answered_in_part_is_named_first(project, when, kind):
    project.skill(cases=[case(1)])
    program = f"""
for model in ["big", "big", "small" if {when} else "big"]:
    emit(type="usage", model=model, input_tokens=1)
print("oolong")
"""
    [result] = project.cli("run", "skills", "--agent", project.agent(program), "--runs", 1, "--json").json
    finding = findings(result)[kind]
    assert finding["before_verdict"] and any(re.search(r"small.* with the skill", item) for item in finding["items"])


@pytest.mark.claude_code
class TestClaudeCode:
    def test_a_continued_reply_is_whole(self, project, run):
        project.skill(cases=[case(1, {"type": "regex", "pattern": r"\ABrew oolong\.\Z"})])
        policy = in_order(says("Brew oo", stop_reason="max_tokens"), says("long."))
        result = run("claude", policy, "--no-baseline")
        assert grades(result) == [True] and "run_notes" not in findings(result)

    def test_a_subagent_and_a_compaction_change_neither_the_answer_nor_the_model(self, project, run):
        project.skill(cases=[case(1, NO_MILK)])
        task = tool_use("Agent", description="Look", prompt="Look around.", model="haiku")
        overflow = Error(400, "prompt is too long: 1200000 tokens > 1000000 maximum")
        policy = in_order(Reply([task]), says(PLAN + "milk"), Reply([LOOK]), overflow, says("milk"), says("Done."))
        result = run("claude", policy, "--no-baseline")
        assert len({request.body["model"] for request in run.api.requests}) == 2
        assert grades(result) == [True] and result["findings"] == []

    def test_a_refusal_that_switches_the_model_of_one_arm(self, project, run):
        def policy(request):
            details = {"type": "refusal", "category": "cyber", "explanation": None}
            refuses = "oolong" in str(request.body["messages"]) and request.body["model"] == "claude-opus-5-5"
            return Reply([], stop_reason="refusal", stop_details=details) if refuses else says("oolong")

        project.skill(cases=[case(1)])
        result = run("claude", policy, "--model", "claude-opus-5-5")
        assert findings(result)["unequal_arms"]["before_verdict"]
        assert "after a refusal" in str(findings(result)["run_notes"])

    def test_a_fork_has_turns_and_an_answer(self, project, run):
        checks = [OOLONG, {"type": "max_turns", "value": 2}, {"type": "max_turns", "value": 1}]
        self.skill(project, "Brew.", "context: fork\n", cases=[case(1, *checks)])
        assert grades(run("claude", script(Reply([LOOK]), says("oolong")), "--no-baseline")) == [True, True, False]

    def test_an_error_in_a_fork_is_not_its_answer(self, project, run):
        self.skill(project, "Brew.", "context: fork\n", cases=[case(1, NO_MILK)])
        policy = in_order(Reply([LOOK]), Error(400, "Your credit balance is too low to access the Anthropic API."))
        assert [error["kind"] for error in run("claude", policy, "--no-baseline", code=3)["errors"]] == ["billing"]

    @pytest.mark.parametrize(
        ("front", "body", "read"),
        [
            ("", "It costs $2 a pot. Run `cp \"$1\" $0` and `awk '{print $2}'`.", None),
            ("context: fork\n", "It costs $2 a pot.", None),
            ("argument-hint: [tea]\n", "Brew $1.", "Brew green."),
            ("", "Brew $1, as in: $ARGUMENTS", "Brew green, as in: Some green tea"),
        ],
    )
    def test_a_forced_skill_gets_arguments_only_if_it_asks(self, project, run, front, body, read):
        self.skill(project, body, front, cases=[case(1) | {"prompt": "Some green tea"}])
        run("claude", script(says("oolong")), "--no-baseline")
        heard = "\n".join(run.api.requests[0].texts())
        assert (read or body) in heard and "Some green tea" in heard

    def test_a_plugins_skill_keeps_its_price(self, project, run):
        project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
        self.skill(project, "It costs $1 a pot.", "", cases=[case(1) | {"prompt": "Some green tea"}])
        run("claude", script(says("oolong")), "--no-baseline", "--context", "plugin")
        heard = "\n".join(run.api.requests[0].texts())
        assert "/kitchen:tea" in heard and "It costs $1 a pot." in heard and "Some green tea" in heard

    def test_a_baseline_may_load_a_built_in_namesake(self, project, run):
        def policy(request):
            if "oolong" in str(request.body["messages"]):
                return says("oolong")
            return script(Reply([tool_use("Skill", skill="simplify")]))(request)

        project.skill("simplify", cases=[case(1)])
        assert run("claude", policy)["verdict"]["lift"] == 1
        [record] = (project.root / "workspaces").glob("simplify/*/*/without_skill/*/run.json")
        assert json.loads(record.read_text())["loaded"] == ["simplify (built in)"]

    @pytest.mark.parametrize(
        ("front", "in_plugin", "asked", "triggered"),
        [
            ("", False, "simplify", 1),
            ("disable-model-invocation: true\n", False, "simplify", 0),
            ('paths: "*.py"\n', False, "simplify", 0),
            ("", True, "simplify", 0),
            ("", True, "kitchen:simplify", 1),
        ],
    )
    def test_a_query_triggers_only_on_our_skill(self, project, run, front, in_plugin, asked, triggered):
        if in_plugin:
            project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
        self.skill(project, "Brew.", front, name="simplify", queries={"Tidy this": True})
        context = ("--context", "plugin") if in_plugin else ()
        result = run("claude", script(Reply([tool_use("Skill", skill=asked)])), *context, command="triggers")
        assert [row["triggered"] for row in result["triggers"]["queries"]] == [triggered]

    @staticmethod
    def skill(project, body, front, name="tea", **suite):
        project.skill(name, **suite)
        project.write(
            f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Advice on tea.\n{front}---\n{body}\n"
        )
