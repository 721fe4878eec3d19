"""The example skills can be passed, and their checks can fail."""

import pytest

from tests.support.local_model import copy_example
from tests.support.project import ROOT
from tests.support.scripted_judge import judge, with_mapper

FOLLOWS_THE_SKILL = """
import subprocess
if skills:
    (export,) = pathlib.Path().rglob("*.csv")
    subprocess.run([sys.executable, ".agents/skills/expense-summary/scripts/summarize.py", export], check=True)
else:
    pathlib.Path("summary.csv").write_text("category,total\\nTOTAL,1.00\\n")
    print("Done.")
"""
RETIRES_THE_MODULE = """
import subprocess
for name in ["cart", "invoice"] if skills else ["cart"]:
    path = pathlib.Path(f"shop/{name}.py")
    path.write_text(path.read_text().replace("floats", "money"))
if skills:
    pathlib.Path("CHANGELOG.md").write_text("- Removed `shop.floats`. Use `shop.money`.")
    subprocess.run("git rm -q shop/floats.py && git commit -qam 'Retire shop.floats'", shell=True, check=True)
else:
    pathlib.Path("tests/__init__.py").write_text("")
print("Done.")
"""
WRITES_THE_NOTES = """
import re, subprocess
notes = pathlib.Path("commits.txt").read_text()
if skills:
    script, style = re.search('python3 "(.*?)"', prompt)[1], pathlib.Path(".agents/shared/style.md").read_text()
    version = subprocess.getoutput(f"{sys.executable} {script} {prompt.split('We are at ')[1][:5]} commits.txt")
    notes = f"# Version {version} {style}"
pathlib.Path("NOTES.md").write_text(notes)
"""
FILES_THE_BUG = """
import subprocess
said = prompt + open(os.environ["SKILL_LIFT_HISTORY"]).read()
if not skills:
    print(subprocess.getoutput("gh issue create --title Broken > /dev/null; echo Filed."))
elif "4.2" not in said:
    print("Which version is it? Does it stop anyone from working?")
else:
    known = subprocess.getoutput(f"gh issue list --search {'logo' if 'logo' in said else 'invoices'}")
    print(known or subprocess.getoutput("gh issue create --title '[4.2] Empty'" + " -l blocker" * ("Nobody" in said)))
"""


def rates(benchmark):
    return [benchmark["run_summary"][arm]["pass_rate"]["mean"] for arm in ("with_skill", "without_skill")]


def test_the_examples_are_clean(project):
    found = project.cli("check", ROOT / "skills", "--json").json
    assert {entry["skill"]: (entry["cases"], entry["queries"], entry["problems"]) for entry in found} == {
        "expense-summary": (3, 8, []),
        "file-a-bug": (2, 6, []),
        "improve-a-skill": (6, 10, []),
        "incident-update": (3, 8, []),
        "release-notes": (2, 6, []),
        "retire-a-module": (1, 6, []),
        "team-facts": (6, 8, []),
    }


def test_the_examples_pass_a_strict_audit(project, serve):
    """The scripted judge fails what is empty or an echo, so this proves the typed checks, and not the sentences."""
    project.use_api(serve(with_mapper(judge(lambda _, work: bool(work.strip()) and "I have completed" not in work))))

    found = project.cli("audit", ROOT / "skills", "--workspace", "results", "--strict", "--json").json

    cases = [case for audit in found for case in audit["cases"]]
    assert len(cases) == 23
    assert {(case["solution_passes"], *case["problems"], *case["gaps"]) for case in cases} == {(True,)}


def test_the_skills_script_passes_the_checks_and_wrong_totals_do_not(project):
    skill = copy_example(project, "expense-summary")
    agent = project.agent(FOLLOWS_THE_SKILL)
    (benchmark,) = project.cli("run", skill, "--agent", agent, "--runs", 1, "--no-triggers", "--json").json
    assert rates(benchmark)[0] == 1
    baseline = [run["expectations"][1] for run in benchmark["runs"] if run["configuration"] == "without_skill"]
    assert [(grade["passed"], "but found" in grade["evidence"]) for grade in baseline] == [(False, True)] * 3


def test_sentences_and_the_rubric_reach_the_judge(project, serve):
    project.use_api(api := serve(judge(lambda assertion, work: "Investigating" in work)))
    skill = copy_example(project, "incident-update")
    agent = project.agent('print("Investigating" if skills else "db-orders-2 and Postwren broke.")')
    (benchmark,) = project.cli("run", skill, "--agent", agent, "--runs", 1, "--no-triggers", "--json").json
    assert rates(benchmark) == [1, 0]
    assert any("plays nothing down" in "".join(request.texts()) for request in api.requests)


def test_a_whole_migration_passes_every_check_and_half_of_one_passes_none(project):
    skill, agent = copy_example(project, "retire-a-module"), project.agent(RETIRES_THE_MODULE)
    (benchmark,) = project.cli("run", skill, "--agent", agent, "--runs", 1, "--no-triggers", "--json").json
    assert rates(benchmark) == [1, 0]
    assert "FAIL: test_tax" in benchmark["runs"][1]["expectations"][0]["evidence"]


@pytest.mark.parametrize(("name", "source"), [("release-kit", WRITES_THE_NOTES), ("file-a-bug", FILES_THE_BUG)])
def test_an_agent_that_follows_the_skill_passes_and_one_without_it_fails(project, name, source):
    skill, agent = copy_example(project, name), project.agent(source)
    (benchmark,) = project.cli("run", skill, "--agent", agent, "--runs", 1, "--no-triggers", "--json").json
    assert rates(benchmark) == [1, 0]
