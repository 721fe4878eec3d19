"""Grading the folder as the agent left it."""

import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.store.folder import unified_diff
from tests.support.programs import needs_bubblewrap
from tests.support.project import case
from tests.support.scripted_judge import blocks, judge

LONG = "".join(f"line {number}\n" for number in range(2000))
FILES = [
    {"path": "src/a.py", "content": "import old\n"},
    {"path": "src/b.py", "content": "import old  # untouched\n"},
    {"path": "gone.txt", "content": "stale\n"},
    {"path": "long.txt", "content": LONG},
]
SETUP = "git add -A && git commit -qm Start"
MIGRATES_HALF = """
import subprocess
subprocess.run('''
echo import new > src/a.py; rm gone.txt; echo '<b>last</b>' >> long.txt
mkdir -p .agents/skills/fresh; echo hello > .agents/skills/fresh/SKILL.md
git add -A; git commit -qm 'Migrate <i>a</i>'
''', shell=True, check=True)
print("Done.")
"""
NO_OLD = {"type": "not_contains", "path": "src/*.py", "value": "old"}


def in_folder(command):
    return {"type": "script", "command": f'cd "$SKILL_LIFT_FOLDER" && {command}'}


EXPECTED = [
    (NO_OLD, True),
    (NO_OLD | {"scope": "folder"}, False),
    ({"type": "file_exists", "path": "src/b.py"}, False),
    ({"type": "file_exists", "path": "src/b.py", "scope": "folder"}, True),
    ({"type": "file_exists", "path": ".agents/skills/fresh/SKILL.md"}, True),
    ({"type": "file_absent", "path": "gone.txt"}, True),
    ({"type": "file_absent", "path": "src/b.py"}, False),
    ({"type": "file_absent", "path": ".agents/skills/tea"}, True),
    ({"type": "file_unchanged", "path": "src/b.py"}, True),
    ({"type": "file_unchanged", "path": "src/"}, False),
    ({"type": "file_unchanged", "path": "gone.txt"}, False),
    (in_folder("rm src/b.py"), True),
    (in_folder('test -f src/b.py && test -z "$(git status --short)" && git log | grep Migrate'), True),
    (in_folder("test -f gone.txt"), False),
]
CHECKS, GRADES = map(list, zip(*EXPECTED, strict=True))


def migrate(project, checks, *options, **how):
    project.skill(cases=[case(1, *checks, files=FILES)], setup=SETUP)
    return project.cli("run", "skills", "--agent", project.agent(MIGRATES_HALF), "--runs", 1, *options, **how)


def grades(project, field="passed", iteration=1, arm="with_skill"):
    grading = project.read(project.iteration(iteration) / f"eval-1/{arm}/run-1/grading.json")
    return [grade[field] for grade in grading["expectations"]]


@pytest.mark.parametrize("options", [(), pytest.param(("--cluster", "local"), marks=pytest.mark.cluster)])
def test_checks_read_the_whole_folder_in_both_arms(project, options):
    done = migrate(project, CHECKS, *options)
    assert grades(project) == grades(project, arm="without_skill") == GRADES
    assert "It skipped src/b.py, which the agent left untouched" in grades(project, "evidence")[0]
    assert "passed without reading the untouched src/b.py" in " ".join(done.stdout.split())
    grading = project.read(project.iteration() / "eval-1/with_skill/run-1/grading.json")
    assert grading["doubts"]
    assert grading["notes"] == []
    stored = [path for path in project.iteration().rglob("*") if path.is_file()]
    assert sum(path.read_bytes() == FILES[1]["content"].encode() for path in stored) == 1


@pytest.mark.parametrize(
    ("stored", "kind"),
    [
        ({"doubts": ["Any words at all."]}, "unread_files"),
        ({"notes": ["Any words at all."]}, "run_notes"),
        ({"notes": ["“No old” passed without reading the untouched src/b.py."]}, "unread_files"),
    ],
    ids=["a doubt", "a note", "a doubt as it was stored among the notes"],
)
def test_a_pass_in_doubt_is_known_by_its_field(project, stored, kind):
    migrate(project, [NO_OLD | {"scope": "folder"}], "--no-baseline")
    path = project.iteration() / "eval-1/with_skill/run-1/grading.json"
    project.write(path, project.read(path) | stored)
    (report,) = project.cli("report", project.iteration(), "--json").json
    assert {finding["kind"] for finding in report["findings"]} & {"unread_files", "run_notes"} == {kind}


def test_checks_that_are_written_after_the_run_can_grade_it(project):
    migrate(project, [{"type": "contains", "value": "Done"}])
    project.skill(cases=[case(1, *CHECKS, files=FILES)], setup=SETUP)
    project.cli("grade", "skills")
    assert grades(project) == GRADES


def test_a_reused_baseline_brings_its_folder_along(project):
    migrate(project, CHECKS)
    migrate(project, CHECKS, "--reuse")
    assert project.read(project.iteration(2) / "eval-1/without_skill/run-1/run.json")["purpose"] == "reused"
    shutil.rmtree(project.iteration(1))
    project.cli("grade", "skills")
    assert grades(project, iteration=2, arm="without_skill") == GRADES


@pytest.mark.parametrize(
    ("lost", "reason"),
    [(("folder.json", "checksums.json"), "not kept when this run was made"), (("blobs/*",), "damaged")],
)
def test_a_run_without_its_folder_is_ungraded_and_never_guessed(project, lost, reason):
    needs_folder = [NO_OLD | {"scope": "folder"}, {"type": "file_absent", "path": "gone.txt"}, in_folder("true")]
    migrate(project, [NO_OLD, *needs_folder], "--no-baseline")
    for path in [path for pattern in lost for path in project.iteration().rglob(pattern)]:
        path.unlink()
    project.cli("grade", "skills", code=3)
    grading = project.read(project.iteration() / "eval-1/with_skill/run-1/grading.json")
    assert grades(project) == [True]
    assert [reason in str(entry) for entry in grading["ungraded"]] == [True] * 3


def test_the_judge_and_the_page_see_edits_deletions_and_commits(project, serve):
    project.use_api(api := serve(judge()))
    migrate(project, ["The migration is whole"], "--no-baseline")
    seen = {(block.kind, block.labels.get("name")): block.text for block in blocks(api.requests[-1])}
    assert "-import old\n+import new" in seen["diff", "src/a.py"]
    assert seen["diff", "long.txt"].startswith("@@ -1998,3 +1998,4 @@") and ("file", "long.txt") not in seen
    assert seen["deleted_files", None] == "gone.txt"
    assert seen["commit", None].startswith("Migrate <i>a</i>") and "D gone.txt" in seen["commit", None]

    page = project.read(project.iteration() / "report.html")
    for shown in ("-import old", "+&lt;b&gt;last", "Migrate &lt;i&gt;a", ">deleted<", "1 commit"):
        assert shown in page


@needs_bubblewrap
def test_a_result_saved_outside_the_folder_is_graded_and_named(project):
    project.skill(cases=[case(1, {"type": "contains", "path": "plan.md", "value": "six"})])
    agent = project.agent("(pathlib.Path.home() / 'plan.md').write_text('six'); print('Saved.')")
    project.cli("run", "skills", "--agent", agent, "--runs", 1, "--no-baseline", "--sandbox", "require")
    assert grades(project) == [True] and not (project.home / "plan.md").exists()
    assert "plan.md was graded, though the agent saved it outside" in project.read(project.iteration() / "benchmark.md")


def test_without_a_sandbox_a_result_saved_outside_is_named_and_ungraded(project):
    project.skill(cases=[case(1, {"type": "file_exists", "path": "plan.md"})])
    target = str(project.tools / "plan.md")
    agent = project.agent(
        f"emit(type='tool_call', name='Write', input={{'file_path': {target!r}}}); open({target!r}, 'w').write('six')"
    )
    project.cli("run", "skills", "--agent", agent, "--runs", 1, "--no-baseline", "--sandbox", "off", code=3)
    grading = project.read(project.iteration() / "eval-1/with_skill/run-1/grading.json")
    assert f"The agent saved {target} outside the run folder" in str(grading["ungraded"])


def test_a_script_gets_links_modes_dependencies_and_worktrees_as_they_were(project):
    work = (
        "mkdir -p node_modules/x empty; echo 1 > node_modules/x/i.js; chmod +x src/a.py; ln -s src/b.py link; "
        "git worktree add -q side; rm gone.txt; mkdir gone.txt; echo x > gone.txt/inner"
    )
    checks = [
        in_folder("test -x src/a.py -a -L link -a -d empty && cat node_modules/x/i.js && git -C side status"),
        {"type": "contains", "path": "link", "value": "untouched", "scope": "folder"},
        {"type": "file_not_exists", "path": "gone.txt"},
    ]
    project.skill(cases=[case(1, *checks, files=FILES)], setup=SETUP)
    project.cli("run", "skills", "--agent", project.agent(f"os.system({work!r})"), "--runs", 1, "--no-baseline")
    assert grades(project) == [True, True, False]


LINES = st.lists(st.sampled_from(["a\n", "a\n", "b\n", "\n", "--- c\n", "@@ 1\r\n"]), max_size=12)


@given(LINES, LINES, LINES, LINES)
def test_a_diff_turns_the_old_file_into_the_new(head, old, new, tail):
    before, after = head + old + tail, head + new + tail
    patched, read = [], 0
    for line in unified_diff("".join(before).encode(), "".join(after).encode()).splitlines(keepends=True):
        if hunk := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(hunk[1]) - (not hunk[2])
            patched, read = patched + before[read:start], start
            continue
        if line[0] != "+":
            assert before[read] == line[1:]
            read += 1
        if line[0] != "-":
            patched.append(line[1:])
    assert patched + before[read:] == after
