"""The sequential test of a suspect: it is a fair bet, it stops early, and it decides from the runs' order alone."""

from itertools import product
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.analysis import analyse, stats
from skill_evals.analysis.gate.confirmation import MOST_PAIRS
from skill_evals.analysis.gate.rule import confirmations
from tests.support.results import against_old, against_pin, confirm

BREAKS = ("0 0 0", "1 1 1")
SCORES = st.lists(st.sampled_from([0, 0.2, 0.5, 0.75, 1]), min_size=1, max_size=6)
FRESH = st.lists(st.sampled_from(["00", "00", "01", "10", "11", "?0"]), min_size=30, max_size=30)


def bought(make, new, old=(), start=0):
    """What the run loop would end with, if `start` of these fresh runs were stored when it began."""
    runs = start
    while True:
        stored = confirm(make(), "1", " ".join(new[:runs]), " ".join(old[:runs]))
        if (wanted := confirmations(stored)["1"]) == runs:
            return analyse(stored).regression.confirmations[0]
        runs = wanted


@given(SCORES, SCORES, SCORES, SCORES)
def test_no_bet_is_expected_to_win_unless_the_mean_fell(seen_new, seen_old, one, other):
    old, new = sorted([one, other], key=fmean)
    factors = [stats.bet((seen_new, seen_old), *pair, 0.9) for pair in product(new, old)]
    assert min(factors) > 0
    assert fmean(factors) <= 1 + stats.TOLERANCE


@pytest.mark.parametrize(
    ("new", "old", "outcome", "runs"),
    [
        ("0" * 12, "1" * 12, "confirmed", 4),
        ("1" * 12, "1" * 12, "not_confirmed", 3),
        ("0" * 12, "0" * 12, "not_confirmed", 3),
        ("1" + "0" * 11, "1" * 12, "confirmed", 6),
        ("0E" + "0" * 10, "1" * 12, "confirmed", 5),
        ("E" * 12, "1" * 12, "not_measured", 3),
    ],
)
def test_runs_stop_once_they_settle_it(new, old, outcome, runs):
    found = bought(lambda: against_old(BREAKS), new, old)
    assert (found.outcome, found.planned) == (outcome, runs)
    assert (outcome == "confirmed") == ((found.p_value or 1) <= 0.025)


def test_against_pinned_scores_runs_stop_once_the_test_cannot_come_out():
    assert bought(lambda: against_pin(BREAKS), "1" * 20).planned < 8
    assert bought(lambda: against_pin(BREAKS), "0" * 20).outcome == "confirmed"


@given(FRESH, FRESH, st.integers(0, MOST_PAIRS), st.booleans())
def test_the_decision_is_the_same_from_wherever_it_is_resumed(new, old, start, pinned):
    def make():
        return (against_pin if pinned else against_old)(("00 00 01", "11 11 11"))

    old = [] if pinned else [marks.replace("0", "1", 1) for marks in old]
    assert bought(make, new, old, start) == bought(make, new, old)


def test_a_run_that_was_never_made_is_not_skipped_over():
    stored = confirm(against_old(BREAKS), "1", "1 0 0 0 0", "1 1 1 1 1")
    stored.runs[:] = [run for run in stored.runs if run.id != "eval-1/with_skill/run-4"]
    assert analyse(stored).regression.confirmations[0].outcome == "not_measured"


def test_an_iteration_that_bought_a_fixed_number_of_runs_keeps_its_result():
    def stored():
        return against_old(("01111 01101 01111", "11111 11101 11111"), confirmation="fixed")

    assert confirmations(stored()) == {"1": 6}
    found = analyse(confirm(stored(), "1", "01111 00011 " * 3, "10011 11111 " * 3))
    assert found.gate.reasons == ("Case “case 1” broke: “a1” passed 9 of 9 runs before, 0 of 9 now.",)
    pinned = against_pin(BREAKS, confirmation="fixed")
    assert confirmations(pinned) == {"1": 20}
    assert analyse(confirm(pinned, "1", "0 " * 20)).gate.failed
