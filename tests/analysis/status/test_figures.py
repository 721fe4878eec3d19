"""The states that come from queries, and the figures beside a state."""

import pytest

from skill_evals.analysis import analyse
from skill_evals.analysis.status.measurement import ReportInBrief, Today
from skill_evals.analysis.status.standing import standing
from tests.support.histories import CRASHES, FAILS, PASSES, history, iteration
from tests.support.results import results

HELPS = [(PASSES, FAILS)] * 2


def queries(wanted, unwanted=""):
    """A mark for each query: whether it loaded the skill."""
    kinds = {True: wanted, False: unwanted}
    return [(kind, ["tea" * int(mark)] * 2) for kind, marks in kinds.items() for mark in marks]


@pytest.mark.parametrize(
    ("cases", "asked", "state"),
    [
        (HELPS, queries("0001"), "misfires"),
        (HELPS, queries("1111", "1110"), "misfires"),
        (HELPS, queries("0011", "0011"), "helps"),
        (HELPS, queries("000", "111"), "helps"),
        ([(FAILS, PASSES)] * 2, queries("0000"), "hurts"),
        ([(CRASHES, FAILS)], queries("0000"), "incomplete"),
        ([(PASSES, PASSES)] * 2, queries("0000"), "misfires"),
        ([(PASSES, PASSES)] * 2, queries("1111"), "unneeded"),
        ([], queries("0000"), "misfires"),
        ([], queries("1111", "0000"), "loads"),
        ([], queries("000"), "loads"),
    ],
)
def test_the_first_state_that_applies(cases, asked, state):
    assert analyse(results(*cases, queries=asked)).status.state == state


def test_a_skill_that_loads_on_too_few_queries_says_so():
    assert analyse(results(queries=queries("000"))).status.reason.endswith(
        "too few queries to tell whether it misfires."
    )


def stands(*iterations):
    measured = history(*iterations)
    for each in measured:
        report = analyse(each.results)
        brief = ReportInBrief(complete=report.complete, pass_rate=report.pass_rate, status=report.status)
        each.read_brief = lambda brief=brief: brief
    whole = [each.suite for each in measured if each.manifest.cases and not each.manifest.unselected.cases]
    return standing(measured, Today(whole[-1]))


FIRST = iteration("a", PASSES, FAILS)


@pytest.mark.parametrize(
    ("later", "pass_rate", "lift", "source", "trend"),
    [
        ([], 0.5, 0.5, 1, []),
        ([iteration("b", PASSES, PASSES, old=("a", PASSES, FAILS))], 1, 0.5, 1, [0.5, 1]),
        ([iteration("b", PASSES, PASSES)], 1, 1, 2, [0.5, 1]),
        ([iteration("a", PASSES, FAILS, only=1)], 0.5, 0.5, 2, []),
        ([iteration("a", PASSES, CRASHES), FIRST], 0.5, 0.5, 3, [0.5, 0.5]),
        ([iteration("a", CRASHES, CRASHES)], None, 0.5, 1, []),
        ([iteration("b", PASSES, PASSES, old=("a", PASSES, PASSES), model="new")], 1, 0.5, 1, []),
        ([iteration("a", PASSES, FAILS, FAILS)], 1 / 3, 1 / 3, 2, []),
    ],
)
def test_the_lift_and_the_trend_outlast_runs_that_cannot_give_them(later, pass_rate, lift, source, trend):
    figures = stands(FIRST, *later).figures

    assert (figures.pass_rate, figures.lift) == pytest.approx((pass_rate, lift))
    assert figures.lift_iteration == f"iteration-{source}"
    assert list((figures.trend or {}).values()) == trend


def test_without_a_run_against_no_skill_there_is_no_lift():
    figures = stands(iteration("b", PASSES, old=("a", FAILS))).figures
    assert (figures.pass_rate, figures.lift, figures.extra_cost_usd) == (1, None, None)
