"""The lazy gate and the state `suspect`, through the command line."""

import pytest

from tests.support.project import case

pytestmark = pytest.mark.slow

LEAF = {"type": "contains", "value": "oolong", "text": "names the leaf"}
HEAT = {"type": "contains", "value": "85 degrees", "text": "names the heat"}
CASES = [case(1, LEAF, name="leaf"), case(2, LEAF, HEAT, name="heat", prompt="How hot?")]
WHOLE, HARMLESS, BROKEN = "Brew oolong at 85 degrees.", "Do brew oolong at 85 degrees.", "Brew oolong."

# On the second case, each version follows its own script of passes and failures, unless it is marked as steady.
WOBBLY_AGENT = """
print("oolong")
version = "new" if "Do brew" in prompt else "old"
script = json.loads((shared / "scripts.json").read_text())[version]
if "How hot?" in prompt and "steady" not in prompt:
    with open(shared / version, "a") as counter:
        counter.write(".")
    if script[((shared / version).stat().st_size - 1) % len(script)] == "0":
        sys.exit()
print("85 degrees")
"""


@pytest.fixture
def run(project):
    """Commits a sound skill, and runs today's with an agent that repeats whatever it was told."""
    project.skill(body=WHOLE, cases=CASES)
    project.commit()
    agent = project.agent("print(prompt)")
    return lambda *args, code=0: project.cli("run", "skills", "--agent", agent, "--json", *args, code=code).json[0]


def runs_made(project, number=1):
    folder = project.iteration(number)
    return sorted(path.parent.relative_to(folder).as_posix() for path in folder.glob("eval-*/*/run-*/run.json"))


def state(project):
    [row] = project.cli("status", "skills", "--json", code=None).json
    return row["state"]


def test_a_harmless_edit_takes_one_run_of_each_case(project, run):
    project.skill(body=HARMLESS)
    found = run("--strict", "--baseline", "HEAD")
    assert runs_made(project) == ["eval-1/with_skill/run-1", "eval-2/with_skill/run-1"]
    assert (found["status"]["state"], found["sampling"]) == ("held", {"plan": "auto", "ended": "settled"})
    assert found["regression"]["old_rate"] is None


def test_the_old_version_runs_only_where_an_assertion_failed(project, run):
    project.skill(body=BROKEN)
    found = run("--strict", "--baseline", "HEAD", code=1)
    assert found["gate"]["reasons"] == ["Case “heat” broke: “names the heat” passed 5 of 5 runs before, 0 of 6 now."]
    assert [name for name in runs_made(project) if name.startswith("eval-1")] == ["eval-1/with_skill/run-1"]


def test_a_pin_of_a_lazy_iteration_guards_the_skill(project, run):
    run("--strict", "--baseline", "HEAD")
    project.cli("pin", "skills/tea")
    project.skill(body=BROKEN)
    found = run("--strict", code=1)
    assert found["status"]["reason"] == "Fresh runs confirm a break in “heat”, against the pin."


def test_reuse_does_not_take_a_pinned_slip_for_a_second_failure(project, run):
    project.agent(WOBBLY_AGENT)
    project.write(project.shared / "scripts.json", {"old": "0" + "1" * 20, "new": "0"})
    run("--no-baseline", "--max-runs", 1)
    project.cli("pin", "skills/tea")
    project.skill(body=HARMLESS)
    assert run("--strict", "--reuse", code=1)["status"]["state"] == "broken"


def test_a_new_check_that_fails_is_not_measured_until_resume(project, run):
    project.skill(body=HARMLESS)
    run("--strict", "--baseline", "HEAD")
    stricter = {**LEAF, "value": "Brew oolong", "case_sensitive": True}
    project.skill(body=HARMLESS, cases=[case(1, stricter, name="leaf"), CASES[1]])
    assert "--resume" in project.cli("grade", project.iteration(), "--strict", code=3).text
    project.cli("report", project.iteration(), "--strict", code=3)
    assert run("--strict", "--baseline", "HEAD", "--resume", code=1)["status"]["state"] == "broken"


def test_rounds_confirm_a_suspect_and_a_later_strict_report_fails_on_it(project, run):
    project.skill(body=BROKEN)
    found = run("--baseline", "HEAD")
    assert (found["regression"]["lazy"], found["status"]["state"]) == (None, "broken")
    assert "names the heat" in project.cli("report", project.iteration(), "--strict", code=1).text


def test_a_suspect_that_rounds_found_against_a_pin_is_not_measured_until_resume(project, run):
    run("--runs", 3, "--no-baseline")
    project.cli("pin", "skills/tea")
    project.skill(body=BROKEN)
    assert run()["regression"]["unchecked"] == ["heat"]
    project.cli("report", project.iteration(2), "--strict", code=3)
    assert "a break in “heat”" in run("--strict", "--resume", code=1)["status"]["reason"]


@pytest.fixture
def doubted(project, run):
    """Makes a fall that fresh runs neither confirm nor clear."""
    project.agent(WOBBLY_AGENT)
    project.skill(body=HARMLESS)

    def with_scripts(new, old, *args):
        project.write(project.shared / "scripts.json", {"new": new, "old": old})
        return run("--strict", "--baseline", "HEAD", "--jobs", 1, *args)

    return with_scripts


def test_a_suspect_gives_counts_passes_strict_and_is_not_pinned_among_many(project, doubted):
    found = doubted("0000001011001000", "1111100111111111", "--runs", 3)
    reason = "In “heat”, “names the heat” passed 11 of 13 runs before, 4 of 13 now; that could still be chance."
    assert found["status"] == {"state": "suspect", "reason": reason}
    project.skill("coffee", cases=[])
    assert "was not pinned" in project.cli("pin", "skills", code=None).text
    assert not (project.root / "skills/tea/evals/pin.json").exists()
    project.cli("pin", "skills/tea")
    assert project.cli("status", "skills/tea", "--json").json[0]["state"] == "held"


def test_a_suspect_stays_until_the_assertion_passes_again(project, run, doubted):
    assert doubted("00" + "01010" * 4, "1" + "11011" * 4)["status"]["state"] == "suspect"
    project.skill(body=f"{HARMLESS} Be steady.")
    run("--strict", "--baseline", "HEAD", "--case", "leaf")
    assert state(project) == "suspect"
    run("--strict", "--baseline", "HEAD")
    assert state(project) == "held"
