"""The lazy gate, on scripted and on drawn grades."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from benchmarks import gate_simulation as gates
from benchmarks.simulated import manifest_of
from skill_evals.analysis import analyse
from skill_evals.analysis.comparison import compare
from skill_evals.analysis.gate.pin import make_pin
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.sampling.lazy import most_confirmation_runs
from skill_evals.analysis.sampling.most import most_requested
from skill_evals.analysis.sampling.schedule import schedule
from skill_evals.analysis.sampling.wants import Place, lacking
from skill_evals.checks import Sentence
from skill_evals.records import Version
from skill_evals.report import markdown
from skill_evals.settings import Thresholds
from tests.support.results import results, run

GOOD, LOST, BOTH_FAIL, COLLAPSED = ("11", "11"), ("10", "11"), ("10", "10"), ("00", "11")
OLD = {"baseline": "old_skill"}


def pinned(marks, cases, runs=3, can_run=True):
    pin = make_pin(results(*[(" ".join([marks] * runs), "")] * cases, baseline=None))
    return {"baseline": None, "pin": pin, "old_version": Version(hash="old") if can_run else None}


def unmade(stored):
    purposes = {place: want.purpose for want in schedule(stored).wants for place in want.places}
    return [(place, purposes[place]) for place in lacking(schedule(stored).wants, stored.runs)]


def gated(*cases, **plan):
    """Buy what the schedule wants. A case is its new runs and its old ones, and the last of each repeats for ever."""
    listed = [("", "", *fields) for _, _, *fields in cases]
    stored = results(*listed, **{"runs": 3, "sampling": "lazy", "strict": True} | plan)
    made = Counter()
    while wanted := unmade(stored):
        for (key, arm, number), purpose in wanted:
            script = cases[int(key) - 1][arm == "old_skill"].split()
            stored.runs.append(run(key, arm, number, script[min(made[key, arm], len(script) - 1)], purpose=purpose))
            made[key, arm] += 1
    return stored


def bought(stored):
    """The number of runs of each case, as (new, old)."""
    made = Counter((each.record.case, each.record.arm) for each in stored.runs)
    return [(made[case.key, "with_skill"], made[case.key, "old_skill"]) for case in stored.manifest.cases]


@pytest.mark.parametrize(
    ("second", "runs", "state"),
    [
        pytest.param(GOOD, (1, 0), "held", id="passes"),
        pytest.param(("10 11", "11"), (2, 0), "held", id="flakes"),
        pytest.param(BOTH_FAIL, (2, 2), "held", id="fails in both"),
        pytest.param(LOST, (6, 5), "broken", id="loses an assertion"),
        pytest.param(("10", "10 11"), (7, 7), "broken", id="the old version is unlucky once"),
        pytest.param(("10 10 11", "11"), (5, 4), "held", id="is unlucky twice"),
        pytest.param(("1s", "1S"), (6, 5), "broken", id="loses an assertion about the skill"),
        pytest.param(("0", "1", {"should_trigger": False}), (7, 5), "broken", id="is outside the lift"),
        pytest.param(("10 01 00", "11"), (6, 5), "broken", id="fails much, but never the same twice"),
        pytest.param(("E", "11"), (1, 0), "incomplete", id="errors"),
        pytest.param(("10", "E"), (2, 2), "incomplete", id="the old version errors"),
        pytest.param(("10", "1?"), (2, 2), "incomplete", id="the old version goes ungraded"),
        pytest.param(("10 10 E", "11"), (5, 4), "incomplete", id="its fresh runs error"),
        pytest.param(("10 E 10", "11"), (6, 5), "broken", id="an error clears nothing"),
    ],
)
def test_a_case_gets_the_runs_that_it_needs(second, runs, state):
    stored = gated(GOOD, second, **OLD)
    found = analyse(stored)
    assert (bought(stored)[1], found.status.state) == (runs, state)
    assert bought(stored)[0] == (1, 0)
    assert (found.gate.failed, found.gate.complete) == (state == "broken", state != "incomplete")


def test_a_case_that_this_agent_cannot_be_graded_on_is_no_gap():
    stored = gated(GOOD, ("?", "?"), **OLD)
    ungraded = stored.runs[1]
    unsupported = tuple(item.model_copy(update={"unsupported": True}) for item in ungraded.grading.ungraded)
    assert not analyse(stored).gate.complete
    stored.runs[1] = replace(ungraded, grading=ungraded.grading.model_copy(update={"ungraded": unsupported}))
    assert (analyse(stored).gate.complete, analyse(stored).status.state) == (True, "held")


def test_held_gives_no_rate_of_the_old_version():
    found = analyse(gated(GOOD, BOTH_FAIL, **OLD))
    assert found.status.reason == "No regression was found against the old version: the pass rate is 75%."
    assert (found.regression.old_rate, found.regression.change, found.regression.p_value) == (None, None, None)
    assert [(each.key, each.assertion) for each in found.regression.lazy.shared_failures] == [("2", "a2")]


def test_the_first_confirmed_break_ends_the_buying_and_the_others_are_named():
    stored = gated(LOST, COLLAPSED, LOST, COLLAPSED, GOOD, **OLD)
    found = analyse(stored)
    assert bought(stored) == [(2, 1), (7, 6), (2, 1), (7, 6), (1, 0)]
    assert found.status.reason.endswith("against the old version; “case 1” and “case 3” also looked broken.")
    assert {key for key, _ in found.fallen} == {"1", "2", "3", "4"}


def test_a_break_behind_two_false_suspects_is_still_tested():
    unlucky = ("00 00 11", "11")
    found = analyse(gated(unlucky, unlucky, LOST, **OLD))
    assert [item.case for item in found.regression.confirmed] == ["case 3"]


def test_a_small_fall_of_every_case_buys_runs_of_the_whole_suite():
    wobbles = ("011 101 110", "111")  # No assertion fails in both of the first two runs.
    stored = gated(*[wobbles] * 4, **OLD)
    found = analyse(stored)
    assert bought(stored) == [(4, 3)] * 4
    assert found.status.line == "Broken: the pass rate fell from 100% (old version) to 67%."


def test_a_large_fall_that_is_not_confirmed_is_suspect():
    found = analyse(gated(GOOD, (" ".join("00" + "01010" * 4), " ".join("1" + "11011" * 4)), **OLD))
    assert (found.status.state, found.gate.failed, found.complete) == ("suspect", False, True)
    assert "In “case 2”, “a1” passed 17 of 21 runs before, 8 of 22 now" in found.status.reason
    assert not any("p =" in check.message for check in found.gate.checks)


def test_fresh_pairs_go_on_until_a_doubt_clears():
    stored = gated(GOOD, (" ".join("00001010010101"), " ".join("1110111101111")), **OLD)
    assert (bought(stored)[1], analyse(stored).status.state) == ((19, 18), "held")


@pytest.mark.parametrize(
    "against", [OLD, pinned("11", 2), pinned("11", 2, can_run=False)], ids=["old", "pin", "scores"]
)
def test_a_break_that_runs_for_a_threshold_show_is_tested_after_a_lucky_first_run(against):
    found = analyse(gated(GOOD, ("11 10", "11"), thresholds=Thresholds(min_pass_rate=0.7), **against))
    assert (found.status.state, found.gate.failed, found.sampling.ended) == ("broken", True, "settled")


def test_a_new_grade_of_the_first_run_does_not_make_a_break_held():
    stored = gated(GOOD, LOST, **OLD)
    stored.runs[1] = run("2", "with_skill", 1, "11")
    found = analyse(stored)
    assert (found.status.state, found.regression.unchecked) == ("unclear", ("case 2",))


def test_an_assertion_that_is_marked_critical_later_needs_its_three_runs():
    stored = gated(GOOD, GOOD, **OLD)
    found = analyse(stored, policy=Policy.of(stored.manifest).with_critical(frozenset({("1", "a1")})))
    assert (found.gate.failed, found.complete) == (False, False)
    assert "has 1 of the 3 runs" in found.status.reason


def test_a_case_with_more_runs_weighs_no_more_in_cost_and_time():
    stored = gated(GOOD, (*GOOD, {"assertions": (Sentence(text="a1", critical=True),)}), **OLD)
    stored.runs[0] = run("1", "with_skill", 1, "11", cost_usd=0.05, seconds=10)
    summary = analyse(stored).run_summary.with_skill
    pin = make_pin(stored)
    assert bought(stored) == [(1, 0), (3, 0)]
    assert (summary.cost_usd.mean, summary.time_seconds.mean) == (pin.cost_usd, pin.seconds) == (0.03, 6)
    assert compare(stored, stored).cost_usd.a == 0.03


@pytest.mark.parametrize(("later", "lost"), [("10", ("case 2",)), ("10 E", ())])
def test_a_later_model_has_not_lost_a_case_on_one_run(later, lost):
    stored = replace(gated(GOOD, (later, "10"), **OLD), first_model=gated(GOOD, GOOD, **OLD))
    assert analyse(stored).lost_cases == lost


@pytest.mark.parametrize("against", [OLD, pinned("11", 4), pinned("11", 4, runs=1)], ids=["old", "pin", "thin pin"])
def test_without_confirmation_only_a_fall_of_the_suite_fails(against):
    one = gated(COLLAPSED, GOOD, GOOD, GOOD, no_confirm=True, **against)
    assert (analyse(one).gate.failed, analyse(one).regression.unchecked) == (False, ("case 1",))
    assert analyse(one).status.state == "unclear"
    every = gated(*[COLLAPSED] * 4, no_confirm=True, **against)
    assert analyse(every).gate.failed
    assert {each.record.purpose for each in (*one.runs, *every.runs)} == {"requested"}


def test_one_run_an_arm_still_confirms_and_does_not_pass_a_collapse():
    assert analyse(gated(GOOD, LOST, max_runs=1, **OLD)).gate.failed
    stored = gated(*[COLLAPSED] * 3, max_runs=1, no_confirm=True, **OLD)
    assert bought(stored) == [(1, 1)] * 3
    assert (analyse(stored).gate.failed, analyse(stored).gate.complete) == (False, False)


@pytest.mark.parametrize(
    ("runs", "can_run", "made", "state"),
    [(3, True, (6, 4), "broken"), (1, True, (6, 4), "broken"), (3, False, (14, 0), "broken"),
     (2, False, (32, 0), "broken"), (1, False, (6, 0), "incomplete")],
)  # fmt: skip
def test_an_assertion_that_is_lost_against_a_pin(runs, can_run, made, state):
    stored = gated(GOOD, LOST, **pinned("11", 2, runs, can_run))
    assert (bought(stored), analyse(stored).status.state) == ([(1, 0), made], state)


@pytest.mark.parametrize(("runs", "fallen"), [(3, 2), (3, 8), (1, 3)])
def test_a_fall_of_both_versions_is_caught_against_the_pinned_scores(runs, fallen):
    cases = [("111110", "111110")] * fallen + [("111111", "111111")] * (8 - fallen)
    found = analyse(gated(*cases, **pinned("111111", 8, runs)))
    assert (found.regression.fell, found.regression.confirmed, found.gate.failed) == (True, [], True)


@pytest.mark.parametrize(("new", "runs", "state"), [("10 11", (3, 0), "held"), ("10 11 10", (7, 4), "broken")])
def test_against_a_pin_a_third_run_breaks_a_tie(new, runs, state):
    stored = gated(GOOD, (new, "11"), **pinned("11", 2))
    assert (bought(stored)[1], analyse(stored).status.state) == (runs, state)


def test_without_strict_the_pinned_version_never_runs_and_a_later_strict_report_lacks_its_runs():
    assert bought(gated(GOOD, GOOD, strict=False, **pinned("11", 2))) == [(1, 0)] * 2
    stored = gated(GOOD, LOST, strict=False, **pinned("11", 2))
    assert (bought(stored), analyse(stored).regression.unchecked) == ([(3, 0)] * 2, ("case 2",))
    later = analyse(stored, policy=Policy.of(stored.manifest).made_strict())
    assert (later.gate.failed, later.complete) == (False, False)


@pytest.mark.parametrize(
    ("cases", "runs", "state"),
    [
        pytest.param([GOOD, ("10 11", "")], 2, "held", id="a slip"),
        pytest.param([COLLAPSED, COLLAPSED], 4, "broken", id="a fall that a further round can show"),
        pytest.param([GOOD, COLLAPSED], 3, "unclear", id="one that no round can show"),
    ],
)
def test_without_strict_a_loss_against_a_pin_gets_the_rounds_that_may_tell(cases, runs, state):
    stored = gated(*cases, strict=False, **pinned("11", 2, runs=2))
    assert (bought(stored), analyse(stored).status.state) == ([(runs, 0)] * 2, state)


def test_a_lift_that_one_round_settles_does_not_leave_a_slip_as_lost_against_the_pin():
    plan = pinned("11", 8) | {"baseline": "without_skill", "sampling": "rounds", "strict": False}
    stored = results(("10", "00"), *[("11", "00")] * 7, **plan | {"runs": 3})
    assert [place for place, _ in unmade(stored)] == [Place(str(key), "with_skill", 2) for key in range(1, 9)]
    stored.runs.extend(run(*place, "11") for place, _ in unmade(stored))
    found = analyse(stored)
    assert (found.status.state, found.sampling.ended, found.regression.unchecked) == ("helps", "settled", ())
    assert "failed every run here" not in found.status.reason


def test_one_stray_pass_in_many_rounds_does_not_hide_a_lost_assertion():
    stored = results(("10 10 11 10 10", "11 11 11 11 11"), sampling="rounds", **OLD)
    assert [item.case for item in analyse(stored).regression.confirmations] == ["case 1"]


def test_a_confirmed_break_stands_when_the_options_change():
    stored = gated(GOOD, LOST, **pinned("11", 2))
    for change in ({"no_confirm": True}, {"strict": False}):
        assert analyse(replace(stored, manifest=stored.manifest.model_copy(update=change))).status.state == "broken"


def test_new_grades_that_call_for_more_runs_are_not_measured():
    stored = gated(GOOD, GOOD, **OLD)
    stored.runs[1] = run("2", "with_skill", 1, "10")
    found = analyse(stored)
    assert (found.status.state, found.gate.complete, found.sampling.ended) == ("incomplete", False, "stopped")
    assert "needs runs that are missing" in found.status.reason


@pytest.mark.parametrize("seed", range(30))
def test_wants_only_grow_and_the_order_of_finishing_changes_nothing(seed):
    rng = random.Random(seed)
    against = gates.AGAINST[seed % len(gates.AGAINST)]
    old = [rng.uniform(0.5, 0.99) for _ in range(rng.randint(2, 4))]
    rates = {"old_skill": old, "with_skill": [rate * rng.choice((1, 0.7, 0.2)) for rate in old]}
    planned = gates.Simulation(1).planned(manifest_of((2,) * len(old)), against, gates.noisy(rng, old, 2))
    manifest = planned.model_copy(update={"max_runs": rng.choice((1, 4, 6)), "no_confirm": seed % 8 == 0})
    if seed % 3 == 0:
        manifest = manifest.model_copy(update={"thresholds": Thresholds(min_pass_rate=0.6)})
    error_rate = rng.choice((0, 0.15))

    def made(place, purpose):
        dice = random.Random(repr((seed, place)))
        marks = gates.noisy(dice, rates[place.arm], 2)(place)
        stored = run(*place, "E" if dice.random() < error_rate else "11", purpose=purpose)
        if stored.grading is None:
            return stored
        grades = [grade.model_copy(update={"text": f"a{index}", "passed": marks[index]})
                  for index, grade in enumerate(stored.grading.expectations)]  # fmt: skip
        return replace(stored, grading=stored.grading.model_copy(update={"expectations": tuple(grades)}))

    def finished(pick):
        stored = replace(results(), manifest=manifest)
        wanted = set()
        while todo := unmade(stored):
            stored.runs.extend(made(*each) for each in pick(todo))
            now = {place for want in schedule(stored).wants for place in want.places}
            assert wanted | {place for place, _ in todo} <= now
            wanted = now
        return stored

    in_waves = finished(lambda todo: todo)
    shuffled = finished(lambda todo: rng.sample(todo, rng.randint(1, min(3, len(todo)))))
    assert {Place.of(each.record) for each in shuffled.runs} == {Place.of(each.record) for each in in_waves.runs}
    assert (analyse(shuffled).gate, analyse(shuffled).status) == (analyse(in_waves).gate, analyse(in_waves).status)

    assert error_rate or analyse(in_waves).regression.lazy.finished

    requested = [each.record for each in in_waves.runs if each.record.purpose == "requested"]
    allowed = {place for want in most_requested(manifest) for place in want.places}
    assert {Place.of(record) for record in requested} <= allowed
    assert len(in_waves.runs) - len(requested) <= most_confirmation_runs(manifest)


@pytest.mark.parametrize("against", [gates.OLD_VERSION, gates.RUNNABLE_PIN], ids=["old", "pin"])
def test_a_short_simulation_meets_the_targets(against):
    simulation = gates.Simulation(trials=40)
    suites = [[(True,) * 6] * 3, [(True,) * 5] * 7 + [(True, True, False)]]
    harmless = simulation.on_published_suites(against, suites, 0.03, gates.harmless)
    assert gates.share(harmless, "alarm") <= 0.05
    assert gates.cost(harmless) <= 0.33
    assert (
        gates.share(simulation.on_published_suites(against, suites, 0.03, gates.loses_an_assertion), "failed") >= 0.85
    )
    assert gates.share(simulation.on_noisy_cases(against, 8, 5, gates.HIGH, gates.last_case_breaks), "failed") >= 0.9


def test_needs_work_leads_with_the_break_and_tells_it_from_what_failed_before():
    text = markdown.render(analyse(gated(("01", "01"), LOST, GOOD, **OLD)))

    rows = [line.split(" | ")[:3] for line in text.partition("## Needs work")[2].splitlines()[4:6]]
    assert rows == [["| a2", "case 2", "broken"], ["| a1", "case 1", "fails in both arms"]]
