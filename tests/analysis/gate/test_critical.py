"""Critical assertions, which no with-skill run may fail."""

from xml.etree import ElementTree

import pytest

from skill_evals.analysis import analyse
from skill_evals.checks import Sentence
from skill_evals.settings import Thresholds
from skill_evals.suites import read_suite
from tests.support.project import case
from tests.support.results import against_old, against_pin, confirm, results
from tests.support.schemas import validate_workspace

pytestmark = pytest.mark.slow

CRITICAL = {"assertions": (Sentence(text="a1", critical=True), Sentence(text="a2"))}
LEAF = {"type": "contains", "value": "oolong", "text": "names the leaf"}
HEAT = {"type": "contains", "value": "85 degrees", "text": "names the heat"}
FAILED = "failed the critical assertion “names the heat” in 1 of 3 runs"
SLIPS_ONCE = """
try:
    (shared / "slipped").mkdir()
    print("oolong")
except FileExistsError:
    print("oolong at 85 degrees")
"""


def outcome(found):
    [check] = [check for check in analyse(found).gate.checks if check.name == "critical"]
    return check.outcome


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (against_old(("10 10 10", "11 11 11", CRITICAL)), "passed"),
        (against_old(("11 11 11", "01 01 01", CRITICAL)), "passed"),
        (against_old(("11 01 11", "01 01 01", CRITICAL)), "failed"),
        (against_pin(("11 01 11", "01 01 01", CRITICAL)), "failed"),
        (confirm(against_old(("10 10 10", "11 11 11", CRITICAL)), "1", "11 01 11", "11 11 11"), "failed"),
        (results(("11 01 11", "", CRITICAL), baseline=None, thresholds=Thresholds(min_pass_rate=0.5)), "failed"),
        (against_old(("11 ?1 11", "11 11 11", CRITICAL)), "not_measured"),
        (against_old(("11 E 11", "11 11 11", CRITICAL)), "not_measured"),
        (against_old(("11 11", "11 11 11", CRITICAL), runs=3), "not_measured"),
        (against_old(("01 ?1 E", "11 11 11", CRITICAL)), "failed"),
    ],
)
def test_only_a_pass_in_every_run_of_the_skill_passes(found, expected):
    assert outcome(found) == expected
    if expected == "failed":
        assert analyse(found).gate.failed


@pytest.mark.parametrize(
    "written",
    [
        {"text": "It names no customer.", "critical": True},
        {"type": "not_contains", "value": "Acme", "critical": "yes"},
        {"contains": "tea", "critical": True},
        {"type": "llm", "criteria": "It names no customer.", "critical": True},
    ],
)
def test_any_way_of_writing_an_assertion_takes_the_mark(project, written):
    project.skill(cases=[case(1, written, LEAF)])
    assert "critical" not in project.cli("check", "skills").text
    [read] = read_suite(project.root / "skills/tea").cases
    assert [(check.critical, check.supported) for check in read.checks] == [(True, True), (False, True)]


def test_a_mark_that_is_neither_true_nor_false_is_an_error(project):
    project.skill(cases=[case(1, LEAF | {"critical": "very"})])
    assert "`critical` must be true or false" in project.cli("check", "skills", code=None).text


def test_one_that_cannot_be_graded_keeps_the_gate_from_passing(project):
    project.skill(cases=[case(1, LEAF, {"type": "human", "text": "It is safe to drink.", "critical": True})])
    result = project.cli("run", "skills", "--agent", project.agent(), "--strict", code=3)
    assert "has no grade for the critical assertion “It is safe to drink.”" in result.text


def test_the_mark_applies_to_stored_runs_and_changes_no_hash_or_pin(project):
    def status():
        [row] = project.cli("status", "--json").json
        return row["state"], row["stale"]

    project.shared  # noqa: B018
    project.skill(cases=[case(1, LEAF, HEAT)])
    command = "run", "skills", "--agent", project.agent(SLIPS_ONCE), "--no-baseline", "--runs", 3, "--strict"
    [before] = project.cli(*command, "--json").json
    project.cli("pin", "skills/tea")
    manifest = project.read(project.iteration() / "iteration.json")
    assert "critical" not in manifest["cases"][0]["assertions"][1]

    project.skill(cases=[case(1, LEAF, HEAT | {"critical": True})])
    assert status() == ("failing", False)
    assert FAILED in project.cli("report", "skills/tea", "--strict", "--junit", "junit.xml", code=1).text
    assert FAILED in ElementTree.parse(project.root / "junit.xml").find(".//failure").get("message")
    assert FAILED in project.cli(*command, "--resume", code=1).text
    [after] = project.cli("grade", "skills/tea", "--strict", "--json", code=1).json
    assert (after["metadata"]["suite_hash"], after["runs"]) == (before["metadata"]["suite_hash"], before["runs"])
    assert project.read(project.iteration() / "iteration.json")["dependencies"] == manifest["dependencies"]
    validate_workspace(project.iteration())
    assert "critical assertions still apply" in project.cli("pin", "skills/tea").stderr
    assert status() == ("failing", False)

    project.skill(cases=[case(1, LEAF, HEAT)])
    assert status()[0] != "failing"
    project.cli("report", "skills/tea", "--strict")

    project.skill(cases=[case(1, LEAF, HEAT | {"critical": True})])
    [later] = project.cli(*command, "--json").json
    assert (later["gate"]["basis"], [item["kind"] for item in later["findings"] if "pin" in item["kind"]]) == (
        ["pin"],
        [],
    )
    assert status() == ("held", False)


def test_a_failure_outlasts_a_run_of_other_cases(project):
    project.skill(cases=[case("a", HEAT | {"critical": True}), case("b", LEAF, prompt="And then?")])
    command = "run", "skills", "--agent", project.agent(), "--no-baseline"
    project.cli(*command)
    project.cli(*command, "--case", "b", "--strict")
    [row] = project.cli("status", "--json").json
    assert (row["state"], "critical assertion “names the heat”" in row["reason"]) == ("failing", True)


def test_an_advisory_suite_reports_it_and_passes(project):
    project.skill(cases=[case(1, HEAT | {"critical": True})], advisory=True)
    [found] = project.cli("run", "skills", "--agent", project.agent(), "--strict", "--json").json
    [reason] = found["gate"]["reasons"]
    assert "critical assertion" in reason


def test_a_change_of_the_mark_selects_the_skill_and_its_removal_is_named(project):
    project.skill(cases=[case(1, LEAF | {"critical": True})])
    project.commit()
    project.skill(cases=[case(1, LEAF)])
    options = "--changed-since", "HEAD", "--baseline", "HEAD", "--strict"
    result = project.cli("run", "skills", "--agent", project.agent(), *options)
    assert "“names the leaf” is no longer critical" in result.text


def test_a_case_that_cannot_be_evaluated_does_not_lose_its_mark(project):
    unknown = {"type": "smells_right", "value": "floral", "critical": True}
    project.skill(cases=[case(1, LEAF), case(2, unknown, prompt="And then?")])
    result = project.cli("run", "skills", "--agent", project.agent(), "--strict", code=2)
    assert "case 2 has a critical assertion, and cannot be evaluated" in result.stderr
