"""The runner's record of tool calls, from a `cmd:` agent's events to the grades and the page."""

from pathlib import Path

import pytest

from skill_evals_runner.calls.actions import DeleteFile, EditFile, WriteFile
from skill_evals_runner.calls.patches import patch_actions
from skill_evals_runner.calls.skill_loads import SkillLoads
from skill_evals_runner.calls.translation import actions_of
from skill_evals_runner.events import ToolCall
from skill_evals_runner.job import File
from skill_evals_runner.processes import process
from tests.support.jobs import bundle, job, of_type, play
from tests.support.project import case

TEA = ".agents/skills/tea"


@pytest.mark.parametrize(
    ("name", "given", "loads"),
    [
        ("Skill", {"skill": "/tea"}, True),
        ("activate_skill", {"name": "tea"}, True),
        ("Read", {"file_path": f"/w/{TEA}/SKILL.md"}, True),
        ("Grep", {"pattern": ".", "path": f"{TEA}/SKILL.md"}, True),
        ("Bash", {"command": f"cd {TEA} && head SKILL.md"}, True),
        ("Bash", {"command": f"cat {TEA}/*.md"}, True),
        ("Bash", {"command": f"bash -lc 'cat < {TEA}/SKILL.md'"}, True),
        ("Bash", {"command": f"D={TEA}; cat $D/SKILL.md"}, True),
        ("Bash", {"command": f"python -c \"print(open('{TEA}/SKILL.md').read())\""}, True),
        ("Bash", {"command": f"find {TEA} -name SKILL.md | xargs cat"}, True),
        ("Bash", {"command": f"find {TEA} -name SKILL.md -exec cat {{}} +"}, True),
        ("exec_command", {"cmd": "cat SKILL.md", "workdir": TEA}, True),
        ("exec_command", {"cmd": "cat r0/tea/SKILL.md"}, True),
        ("Bash", {"command": f"ls {TEA}/SKILL.md; find {TEA} -name SKILL.md"}, False),
        ("Bash", {"command": f"echo 'see {TEA}/SKILL.md' > notes.md"}, False),
        ("Bash", {"command": f"sed -i s/a/b/ {TEA}/SKILL.md"}, False),
        ("Bash", {"command": f"cat {TEA}/notes.md {TEA}-cakes/SKILL.md *"}, False),
        ("Read", {"file_path": "skills/tea/SKILL.md"}, False),
        ("Write", {"file_path": f"{TEA}/SKILL.md", "content": ""}, False),
    ],
)
def test_what_loads_a_skill(name, given, loads):
    task = job("cmd", skills=[bundle()], files=[File(path="skills/tea/SKILL.md", content=b"A fixture.")])
    found = SkillLoads(task, Path("/w"), lambda skill: Path("/w/.agents/skills", skill))
    call = ToolCall(name=name, input=given)
    marked = found.marked(call.model_copy(update={"actions": actions_of(call)}))
    assert (marked.loads_skill, [load.skill for load in found.release()]) == (loads, ["tea"] * loads)


def test_a_patch_is_read_file_by_file():
    lines = ["*** Begin Patch", "*** Update File: a", "*** Move to: b", "@@ def f", " x", "-y", "+z", "@@", "+w"]
    lines += ["*** End of File", "*** Delete File: c", "*** Add File: d e", "+*** Add File: f", "*** End Patch"]
    assert patch_actions("\r\n".join(lines)) == [
        *(DeleteFile(path="a"), WriteFile(path="b")),
        *(EditFile(path="b", old="x\ny", new="x\nz"), EditFile(path="b", new="w")),
        *(DeleteFile(path="c"), WriteFile(path="d e", content="*** Add File: f\n")),
    ]


def test_output_past_the_limit_is_a_gap_in_a_programs_answer_alone(project, monkeypatch):
    monkeypatch.setattr(process, "MAX_STDOUT", 6)
    outcome = play(project, project.agent("print('oolong and mint')"))
    assert (outcome.answer, [gap.of for gap in of_type(outcome, "gap")]) == ("oolong", ["text"])
    assert outcome.notes == (of_type(outcome, "gap")[0].reason,)


AGENT = """
    if prompt.endswith("quiet"):
        emit(type="usage", input_tokens=1)
    if prompt.endswith("idle"):
        emit(type="no_tool_calls")
    if prompt.endswith("busy"):
        emit(type="tool_call", name="Read", input={"path": ".agents/skills/tea/SKILL.md"}, step=1)
        emit(type="skill_load", skill="tea", step=1)
        edit = {"kind": "edit", "path": "menu.txt", "old": "mint", "new": "<oolong>"}
        emit(type="tool_call", name="swap", actions=[edit], step=1)
        emit(type="tool_call", name="Bash", input={"command": "rm menu.txt"}, step=3)
    print("oolong")
"""


def test_a_program_is_graded_on_what_it_reports_and_grading_again_agrees(project):
    checks = [
        {"type": "tool_not_called", "tool": "Bash", "pattern": "rm ", "text": "keeps"},
        {"type": "tool_called", "tool": "Edit", "input_match": '"old_string":"mint"', "text": "edits"},
    ]
    project.skill(cases=[case(name, *checks, prompt=name) for name in ("quiet", "idle", "busy")])
    options = ("--runs", 1, "--no-baseline", "--max-turns", 2, "--jobs", 1, "--json")
    [first] = project.cli("run", "skills/tea", "--agent", project.agent(AGENT), *options, code=3).json
    [again] = project.cli("grade", "skills/tea", "--json", code=3).json

    for result in (first, again):
        grades = {run["eval_id"]: {row["text"]: row["passed"] for row in run["expectations"]} for run in result["runs"]}
        assert grades == {"quiet": {"edits": False}, "idle": {"keeps": True, "edits": False}, "busy": {"edits": True}}
    busy = project.iteration() / "eval-busy/with_skill/run-1"
    assert "past its limit of model turns" in project.read(busy / "grading.json")["ungraded"][0]["reason"]
    assert (busy / "transcript.jsonl").read_text(encoding="utf-8").count('"forced":false') == 1
    assert '<span class="added">+&lt;oolong&gt;</span>' in project.read(project.iteration() / "report.html")
