"""Which points of a trend may be joined."""

from dataclasses import replace

import pytest

from skill_evals.analysis.benchmark import analyse
from skill_evals.analysis.status.trends import comparable_places, trends
from skill_evals.records import Provenance, Stop, Unselected
from tests.support.results import results

CASES = [("11", "00"), ("10", "00")]
CANCELLED = Stop(kind="interrupted", cause="Interrupted.", message="Interrupted.")


def changed(stored, **manifest):
    return replace(stored, manifest=stored.manifest.model_copy(update=manifest))


@pytest.mark.parametrize(
    ("cases", "manifest", "shortfall", "joined"),
    [
        ([("00", "00"), ("10", "00")], {}, None, [[0, 1, 2]]),
        (CASES, {"stop": CANCELLED}, "incomplete", [[0, 2]]),
        (CASES[:1], {"unselected": Unselected(cases={"2": "two"})}, "1 of 2 cases", [[0, 2]]),
        (CASES[:1], {}, None, [[0], [1], [2]]),
        (CASES, {"provenance": Provenance(agent="another")}, None, [[0], [1], [2]]),
    ],
)
def test_a_line_joins_only_whole_iterations_of_the_same_suite_and_agent(cases, manifest, shortfall, joined):
    stored = [results(*CASES), changed(results(*cases), **manifest), results(*CASES)]

    line = trends([(analyse(each), each.manifest) for each in stored])["Pass rate, %"]["With skill"]

    assert [point.shortfall for point in line] == [None, shortfall, None]
    assert comparable_places(line) == joined
