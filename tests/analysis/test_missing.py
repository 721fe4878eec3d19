"""What is missing or damaged is never a pass and never a zero, and nobody's reading of the output changes a result."""

import os
import subprocess
import sys

import pytest

from tests.support.project import case

RUN = "eval-1/with_skill/run-1"
QUICK = ("run", "skills", "--runs", 1, "--retries", 0, "--no-baseline")


def unread(project, *args):
    """The exit code of a command whose reader has gone, as after `| head`."""
    with project.start(*args) as process:
        process.stdout.close()
        process.stderr.close()
        return process.wait()


def test_a_closed_pipe_changes_no_result_and_no_exit_code(project):
    project.skill(cases=[case(1), case(2, {"type": "contains", "value": "mint"})])
    run = (*QUICK, "--agent", "cmd:cat")

    assert unread(project, *run) == 0
    assert project.read(project.iteration() / "benchmark.json")["complete"]
    assert unread(project, *run, "--strict", "--json") == 1
    others = ["--help", "run --help", "check skills", "history", "report skills/tea --json", "pin skills/tea"]
    assert {args: unread(project, *args.split()) for args in others} == dict.fromkeys(others, 0)
    assert unread(project, "run", "nowhere") == unread(project, "run", "--no-such-flag") == 2


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
@pytest.mark.parametrize(("redirect", "code"), [("<&- >&- 2>&-", 0), (">/dev/full", 3)])
def test_closed_streams_are_harmless_and_a_lost_result_is_not(project, redirect, code):
    project.skill(cases=[case(1)])
    command = f'"$0" -m skill_evals run skills --agent cmd:cat --runs 1 --json {redirect}'
    done = subprocess.run(["sh", "-c", command, sys.executable], cwd=project.root, env=project.env, capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (code, False)
    assert project.read(project.iteration() / "benchmark.json")["complete"]


def test_failed_leaves_out_only_what_was_seen_to_pass(project):
    cases = [case(number, prompt=f"Task {number}") for number in range(1, 8)]
    project.skill(cases=cases[:6])
    run = (*QUICK, "--agent", project.agent("print(prompt)"), "--json")
    project.cli(*run)
    stored = project.iteration()
    (stored / "eval-1/with_skill/run-1/run.json").unlink()
    (stored / "eval-2/with_skill/run-1/grading.json").unlink()
    emptied = project.read(stored / "eval-3/with_skill/run-1/grading.json") | {"expectations": []}
    project.write(stored / "eval-3/with_skill/run-1/grading.json", emptied)
    assert "grades are missing from 2 runs" in project.cli("report", stored, "--strict", code=3).stdout
    assert project.cli("history", "--json").json[0]["iterations"][0]["gate_passed"] is None
    cases[3]["prompt"] = "Another task"
    cases[4]["assertions"] = [{"type": "contains", "value": "Brew"}]
    project.skill(cases=cases)

    assert project.cli(*run, "--failed").json[0]["metadata"]["evals_run"] == [1, 2, 3, 4, 5, 7]
    assert project.cli(*run, "--failed", "--strict").json == []

    project.write("skill-lift.toml", "[gate]\nmax_seconds = 0.000001")
    assert "fails the gate for another reason" in project.cli(*run, "--failed", "--strict", code=2).stderr
    project.skill(body="Brew mint.")
    assert "the skill has been edited since" in project.cli(*run, "--failed", "--strict", code=2).stderr
    project.write(project.iteration(2) / "iteration.json", "{")
    assert len(project.cli(*run, "--failed").json[0]["cases"]) == 7


def test_failed_is_never_green_after_errors(project):
    project.skill(body="Brew mint.", cases=[case(1), case(2)])
    run = (*QUICK, "--agent", project.agent("sys.exit(1)"), "--strict")
    project.cli(*run, code=3)
    project.cli(*run, "--failed", code=3)
    project.agent("print(prompt)")
    assert len(project.cli(*run, "--failed", "--json", code=1).json[0]["runs"]) == 2


CHECKS = [
    {"type": "not_contains", "value": "mint", "text": "answer"},
    {"type": "tool_not_called", "tool": "Bash", "text": "transcript"},
    {"type": "contains", "value": "leaf", "path": "made.txt", "text": "file"},
]
MAKER = "pathlib.Path('made.txt').write_text('leaf'); emit(type='no_tool_calls'); print('oolong')"


@pytest.mark.parametrize(
    ("name", "content", "ungraded", "then"),
    [
        ("outputs/response.md", None, ["answer", "file"], "--resume"),
        ("outputs/made.txt", "le", ["file"], "--reuse"),
        ("transcript.jsonl", "", ["transcript"], "--resume"),
    ],
)
def test_damaged_work_is_ungraded_and_made_again(project, name, content, ungraded, then):
    project.skill(cases=[case(1, *CHECKS)])
    run = (*QUICK, "--agent", project.agent(MAKER), "--strict", "--json")
    project.cli(*run)
    path = project.write(project.iteration() / RUN / name, content or "")
    if content is None:
        path.unlink()
        (project.iteration() / RUN / "checksums.json").unlink()  # As an earlier release stored it.

    [graded] = project.cli("grade", "skills/tea", "--strict", "--json", code=3).json

    assert [row["text"] for row in graded["runs"][0]["ungraded"]] == ungraded
    assert (graded["pass_rate"], str(path) in graded["errors"][0]["message"]) == (1, True)
    [again] = project.cli(*run, then).json
    assert (again["runs"][0]["purpose"], again["runs"][0]["result"]["passed"]) == ("requested", 3)


def test_damaged_records_and_grades_are_set_aside_and_made_again(project):
    project.skill(cases=[case(1), case(2), case(3)])
    run = (*QUICK, "--agent", project.agent("print(prompt)"), "--strict", "--json")
    project.cli(*run)
    stored = project.iteration()
    project.write(stored / RUN / "run.json", "{")
    project.write(stored / "eval-2/with_skill/run-1/grading.json", b"\0\0")
    emptied = project.read(stored / "eval-3/with_skill/run-1/grading.json") | {"expectations": []}
    project.write(stored / "eval-3/with_skill/run-1/grading.json", emptied)

    resumed = project.cli(*run, "--resume")

    assert (resumed.stderr.count("is damaged"), resumed.json[0]["spend"]["calls"]) == (3, 3 + 1)
    assert (stored / "damaged/1" / RUN / "run.json").read_text() == "{"
    project.write(stored / "eval-2/with_skill/run-1/grading.json", "")
    assert project.cli("grade", stored, "--strict", "--json").json[0]["complete"]
