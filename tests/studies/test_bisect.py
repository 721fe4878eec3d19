import pytest

from tests.support.project import case
from tests.support.schemas import validate_workspace

pytestmark = pytest.mark.slow

CASES = [case("leaf"), case("heat", {"type": "contains", "value": "hot"})]
COMMAND = ("bisect", "skills/tea", "--agent", "cmd:cat")


def test_finds_the_commit_without_touching_the_working_tree(project):
    commits = []
    for number in range(8):
        project.skill(body=f"Brew oolong{', hot' if number < 5 else ''}. Edition {number}.", cases=CASES)
        commits.append(project.commit(f"edition {number}"))
    project.write("skills/tea/notes.md", "uncommitted")
    state = project.git("status", "--porcelain"), project.git("reflog")

    result = project.cli(*COMMAND)

    assert f"{commits[5][:10]} “edition 5” broke" in result.stdout
    found = project.read("workspaces/tea/bisect-1/bisection.json")
    assert (found["result"], found["last_good"]["commit"], found["versions"]) == ("found", commits[4], 9)
    assert len(found["steps"]) <= 5
    assert "-Brew oolong, hot." in found["diff"]
    assert (project.git("status", "--porcelain"), project.git("reflog")) == state
    validate_workspace(project.root / "workspaces")
    assert project.cli(*COMMAND, "--case", "leaf", "--json").json[0]["result"] == "not_broken"
    assert "not an ancestor" in project.cli(*COMMAND, "--good", "HEAD", "--bad", "HEAD~2", code=2).stderr


def test_a_fall_by_chance_blames_no_commit(project):
    for number in range(3):
        project.skill(body=f"Edition {number}.", cases=CASES[:1])
        project.commit()
    once = project.shared / "once"
    agent = project.agent(f"""
        unlucky = "Edition 2" in prompt and not os.path.exists({str(once)!r})
        if unlucky:
            os.makedirs({str(once)!r}, exist_ok=True)
        print("mint" if unlucky else "oolong")
    """)
    (found,) = project.cli("bisect", "skills/tea", "--agent", agent, "--jobs", 1, "--json").json
    assert (found["result"], found["first_bad"], len(found["steps"])) == ("not_broken", None, 2)


def test_an_error_is_never_taken_for_a_bad_version(project):
    for body in ("Brew oolong.", "Crash."):
        project.skill(body=body, cases=CASES[:1])
        project.commit()
    agent = project.agent("sys.exit(1) if 'Crash' in prompt else print(prompt)")
    (found,) = project.cli("bisect", "skills/tea", "--agent", agent, "--retries", 0, "--json", code=3).json
    assert (found["result"], found["first_bad"]) == ("unfinished", None)
    assert "could not be measured" in found["stopped"]


def test_a_squashed_pin_an_unreadable_commit_and_a_shallow_clone(project):
    project.skill(body="Brew oolong.", cases=CASES[:1])
    project.commit()
    project.cli("run", *COMMAND[1:], "--runs", 1, "--no-baseline")
    project.cli("pin", "skills/tea")
    project.git("add", "-A")
    project.git("commit", "--amend", "-qm", "squashed")
    project.write("skills/tea/SKILL.md", b"\xff\xfe\x00")
    unreadable = project.commit()
    project.skill(body="Brew mint.")
    broken = project.commit()

    (found,) = project.cli(*COMMAND, "--json").json

    assert (found["result"], found["first_bad"]["commit"], found["versions"]) == ("found", broken, 2)
    assert found["untested"] == [unreadable]
    assert f"cannot be read ({unreadable[:10]}), broke" in project.cli(*COMMAND, "--resume").stdout
    assert "no readable skill" in project.cli(*COMMAND, "--bad", unreadable, code=2).stderr
    assert "bisection.json" in project.cli("pin", found["path"], code=2).stderr
    project.git("clone", "-q", "--depth", "1", project.root.as_uri(), str(clone := project.tmp / "clone"))
    assert "--unshallow" in project.cli(*COMMAND, cwd=clone, code=2).stderr
    assert "--unshallow" in project.cli("run", *COMMAND[1:], "--baseline", "HEAD~1", cwd=clone, code=2).stderr


def test_a_stopped_search_tells_what_it_learnt_and_what_is_left(project):
    for body in ("Brew oolong.", "Brew mint."):
        project.skill(body=body, cases=CASES[:1])
        project.commit()
    project.write("skill-lift.toml", "[prices.cmd]\nper_run = 0.1")

    stopped = project.cli(*COMMAND, "--budget", 0.85, "--json", code=3)
    (left,) = project.cli(*COMMAND, "--resume", "--dry-run", "--json").json

    assert [(step["runs"], step["pass_rate"]) for step in stopped.json[0]["steps"]] == [(3, 1), (3, 0)]
    assert "Cost: $0.80." in stopped.stderr
    assert (left["stored_runs"], left["case_runs"], left["cost_usd"]) == (8, 14, 1.4)
    assert "Cost: $1.40." in project.cli(*COMMAND, "--resume").stderr
