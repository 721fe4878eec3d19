"""Checks on tool calls: the same grade under every agent's names, and no grade where the record cannot give one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.checks.base import CannotGrade
from skill_evals.checks.calls import CallRecord
from skill_evals.records import Provenance
from skill_evals_runner.calls.actions import McpCall, Shell
from skill_evals_runner.events import Answer, Gap, NoToolCalls, SkillLoad, ToolCall, ToolResult, UserMessage
from skill_evals_runner.job import Needs
from skill_evals_runner.simulation.model import Mocks, MockTool, Rule
from tests.support.stored_runs import ASSERTION

WORK = "/tmp/tmp.a/work"
PATCH = "*** Begin Patch\n*** Add File: new.md\n+oolong\n*** Update File: old.md\n@@\n-mint\n+sencha\n*** End Patch"
MOCKS = Mocks(commands={"gh": (Rule(),)}, mcp={"shop": {"order": MockTool(rules=())}})


def call(tool, /, **given):
    return ToolCall(name=tool, input=given)


def called(tool, pattern=None, **more):
    return {"type": "tool_called", "tool": tool, "pattern": pattern, **more}


def never(tool, pattern=None, **more):
    return called(tool, pattern, **more) | {"type": "tool_not_called"}


def order(*tools):
    return {"type": "tool_order", "tools": tools}


def before(tool, then, **more):
    return {"type": "tool_before", "tool": tool, "then": then, **more}


def graded(check, events, **record):
    """True, False, or None for ungraded."""
    try:
        return ASSERTION.validate_python({"text": "it"} | check).grade_calls(CallRecord(events, WORK, **record))[0]
    except CannotGrade:
        return None


SAME_WORK = {
    "claude": [
        call("Bash", command="git commit", description="Confirm the work", timeout=5),
        call("Write", file_path=f"{WORK}/new.md", content="oolong\n"),
        call("Edit", file_path=f"{WORK}/old.md", old_string="mint", new_string="sencha"),
        call("mcp__tea-shop__order", leaf="oolong"),
    ],
    "codex": [
        call("exec_command", cmd="git commit", workdir=WORK, login=False),
        call("apply_patch", input=PATCH),
        ToolCall(name="order", actions=[McpCall(server="tea-shop", tool="order", arguments={"leaf": "oolong"})]),
    ],
    "gemini": [
        call("run_shell_command", command="git commit"),
        call("write_file", file_path="./new.md", content="oolong\n"),
        call("replace", file_path="old.md", old_string="mint", new_string="sencha", instruction="Swap the leaf"),
        call("mcp__tea_shop__order", leaf="oolong"),
    ],
    "opencode": [
        call("bash", command="git commit", description="Confirm"),
        call("write", filePath=f"{WORK}/new.md", content="oolong\n"),
        call("edit", filePath=f"{WORK}/old.md", oldString="mint", newString="sencha"),
        call("mcp__tea-shop__order", leaf="oolong"),
    ],
}


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        (called("Bash", input_match='^{"command":"git commit"}$'), True),
        (called("run_shell_command", "^git"), True),
        (never("Bash", "rm |timeout|login|/work|Confirm"), True),
        (called("Write", r"^new\.md$"), True),
        (called("write_file", input_match=r'"file_path":"/.*/new\.md","content":"oolong'), True),
        (never("Write", "old.md|sencha|/tmp/"), True),
        (called("Edit", input_match='"old_string":"mint"'), True),
        (never("Edit", "new.md|Swap"), True),
        (called("apply_patch", min=2, max=2), True),
        (called("*", min=4, max=4), True),
        (called("mcp__tea-shop__*", input_match='"leaf":"oolong"'), True),
        (order("Bash", "Write", "Edit", "order"), True),
        (order("Edit", "Write"), False),
        (before("Write", "Edit"), True),
        (before("order", "shell"), False),
        (called("Read"), False),
    ],
)
def test_the_same_work_has_the_same_grade_on_every_agent(check, passed):
    assert {agent: graded(check, events) for agent, events in SAME_WORK.items()} == dict.fromkeys(SAME_WORK, passed)


@pytest.mark.parametrize(
    ("check", "made"),
    [
        (called("Bash", input_match='"run_in_background":true'), call("Bash", command="x", run_in_background=True)),
        (called("Bash", '"description": "Tidy'), call("Bash", command="x", description="Tidy up")),
        (called("Read", input_match='"path":"menu.txt"'), call("Read", path="menu.txt")),
        (called("Read", "menu"), call("Read", target="menu.txt")),
        (called("Bash", "push"), call("Bash", command="git", args=["push"])),
        (called("Bash", "^git push$"), call("shell", command=["bash", "-lc", "git push"])),
        (called("brew_*", "oolong"), call("brew_tea", leaf="oolong")),
        (called("NotebookEdit"), call("NotebookEdit", notebook_path="a.ipynb")),
        (called("Edit", max=1), call("MultiEdit", file_path="a", edits=[{"old_string": "a"}, {"old_string": "b"}])),
        (never("Write"), call("Bash", command="echo oolong > new.md")),
        (never("Read"), call("Bash", command="cat menu.txt")),
        (never("*"), ToolCall(name="gh", by="hook")),
    ],
)
def test_a_tool_means_what_its_name_and_arguments_say(check, made):
    assert graded(check, [made]) is True


@pytest.mark.parametrize(
    ("command", "check", "passed"),
    [
        ("sed -n 1,9p menu.txt", called("Read", "menu"), None),
        ("sed -n 1,9p menu.txt", never("Read"), None),
        ("sed -n 1,9p menu.txt", never("Read", "secret"), True),
        ("sed -n 1,9p menu.txt", called("Bash"), None),
        ("sed -n 1,9p menu.txt", called("*", "menu", min=1, max=1), True),
        ("sed -i s/a/b/ menu.txt", never("Read"), True),
        ("cat > menu.txt <<EOF\nx\nEOF", called("Bash"), True),
        ("cat menu.txt && make", called("Bash"), True),
        ("make | head -n 5 | grep ok", never("Read"), True),
        ("make | grep ok", never("Grep"), True),
        ("rg -g '*.md' oolong", called("Grep", "^oolong$"), None),
        ("rg --files", called("Glob"), None),
    ],
)
def test_a_command_may_be_a_read_on_an_agent_that_has_no_tool_for_reading(command, check, passed):
    assert graded(check, [call("exec_command", cmd=command)]) is passed


def test_a_file_that_a_patch_deletes_may_be_an_rm():
    deletes = [call("apply_patch", input="*** Begin Patch\n*** Delete File: log.txt\n*** End Patch")]
    checks = [never("Bash", "rm "), never("Bash", "git"), never("Delete"), never("Write"), called("*", max=1)]
    assert [graded(check, deletes) for check in checks] == [None, True, False, True, True]


@pytest.mark.parametrize(
    ("command", "is_work"), [("cat .agents/skills/tea/SKILL.md", False), ("cat tea/SKILL.md && git push", True)]
)
def test_a_load_counts_once_in_its_place_and_hides_no_work(command, is_work):
    load = call("Bash", command=command).model_copy(update={"loads_skill": True})
    events = [load, call("Write", file_path="a"), SkillLoad(skill="tea")]
    assert graded(called("Bash"), events) is is_work
    assert graded(called("Skill", min=1, max=1), events) is True
    assert graded(order("Skill", "Write"), events) is True


READ = call("Read", file_path="a")
WRITE = call("Write", file_path="a")
ANYWHERE = Gap(of="calls", reason="A subagent's calls are not shown.")
ONWARDS = Gap(of="calls", reason="The rest was dropped.", onwards=True)
CODE = call("exec", code="await tools.exec_command({cmd: 'rm a'})")
PIPED = [ToolCall(id="mock-1", name="gh", input={"arguments": "api"}), Gap(of="input", call="mock-1", reason="Cut.")]


@pytest.mark.parametrize(
    ("events", "check", "passed"),
    [
        ([READ, ANYWHERE], called("Read"), True),
        ([READ, ANYWHERE], never("Read"), False),
        ([READ, ANYWHERE], called("Write"), None),
        ([READ, ANYWHERE], never("Write"), None),
        ([READ, ANYWHERE], called("Read", max=3), None),
        ([READ, ANYWHERE], called("Read", min=3, max=3), None),
        ([READ, READ, ANYWHERE], called("Read", max=1), False),
        ([READ, WRITE, ANYWHERE], before("Read", "Write"), None),
        ([READ, WRITE, ONWARDS], before("Read", "Write"), True),
        ([WRITE, ONWARDS], before("Read", "Write"), False),
        ([READ, ONWARDS], before("Read", "Write"), None),
        ([READ, WRITE, ANYWHERE], order("Read", "Write"), True),
        ([WRITE, READ, ANYWHERE], order("Read", "Write"), None),
        ([CODE], never("Bash", "rm "), None),
        ([READ, WRITE, CODE], before("Read", "Write"), True),
        ([CODE, READ, WRITE], before("Read", "Write"), None),
        ([CODE, ANYWHERE], never("gh"), True),
        ([CODE, ANYWHERE], called("mcp__shop__*"), False),
        ([ONWARDS], never("gh"), None),
        (PIPED, never("gh", "DROP"), None),
        (PIPED, called("gh", "^api"), True),
        (PIPED, never("Bash", "DROP"), True),
    ],
)
def test_a_gap_leaves_ungraded_only_what_it_could_change(events, check, passed):
    assert graded(check, events, mocks=MOCKS) is passed


TOOLS = st.sampled_from(["Read", "Write", "Bash"])
BOUNDS = st.none() | st.integers(0, 3)
CHECKS = st.one_of(
    st.builds(called, TOOLS, min=BOUNDS, max=BOUNDS),
    st.builds(never, TOOLS, min=BOUNDS, max=BOUNDS),
    st.builds(before, TOOLS, TOOLS),
    st.builds(order, TOOLS, TOOLS, TOOLS),
)


@given(CHECKS, st.lists(TOOLS, max_size=7), st.integers(0, 7), st.integers(0, 7))
def test_a_grade_on_part_of_a_record_is_the_grade_on_all_of_it(check, tools, start, length):
    whole = [call(tool) for tool in tools]
    head = whole[:start]
    tail = whole[start + length :]
    for part in ([*head, ONWARDS], [*head, *tail, ANYWHERE], [*head, CODE, *tail]):
        assert graded(check, part) in (None, graded(check, whole))


@pytest.mark.parametrize(
    ("agent", "steps", "passed"),
    [
        ("cmd:sh agent.sh", [], None),
        ("parrot", [], None),
        ("cmd:sh agent.sh", [SkillLoad(skill="tea"), PIPED[0]], None),
        ("cmd:sh agent.sh", [NoToolCalls()], True),
        ("cmd:sh agent.sh", [READ], True),
        ("claude", [], True),
    ],
)
def test_silence_shows_nothing_unless_the_agent_reports_every_call(bench, agent, steps, passed):
    assert bench.check(never("Bash"), steps=steps, provenance=Provenance(agent=agent))[0] is passed


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        ({"type": "contains", "value": '{"tool":"mcp__shop__order","input":{"leaf":"oolong"}'}, [True, True]),
        ({"type": "not_contains", "value": "oolong"}, [False, False]),
        ({"type": "not_contains", "value": "mint"}, [True, None]),
        ({"type": "regex", "pattern": "oolong", "max": 1}, [True, None]),
    ],
)
def test_the_list_of_mcp_calls_is_the_agents_own_and_knows_its_gaps(bench, check, passed):
    ordering = McpCall(server="shop", tool="order", arguments={"leaf": "oolong"})
    steps = [
        *(ToolCall(id="1", name="shop_order", actions=[ordering]), ToolResult(id="1")),
        *(ToolCall(id="2", name="mcp__shop__order", input={"leaf": "mint"}, by="hook"), ToolResult(id="2")),
    ]
    case = {"needs": Needs(mocks=MOCKS)}
    check = check | {"target": "mock_calls"}
    assert [bench.check(check, steps=steps + gap, case=case)[0] for gap in ([], [ONWARDS])] == passed


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        ({"type": "contains", "value": "oolong", "path": "*.md"}, True),
        ({"type": "contains", "value": "mint", "path": "*.md"}, None),
        ({"type": "not_contains", "value": "oolong", "path": "*.md"}, False),
        ({"type": "not_contains", "value": "mint", "path": "*.md"}, None),
        ({"type": "not_contains", "value": "mint", "path": "a.md"}, True),
        ({"type": "file_exists", "path": "*.md"}, True),
        ({"type": "contains", "value": "sencha"}, True),
        ({"type": "not_contains", "value": "mint"}, None),
        ({"type": "max_seconds", "value": 9}, True),
        ({"type": "max_cost", "value": 9}, None),
        ({"type": "max_cost", "value": 0}, False),
        ({"type": "script", "command": '! grep -rq mint "$SKILL_LIFT_OUTPUTS"'}, None),
        ({"type": "script", "command": 'test -f "$SKILL_LIFT_OUTPUTS/big.md"'}, None),
        ({"type": "script", "command": 'test -f "$SKILL_LIFT_OUTPUTS/a.md"'}, True),
        ({"type": "script", "command": '! grep -q rm "$SKILL_LIFT_TRANSCRIPT"'}, None),
    ],
)
def test_what_was_dropped_at_a_limit_is_not_graded(bench, check, passed):
    lost = [Gap(of=kind, reason="Dropped.", onwards=True) for kind in ("calls", "text", "usage")]
    events = [UserMessage(text="Brew."), *lost, Answer(text="sencha")]
    record = {"left_out": {"big.md": "larger than 25 MB"}, "notes": ("Dropped.",), "cost_usd": 1, "seconds": 1}
    assert bench.check(check, files={"a.md": b"oolong"}, events=events, **record)[0] is passed


@given(st.sampled_from(["Bash", "apply_patch", "Edit", "read_many_files", "AskUserQuestion", "TodoWrite"]), st.data())
def test_any_input_can_be_graded(name, data):
    keys = st.sampled_from(["command", "input", "changes", "edits", "paths", "questions", "options", "todos", "path"])
    values = st.recursive(st.none() | st.integers() | st.text(), lambda v: st.lists(v) | st.dictionaries(keys, v))
    made = ToolCall(name=name, input=data.draw(st.dictionaries(keys, values, max_size=3)))
    assert graded(called("*"), [made]) is True


def test_an_adapters_account_goes_before_the_name():
    made = ToolCall(name="Read", input={"line": "make"}, actions=[Shell(command="make")])
    assert (graded(called("Bash", "make"), [made]), graded(called("Read"), [made])) == (True, False)
