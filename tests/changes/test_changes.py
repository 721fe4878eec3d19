"""`--changed-since`, `--reuse` and `--resume` share one answer to "has this changed?"."""

import random
import shutil

import pytest

from tests.support.project import case

pytestmark = pytest.mark.slow

# Says all that it was given, so that any input can change a grade.
ECHO = """
files = [p for p in sorted(pathlib.Path(".").rglob("*")) if p.is_file() and ".git" not in p.parts]
print(prompt, os.environ.get("LEAF"), *(p.read_text() for p in files))
"""
WORDS = ["body", "guide", "shared", "note", "fixture", "other", "made", "helped"]


def link(project, place, target):
    path = project.root / place
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def lay_out(project):
    """One skill whose results depend on files in many places, and a second that depends on none of them."""
    for path, text in {
        "real/v1.md": "good-guide", "real/v2.md": "bad", "real/r.md": "good-shared", "docs/note.md": "good-note",
        "data/a.txt": "good-fixture", "data/b.txt": "good-other", "tools/lib.sh": "echo good-helped > h.txt",
        "tools/setup.sh": 'echo good-made > m.txt; . "$(dirname "$0")/lib.sh"', "tools/check.sh": "exit 0",
        "tools/limit.txt": "0", "tools/want.txt": "good-fixture", "shared/refs/keep.md": "", "README.md": "About.",
        "skill-lift.toml": "runs = 1\nno_baseline = true\n[gate]\nmin_pass_rate = 1\n",
    }.items():  # fmt: skip
        project.write(path, text)
    checks = [{"type": "contains", "value": f"good-{word}"} for word in WORDS]
    checks += [
        {"type": "script", "command": "sh ../../tools/check.sh"},
        {"type": "script", "command": 'exit $(cat ../../tools/lim""it.txt)', "depends_on": ["tools/*.txt"]},
        {"type": "equals_file", "path": "data/a.txt", "scope": "folder", "reference": "tools/want.txt"},
    ]
    setup = 'sh "$SKILL_LIFT_SKILL/../../tools/setup.sh"'
    body = "good-body, and see [the note](../../docs/note.md)."
    project.skill(body=body, cases=[case(1, *checks, files=["data/"], setup=setup)])
    project.skill("mate", cases=[case(1)])
    link(project, "real/current.md", "v1.md")
    link(project, "skills/tea/guide.md", "../../real/current.md")
    link(project, "shared/refs/r.md", "../../real/r.md")
    link(project, "skills/tea/references", "../../shared/refs")
    project.commit()
    return ["run", "skills", "--agent", project.agent(ECHO), "--strict", "--json"]


def writes(path, text):
    return lambda project: project.write(path, text)


def deletes(path):
    return lambda project: (project.root / path).unlink(missing_ok=True)


BREAKING = {
    "the body": lambda project: project.skill(body="See [the note](../../docs/note.md)."),
    "a link's target": lambda project: link(project, "real/current.md", "v2.md"),
    "a file behind two links": writes("real/r.md", "bad"),
    "a deleted link": deletes("shared/refs/r.md"),
    "a file that the body names": writes("docs/note.md", "bad"),
    "a deleted file that the body names": deletes("docs/note.md"),
    "a deleted fixture": deletes("data/b.txt"),
    "the setup script": writes("tools/setup.sh", "true"),
    "what that sources": writes("tools/lib.sh", "true"),
    "a check's script": writes("tools/check.sh", "exit 1"),
    "a deleted script": deletes("tools/check.sh"),
    "a listed file": writes("tools/limit.txt", "1"),
    "a reference": writes("tools/want.txt", "bad"),
    "a threshold": writes("skill-lift.toml", "runs = 1\nno_baseline = true\n[gate]\nmax_seconds = 0.0001\n"),
}
HARMLESS = {"the README": writes("README.md", "More."), "an unused file": writes("real/v3.md", "new")}


def selected(project, *args):
    done = project.cli("run", "skills", "--agent", "cmd:cat", "--changed-since", "main", "--dry-run", "--json", *args)
    return sorted(estimate["skill"] for estimate in done.json)


def results(done):
    tea = next(each for each in done.json if each["metadata"]["skill_name"] == "tea")
    return done.code, [[row["passed"] for row in run["expectations"]] for run in tea["runs"]]


def test_changed_since_selects_a_skill_for_each_of_its_dependencies_and_for_nothing_else(project):
    lay_out(project)
    assert selected(project) == []
    for name, edit in (BREAKING | HARMLESS).items():
        edit(project)
        wanted = [] if name in HARMLESS else ["mate", "tea"] if name == "a threshold" else ["tea"]
        assert selected(project) == wanted, name
        project.git("checkout", "-q", ".")
    project.write("skill-lift.toml", project.read("skill-lift.toml") + "[skills.mate]\nruns = 2\n")
    assert selected(project) == ["mate"]


@pytest.mark.parametrize("seed", range(8))
def test_every_shortcut_agrees_with_a_fresh_run_or_refuses(project, seed):
    run, chance = lay_out(project), random.Random(seed)
    assert results(project.cli(*run)) == (0, [[True] * 11])
    breaking = list(BREAKING.values())[seed::8]  # Together the seeds try every edit.
    for edit in [None, *breaking]:
        project.git("checkout", "-q", ".")
        for each in filter(None, [edit, *chance.sample(list(HARMLESS.values()), chance.randint(0, 2))]):
            each(project)
        fresh = results(project.cli(*run, "--workspace", project.tmp / "fresh", code=None))
        assert bool(fresh[0]) == bool(edit)
        for option in (["--changed-since", "main"], ["--reuse"], ["--resume"]):
            workspace = project.tmp / "copy"
            shutil.rmtree(workspace, ignore_errors=True)
            shutil.copytree(project.root / "workspaces", workspace)
            done = project.cli(*run, *option, "--workspace", workspace, code=None)
            if edit and "cannot resume" in done.stderr:
                assert done.code in (2, 3)
            elif edit or option[0] != "--changed-since":
                assert results(done) == fresh, option
            else:
                assert (done.code, done.json) == (0, [])


def test_what_git_does_not_follow_cannot_be_shown_unchanged(project):
    project.write(".gitignore", "private.csv\n")
    project.write("private.csv", "1")
    project.skill(cases=[case(1, files=["private.csv"])])
    project.skill("mate", cases=[case(1)])
    project.commit()
    assert selected(project) == ["tea"]
    project.git("update-index", "--assume-unchanged", "skills/mate/SKILL.md")
    assert selected(project) == ["mate", "tea"]


def test_a_plugins_parts_select_the_skills_that_are_staged_with_them(project):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.write("agents/taster.md", "---\nname: taster\ndescription: Tastes.\n---\nTaste.")
    project.skill(body="Ask the kitchen:taster subagent.", cases=[case(1)])
    project.skill("mate", cases=[case(1)])
    project.commit()
    project.write("agents/taster.md", "---\nname: taster\ndescription: Tastes.\n---\nSpit.")
    assert selected(project) == ["tea"]
    (project.root / "agents/taster.md").unlink()
    assert "tea" in selected(project)


@pytest.mark.parametrize("lost", ["evals/evals.json", "SKILL.md"])
def test_a_skill_that_loses_its_suite_or_its_text_does_not_pass(project, lost):
    folder = project.skill(cases=[case(1)])
    project.skill("mate", cases=[case(1)])
    project.commit()
    (folder / lost).rename(folder / f"{lost}.old")
    run = ["run", "skills", "--agent", "cmd:cat", "--changed-since", "main"]
    assert "since main." in project.cli(*run).stderr.partition("warning: ")[2]
    assert "was removed" in project.cli(*run, "--strict", code=2).stderr


def test_a_skill_is_followed_across_renames_and_moves(project):
    cases = [case(number, prompt=f"What shall I brew on day {number}?") for number in range(1, 5)]
    project.skill(cases=cases)
    good = project.commit("good")
    project.git("mv", "skills/tea", "skills/chai")
    project.skill("chai", body="Brew oolong, gently.")
    project.commit("rename")
    project.skill("chai", body="Brew coffee.")
    bad = project.commit("break")
    (project.root / "skills/drinks").mkdir()
    (project.root / "skills/chai").rename(project.root / "skills/drinks/chai")
    agent = ["--agent", project.agent()]

    done = project.cli("run", "skills", *agent, "--changed-since", good, "--baseline", good, "--strict", code=1)
    assert "compared with no skill" not in done.text
    assert bad[:7] in project.cli("bisect", "skills/drinks/chai", *agent, "--good", good, code=None).stdout


def test_a_moved_skill_keeps_its_history_and_a_new_one_takes_nobodys(project):
    project.skill(cases=[case(1)])
    project.commit()
    options = ["--agent", project.agent(), "--runs", 1]
    project.cli("run", "skills", *options)
    (project.root / "skills").rename(project.root / "moved")
    project.cli("run", "moved", *options)
    assert project.iteration(2).is_dir()

    shutil.rmtree(project.root / "moved")
    invoices = case("total", {"regex": r"\d+ EUR"}, prompt="Add up last month's bills for the office in Lyon")
    project.skill("invoices", "Sum each column, then convert.", "For bookkeeping questions.", cases=[invoices])
    assert "is no readable skill" in project.cli("run", "skills", *options, "--baseline", "main", code=2).stderr


def test_a_gate_does_not_resume_with_another_agent(project):
    project.skill(cases=[case(1)])
    run = ["run", "skills", "--agent", project.agent(), "--runs", 1]
    project.cli(*run)
    project.agent("print('coffee')")
    assert "the agent changed" in project.cli(*run, "--resume", "--strict", code=None).stderr
    assert "Resumed with a changed agent" in project.cli(*run, "--resume").stderr


def test_a_submodule_is_gated_as_the_project_used_it(project):
    cases = [case(number, prompt=f"Day {number}") for number in range(4)]
    project.write("vendor/skills/tea/SKILL.md", "---\nname: tea\ndescription: Tea.\n---\nBrew.")
    project.write("vendor/skills/tea/evals/evals.json", {"evals": cases})
    project.skill("mate", cases=cases)
    inner = {"vendor": "skills/tea/leaf.txt", "skills/mate/refs": "leaf.txt"}

    def commit_leaves(text):
        for folder, file in inner.items():
            project.write(f"{folder}/{file}", text)
            for command in (("init", "-qb", "main"), ("add", "-A"), ("commit", "-qm", text)):
                project.git("-C", folder, *command)
        project.commit()

    commit_leaves("oolong")
    project.git("checkout", "-qb", "bump")
    commit_leaves("coffee")
    agent = project.agent("print(*(path.read_text() for path in pathlib.Path('.agents').rglob('leaf.txt')))")
    options = ("--changed-since", "main", "--baseline", "main", "--strict", "--no-confirm", "--json")
    done = project.cli("run", "vendor/skills", "skills", "--agent", agent, *options, code=1)
    assert [benchmark["regression"]["change"] for benchmark in done.json] == [-1, -1]


@pytest.mark.parametrize(
    ("script", "text", "named"),
    [
        ("a.sh", 'cp -r "$(dirname "$0")/seed/." .', "seed/a.txt"),
        ("a.sh", '. "$HERE/my lib.sh"; cat more/*.txt', "my lib.sh"),
        ("a.py", 'open(HERE / "data" / "want.txt")', "data/want.txt"),
        ("a.py", "import package.inner", "package/__init__.py"),
        ("a.py", "from ..util import z", "../util.py"),
        ("a.js", 'require("./dir")', "dir/index.js"),
    ],
)
def test_what_a_script_reads_beside_itself_counts(project, script, text, named):
    project.write(f"tools/checks/{script}", text)
    project.write(f"tools/checks/{named}", "1")
    project.skill(cases=[case(1, {"type": "script", "command": f"run ../../tools/checks/{script}"})])
    project.commit()
    project.write(f"tools/checks/{named}", "2")
    assert selected(project) == ["tea"]


def test_stored_results_do_not_pass_for_what_has_changed_since(project):
    check = {"type": "script", "command": "sh evals/check.sh"}
    project.write("skills/tea/evals/check.sh", "true")
    project.skill(body="one", cases=[case(1, {"contains": "one"}, check), case(2, {"contains": "two"})])
    run = ["run", "skills", "--agent", "cmd:cat", "--runs", 1, "--no-baseline", "--strict"]
    project.cli(*run, code=1)
    project.skill(body="two")
    project.cli(*run, "--failed")
    assert "edited since" in project.cli(*run, "--failed", code=2).stderr

    project.skill(body="one two")
    project.cli(*run)
    project.write("skills/tea/evals/check.sh", "false")
    project.cli(*run, "--failed", code=1)

    project.write("skills/tea/evals/check.sh", "true")
    project.cli(*run)
    project.skill(body="one two", cases=[case(1, {"contains": "one"}, check), case(2, {"contains": "two"}), case(3)])
    assert "no runs to grade: 3" in project.cli("grade", "skills/tea", "--strict", code=3).text
    (project.iteration(5) / "iteration.json").unlink()
    assert "is missing" in project.cli("report", "skills/tea", "--strict", code=2).stderr


def test_an_emptied_suite_or_an_orphaned_section_does_not_pass(project):
    project.write("skill-lift.toml", "[skills.mate.gate]\nmin_pass_rate = 1\n")
    project.skill(cases=[case(1)], queries={"tea": True})
    project.skill("mate", body="Steep the leaves in a gourd.", cases=[case(1)])
    project.commit()
    project.skill(cases=[])
    (project.root / "skills/mate").rename(project.root / "skills/yerba")
    project.skill("yerba", body="Steep the leaves in a gourd.")
    said = project.cli("run", "skills", "--agent", project.agent(), "--changed-since", "main", "--strict", code=None)
    assert said.code and "removed or emptied" in said.stderr and "[skills.mate] no longer applies" in said.stderr


def test_a_crash_after_some_usage_counts_as_a_usual_run_and_no_key_of_the_command_is_stored(project):
    project.skill(cases=[case(number) for number in range(9)])
    project.env["GIT_URL"] = "https://ghp_0123456789abcdefghijkl@example.com/x"
    agent = project.agent('emit(type="usage", input_tokens=1, cost_usd=0.001)\nsys.exit(os.environ["GIT_URL"])')
    options = ("--agent", f"{agent} --api-key hunter2hunter2", "--env", "GIT_URL", "--budget", 2, "--jobs", 2)
    done = project.cli("run", "skills", *options, code=3)
    assert "at least" in done.text and project.read("workspaces/tea/costs.jsonl").count('"cut_off":true') <= 7
    stored = b"".join(path.read_bytes() for path in (project.root / "workspaces").rglob("*") if path.is_file())
    assert b"hunter2" not in stored and b"ghp_0123" not in stored
