"""Where a skill stands after a history of iterations. No file is read or written."""

from dataclasses import replace

import pytest

from skill_evals.analysis.gate.pin import make_pin, with_queries_of
from skill_evals.analysis.status.measurement import Measurement, Today
from skill_evals.analysis.status.standing import standing
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.checks import Sentence
from skill_evals.errors import InputError
from skill_evals.records import Dependencies
from skill_evals.settings import Thresholds
from tests.support.histories import CRASHES, FAILS, PASSES, history, iteration
from tests.support.results import confirm, results


def stands(*iterations, version=None, suite=None, pin=None, **thresholds):
    """The state, the number of its iteration and whether it is stale.

    Today's skill is the last one's, and today's suite the first one's. `pin` is the number of a pinned iteration.
    """
    past = history(*iterations)
    today = Today(
        MeasuredSuite.of_manifest((suite or iterations[0]).manifest),
        {"skill": {"skill": version or past[-1].version}},
        Thresholds(**thresholds),
        pin and make_pin(past[pin - 1].results),
    )
    found = standing(past, today)
    if found is None:
        return "untested"
    number = found.benchmark.metadata.iteration.removeprefix("iteration-")
    return f"{found.status.state} {number}{' stale' if found.stale else ''}"


GOOD = iteration("good", PASSES, PASSES, PASSES)
BREAK = iteration("bad", PASSES, PASSES, FAILS, old=("good", PASSES, PASSES, PASSES))
STILL_BAD = (PASSES, PASSES, FAILS)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([], "broken 1"),
        ([iteration("bad", *STILL_BAD)], "broken 1"),
        ([iteration("edited", *STILL_BAD)], "broken 1"),
        ([iteration("edited", *STILL_BAD, old=("bad", *STILL_BAD), branch="iteration-1")], "broken 1"),
        ([iteration("edited", *STILL_BAD, old=("bad", *STILL_BAD), branch="HEAD")], "broken 1"),
        ([iteration("edited", PASSES, PASSES, PASSES, only=1)], "broken 1 stale"),
        ([iteration("edited", PASSES, PASSES, PASSES, model="other")], "broken 1 stale"),
        ([iteration("edited", PASSES, PASSES, CRASHES)], "broken 1"),
        ([iteration("bad", "1", "1", "1")], "broken 1"),
        ([iteration("bad", PASSES, PASSES, PASSES)], "helps 2"),
        ([iteration("mended", PASSES, PASSES, PASSES)], "helps 2"),
        ([iteration("mended", "1", "1", "1")], "helps 2"),
        ([iteration("mended", PASSES, PASSES, PASSES, only=3)], "held 1 stale"),
        # The branch now has the break: this very version, or a later one that fails in the same way.
        ([iteration("edited", *STILL_BAD, old=("bad", *STILL_BAD))], "held 2"),
        ([iteration("edited", *STILL_BAD, old=("merged", *STILL_BAD))], "held 2"),
    ],
)
def test_a_break_stays_until_what_fell_passes_on_its_model_or_is_merged(later, expected):
    assert stands(BREAK, *later) == expected


def test_a_branch_that_moves_on_without_the_break_has_not_merged_it():
    later = iteration("bad", *STILL_BAD, old=("newer", PASSES, PASSES, PASSES))

    assert stands(BREAK, later) == "broken 2"


@pytest.mark.parametrize(
    ("iterations", "pin", "expected"),
    [
        ([BREAK], 1, "held 1"),
        ([BREAK, iteration("edited", *STILL_BAD)], 2, "helps 2"),
        ([GOOD, BREAK], 1, "broken 2"),
        ([BREAK, iteration("bad", *STILL_BAD, only=1)], 2, "broken 1"),
    ],
)
def test_a_pin_accepts_only_the_breaks_that_it_has_seen(iterations, pin, expected):
    assert stands(*iterations, pin=pin) == expected


@pytest.mark.parametrize(
    ("iterations", "version", "expected"),
    [
        ([GOOD, BREAK], "good", "helps 1"),
        ([BREAK], "good", "untested"),
        ([BREAK], "edited", "broken 1 stale"),
        ([BREAK, iteration("mended", PASSES, PASSES, PASSES)], "bad", "broken 1"),
        # Going back to a version that was never seen to pass what fell ends nothing.
        ([iteration("early", *STILL_BAD), BREAK], "early", "broken 2"),
    ],
)
def test_a_revert_brings_back_the_results_of_its_version(iterations, version, expected):
    assert stands(*iterations, version=version) == expected


def test_a_break_follows_its_case_through_edits_of_the_suite():
    moved = iteration("bad", FAILS, PASSES, PASSES, prompts="rpq")
    assert stands(BREAK, suite=moved) == "broken 1"
    assert stands(BREAK, moved, suite=moved) == "broken 1"

    shorter = iteration("bad", PASSES, PASSES)
    assert stands(BREAK, suite=shorter) == "held 1 stale"
    assert stands(BREAK, shorter, suite=BREAK) == "broken 1"

    replaced = iteration("bad", *STILL_BAD, prompts="pqz")
    assert stands(BREAK, replaced, suite=replaced) == "broken 1"
    assert stands(BREAK, shorter, replaced, suite=replaced) == "helps 3"


def test_rewording_an_assertion_does_not_end_its_break():
    reworded = results((PASSES, FAILS, {"prompt": "r", "assertions": (Sentence(text="in other words"),)}))

    assert stands(BREAK, suite=reworded) == "broken 1 stale"


STRICT = iteration("bad", *STILL_BAD, strict=True)


@pytest.mark.parametrize(
    ("later", "thresholds", "expected"),
    [
        ([], {}, "failing 1"),
        ([iteration("bad", *STILL_BAD)], {}, "failing 1"),
        ([iteration("edited", *STILL_BAD)], {}, "failing 1"),
        ([iteration("mended", PASSES, PASSES, PASSES)], {}, "helps 2"),
        ([iteration("bad", *STILL_BAD, old=("good", *STILL_BAD), strict=True)], {}, "held 2"),
        ([], {"min_pass_rate": 0.5}, "helps 1"),
        ([], {"advisory": True}, "helps 1"),
    ],
)
def test_a_strict_failure_stays_until_it_passes_or_the_gate_no_longer_asks_it(later, thresholds, expected):
    assert stands(STRICT, *later, **thresholds) == expected


@pytest.mark.parametrize("strict", [False, True])
def test_only_todays_thresholds_apply(strict):
    missed = iteration("bad", *STILL_BAD, thresholds=Thresholds(min_pass_rate=0.9), strict=strict)

    assert stands(missed, min_pass_rate=0.9) == "failing 1"
    assert stands(missed) == "helps 1"


def test_a_threshold_is_held_to_the_latest_runs_of_every_case():
    whole = iteration("one", *STILL_BAD)

    assert stands(whole, iteration("one", *STILL_BAD, only=3), min_pass_rate=0.6) == "helps 1"
    assert stands(whole, iteration("one", *STILL_BAD, only=1), min_pass_rate=0.9) == "failing 1"
    assert stands(whole, iteration("one", PASSES, PASSES, PASSES, only=3), min_pass_rate=0.9) == "helps 1"


def test_a_model_whose_runs_all_crashed_stays_in_view_until_it_runs_or_is_left_behind():
    crashed = iteration("good", CRASHES, CRASHES, CRASHES, model="next")

    assert stands(crashed, GOOD) == "incomplete 1"
    assert stands(crashed, GOOD, pin=2) == "helps 2"
    assert stands(crashed, GOOD, iteration("good", PASSES, PASSES, PASSES, model="next")) == "helps 3"


def test_the_runs_of_two_models_are_never_pooled():
    few_on_another = iteration("good", FAILS, FAILS, FAILS, model="other", only=1)

    assert stands(GOOD, few_on_another, min_pass_rate=0.9) == "helps 1"


def test_a_plain_rerun_beside_a_strict_one_leaves_no_confirmation_wanting():
    pin = make_pin(GOOD)
    strict = iteration("edited", PASSES, PASSES, PASSES, pin=pin, strict=True)
    plain = iteration("edited", *STILL_BAD, pin=pin, only=3)

    assert stands(strict, plain) == "helps 1"


def test_a_rise_above_the_pin_is_an_improvement():
    pin = make_pin(results(("10 10 10", ""), ("10 10 10", ""), baseline=None))
    staged = Dependencies(staged={"skill": "new"})
    risen = results(("11 11 11", ""), ("11 11 11", ""), baseline=None, pin=pin, dependencies=staged)

    assert stands(risen) == "improved 1"


def test_a_damaged_run_does_not_pass_for_a_cure():
    past = history(BREAK, iteration("bad", *STILL_BAD))
    report = past[0].benchmark

    def damaged():
        raise InputError("run.json is damaged")

    past[0] = Measurement(past[0].name, past[0].manifest, damaged, lambda: report)

    assert standing(past, Today(past[1].suite)).status.state == "broken"


def test_a_new_case_that_takes_its_id_does_not_end_a_break():
    first_broke = iteration("bad", FAILS, PASSES, old=("good", PASSES, PASSES))
    tried_alone = iteration("bad", PASSES, FAILS, PASSES, prompts="zpq", only=1)
    whole = iteration("bad", PASSES, FAILS, PASSES, prompts="zpq")

    assert stands(first_broke, tried_alone, whole, suite=whole) == "broken 1"


def test_a_run_of_another_suite_file_speaks_for_no_case_that_only_shares_an_id():
    smoke = iteration("bad", PASSES, PASSES, PASSES, prompts="xyz", evals_file="smoke.json")

    assert stands(BREAK, smoke) == "broken 1"


def test_the_pin_of_a_mended_version_does_not_accept_the_break_when_it_returns():
    assert stands(BREAK, iteration("mended", PASSES, PASSES, PASSES), pin=2, version="bad") == "broken 1"


def test_removing_the_assertion_that_fell_ends_its_break():
    both = {"assertions": (Sentence(text="a1"), Sentence(text="a2"))}
    staged = Dependencies(staged={"skill": "new"})
    fell = results(*[("10 10 10", "11 11 11", both)] * 3, baseline="old_skill", dependencies=staged)

    assert stands(fell) == "broken 1"
    assert stands(fell, suite=results(*[(PASSES, PASSES)] * 3)) == "held 1 stale"


def test_a_suspect_whose_test_never_finished_outlasts_a_plain_rerun():
    unfinished = replace(BREAK, runs=[run for run in BREAK.runs if run.record.purpose != "confirmation"])
    confirm(unfinished, "3", "E E E", "1 1 1")

    assert stands(unfinished, iteration("bad", *STILL_BAD)) == "incomplete 1"
    assert stands(unfinished, iteration("bad", PASSES, PASSES, PASSES)) == "helps 2"


def test_lost_runs_do_not_end_a_break_that_its_report_shows():
    past = history(BREAK, iteration("bad", *STILL_BAD))
    report = past[0].benchmark
    left = replace(past[0].results, runs=[run for run in BREAK.runs if run.record.purpose != "confirmation"])
    past[0] = Measurement(past[0].name, past[0].manifest, lambda: left, lambda: report)

    assert standing(past, Today(past[1].suite)).status.state == "broken"


def with_queries(version, loads, text="Which tea suits a rainy day", **manifest):
    queries = [(True, ["tea" if loads else ""] * 2, {"text": f"{text}, {number}"}) for number in range(6)]
    return iteration(version, PASSES, PASSES, queries=queries, **manifest)


def test_rewording_a_query_does_not_end_its_failure():
    reworded = with_queries("bad", False, text="Which tea suits a rainy day, please")
    replaced = with_queries("bad", False, text="Plan my holiday in the Alps")

    assert stands(with_queries("bad", False, strict=True), reworded, suite=reworded) == "failing 1"
    assert stands(with_queries("bad", False, strict=True), replaced, suite=replaced) == "misfires 2"


def test_a_pin_accepts_fallen_queries_only_by_taking_their_scores():
    good = make_pin(with_queries("good", True))
    past = history(with_queries("bad", False, pin=good), iteration("edited", PASSES, PASSES, triggers=False))
    kept_the_old_scores = with_queries_of(good, make_pin(past[1].results))

    def state(pin):
        return standing(past, Today(past[0].suite, pin=pin)).status.state

    assert (state(kept_the_old_scores), state(make_pin(past[0].results))) == ("broken", "misfires")


def test_a_break_is_merged_into_the_remote_copy_of_its_branch_too():
    assert stands(BREAK, iteration("edited", *STILL_BAD, old=("bad", *STILL_BAD), branch="origin/main")) == "held 2"
