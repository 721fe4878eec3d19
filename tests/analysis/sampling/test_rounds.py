"""Rounds of pairs: when they end, and that what is said of them holds although they end on what they see."""

import random
from dataclasses import replace
from functools import partial

import pytest

from benchmarks import lift_simulation as simulated
from benchmarks.simulated import simulate
from skill_evals.analysis import sequential
from skill_evals.analysis.advice.choosing import advise
from skill_evals.analysis.benchmark import analyse
from skill_evals.analysis.pairing import Pairing
from skill_evals.analysis.sampling.rounds import Extension, rounds_to_settle
from skill_evals.analysis.sampling.schedule import schedule
from skill_evals.analysis.sampling.wants import Place, lacking
from skill_evals.analysis.scores import by_case
from skill_evals.analysis.status.trends import trends
from skill_evals.analysis.verdict import suite_change, verdict
from skill_evals.records import Preference
from tests.support.project import case
from tests.support.results import results, run

HELPED = ("1", "0")
UNMOVED = ("1", "1")
HELD_OUT = {"split": "held-out"}


def in_rounds(*cases, **manifest):
    return results(*cases, **{"sampling": "rounds", "runs": 3} | manifest)


def played(*cases, **manifest):
    """Buy what the schedule wants. Each arm repeats its runs, in the notation of `results`, as often as needed."""
    found = replace(in_rounds(*cases, **manifest), runs=[])
    while places := lacking(schedule(found).wants, found.runs):
        for key, arm, number in places:
            new, old, *_ = cases[int(key) - 1]
            marks = (new if arm == "with_skill" else old).split()
            found.runs.append(run(key, arm, number, marks[(number - 1) % len(marks)]))
    return found


def rounds_of(found):
    return [len(each.base.runs) for each in by_case(found)]


def wanted(found):
    return {place for want in schedule(found).wants for place in want.places}


@pytest.mark.parametrize(("cases", "opening"), [(1, 5), (2, 3), (3, 2), (7, 2), (8, 1), (40, 1)])
def test_the_rounds_before_a_verdict_is_possible_start_together(cases, opening):
    nothing_yet = replace(in_rounds(*[HELPED] * cases), runs=[])
    assert len(wanted(nothing_yet)) == 2 * cases * opening
    assert rounds_of(played(*[HELPED] * cases)) == [opening] * cases


@pytest.mark.parametrize(
    ("cases", "options", "rounds", "ended", "state"),
    [
        ([HELPED] * 3, {}, 2, "settled", "helps"),
        ([("0", "1")] * 3, {}, 2, "settled", "hurts"),
        ([HELPED, UNMOVED, UNMOVED], {}, 5, "settled", "helps"),
        ([HELPED, UNMOVED, UNMOVED], {"max_runs": 4}, 2, "futile", "unclear"),
        ([UNMOVED], {}, 5, "futile", "unneeded"),
        ([UNMOVED] * 3, {}, 2, "futile", "unneeded"),
        ([UNMOVED] * 8, {}, 1, "futile", "unneeded"),
        ([HELPED, ("0", "1"), UNMOVED], {}, 2, "futile", "unclear"),
        ([("1", "0 0 0 0 1 1"), UNMOVED, UNMOVED], {}, 6, "limit", "unclear"),
        ([HELPED], {"max_runs": 3}, 3, "limit", "unclear"),
        ([("E", "E")] * 3, {}, 2, "stopped", "incomplete"),
        ([("1 1 E E E E", "0"), ("1 1 E E E E", "0 0 E E E E"), ("1 1 E E E E", "1")], {}, 4, "stopped", "incomplete"),
    ],
)
def test_how_the_rounds_end(cases, options, rounds, ended, state):
    found = played(*cases, **options)
    benchmark = analyse(found)
    assert (set(rounds_of(found)), benchmark.sampling.ended, benchmark.status.state) == ({rounds}, ended, state)


def test_a_missing_grade_withholds_only_a_verdict_that_it_could_overturn():
    assert verdict(by_case(played(*[HELPED] * 3, ("1 ?", "0")))).result == "better"
    benchmark = analyse(played(*[HELPED] * 3, ("E", "1")))
    assert (benchmark.verdict.reason, benchmark.sampling.ended) == ("missing_grades", "stopped")


def test_cases_outside_the_lift_take_part_only_in_the_first_rounds():
    negative = ("1", "1", {"should_trigger": False})
    assert rounds_of(played(HELPED, UNMOVED, UNMOVED, negative)) == [5, 5, 5, 2]
    unscored = ("-", "-", {"assertions": ()})
    assert rounds_of(played(unscored)) == [1]
    assert rounds_of(played(unscored, settings={"pairwise": True})) == [3]


@pytest.mark.parametrize("marks", [HELPED, UNMOVED])
def test_pairwise_gets_three_rounds_where_the_lift_needs_one(marks):
    cases = [*[marks] * 8, ("-", "-", {"assertions": ()})]
    assert rounds_of(played(*cases)) == [1] * 9
    assert rounds_of(played(*cases, settings={"pairwise": True})) == [3] * 9
    assert rounds_of(played(*cases, settings={"pairwise": True}, max_runs=2)) == [2] * 9


@pytest.mark.parametrize(("held_out", "rounds", "is_doubted"), [(HELPED, 3, False), (UNMOVED, 3, True)])
def test_held_out_cases_go_on_until_they_can_show_the_gain(held_out, rounds, is_doubted):
    found = played(*[HELPED] * 8, *[(*held_out, HELD_OUT)] * 2)
    benchmark = analyse(found)
    assert rounds_of(found) == [1] * 8 + [rounds] * 2
    assert (benchmark.verdict.result, benchmark.complete) == ("better", True)
    assert any(finding.kind == "held_out" for finding in benchmark.findings) == is_doubted


def test_further_runs_with_the_skill_move_the_lift_with_its_rate_and_leave_the_test_alone():
    plain = analyse(in_rounds(*[("1 1", "0 0")] * 3))
    longer = analyse(in_rounds(*[("1 1 0 1", "0 0")] * 3))
    assert (longer.verdict.lift, longer.run_summary.with_skill.pass_rate.mean) == (0.75, 0.75)
    assert longer.verdict.p_value == plain.verdict.p_value == sequential.adjusted(2 / 6**3, 2)


def test_surplus_rounds_neither_undo_a_verdict_nor_hide_one():
    faded = analyse(in_rounds(*[("1 1 0 1", "0 0 1 1")] * 3))
    late = analyse(in_rounds(*[("1 1 1 1 1 1", "1 1 0 0 0 0")] * 3))
    assert [(each.verdict.result, each.sampling.ended) for each in (faded, late)] == [("better", "settled")] * 2
    reversed_later = analyse(in_rounds(*[("1 1 0 0 0", "0 0 1 1 1")] * 3))
    assert (reversed_later.verdict.result, reversed_later.sampling.ended) == ("inconclusive", "futile")


def test_every_other_figure_allows_for_the_stop_or_is_left_out():
    cases = [("11", "00", {"tags": ("hot",)}), ("11", "01", {"tags": ("hot",)})] * 10
    preferences = [
        Preference(
            case=str(key), number=1, skill_first="first", skill_second="second", skill_length=1, baseline_length=1
        )
        for key in range(1, 21)
    ]
    fixed = analyse(replace(results(*cases), preferences=preferences))
    auto = analyse(replace(in_rounds(*cases), preferences=preferences))

    assert fixed.verdict.mcnemar and fixed.verdict.bootstrap_interval
    assert (auto.verdict.mcnemar, auto.verdict.bootstrap_interval) == (None, None)
    assert auto.verdict.p_value == sequential.adjusted(fixed.verdict.p_value, 1)
    assert auto.judging.pairwise.p_value == sequential.adjusted(fixed.judging.pairwise.p_value, 1)
    assert auto.verdict.interval[0] < fixed.verdict.interval[0]
    assert auto.slices[0].interval == auto.verdict.interval


def test_the_interval_of_a_trend_allows_for_the_stop():
    cases = [("10", "00"), ("11", "00")] * 4
    iterations = [(analyse(each), each.manifest) for each in (results(*cases), in_rounds(*cases))]
    fixed, auto = trends(iterations)["Pass rate, %"]["With skill"]
    assert auto.value == fixed.value
    assert auto.interval[0] < fixed.interval[0]


def test_a_suite_that_the_limit_keeps_too_small_is_told_the_rounds_that_it_needs():
    benchmark = analyse(played(HELPED, max_runs=4))
    assert (benchmark.verdict.reason, benchmark.sensitivity.runs_to_conclude) == ("too_small", 5)


def test_two_iterations_are_tested_on_the_rounds_that_both_reached_and_a_fixed_one_whole():
    fallen = in_rounds(*[("0 0", "0 0")] * 3)
    longer = Pairing.of(in_rounds(*[("1 1 1 0", "0 0 0 0")] * 3), fallen)
    assert (longer.verdict.lift, longer.pass_rates) == (-0.75, (0.75, 0.0))
    assert longer.verdict.p_value == sequential.adjusted(2 / 6**3, 2)
    fixed = Pairing.of(results(*[("1 1 1", "0 0 0")] * 3), fallen)
    assert fixed.verdict.p_value == sequential.adjusted(1 / 10**3, 2)


@pytest.mark.parametrize(("against_pin", "single_p"), [(False, 1 / 6**3), (True, 1 / 10**3)])
def test_the_test_of_a_fall_allows_for_the_stop(against_pin, single_p):
    strata = [([0.0, 0.0], [1.0, 1.0, 1.0])] * 3
    cases = [("0 0", "1 1")] * 3
    auto = suite_change(strata, by_case(in_rounds(*cases)), against_pin=against_pin)
    assert auto.p_value == sequential.adjusted(single_p, 2, "less")
    assert suite_change(strata, by_case(results(*cases)), against_pin=against_pin).p_value == 1 / 10**3
    mirrored = [(old[:2], [0.0] * 3) for _, old in strata]
    risen = suite_change(mirrored, by_case(in_rounds(*cases)), against_pin=against_pin)
    assert (auto.rose, risen.rose, risen.p_value) == (False, True, 1)


@pytest.mark.parametrize(
    ("found", "extension"),
    [
        (played(HELPED, UNMOVED, UNMOVED, max_runs=4), Extension(rounds=3, runs=18, max_runs=5)),
        (results(*[HELPED] * 3), Extension(rounds=2, runs=12, max_runs=3)),
        (played(*[UNMOVED] * 3), None),
        (played(*[HELPED] * 3), None),
        (played(*[("E", "E")] * 3), None),
        (results(("1", ""), baseline=None), None),
    ],
)
def test_the_rounds_that_would_settle_it(found, extension):
    assert rounds_to_settle(by_case(found)) == extension


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([("0 1 1 0", "0 0 1 1"), ("0 1 1 1", "0 1 1 0"), ("1 0 1 1", "0 1 1 0")], "might settle it"),
        ([("0", "0"), ("0", "1 1 0"), ("1", "1 1 0"), ("1 0 1", "1 0 0")], "neither show a lift nor rule one out"),
        ([("0", "0")] * 4 + [UNMOVED] * 4, "neither show a lift nor rule one out"),
        ([("0", "0"), UNMOVED], "More runs will not help"),
    ],
    ids=["noisy", "noisy and level", "never repeated", "steady"],
)
def test_only_runs_that_never_varied_are_told_that_more_will_not_help(cases, message):
    found = played(*cases)
    benchmark = analyse(found)
    assert benchmark.status.state == "unclear"
    assert message in advise(benchmark, found).message


def test_advised_rounds_are_bought():
    followed = 0
    for truth in simulated.Simulation(trials=60).truths(partial(simulated.noisy, 4, 5, 0.15)):
        unclear = simulated.measure(truth)
        if extended := simulated.follow_advice(truth, unclear):
            followed += 1
            assert len(extended.runs) > len(unclear.runs)
    assert followed >= 5


@pytest.mark.parametrize("seed", range(25))
def test_wants_only_grow_and_do_not_depend_on_the_order_in_which_runs_finish(seed):
    rng = random.Random(seed)
    kinds = ["11", "10", "00", "1?", "E", "-"]
    cases = []
    for _ in range(rng.randint(1, 9)):
        new = " ".join(rng.choices(kinds, [14, 4, 2, 1, 1, 1], k=6))
        old = " ".join(rng.choices(kinds, [5, 6, 9, 1, 1, 1], k=6))
        cases.append((new, old, HELD_OUT if rng.random() < 0.3 else {}))
    whole = played(*cases)
    outcomes = {Place.of(each.record): each for each in whole.runs}

    found = replace(whole, runs=[])
    before = set()
    while places := lacking(schedule(found).wants, found.runs):
        assert before <= wanted(found)
        before = wanted(found)
        found.runs.append(outcomes[rng.choice(places)])
    assert wanted(found) == set(outcomes)
    assert verdict(by_case(found)) == verdict(by_case(whole))


@pytest.mark.parametrize("multiple", [0.001, 0.1, 0.5, 1, 2, 20])
def test_a_reported_p_value_is_no_less_than_the_chance_that_any_round_reaches_it(multiple):
    chance = simulated.chance_of_reaching(multiple)
    assert chance <= sequential.adjusted(multiple * sequential.level(9), 9) <= 1.4 * chance


def test_false_verdicts_are_rare_and_the_interval_holds_the_truth():
    outcomes = simulated.on_noisy(simulated.Simulation(trials=200), 4, 5, 0.0)
    assert outcomes.decided <= 0.05
    assert sum(outcomes.covered(0.0)) >= 0.93 * 200


def test_a_higher_limit_continues_the_same_sequence():
    for truth in simulated.Simulation(trials=20).truths(partial(simulated.noisy, 4, 5, 0.25)):
        short = simulated.measure(truth)
        longer = simulate(simulated.lift_manifest(truth.assertions, max_runs=12), truth.draw, short.runs)
        assert wanted(short) <= wanted(longer)
        if simulated.has_verdict(short):
            assert verdict(by_case(longer)) == verdict(by_case(short))


def test_a_plain_lift_takes_two_rounds_by_default(project):
    project.skill(cases=[case(number, prompt=f"Task {number}") for number in range(1, 4)])
    project.cli("run", "skills", "--agent", project.agent())
    benchmark = project.read(project.iteration() / "benchmark.json")
    assert (benchmark["status"]["state"], len(benchmark["runs"])) == ("helps", 12)
    assert benchmark["sampling"] == {"plan": "auto", "ended": "settled"}
