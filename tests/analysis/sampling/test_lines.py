"""The runs that `--runs auto` gives to thresholds, the absolute check and critical assertions."""

import random
from collections import Counter
from functools import partial

import pytest

from benchmarks.lines_simulation import Scenario, measure
from benchmarks.simulated import manifest_of, simulate
from skill_evals.analysis import analyse
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.sampling.schedule import schedule
from skill_evals.analysis.sampling.wants import Place, lacking
from skill_evals.records import Results
from skill_evals.settings import Thresholds
from tests.support.project import case

LEAF = {"type": "contains", "value": "oolong", "text": "names the leaf"}
FAILS_FIRST = """
emit(type="usage", input_tokens=1, output_tokens=1, cost_usd=0.01)
try:
    if "unlucky" in prompt:
        (shared / "slipped").mkdir()
        sys.exit(print("no idea"))
except FileExistsError:
    pass
print("oolong")
"""


def lazy(assertions, **options):
    return manifest_of(assertions).model_copy(update={"sampling": "lazy", "strict": True} | options)


def scripted(marks, manifest):
    """The iteration in which each case's runs, in the order of their numbers, get these marks, and then pass."""
    left = {str(index): iter(text.split()) for index, text in enumerate(marks)}

    def draw(place):
        passes = "1" * len(manifest.cases[int(place.item)].checks)
        return tuple(mark == "1" for mark in next(left[place.item], passes))

    return simulate(manifest, draw)


def made(iteration):
    """How many with-skill runs of each case an iteration's folder has."""
    return dict(Counter(path.parents[1].name for path in iteration.glob("eval-*/with_skill/run-*")))


@pytest.mark.parametrize(
    ("marks", "max_runs", "runs", "fails"),
    [
        ("1 1", 6, 2, False),
        ("0 0", 6, 2, True),
        ("0 1 1 1", 6, 4, False),
        ("1 0 0 0", 6, 4, True),
        ("1 0 0 1 1", 6, 5, False),
        ("1 0 0 1 0", 6, 5, True),
        ("1", 1, 1, False),
        ("0 1 1", 1, 3, False),
        ("0 0", 1, 2, True),
        ("0 1 0", 2, 3, True),
    ],
)
def test_the_absolute_check_goes_on_until_one_side_leads_by_two(marks, max_runs, runs, fails):
    results = scripted([marks], lazy((1,), max_runs=max_runs))
    found = analyse(results)
    assert (len(results.runs), found.gate.failed, found.complete) == (runs, fails, True)
    first = marks.split()[: min(2, max_runs)]
    assert found.pass_rate == first.count("1") / len(first)


@pytest.mark.parametrize(
    ("assertions", "minimum", "marks", "rounds", "ended", "fails"),
    [
        ((5,) * 8, 0.8, "", 1, "settled", False),
        ((5,) * 8, 0.8, "00000", 1, "settled", True),
        ((5,), 0.8, "", 3, "settled", False),
        ((5,), 0.8, "11111 11100 11100 11000 11100 11100", 5, "settled", True),
        ((5,), 0.8, "11111 11100 11111 11100 11111 11100", 6, "limit", False),
        ((5,) * 8, 1, "", 3, "settled", False),
        ((5,) * 8, 1, "11110", 1, "settled", True),
        ((1,), 0, "0", 1, "settled", False),
    ],
)
def test_a_threshold_gets_whole_rounds_while_it_is_near(assertions, minimum, marks, rounds, ended, fails):
    manifest = lazy(assertions, strict=False, thresholds=Thresholds(min_pass_rate=minimum))
    results = scripted([marks] * len(assertions), manifest)
    found = analyse(results)
    assert set(Counter(run.record.case for run in results.runs).values()) == {rounds}
    assert (found.sampling.ended, found.status.state == "failing", found.gate.complete) == (ended, fails, True)


def test_a_threshold_that_is_set_later_is_not_passed_on_one_lucky_run():
    results = scripted([""], lazy((5,), thresholds=Thresholds(min_pass_rate=0.1)))
    found = analyse(results, policy=Policy.of(results.manifest).held_to(Thresholds(min_pass_rate=0.9)))
    assert (len(results.runs), found.complete, found.gate.failed) == (1, False, False)


@pytest.mark.parametrize("seed", range(30))
def test_the_order_of_the_runs_changes_nothing_and_every_finished_gate_has_an_answer(seed):
    chance = random.Random(seed)
    design = chance.choice([{}, {"sampling": "rounds", "baseline_arm": "without_skill"}])
    thresholds = Thresholds(min_pass_rate=chance.choice([None, 0.6, 0.8]))
    manifest = lazy((5,) * chance.randint(1, 4), thresholds=thresholds, max_runs=chance.randint(1, 7), **design)
    whole = simulate(manifest, partial(Scenario(1, 0.75).draw, seed))
    assert analyse(whole).complete

    by_place = {Place.of(run.record): run for run in whole.runs}
    runs = []
    while wanted := lacking(schedule(Results("", manifest, runs)).wants, runs):
        runs.append(by_place[chance.choice(wanted)])
    assert len(runs) == len(whole.runs)


@pytest.mark.parametrize("scenario", [Scenario(3, 0.9), Scenario(2, 0.7, minimum=0.8)])
def test_it_is_wrong_less_often_than_three_runs(scenario):
    assert measure(scenario, "lazy", range(100)).wrong < measure(scenario, "fixed", range(100)).wrong


@pytest.mark.parametrize("baseline", [(), ("--no-baseline",)])
def test_one_unlucky_run_does_not_fail_the_gate(project, baseline):
    assert project.shared.is_dir()
    project.skill(cases=[case(1, LEAF, prompt="An unlucky one")])
    command = "run", "skills", "--agent", project.agent(FAILS_FIRST), "--strict", "--json", "--jobs", 1
    [found] = project.cli(*command, *baseline).json
    assert (found["gate"]["basis"], (project.shared / "slipped").exists()) == (["absolute"], True)


def test_only_what_the_pin_does_not_guard_is_repeated(project):
    assert project.shared.is_dir()
    command = "run", "skills", "--agent", project.agent(FAILS_FIRST), "--no-baseline", "--strict", "--json"
    project.skill(cases=[case(1, LEAF)])
    project.cli(*command)
    project.cli("pin", "skills/tea")
    project.skill(body="Brew it.", cases=[case(1, LEAF), case(2, LEAF, prompt="An unlucky one")])
    [found] = project.cli(*command).json
    assert (made(project.iteration(2)), found["pass_rate"]) == ({"eval-1": 1, "eval-2": 4}, 0.75)


def test_a_critical_case_runs_three_times_and_a_new_threshold_is_settled_by_resuming(project):
    project.skill(cases=[case(1, LEAF | {"critical": True}), case(2, LEAF, prompt="And then?")])
    project.commit()
    command = "run", "skills", "--agent", project.agent(FAILS_FIRST), "--baseline", "HEAD", "--strict"
    project.cli(*command, "--max-runs", 1)
    assert made(project.iteration()) == {"eval-1": 3, "eval-2": 1}

    project.cli(*command)
    project.write("skill-lift.toml", "[gate]\nmax_cost = 0.011\n")
    assert "on too few runs to tell" in project.cli("report", "skills/tea", "--strict", code=3).text
    project.cli("run", "skills", "--strict", "--resume")
    assert made(project.iteration(2)) == {"eval-1": 3, "eval-2": 3}
