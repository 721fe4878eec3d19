"""What a skill's frontmatter gives its own arm, every arm gets. The real Claude Code, against a scripted API."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.suites import frontmatter
from tests.support.project import case
from tests.support.scripted_api import Reply, script, tool_use

RUN = ("run", "skills/tea", "--runs", 1, "--json")


def write_skill(project, name, front):
    project.write(f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Advice on {name}.\n{front}---\nBrew.\n")


def asked(api):
    return {(request.body["model"], request.body["output_config"]["effort"]) for request in api.requests}


def findings(benchmark):
    return {finding["kind"]: finding for finding in benchmark["findings"]}


@pytest.fixture
def api(project, serve):
    api = serve(script())
    project.use_claude(api)
    project.skill(cases=[case(1)])
    return api


@pytest.mark.claude_code
@pytest.mark.parametrize(
    ("flags", "used", "note"),
    [
        ((), ("claude-sonnet-5-5", "max"), "got `effort: max`, as the skill asks; the agent reported max"),
        (("--model", "claude-opus-5-6", "--agent-option", "effort=low"), ("claude-opus-5-6", "low"), "was set aside"),
    ],
)
def test_both_arms_have_one_model_and_effort(project, api, flags, used, note):
    write_skill(project, "tea", "model: claude-sonnet-5-5\neffort: max\n")

    [benchmark] = project.cli(*RUN, *flags).json

    assert (len(api.requests), asked(api)) == (2, {used})
    assert (benchmark["metadata"]["executor_model"], benchmark["metadata"]["effort"]) == used
    assert note in str(findings(benchmark)["run_notes"]) and "unequal_arms" not in findings(benchmark)


@pytest.mark.claude_code
def test_an_old_version_cannot_switch_its_arm(project, api):
    project.write("old/tea/SKILL.md", "---\nname: tea\ndescription: Tea.\nmodel: sonnet\neffort: max\n---\nBrew.\n")
    project.cli(*RUN, "--baseline", "old/tea")
    assert (len(api.requests), len(asked(api))) == (2, 1)


@pytest.mark.claude_code
def test_a_baseline_is_not_reused_once_the_skill_asks_for_another_effort(project, api):
    project.cli(*RUN)
    api.requests.clear()
    write_skill(project, "tea", "effort: low\n")
    project.cli(*RUN, "--reuse")
    assert [request.body["output_config"]["effort"] for request in api.requests] == ["low", "low"]


@pytest.mark.claude_code
def test_arms_that_another_skill_made_unequal_are_named_before_the_verdict(project, api):
    write_skill(project, "tea", "")
    write_skill(project, "milk", "effort: max\n")
    hand_over = script(Reply([tool_use("Skill", skill="milk")]))
    api.policy = lambda request: (hand_over if "Brew." in str(request.texts("user")) else script())(request)

    [benchmark] = project.cli(*RUN, "--with", "skills/milk").json

    finding = findings(benchmark)["unequal_arms"]
    assert finding["before_verdict"] and "max effort with the skill" in finding["items"]


@pytest.mark.claude_code
def test_default_among_allowed_tools_adds_to_files_and_shell(project, api):
    outside = project.write(project.home / "menu.txt", "oolong")
    calls = [tool_use("Read", file_path=str(outside)), tool_use("Write", file_path="a", content="x")]
    api.policy = script(Reply([*calls, tool_use("Bash", command="perl -e 1")]))
    project.skill(cases=[case(1), case(2, allowed_tools=["default", "Read"])])

    [benchmark] = project.cli(*RUN, "--no-baseline", "--sandbox", "off").json

    finding = findings(benchmark)["denied_tools"]
    assert finding["items"] == ["Read (1 run with the skill)"] and '["default", ' in finding["message"]


@given(
    st.sampled_from(["model: opus", '"model":   "opus" # best', "model:\n  opus", "model: >-\n  opus"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from(["haiku", "sonnet[1m]", "us.anthropic.claude:0", None]),
)
def test_replacing_a_setting_changes_nothing_else(line, newline, encoding, value):
    source = f"---\nname: tea\n{line}\nmetadata:\n  model: kept\n---\nmodel: thé\n".replace("\n", newline)
    before = frontmatter.parse(source.encode(encoding))
    after = frontmatter.parse(frontmatter.replace_setting(source.encode(encoding), "model", value))
    assert (after.fields, after.body, after.flaw) == (before.fields | {"model": value}, before.body, None)
