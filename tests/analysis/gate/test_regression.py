import pytest

from skill_evals.analysis import analyse
from skill_evals.analysis.gate.pin import make_pin
from skill_evals.analysis.gate.rule import confirmations
from skill_evals.records import Version
from skill_evals.report import terminal
from skill_evals.settings import Thresholds
from tests.support.results import against_old, against_pin, confirm, results

STEADY, BREAKS = ("1 1 1", "1 1 1"), ("0 0 0", "1 1 1")


def test_fresh_runs_alone_decide_a_suspect_and_are_in_no_headline_rate():
    suspected = against_old(STEADY, BREAKS)
    assert confirmations(suspected) == {"2": 3}
    waiting = analyse(suspected)
    assert (waiting.gate.failed, waiting.complete) == (False, False)

    broken = confirm(against_old(STEADY, BREAKS), "2", "0 " * 10, "1 " * 10)
    found = analyse(broken)
    assert confirmations(broken) == {"2": 4}
    assert (found.gate.failed, found.complete) == (True, True)
    assert (found.verdict, found.run_summary, found.runs) == (waiting.verdict, waiting.run_summary, waiting.runs)

    unlucky = analyse(confirm(against_old(STEADY, BREAKS), "2", "1 " * 8 + "0 0", "1 " * 10))
    assert (unlucky.gate.failed, unlucky.complete) == (False, True)
    errored = analyse(confirm(against_old(STEADY, BREAKS), "2", "E " * 10, "1 " * 10))
    assert (errored.gate.failed, errored.complete) == (False, False)


def test_one_lost_assertion_among_many_is_caught_through_the_others_noise():
    stored = against_old(("01111 01101 01111", "11111 11101 11111"))
    assert confirmations(stored) == {"1": 3}
    found = analyse(confirm(stored, "1", "01111 00011 01111 01111 01001 01111", "10011 11111 10001 11111 10011 11111"))
    assert found.gate.reasons == ("Case “case 1” broke: “a1” passed 7 of 7 runs before, 0 of 7 now.",)


def test_only_the_worst_suspects_get_runs_and_a_significant_fall_needs_none():
    stored = against_old(("0 0 1", "1 1 1"), ("1 0 0", "1 1 1"), BREAKS, BREAKS, ("1 1 1", "0 0 1"))
    assert list(confirmations(stored)) == ["3", "4"]
    found = analyse(stored)
    assert found.gate.failed
    assert found.regression.unchecked == ("case 1", "case 2")
    assert [item.case for item in found.regression.fixed] == ["case 5"]
    assert confirmations(results(BREAKS)) == {}


def test_a_pin_counts_for_unchanged_cases_on_shared_assertions():
    found = analyse(against_pin(("10 10 10", "1 1 1"), (*BREAKS, {"prompt": "reworded"})))
    assert (found.regression.change, found.regression.not_compared) == (0, ("case 2",))
    assert (found.gate.basis, found.gate.failed) == (("pin",), False)
    stale = analyse(against_pin((*BREAKS, {"prompt": "reworded"})))
    assert (stale.gate.basis, stale.gate.failed) == (("absolute",), True)


def test_confirmation_against_a_pin():
    assert confirmations(against_pin(BREAKS, old_version=Version(hash="old"))) == {"1": 3}
    stored = against_pin(STEADY, BREAKS)
    assert confirmations(stored) == {"2": 2}
    assert analyse(confirm(stored, "2", "0 " * 20)).gate.failed
    hopeless = against_pin(("1", "1"), ("0", "1"))
    assert confirmations(hopeless) == {}
    assert "the pin has too few runs" in terminal.summary(analyse(hopeless))


@pytest.mark.parametrize(("right", "failed"), [(2, True), (8, False)])
def test_a_pin_holds_trigger_accuracy(right, failed):
    pin = make_pin(results(STEADY, queries=[(True, ["tea"] * 2)] * 10))
    queries = [(True, ["tea" if number < right else ""] * 2) for number in range(10)]
    assert analyse(results(STEADY, queries=queries, pin=pin)).gate.failed == failed


@pytest.mark.parametrize(
    ("stored", "failed"),
    [
        (results(("1 1 0", "0 0 0")), False),
        (results(("1 0", "0 0")), False),
        (results(("1 0 0", "0 0 0")), True),
        (results(("s s S", "s s s")), True),
        (results(("E E E", "1 1 1")), False),
        (results(("0 0 E", "1 1 1")), True),
        (results(STEADY, queries=[(False, ["tea"] * 2)]), True),
        (results(STEADY, queries=[(True, ["E"] * 3)]), False),
        (against_old(("0 0 0", "0 0 0")), False),
        (against_old(("0 0 0", "E E E")), False),
    ],
)
def test_the_check_is_absolute_only_with_nothing_to_compare_with(stored, failed):
    assert analyse(stored).gate.failed == failed


@pytest.mark.parametrize(
    ("limits", "record", "failed", "complete"),
    [
        ({"min_pass_rate": 0.7}, {}, False, True),
        ({"min_pass_rate": 0.71}, {}, True, True),
        ({"min_pass_rate": 0.71, "advisory": True}, {}, False, True),
        ({"min_trigger_accuracy": 0.6}, {}, True, True),
        ({"min_no_trigger_accuracy": 1, "max_seconds": 2}, {}, False, True),
        ({"max_seconds": 1.9}, {}, True, True),
        ({"max_cost": 0.005}, {}, True, True),
        ({"max_cost": 0.005}, {"cost_usd": None}, False, False),
    ],
)
def test_thresholds(limits, record, failed, complete):
    queries = [(True, ["tea"] * 2), (True, [""] * 2)]
    stored = results(
        ("1111111000 " * 3, ""),
        baseline=None,
        queries=queries,
        strict=True,
        thresholds=Thresholds(**limits),
        record=record,
    )
    found = analyse(stored)
    assert (found.gate.failed, found.complete, found.gate.basis) == (failed, complete, ("thresholds",))


@pytest.mark.parametrize(
    ("stored", "limits", "failed"),
    [
        (("1100 " * 3, [True]), {"max_cost": 1}, False),
        (("1000 " * 3, [True]), {"max_cost": 1}, True),
        (("1000 " * 3, [True]), {"min_pass_rate": 0.2}, False),
        (("1111 " * 3, [True, False]), {"min_pass_rate": 1}, False),
        (("1111 " * 3, [False, False]), {"min_pass_rate": 1}, True),
        (("1111 " * 3, [False, False]), {"min_trigger_accuracy": 0}, False),
    ],
)
def test_a_threshold_on_one_thing_does_not_let_another_collapse(stored, limits, failed):
    marks, fired = stored
    queries = [(True, ["tea" * each] * 2) for each in fired]
    found = analyse(results((marks, ""), baseline=None, queries=queries, strict=True, thresholds=Thresholds(**limits)))
    assert (found.gate.failed, "absolute" in found.gate.basis) == (failed, failed)


def test_what_the_pin_no_longer_guards_is_named():
    pin = make_pin(results(STEADY, queries=[(True, ["tea"] * 2)] * 10))
    edited = analyse(results(("10 10 10", "0 0 0"), queries=[(True, [""] * 2)] * 11, pin=pin))
    shown = terminal.summary(edited)
    assert "Pin again once they pass: case 1: “a2” is new; “query 11”: the query is new" in shown
    assert "Lower than when pinned: trigger accuracy: 100% to 0%" in shown
    other_cases = analyse(results(STEADY, queries=[(True, [""] * 2)] * 10, pin=pin, suite_hash="edited"))
    assert "Trigger accuracy fell against the pin" in other_cases.gate.reasons[0]
    same = analyse(results(STEADY, queries=[(True, ["tea"] * 2)] * 10, pin=pin))
    assert "Pin again" not in terminal.summary(same)
