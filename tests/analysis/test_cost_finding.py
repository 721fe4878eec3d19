"""The sentence that sets the lift against what a run costs."""

import pytest

from skill_evals.analysis.cases import ArmSummary, RunSummary
from skill_evals.analysis.findings import about_cost


def arm(tokens, seconds, cost):
    means = {"tokens": tokens, "time_seconds": seconds, "cost_usd": cost}
    return ArmSummary.model_validate({name: {"mean": mean} for name, mean in means.items()})


@pytest.mark.parametrize(
    ("new", "lift", "message"),
    [
        ((444, 2, 1), -0.15, "The pass rate is 15 points lower, and each run uses 556 fewer tokens (-56%)."),
        ((1000, 1, 1), 0, "The pass rate is the same, and each run takes 1.0 s less (-50%)."),
        (
            (1500, 3, 2),
            0.3,
            "The pass rate is 30 points higher, and each run uses 500 more tokens (+50%), takes 1.0 s longer (+50%) "
            "and costs $1.00 more (+100%).",
        ),
    ],
)
def test_the_cost_is_given_beside_the_change_in_pass_rate(new, lift, message):
    summary = RunSummary(with_skill=arm(*new), without_skill=arm(1000, 2, 1))
    assert [finding.message for finding in about_cost(summary, lift)] == [message]
