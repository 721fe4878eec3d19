"""summary.md shows what `status` shows, after every command that stores a result."""

import re
import shutil

import pytest

from tests.support import states
from tests.support.project import case

pytestmark = pytest.mark.slow


def summary(project):
    rows = re.findall(r"^\| \[?(\w+)\S* \| (\w+) \| (.*) \|$", project.read("workspaces/summary.md"), re.M)[1:]
    return [(skill, state, reason.endswith("It has changed since its last run.")) for skill, state, reason in rows]


def status(project):
    return [(row["skill"], row["state"], row["stale"]) for row in project.cli("status", "--json").json]


@pytest.fixture
def broken(project):
    """`tea` is broken, and `mate` helps."""
    project.env["SKILL_LIFT_AGENT"] = project.agent(states.AGENT)
    for name in ("tea", "mate"):
        project.skill(name, cases=states.cases(), queries={"bikes": False})
    project.commit()
    project.cli("run", "skills")
    project.skill(body=states.BAD)
    project.cli("run", "skills/tea", "--baseline", "main", "--no-confirm")
    return project


def test_each_command_brings_every_row_up_to_date(broken):
    assert summary(broken) == status(broken) == [("tea", "broken", False), ("mate", "helps", False)]

    assert "tea is still broken, as iteration-2 found" in broken.cli("run", "skills/tea", "--no-baseline").stdout
    assert summary(broken) == status(broken) == [("tea", "broken", False), ("mate", "helps", False)]

    broken.skill("mate", cases=[case(n, {"contains": "never"}, prompt=f"Hard day {n}") for n in (1, 2)])
    broken.cli("triggers", "skills/tea")
    assert summary(broken) == status(broken) == [("tea", "broken", False), ("mate", "helps", True)]

    broken.cli("grade", "skills/mate")
    assert summary(broken) == status(broken) == [("tea", "broken", False), ("mate", "unclear", False)]

    broken.cli("pin", "skills/tea")
    assert summary(broken) == status(broken) == [("mate", "unclear", False), ("tea", "unclear", False)]


def test_an_unreadable_suite_is_invalid_everywhere(broken):
    broken.write("skills/mate/evals/evals.json", "{")

    done = broken.cli("run", "skills", "--json", code=3)

    assert done.json[-1]["status"]["state"] == "invalid"
    assert summary(broken) == status(broken) == [("tea", "broken", False), ("mate", "invalid", False)]


@pytest.mark.parametrize("damage", [lambda path: path.write_text("{"), lambda path: path.unlink()])
def test_a_damaged_manifest_cannot_hide_a_break(broken, damage):
    broken.cli("run", "skills/tea")
    damage(broken.iteration(2) / "iteration.json")

    row = broken.cli("status", "--json").json[0]

    assert row["state"] == "invalid" and "iteration-2" in row["reason"] and "iteration.json" in row["reason"]
    shutil.rmtree(broken.iteration(2))
    assert "invalid" not in broken.cli("status").stdout


def test_a_report_changes_no_record(project):
    project.skill(cases=states.cases())
    agent = project.agent("print(prompt if os.environ['SKILL_LIFT_MODEL'] == 'old' else 'no idea')")
    project.cli("run", "skills", "--agent", agent, "--model", "old", "--model", "new")
    records = {path: path.stat().st_mtime_ns for path in project.root.glob("workspaces/tea/*/iteration.json")}

    project.cli("report", "skills/tea", "--strict", code=1)

    assert records == {path: path.stat().st_mtime_ns for path in records}
    shutil.rmtree(project.iteration(1))
    assert status(project) == [("tea", "broken", False)]


@pytest.mark.parametrize("again", [["grade", "skills/tea"], ["run", "skills/tea", "--resume"]])
def test_a_strict_failure_outlasts_a_plain_command_on_its_own_iteration(project, again):
    project.skill(body=states.BAD, cases=states.cases())
    project.cli("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--strict", code=1)

    project.cli(*again)

    assert summary(project) == status(project) == [("tea", "failing", False)]


def test_a_plain_report_keeps_what_a_strict_one_found(project):
    project.skill(body=states.BAD, cases=states.cases())
    project.cli("run", "skills", "--agent", "cmd:cat", "--runs", 1)
    project.cli("report", "skills/tea", "--strict", code=1)

    project.cli("report", "skills/tea")

    assert summary(project) == status(project) == [("tea", "failing", False)]


def test_a_skill_that_has_moved_keeps_its_row(broken):
    (broken.root / "moved").mkdir()
    (broken.root / "skills/tea").rename(broken.root / "moved/tea")

    broken.cli("triggers", "skills/mate")

    assert summary(broken) == status(broken) == [("tea", "broken", False), ("mate", "helps", False)]


def test_a_suite_that_only_a_flag_named_still_gives_the_state(project):
    project.skill()
    project.write("other.json", states.cases())

    project.cli("run", "skills/tea", "--agent", "cmd:cat", "--evals", "other.json")

    assert summary(project) == status(project) == [("tea", "helps", False)]


@pytest.mark.parametrize(("expected", "state"), [("sencha", "held"), ("assam", "broken")])
def test_a_case_that_is_updated_for_an_intended_edit_ends_its_break_with_one_pass(project, expected, state):
    steady = case("steady", {"type": "contains", "value": "Brew"}, prompt="What shall I do?")
    project.skill(cases=[case(1), steady])
    project.commit()
    gate = ("run", "skills", "--agent", project.agent("print(prompt)"), "--baseline", "main", "--strict")
    project.skill(body="Brew sencha.")
    project.cli(*gate, code=1)

    project.skill(body="Brew sencha.", cases=[case(1, {"type": "contains", "value": expected}), steady])
    project.cli(*gate)

    assert project.cli("status", "--json").json[0]["state"] == state


def test_grading_a_reworded_assertion_does_not_erase_its_break_against_the_pin(project):
    def suite(body, wanted, day="Day"):
        checks = [{"contains": "Brew"}, {"contains": wanted}]
        project.skill(body=body, cases=[case(number, *checks, prompt=f"{day} {number}") for number in (1, 2, 3)])

    run = ("run", "skills", "--agent", "cmd:cat", "--no-baseline")
    suite("Brew oolong.", "oolong")
    project.cli(*run)
    project.cli("pin", "skills/tea")
    suite("Brew mint.", "oolong")
    project.cli(*run)

    for wanted, state in (("oolong.", "broken"), ("oolong", "broken"), ("mint", "held")):
        suite("Brew mint.", wanted)
        project.cli("grade", "skills/tea")
        assert summary(project) == status(project) == [("tea", state, False)]
        if state == "broken":  # Nor does a `grade` that has to skip those cases.
            suite("Brew mint.", wanted, day="Another day")
            project.cli("grade", "skills/tea")
            assert status(project) == [("tea", "broken", True)]


def test_a_break_is_named_by_its_new_id_too(broken):
    broken.skill(body=states.BAD, cases=[case(number + 10, prompt=f"Hard day {number}") for number in (1, 2)])

    assert "“eval-1” is now “eval-11”." in broken.cli("status").stdout


def test_nothing_failed_does_not_pass_while_the_queries_are_failing(project):
    project.skill(cases=states.cases(), queries={"A cup": True})
    run = ("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--no-baseline", "--strict")
    project.cli(*run, code=1)
    project.cli(*run, "--no-triggers")

    assert "it is still failing, as iteration-1 found" in project.cli(*run, "--failed", code=2).stderr


def test_a_case_that_can_no_longer_be_run_keeps_its_failure(project):
    failing = case(2, {"contains": "never"}, prompt="Which cup?")
    project.skill(cases=[case(1), failing])
    project.cli("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--strict", code=1)

    project.skill(cases=[case(1), failing | {"workspace_files": ["a.csv"]}])

    assert status(project) == [("tea", "failing", True)]


def test_a_run_of_the_queries_does_not_hide_a_failure_in_a_suite_that_a_flag_named(project):
    project.skill(body=states.BAD, queries={"bikes": False})
    project.write("other.json", states.cases())
    project.cli("run", "skills/tea", "--agent", "cmd:cat", "--evals", "other.json", "--runs", 1, "--strict", code=1)

    project.cli("triggers", "skills/tea", "--agent", "cmd:cat")

    assert summary(project) == status(project) == [("tea", "failing", False)]
