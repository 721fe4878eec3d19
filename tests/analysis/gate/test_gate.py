"""The gate, through the command line."""

from xml.etree import ElementTree

import pytest

from tests.support.project import case

CASES = [
    case(1, {"type": "contains", "value": "oolong", "text": "names the leaf"}, name="leaf"),
    case(2, {"type": "contains", "value": "85 degrees", "text": "names the heat"}, name="heat"),
]
WHOLE, BROKEN = "Brew oolong at 85 degrees.", "Brew oolong."


@pytest.fixture
def strict(project):
    """Runs the gate with an agent that repeats whatever it was told, and does not end on the question."""
    agent = project.agent("print(prompt.replace('?', '.'))")
    return lambda *args, code=0: project.cli("run", "skills", "--agent", agent, "--strict", "--json", *args, code=code)


def test_a_case_broken_since_a_commit_is_confirmed_and_named(project, strict):
    project.skill(body=WHOLE, cases=CASES)
    project.commit()
    project.skill(body=BROKEN)
    result = strict("--baseline", "HEAD", "--junit", "junit.xml", code=1)

    [found] = result.json
    assert (found["pass_rate"], found["verdict"]["lift"], found["regression"]["old_rate"]) == (0.5, None, None)
    assert [(item["case"], item["outcome"]) for item in found["regression"]["confirmations"]] == [("heat", "confirmed")]
    assert (len(found["runs"]), found["spend"]["calls"], found["complete"]) == (2, 12, True)
    assert not (project.iteration() / "eval-1/old_skill").exists()
    assert "names the heat" in result.stderr
    assert project.read(project.iteration() / "eval-2/old_skill/run-8/run.json")["purpose"] == "confirmation"
    report = project.read(project.iteration() / "benchmark.md")
    assert "| heat | names the heat | 5 of 5 | 0 of 6 | 4 fresh runs | broken |" in report
    assert f"-{WHOLE}\n+{BROKEN}" in report
    assert 'Case <a href="#case/2">“heat”</a> broke' in project.read(project.iteration() / "report.html")
    failed = ElementTree.parse(project.root / "junit.xml").findall(".//testcase[failure]")
    assert [test.get("name") for test in failed] == ["2: heat"]


def test_with_a_number_of_runs_the_old_version_runs_everywhere_and_has_a_rate(project, strict):
    project.skill(body=WHOLE, cases=CASES)
    project.commit()
    project.skill(body=BROKEN)
    [found] = strict("--baseline", "HEAD", "--runs", 3, code=1).json

    assert (found["verdict"]["lift"], found["run_summary"]["delta"]["pass_rate"]) == (-0.5, "-0.50")
    assert [(item["case"], item["outcome"]) for item in found["regression"]["confirmations"]] == [("heat", "confirmed")]
    assert (len(found["runs"]), found["complete"]) == (12, True)
    assert project.read(project.iteration() / "eval-2/old_skill/run-7/run.json")["purpose"] == "confirmation"
    assert "| broken | heat | names the heat | 3 of 3 | 0 of 3 |" in project.read(project.iteration() / "benchmark.md")


def test_a_pin_forgives_an_old_failure_and_catches_a_new_one(project, strict):
    project.skill(body=BROKEN, cases=CASES)
    project.commit()
    quick = "--no-baseline", "--runs", "1"
    assert "an absolute check" in strict(*quick, code=1).stderr
    project.cli("pin", "skills/tea")
    assert strict(*quick).json[0]["gate"]["basis"] == ["pin"]

    project.skill(body="Brew something.")
    [found] = strict(*quick, code=1).json
    [confirmation] = found["regression"]["confirmations"]
    assert (confirmation["case"], confirmation["old_scores"]) == ("leaf", [1] * 4)
    assert "old_skill" not in found["run_summary"]
    assert "**Broken: fresh runs confirm a break in “leaf”, against the pin." in project.read(
        project.iteration(3) / "benchmark.md"
    )


def test_what_could_not_be_measured_exits_3_and_never_1(project, strict):
    project.skill(body=WHOLE, cases=CASES[:1])
    quick = "--no-baseline", "--runs", "1", "--retries", "0"
    project.write("skill-lift.toml", "[gate]\nmin_pass_rate = 1\nmax_cost = 0.5\n")
    assert "the cost per run is unknown" in strict(*quick, code=3).stderr

    project.agent("sys.exit(7)")
    [found] = strict(*quick, code=3).json
    assert (found["gate"]["failed"], found["pass_rate"], len(found["errors"])) == (False, None, 1)


def test_a_pin_is_compared_with_for_free_and_only_strict_buys_fresh_runs(project):
    known_failure = case(2, {"type": "contains", "value": "never"})
    project.skill(cases=[case(1), known_failure])
    run = ("run", "skills", "--agent", "cmd:cat", "--no-baseline", "--json")
    project.cli(*run)
    project.cli("pin", "skills/tea")
    (same,) = project.cli(*run).json
    assert (same["gate"]["basis"], same["gate"]["failed"]) == (["pin"], False)

    project.skill(body="Brew mint.")
    broken = project.cli(*run)

    assert "which --strict would test with fresh runs: “eval-1”" in broken.stderr
    assert broken.json[0]["spend"]["calls"] == 6
    assert project.cli("report", "skills/tea", "--strict", "--json", code=3).json[0]["gate"]["basis"] == ["pin"]
    assert project.cli(*run, "--resume", "--strict", code=1).json[0]["spend"]["calls"] == 6 + 2 + 8


def test_a_gate_that_guards_less_than_it_seems_to_says_so(project):
    project.skill(body="Brew mint.", cases=[case(1)])
    project.commit()
    project.write("skill-lift.toml", "[gate]\nmax_seconds = 600")
    run = ("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--strict")
    same = "The skill is the same as in HEAD"

    assert "and an absolute check of the rest" in project.cli(*run, code=1).stdout
    assert same in project.cli(*run, "--baseline", "HEAD", "--dry-run").stderr
    assert same in project.cli(*run, "--baseline", "HEAD", code=3).stdout  # Neither version passes anything.
    project.skill(cases=[case(1)])
    alone = project.cli(*run, "--baseline", "HEAD", "--no-baseline")
    assert "not compared with --baseline HEAD" in alone.stderr
    assert "No threshold covers the pass rate" in alone.stdout


def test_confirmation_can_be_declined_and_bought_later(project, strict):
    project.skill(body=WHOLE, cases=[*CASES, case(3), case(4)])
    project.commit()
    project.skill(body=BROKEN)
    command = "--baseline", "HEAD", "--runs", "1"

    declined = strict(*command, "--no-confirm")

    assert "--no-confirm skipped the runs that would confirm it: “heat”" in declined.stderr
    advised = declined.stderr.splitlines()[-1].split()
    assert ("--resume" in advised, "--no-confirm" in advised) == (True, False)
    assert declined.json[0]["spend"]["calls"] == 8
    assert strict(*command, "--resume", code=1).json[0]["spend"]["calls"] == 8 + 8


def test_resuming_in_mid_confirmation_gives_the_same_decision(project, strict):
    project.skill(body=WHOLE, cases=CASES[1:])
    project.commit()
    project.skill(body=BROKEN)
    project.write("skill-lift.toml", "[prices.cmd]\nper_run = 1")
    command = "--baseline", "HEAD", "--runs", "1"
    [whole] = strict(*command, code=1).json

    [stopped] = strict(*command, "--budget", 6, code=3).json
    [resumed] = strict(*command, "--resume", code=1).json

    [waiting] = stopped["regression"]["confirmations"]
    assert (waiting["outcome"], bool(waiting["new_scores"])) == ("not_measured", True)
    assert (resumed["regression"], resumed["spend"]["calls"]) == (whole["regression"], whole["spend"]["calls"])


def test_triggers_alone_are_held_to_the_pin(project):
    queries = {**{f"tea {number}": True for number in range(6)}, "a known miss": True, "coffee": False}
    project.skill(cases=[case(1)], queries=queries)
    options = ("skills", "--agent", project.agent(), "--runs", 1, "--json")
    project.cli("run", *options)
    assert project.cli("triggers", *options, "--strict", code=1).json[0]["gate"]["basis"] == ["absolute"]
    project.cli("pin", "skills/tea")

    (same,) = project.cli("triggers", *options, "--strict").json
    assert (same["gate"]["basis"], same["findings"]) == (["pin"], [])

    project.agent("print('no idea')")
    assert (
        "Trigger accuracy fell against the pin: 86% to 0%"
        in project.cli("triggers", *options, "--strict", code=1).stderr
    )


LOADS_BY_DESCRIPTION = """
if "Brew" not in prompt and prompt.split()[0] in skills["tea"].split("description:")[1].splitlines()[0]:
    emit(type="skill_load", skill="tea")
print(prompt)
"""
QUERIES = {f"{word} {number}": word == "leaves" for word in ("leaves", "beans") for number in range(3)}


@pytest.fixture
def described(project):
    """Commits a skill that gets all but one query right, and returns the gate against that commit."""
    project.skill(description="On leaves.", cases=[case(1)], queries=QUERIES | {"always missed": True})
    project.commit()
    command = ("run", "skills", "--agent", project.agent(LOADS_BY_DESCRIPTION), "--baseline", "HEAD", "--strict")
    return lambda *args, code=0: project.cli(*command, "--json", *args, code=code)


def old_query_runs(project):
    return len(list(project.iteration().glob("triggers/*/old_skill/run-*")))


@pytest.mark.parametrize(
    ("description", "fall", "word", "runs"),
    [
        ("On nothing.", "Trigger accuracy fell against the old version: 75% to 0%", "leaves", 8),
        ("On leaves and beans.", "No-trigger accuracy fell against the old version: 100% to 0%", "beans", 14),
    ],
)
def test_a_description_that_breaks_triggers_fails_against_the_old_version(
    project, described, description, fall, word, runs
):
    project.skill(description=description)
    [found] = described(code=1).json
    assert found["gate"]["reasons"] == [f"{fall} of runs (one-sided p = 0.005), on “{word} 0”; “{word} 1”; “{word} 2”."]
    assert old_query_runs(project) == runs
    assert {row["runs"] for row in found["triggers"]["queries"] if word in row["query"]} == {2}
    assert project.cli("report", "skills/tea", "--strict", "--json", code=1).json[0]["gate"] == found["gate"]


@pytest.mark.parametrize(
    ("edit", "runs"),
    [
        ({"description": "On leaves.", "body": "Brew oolong, gently."}, 0),
        ({"description": "All about leaves."}, 8),
        ({"description": "Always: leaves, always."}, 0),
    ],
)
def test_a_harmless_edit_passes_and_buys_old_queries_only_when_in_doubt(project, described, edit, runs):
    project.skill(**edit)
    assert described().json[0]["complete"]
    assert old_query_runs(project) == runs


def test_the_old_versions_queries_can_be_declined_and_bought_later(project, described):
    project.skill(description="On nothing.")
    assert "Trigger accuracy was not compared with the old version" in described("--no-confirm").stderr
    assert old_query_runs(project) == 0
    described("--resume", code=1)


def test_pinning_a_worse_result_says_so(project):
    command = ("run", "skills", "--agent", project.agent(), "--runs", 1, "--no-baseline")
    project.skill(cases=[case(1), case(2, {"type": "contains", "value": "no idea"})], queries={"tea": True})
    project.cli(*command)
    assert "lowers" not in project.cli("pin", "skills/tea").stderr + project.cli("pin", "skills/tea").stderr

    project.agent("print('nothing')")
    project.cli(*command, "--no-triggers")
    assert "pass rate 50% to 0%." in project.cli("pin", "skills/tea").stderr
    assert project.read("skills/tea/evals/pin.json")["trigger_accuracy"] == 1
    project.skill(queries={})
    project.cli(*command)
    assert "trigger accuracy 100% to unguarded." in project.cli("pin", "skills/tea").stderr
    project.write("skills/tea/evals/pin.json", "<<<<<<< HEAD")
    project.cli("pin", "skills/tea")
    assert project.read("skills/tea/evals/pin.json")["pass_rate"] == 0
