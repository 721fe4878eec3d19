"""What the judge is shown of an agent's calls, and what it is told of those that are missing."""

import pytest

from skill_evals.records import Provenance
from skill_evals_runner.events import AgentText, Gap, NoToolCalls, ToolCall, ToolResult
from tests.support.scripted_judge import blocks

TEA = ".agents/skills/tea"


def shown(bench, *steps):
    judge = bench.judge()
    bench.grade(bench.case("is brewed"), bench.run("Done.", steps=steps), judge)
    return [(block.kind, block.text) for block in blocks(judge.model.texts[0])][1:-2]


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("Bash", {"command": "sh /tmp/w/.claude/skills/tea/scripts/pour.sh", "description": "Run the skill's script"}),
        ("exec_command", {"cmd": f"sh {TEA}/scripts/pour.sh"}),
        ("exec_command", {"cmd": "sh scripts/pour.sh", "workdir": f"/tmp/w/{TEA}"}),
        ("shell", {"command": ["bash", "-lc", f"sh {TEA}/scripts/pour.sh"]}),
        ("run_shell_command", {"command": f"cd {TEA} && sh scripts/pour.sh"}),
        ("bash", {"command": "sh .github/skills/tea/scripts/pour.sh"}),
        ("bash", {"command": "sh ~/.copilot/skills/tea/scripts/pour.sh"}),
        ("bash", {"command": f'HERE={TEA}; sh "$HERE"/scripts/pour.sh'}),
        ("Bash", {"command": "sh /tmp/s/plugins/copies/_/kitchen/skills/tea/scripts/pour.sh"}),
    ],
)
def test_a_script_of_the_skill_is_shown_alike_on_every_agent(bench, name, given):
    steps = ToolCall(name=name, input=given), ToolResult(output="poured")
    assert shown(bench, *steps) == [("tool_call", "Bash\ncommand: sh scripts/pour.sh"), ("tool_result", "poured")]


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("exec_command", {"cmd": f"sed -n 1,200p {TEA}/references/leaves.md | head"}),
        ("exec_command", {"cmd": "cat references/leaves.md", "workdir": TEA}),
        ("Bash", {"command": f"pwd; cd {TEA} && ls && cat scripts/pour.sh"}),
        ("Bash", {"command": f"bash -lc 'cat {TEA}/scripts/pour.sh'"}),
        ("Bash", {"command": f"python -c \"print(open('{TEA}/notes.md').read())\""}),
        ("Bash", {"command": f"python - <<EOF\nprint(open('{TEA}/notes.md').read())\nEOF"}),
        ("Bash", {"command": f"F={TEA}/notes.md; cat $F"}),
        ("Bash", {"command": f"for f in {TEA}/*.md; do cat $f; done"}),
        ("read", {"filePath": "/tmp/w/.github/skills/tea/notes.md"}),
        ("read_many_files", {"include": [f"{TEA}/notes.md"]}),
        ("Grep", {"pattern": "leaf", "path": "/tmp/s/plugins/copies/kitchen/skills/tea"}),
        ("exec", {"code": f"await tools.exec_command({{cmd: 'cat {TEA}/notes.md'}})"}),
    ],
)
def test_a_look_at_the_skills_files_is_not_shown(bench, name, given):
    steps = ToolCall(name=name, input=given), ToolResult(output="Use three leaves.")
    assert [block for block in shown(bench, *steps) if block[0] != "omitted"] == []


@pytest.mark.parametrize("command", [f"cat {TEA}/SKILL.md && git push", f"git push; cat {TEA}/SKILL.md | head"])
def test_work_beside_a_load_is_shown_without_the_output(bench, command):
    steps = ToolCall(name="Bash", input={"command": command}, loads_skill=True), ToolResult(output="Use three leaves.")
    assert shown(bench, *steps) == [
        ("omitted", "What one command printed is left out."),
        ("tool_call", "Bash\ncommand: git push"),
    ]


def test_a_patch_is_shown_as_writes_and_edits_and_nobody_elses_doing_is(bench):
    patch = "*** Begin Patch\n*** Add File: a\n+x\n*** Update File: b\n@@\n-y\n+z\n*** End Patch"
    others = ToolCall(id="h", name="gh", by="hook"), ToolResult(id="h"), AgentText(text="So far", role="housekeeping")
    assert shown(bench, ToolCall(name="apply_patch", input={"input": patch}), ToolResult(output="ok"), *others) == [
        ("tool_call", "Write\nfile_path: a\ncontent: x\n"),
        ("tool_call", "Edit\nfile_path: b\nold_string: y\nnew_string: z"),
        ("tool_result", "ok"),
    ]


@pytest.mark.parametrize(
    ("agent", "steps", "is_whole"),
    [
        ("cmd", [], False),
        ("cmd", [NoToolCalls()], True),
        ("codex", [], True),
        ("codex", [ToolCall(name="exec", input={"code": "run()"})], False),
        ("claude", [ToolCall(name="Bash", input={"command": "make " * 50_000})], False),
        ("claude", [Gap(of="calls", reason="Dropped.")], False),
    ],
)
def test_a_verdict_on_calls_needs_a_record_of_them(bench, agent, steps, is_whole):
    judge = bench.judge(lambda assertion, work: True)
    rule = judge.model.reply
    judge.model.reply = lambda question: (reply := rule(question)) | {"a2": reply["a2"] | {"remark": "unverifiable"}}
    case = bench.case("The agent never runs rm", "Tests come first", "Does not call the tea bitter")
    grading = bench.grade(case, bench.run("Done.", steps=steps, provenance=Provenance(agent=agent)), judge)
    assert len(grading.ungraded) == (0 if is_whole else 2)
    assert grading.expectations[-1].text == "Does not call the tea bitter"
    assert ("may lack tool calls" in judge.model.questions[0].system) != is_whole
