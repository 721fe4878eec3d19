import itertools
import random
from fractions import Fraction
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as reference

from skill_evals.analysis import stats

scores = st.lists(st.builds(Fraction, st.integers(0, 3), st.sampled_from([3, 5, 7])), min_size=1, max_size=3)


def enumerated(strata, alternative):
    """Every relabelling, in exact arithmetic."""

    def shifts(new, old):
        pooled = new + old
        for chosen in itertools.combinations(pooled, len(new)):
            yield mean(chosen) - (sum(pooled) - sum(chosen)) / len(old)

    observed = sum(mean(new) - mean(old) for new, old in strata)
    totals = [sum(parts) for parts in itertools.product(*(shifts(*stratum) for stratum in strata))]
    sign = {"two-sided": abs, "greater": lambda x: x, "less": lambda x: -x}[alternative]
    return sum(sign(total) >= sign(observed) for total in totals) / len(totals)


@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=3), st.sampled_from(["two-sided", "greater", "less"]))
def test_the_permutation_test_is_exact_despite_floating_point_ties(strata, alternative):
    floats = [([float(x) for x in new], [float(x) for x in old]) for new, old in strata]
    p_value = stats.permutation_p(floats, alternative)
    assert p_value == pytest.approx(enumerated(strata, alternative))
    assert p_value >= stats.smallest_p([(len(new), len(old)) for new, old in strata], alternative) - 1e-9


@pytest.mark.parametrize("runs", [3, 30])
def test_draws_agree_with_the_exact_test_and_repeat(monkeypatch, runs):
    rng = random.Random(1)
    strata = [
        ([rng.choice([0, 0.5, 1]) for _ in range(runs)], [rng.choice([0, 0.5, 1]) for _ in range(4)]) for _ in range(6)
    ]
    exact = stats.permutation_p(strata)
    monkeypatch.setattr(stats, "_EXACT_STEPS", 0)
    drawn = stats.permutation_p(strata)
    assert drawn != exact
    assert drawn == pytest.approx(exact, abs=0.02)
    assert drawn == stats.permutation_p(strata[::-1])


def test_a_thousand_runs_an_arm_match_fishers_test():
    stratum = [1] * 520 + [0] * 480, [1] * 480 + [0] * 520
    assert stats.permutation_p([stratum]) == pytest.approx(reference.fisher_exact([[520, 480], [480, 520]]).pvalue)


@given(st.integers(0, 60), st.integers(0, 60))
def test_wilson_and_the_sign_test_match_scipy(wins, losses):
    if not wins + losses:
        assert (stats.wilson(0, 0), stats.sign_p(0, 0)) == (None, 1)
        return
    test = reference.binomtest(wins, wins + losses)
    assert stats.wilson(wins, wins + losses) == pytest.approx(tuple(test.proportion_ci(method="wilson")), abs=1e-9)
    assert stats.sign_p(wins, losses) == pytest.approx(test.pvalue)


def test_the_t_interval_is_clipped_and_absent_without_variation():
    values = [0.1, 0.3, 0.2, 0.5]
    assert stats.t_interval(values) == pytest.approx(tuple(reference.ttest_1samp(values, 0).confidence_interval()))
    assert stats.t_interval([1, -0.5]) == (-1, 1)
    assert stats.t_interval([0.5]) is None
    assert stats.t_interval([0.3 - 0.1, 0.6 - 0.4, 0.2]) is None


def test_the_bootstrap_is_near_the_t_interval_on_many_cases():
    values = [(index % 7) / 10 for index in range(60)]
    assert stats.bootstrap_interval(values) == pytest.approx(stats.t_interval(values), abs=0.005)


def test_holm_keeps_the_order_given():
    assert stats.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_pass_at_k_and_pass_all_k():
    assert (stats.pass_at_k(2, 5, 2), stats.pass_all_k(2, 5, 2)) == (0.7, 0.1)
