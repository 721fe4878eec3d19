"""What is read from a transcript: its errors, the files that it opened, and its time."""

import pytest

from skill_evals.analysis.activity.errors import errors_in
from skill_evals.analysis.activity.files import SkillFiles
from skill_evals.analysis.activity.steps import steps_of
from skill_evals.analysis.activity.survey import ActivitySurvey
from skill_evals_runner.events import ToolCall, ToolResult
from tests.support.results import results

HOME = "/tmp/tmp.ab12cd/run-k3j4h5g6/work/.claude/skills/tea"
TEXTS = {
    "SKILL.md": "See references/water.md and references/leaves.md.",
    "references/water.md": "See leaves.md.",
    "references/leaves.md": "",
    "scripts/steep.py": "import timer\nopen(HERE / 'assets' / name)",
    "scripts/timer.py": "",
    "scripts/pour.sh": "",
    "assets/cup.png": "",
    "LICENSE.txt": "",
    "scripts/__init__.py": "",
}
EVERYTHING = "cup leaves pour steep timer water"


def exchange(given, output="", name="Bash", id="1", at=(None, None), parent=None, **result):
    call = ToolCall(id=id, name=name, input={"command": given} if name == "Bash" else given, at=at[0], parent=parent)
    return [call, ToolResult(id=id, output=output, at=at[1], **result)]


def failed(given, output, **rest):
    return exchange(given, output, is_error=True, **rest)


@pytest.mark.parametrize(
    ("events", "errors"),
    [
        (failed("uv run x", "Exit code 127\n/bin/bash: line 3: uv: command not found"), ["uv: command not found"]),
        (failed("uv run x", "Exit code: 127\nWall time: 0 seconds\nOutput:\nsh: 1: uv: not found"), ["uv: not found"]),
        (exchange("uv run x | tail", "bash: uv: command not found"), ["uv: command not found"]),
        (exchange("cat help.md", "bash: uv: command not found"), []),
        (exchange({"file_path": "help.md"}, "bash: uv: command not found", name="Read"), []),
        (failed("python x.py", "Traceback:\n  File \"x.py\", line 2\nKeyError: 'tea'\n"), ["KeyError: 'tea'"]),
        (failed("node x.js", "TypeError: no pot\n    at onError (x.js:1:2)\nNode.js v22"), ["TypeError: no pot"]),
        (failed("sh x", f"Cannot open {HOME}/a.md at line 7"), ["Cannot open .claude/skills/tea/a.md at line …"]),
        (failed("curl x", "Error: HTTP 404 after 1.25s"), ["Error: HTTP 404 after …s"]),
        (failed({}, "<tool_use_error>Read it first.</tool_use_error>", name="Edit"), ["Read it first."]),
        (failed("cd a && ./brew", "Exit code 2"), ["Bash: brew failed, and gave no message"]),
        (failed("grep tea notes", "Exit code 1"), []),
        (failed("rm -r x", "Permission denied", denied=True), []),
        (failed("gh x", "fatal: no", id="mock-1"), []),
        (failed("a", "fatal: no") + failed("b", "fatal: no", id="2"), ["fatal: no"]),
    ],
)
def test_an_error_is_its_most_telling_line(events, errors):
    assert errors_in(steps_of(events)) == errors


@pytest.mark.parametrize(
    ("events", "opened"),
    [
        ([], ""),
        (exchange({"file_path": f"{HOME}/references/water.md"}, "See leaves.md.", name="Read"), "water"),
        (exchange({"file_path": f"{HOME}/SKILL.md"}, TEXTS["SKILL.md"], name="Read"), ""),
        (exchange({"skill": "tea"}, name="Skill"), ""),
        (exchange(f"ls -R {HOME} {HOME}/scripts/pour.sh", "water.md"), ""),
        (exchange({"pattern": "**/*.md", "path": HOME}, "water.md", name="Glob"), ""),
        (exchange(f"cd {HOME} && sh scripts/pour.sh"), "pour"),
        (exchange(f"python {HOME}/scripts/steep.py"), "cup steep timer"),
        (exchange(f"cd {HOME}; python -m scripts.timer"), "timer"),
        (exchange(f"cat {HOME}/references/*.md"), "leaves water"),
        (exchange('cat "$DIR/references/$name"'), "leaves water"),
        (exchange(f"cd {HOME}/references") + exchange("cat *.md", id="2"), "leaves water"),
        (exchange("cat *.md /data/references/*; echo tea"), ""),
        (exchange(f"find {HOME}/references -type f | xargs cat"), "leaves water"),
        (exchange(f"cp -r {HOME} here"), EVERYTHING),
        (exchange(f"cd {HOME} && grep -r soft ."), EVERYTHING),
        (exchange("rg --hidden soft", ".claude/skills/tea/references/water.md:1:soft"), "water"),
        (exchange({"pattern": "soft", "path": f"{HOME}/references"}, name="Grep"), "leaves water"),
        (exchange(f"python - <<E\nglob('{HOME}/assets/*')\nE"), "cup"),
        (exchange({"file_path": "references/water.md"}, name="Read", parent="task"), "water"),
    ],
)
def test_a_file_is_unopened_only_if_nothing_could_have_reached_it(events, opened):
    files = SkillFiles("tea", TEXTS)
    files.see(steps_of(events))
    unopened = {path.split("/")[1].split(".")[0] for path in files.unopened()}
    assert unopened == set(EVERYTHING.split()) - set(opened.split())


@pytest.mark.parametrize("text", ["@references/water.md", "!`cat water.md`", "---\nhooks: cat water.md\n---\n"])
def test_what_the_agents_program_takes_in_by_itself_is_opened(text):
    assert SkillFiles("tea", {"SKILL.md": text, "references/water.md": ""}).unopened() == []


def surveyed(stored, of_arm, gap=None):
    survey = ActivitySurvey(stored, SkillFiles("tea", {"a.md": ""}), None)
    for run in survey.runs:
        survey.add(run, of_arm.get(run.record.arm, []), gap if run.id == "eval-1/with_skill/run-2" else None)
    return survey.activity()


@pytest.mark.parametrize(
    ("runs", "forced", "gap", "unknown"),
    [
        ("1 1", True, None, None),
        ("1 1", True, "It broke off.", "It broke off."),
        ("1 E", True, None, "Some runs with the skill errored, or were never made."),
        ("1 1", False, None, "No run loaded the skill."),
    ],
)
def test_unopened_files_are_claimed_only_on_a_complete_record(runs, forced, gap, unknown):
    activity = surveyed(results((runs, "0 0"), record={"forced": forced}), {}, gap)
    assert (activity.unopened_files, activity.unopened_unknown) == (None if unknown else ("a.md",), unknown)


def test_an_error_recurs_in_two_runs_and_those_that_the_skill_adds_come_first():
    everywhere = failed("a", "fatal: both")
    arms = {"with_skill": everywhere + failed("b", "fatal: own", id="2"), "without_skill": everywhere}

    errors = surveyed(results(("1 1", "0 0")), arms).recurring_errors

    assert [(e.message, len(e.runs), e.baseline_runs) for e in errors] == [("fatal: own", 2, 0), ("fatal: both", 2, 2)]
    assert surveyed(results(("1", "0")), arms).recurring_errors == ()


def test_time_is_counted_once_where_calls_overlap_or_nest():
    events = exchange({}, name="Task", at=(0, 1)) + exchange("make", id="2", at=(0.2, 0.9), parent="1")
    events += exchange("curl x", id="3", at=(0.5, 1.5))

    usage = surveyed(results(("1 1", "0 0")), {"with_skill": events}).usage

    assert [(share.tool, share.seconds.extra) for share in usage.tools] == [("Task", 1), ("Bash: curl", 0.5)]
    assert (usage.seconds_outside_tools.with_skill, usage.seconds_outside_tools.baseline) == (0.5, 2)


def test_what_the_record_lacks_is_not_given_as_zero():
    stored = results(("1 1", "0 0"))
    at_once = {"with_skill": exchange("make", at=(1, 1))}

    assert [share.seconds for share in surveyed(stored, at_once).usage.tools] == [None]
    assert surveyed(stored, at_once, gap="It broke off.").usage.tools == ()
    assert surveyed(results(("1 1", ""), baseline=None), at_once).usage is None
