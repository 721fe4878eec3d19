"""The worked examples of docs/architecture.md, added to a copy of the package."""

import re
import shutil
import textwrap

import pytest

from tests.support.project import ROOT, case

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
FOLDER = ROOT / "examples/extending"
EXAMPLES = {f"skill_evals/{p.relative_to(FOLDER)}": p.read_text(encoding="utf-8") for p in FOLDER.rglob("*.py")}


@pytest.fixture
def add(project):
    """`add(name)` writes the examples whose path holds that name, and returns how many there were."""
    copy = project.tools / "source"
    shutil.copytree(ROOT / "skill_evals", copy / "skill_evals")
    project.env["PYTHONPATH"], project.fresh = str(copy), True

    def add(name, edit=str):
        paths = [path for path in EXAMPLES if name in path]
        for path in paths:
            project.write(copy / path, edit(EXAMPLES[path]))
        return len(paths)

    return add


def test_a_check_is_one_file(project, add):
    assert add("max_lines") == 1
    project.skill(cases=[case(1, {"type": "max_lines", "value": 2}, {"max_lines": 1})])

    project.cli("run", "skills/tea", "--agent", project.agent("print('a\\nb')"), "--runs", 1)

    (grading,) = project.iteration().glob("*/with_skill/*/grading.json")
    assert [(row["text"], row["passed"]) for row in project.read(grading)["expectations"]] == [
        ("The answer has at most 2 lines", True),
        ("The answer has at most 1 lines", False),
    ]
    project.skill(cases=[case(1, {"type": "max_lines", "value": -1})])
    assert "`value`" in project.cli("check", "skills/tea", code=2).text


def test_a_check_that_cannot_grade_fails_before_any_run(project, add):
    add("max_lines", lambda source: source.replace("def grade", "def graded"))
    project.skill(cases=[case(1)])

    with project.start("run", "skills/tea", "--agent", "cmd:cat") as process:
        assert "The check MaxLines must define grade." in process.communicate()[1]

    assert not project.iteration().exists()


def test_the_option_is_the_real_row():
    (row,) = re.findall(r"^rounds: [^`]*", PAGE, re.M)
    assert textwrap.indent(row, "    ") in (ROOT / "skill_evals/settings.py").read_text(encoding="utf-8")


def test_a_study_is_one_folder_and_its_command(project, add):
    assert add("slowest") == 3
    project.skill(cases=[case(1)])
    command = ("slowest", "skills/tea", "--agent", project.agent(), "--json")

    assert project.cli(*command, "--dry-run").json[0]["case_runs"] == 3
    assert "budget" in project.cli(*command, "--budget", 0, code=3).json[0]["stopped"]
    (resumed,) = project.cli(*command, "--resume").json

    assert resumed["seconds"] > 0 and resumed["stopped"] is None
    assert project.cli("report", "workspaces/tea/slowest-1", "--json").json == [resumed]


def test_a_format_is_one_file(project, add):
    assert add("question_list") == 1
    project.write(project.skill() / "evals/drinks.qa", "What shall I brew? => oolong\n")

    (found,) = project.cli("run", "skills/tea", "--agent", project.agent(), "--runs", 1, "--json").json

    assert [found["run_summary"][arm]["pass_rate"]["mean"] for arm in ("with_skill", "without_skill")] == [1, 0]


def test_a_bug_in_a_check_leaves_its_assertion_ungraded(project, add):
    add("max_lines", lambda source: source.replace("lines <= self.value", "1 / 0"))
    project.skill(cases=[case(1, {"max_lines": 1})])

    project.cli("run", "skills/tea", "--agent", "cmd:cat", "--runs", 1, code=3)

    assert "has a bug: ZeroDivisionError" in project.read(project.iteration() / "benchmark.md")
