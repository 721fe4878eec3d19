"""Each way of choosing runs, against each way in which a command can be cut short, repeated or read again."""

import pytest

from tests.support.project import case

pytestmark = pytest.mark.slow

# Its Nth run of a case on one version follows the Nth digit that the skill's body gives for that case.
AGENT = """
import re
emit(type="usage", input_tokens=10, output_tokens=2, cost_usd=1)
if "query" in prompt:
    if "tea query" in prompt:
        emit(type="skill_load", skill="tea")
    sys.exit(print("done"))
name = re.search(r"Task (\\w+)", prompt)[1]
found = re.search(rf"{name}=(\\d+)", prompt)
digits = found[1] if found else "0"
tally = shared / f"{name}-{digits}"
with open(tally, "a") as file:
    file.write(".")
print("oolong" if digits[(tally.stat().st_size - 1) % len(digits)] == "1" else "mint")
"""
STEADY = "a=1 b=1 c=1"
GATE = ("--baseline", "main", "--strict")
WORK = {
    "a plain lift": (STEADY, (), "helps"),
    "a noisy lift": ("a=01 b=011 c=10", (), "helps"),
    "a comparison": ("a=1 b=1 c=0", ("--baseline", "main"), "broken"),
    "a harmless edit": (f"{STEADY} again", GATE, "held"),
    "one unlucky run": ("a=1 b=1 c=0111111111", GATE, "held"),
    "a break": ("a=1 b=1 c=0", GATE, "broken"),
    "a fixed number": ("a=1 b=1 c=0", (*GATE, "--runs", 2), "broken"),
}
each_kind_of_work = pytest.mark.parametrize(("body", "options", "state"), WORK.values(), ids=WORK)


def edited(project, body, *options):
    """The command that measures this edit of a skill that passed everything."""
    cases = [case(name, prompt=f"Task {name}") for name in "abc"]
    project.skill(body=STEADY, cases=cases, queries={"A tea query": True, "A bike query": False})
    project.commit()
    project.skill(body=body)
    assert project.shared
    return ("run", "skills/tea", "--agent", project.agent(AGENT), "--jobs", 1, "--json", *options)


def start_again(project):
    for tally in project.shared.iterdir():
        tally.unlink()


def records(project, number=1):
    folder = project.iteration(number)
    return {path.relative_to(folder): project.read(path) for path in folder.rglob("run.json")}


def outcome(benchmark):
    return benchmark["status"], benchmark["sampling"], benchmark["verdict"], benchmark["gate"]["checks"]


@each_kind_of_work
def test_a_command_that_is_stopped_and_resumed_buys_the_same_runs(project, body, options, state):
    command = edited(project, body, *options)
    (whole,) = project.cli(*command, code=None).json
    start_again(project)

    (stopped,) = project.cli(*command, "--budget", 2, code=3).json
    paid = records(project, 2)
    (resumed,) = project.cli(*command, "--resume", code=None).json

    assert whole["status"]["state"] == state
    assert stopped["sampling"]["ended"] == "stopped"
    assert outcome(resumed) == outcome(whole)
    assert records(project, 2).keys() == records(project, 1).keys()
    assert records(project, 2).items() >= paid.items()


@each_kind_of_work
def test_finished_work_reads_the_same_and_needs_no_run(project, body, options, state):
    command = edited(project, body, *options)
    (whole,) = project.cli(*command, code=None).json
    paid = records(project)

    (reported,) = project.cli("report", project.iteration(), "--json", code=None).json
    (graded,) = project.cli("grade", "skills/tea", "--json", code=None).json
    (resumed,) = project.cli(*command, "--resume", code=None).json
    (standing,) = project.cli("status", "--json").json

    assert (whole["complete"], whole["absent_runs"]) == (True, 0)
    assert [outcome(each) for each in (reported, graded, resumed)] == [outcome(whole)] * 3
    assert records(project) == paid
    assert standing["state"] == state


@each_kind_of_work
def test_reuse_pays_only_for_confirmation(project, body, options, state):
    command = edited(project, body, *options)
    project.cli(*command, code=None)

    (again,) = project.cli(*command, "--reuse", code=None).json

    purposes = {record["purpose"] for record in records(project, 2).values()}
    assert purposes - {"confirmation"} == {"reused"}
    assert again["status"]["state"] == state


def test_a_harmless_edit_costs_one_run_a_case(project):
    (gated,) = project.cli(*edited(project, f"{STEADY} again", *GATE)).json

    assert [str(path.parent) for path in sorted(records(project))] == [
        f"eval-{name}/with_skill/run-1" for name in "abc"
    ]
    assert gated["sampling"] == {"plan": "auto", "ended": "settled"}


def test_an_iteration_of_three_runs_is_resumed_as_it_began(project):
    command = edited(project, STEADY)
    project.write("skill-lift.toml", "runs = 3")
    project.cli(*command, "--budget", 2, code=3)
    project.write("skill-lift.toml", "")

    (resumed,) = project.cli(*command, "--resume").json

    assert (resumed["sampling"]["plan"], len(resumed["runs"])) == ("fixed", 18)


def test_an_adaptive_iteration_is_not_resumed_with_a_fixed_number(project):
    command = edited(project, STEADY)
    project.cli(*command, "--budget", 2, code=3)

    refused = project.cli(*command, "--resume", "--runs", 3, code=2)

    assert "--runs changed from auto to 3" in refused.stderr


def test_a_confirmed_break_of_the_same_version_ends_after_three_passing_runs(project):
    command = edited(project, "a=1 b=1 c=" + "0" * 30 + "1" * 30, *GATE)
    project.cli(*command, code=1)
    (tally,) = project.shared.glob("c-0*")
    tally.write_text("." * 30)

    states = []
    for _ in range(3):
        project.cli(*command)
        states.append(project.cli("status", "--json").json[0]["state"])

    assert states == ["broken", "broken", "held"]


def test_a_break_ends_once_the_branch_has_it_too(project):
    command = edited(project, "a=1 b=1 c=0", *GATE)
    project.cli(*command, code=1)
    project.skill(body="a=1 b=1 c=0 merged")
    project.commit()
    project.skill(body="a=1 b=1 c=0 later")

    project.cli(*command)

    assert project.cli("status", "--json").json[0]["state"] == "held"


@pytest.mark.parametrize("first", [GATE, (), ("--runs", 2)], ids=["lazy", "rounds", "fixed"])
@pytest.mark.parametrize("second", [GATE, (), ("--runs", 2)], ids=["lazy", "rounds", "fixed"])
def test_status_joins_iterations_of_any_two_designs(project, first, second):
    command = edited(project, "a=1 b=1 c=0")
    project.commit()
    project.skill(body="a=1 b=1 c=0 again")
    (whole,) = project.cli(*command, *first).json
    project.cli(*command, *second, "--case", "c", code=3 if second == GATE else 0)  # Neither version passes it.

    (standing,) = project.cli("status", "--json").json

    assert standing["state"] == whole["status"]["state"]
