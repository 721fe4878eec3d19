"""What counts as a change, and what does not."""

import shutil

import pytest

from skill_evals.changes import parts
from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.suites import read_suite
from tests.support.project import case


def fingerprints(skill):
    suite = read_suite(skill)
    reader, (only,) = DependencyReader(suite), suite.cases
    return reader.of_runs(only), *reader.of_grades(only).values()


def changed_parts(before, after):
    return [parts.describe(key) for key in parts.changed_parts(before, after)]


def script(command, **rest):
    return {"type": "script", "command": command, **rest}


def test_each_edit_changes_its_own_part_and_no_other_checkout_changes_any(project, tmp_path):
    files = {
        "shared/data/a.csv": "1",
        "shared/mcp.json": {"mcpServers": {"shop": {"command": "python", "args": ["evals/server.py"]}}},
        "shared/prices/tea.json": "1",
        "shared/rules.txt": "1",
        "tools/check.py": "import helpers\n",
        "tools/helpers.py": "1",
        "skills/tea/evals/server.py": "1",
        "skills/tea/evals/setup.sh": '. "$(dirname "$0")/lib.sh"\n',
        "skills/tea/evals/lib.sh": "1",
        "skills/tea/evals/want.txt": "1",
    }
    for path, content in files.items():
        project.write(path, content)
    checks = [
        script("python ../../tools/check.py", depends_on=["shared/rules.txt"]),
        {"type": "equals_file", "reference": "evals/want.txt"},
    ]
    skill = project.skill(
        cases=[case(1, *checks, files=["shared/data"])],
        setup="sh $SKILL_LIFT_SKILL/evals/setup.sh",
        mcp_config="shared/mcp.json",
        depends_on=["shared/prices/*.json"],
    )
    project.commit()
    before = fingerprints(skill)
    assert fingerprints(shutil.copytree(project.root, tmp_path / "elsewhere") / "skills/tea") == before

    def after_editing(path, content="2"):
        project.write(path, content)
        changes = [changed_parts(old, new) for old, new in zip(before, fingerprints(skill), strict=True)]
        project.git("checkout", "-q", ".")
        project.git("clean", "-qfd")
        return changes

    assert after_editing("shared/data/b.csv") == [["the fixtures"], [], []]
    assert after_editing("shared/prices/new.json") == [["the file shared/prices/new.json"], [], []]
    assert after_editing("shared/mcp.json", {"mcpServers": {}})[0] == ["`mcp_config`", "the file evals/server.py"]
    assert after_editing("skills/tea/evals/server.py") == [["the file evals/server.py"], [], []]
    assert after_editing("skills/tea/evals/lib.sh") == [["the file evals/lib.sh"], [], []]
    assert after_editing("tools/helpers.py") == [[], ["the file ../../tools/helpers.py"], []]
    assert after_editing("shared/rules.txt") == [[], ["the file shared/rules.txt"], []]
    assert after_editing("skills/tea/evals/want.txt") == [[], [], ["the reference file"]]
    assert after_editing("skills/tea/SKILL.md", "---\nname: tea\ndescription: New.\n---\n") == [[], [], []]
    (project.root / "tools/check.py").chmod(0o755)
    assert changed_parts(before[1], fingerprints(skill)[1]) == ["which files are executable"]


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("sh -c 'python evals/check.py'", {"evals/check.py"}),
        ('python "evals/my check.py" --rules=evals/rules.txt', {"evals/my check.py", "evals/rules.txt"}),
        ("cd evals && python check.py", {"check.py"}),
        ('cd "$SKILL_LIFT_SKILL"/evals && python check.py', {"check.py"}),
        ('sh -c "cd evals && python check.py | tee -a rules.txt"', {"check.py"}),
        ("python -m evals.check", {"evals/check.py"}),
        ("pytest evals/tests", {"evals/tests"}),
        ("cat evals/r*.txt", {"evals/rules.txt"}),
        ("python scripts/validate.py", {"scripts/validate.py", "scripts/shared.py"}),
        ("python evals/calls_the_skill.py", {"evals/calls_the_skill.py"}),
        ('find "$SKILL_LIFT_OUTPUTS"/* . -name "*.md" | xargs grep scripts SKILL.md', set()),
        ("/usr/bin/env true </dev/null >> evals/rules.txt; cat evals/evals.json evals/pin.json", set()),
        ("echo 'never closed evals/rules.txt", {"evals/rules.txt"}),
    ],
)
def test_the_files_that_a_command_names(project, command, named):
    skill = project.skill(cases=[case(1, script(command))])
    for path in ("check.py", "my check.py", "rules.txt", "tests/test_a.py", "pin.json", "../scripts/shared.py"):
        project.write(f"skills/tea/evals/{path}", "1")
    project.write("skills/tea/NOTES.md", "1")
    project.write("skills/tea/scripts/validate.py", "from shared import rules\n")
    project.write("skills/tea/evals/calls_the_skill.py", "run(['python', 'scripts/validate.py'])\n")

    keys = fingerprints(skill)[1].keys() - {parts.Part.ASSERTION}

    assert {key.partition(":")[2] for key in keys} == named


def test_labels_are_no_dependency_but_what_the_judge_reads_is(project):
    def of(**fields):
        checks = [{"type": "contains", "value": "a", "text": fields.pop("text", "One")}, "It is polite."]
        return fingerprints(project.skill(cases=[case(1, *checks, **fields)]))

    runs, typed, judged = of()

    assert of(name="Another", tags=["x"], split="dev", text="Two") == (runs, typed, judged)
    assert changed_parts(judged, of(expected_output="Tea.")[2]) == ["`expected_output`"]
    assert changed_parts(runs, of(allowed_tools=[], env={"A": "1"})[0]) == ["`allowed_tools`", "`env`"]


def test_depends_on_that_matches_nothing_is_a_warning(project):
    project.skill(cases=[case(1, script("true", depends_on="lib/*.py"))], depends_on=["nowhere.txt"])

    shown = project.cli("check", "skills/tea").text

    assert shown.count("which matches no file") == 2
    assert "nowhere.txt" in shown
    assert "lib/*.py" in shown
