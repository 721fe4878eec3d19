import itertools
import random
from fractions import Fraction
from statistics import mean

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats as reference

from skill_evals.analysis import stats
from skill_evals.analysis.real_use import median_interval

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
def test_draws_agree_with_the_exact_test_and_repeat(runs):
    rng = random.Random(1)
    strata = [
        ([rng.choice([0, 0.5, 1]) for _ in range(runs)], [rng.choice([0, 0.5, 1]) for _ in range(4)]) for _ in range(6)
    ]
    exact = stats.permutation_p(strata)
    drawn = stats.permutation_p(strata, exact_steps=0)
    assert drawn != exact
    assert drawn == pytest.approx(exact, abs=0.02)
    stats._permutation_p.cache_clear()
    assert drawn == stats.permutation_p(strata[::-1], exact_steps=0)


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


@given(st.sampled_from([0.8, 0.975]) | st.floats(0.51, 0.98), st.integers(1, 12) | st.integers(1, 20_000))
def test_the_t_quantile_matches_scipy(probability, freedom):
    assert stats.t_quantile(probability, freedom) == pytest.approx(reference.t.ppf(probability, freedom), rel=1e-13)


@given(st.lists(st.integers(-15, 15).map(lambda fifteenths: fifteenths / 15), min_size=2, max_size=40))
def test_the_t_interval_matches_scipy_in_every_stored_decimal(differences):
    assume(len(set(differences)) > 1)
    reach = reference.t.ppf(0.975, len(differences) - 1) * stats.stddev(differences) / len(differences) ** 0.5
    ends = np.clip([np.mean(differences) - reach, np.mean(differences) + reach], -1, 1)
    assert stats.t_interval(differences) == tuple(round(float(end), 12) for end in ends)


samples = st.lists(st.sampled_from([0, 0.25, 0.5, 1]), min_size=2, max_size=5)


@given(samples, samples, st.sampled_from(["greater", "less"]))
def test_the_permutation_test_matches_scipy_on_one_case(new, old, alternative):
    """One-sided, since scipy doubles the smaller tail for a two-sided test, where ours counts both tails."""
    test = reference.permutation_test((new, old), lambda a, b, axis: a.sum(axis), alternative=alternative)
    assert stats.permutation_p([(new, old)], alternative) == pytest.approx(test.pvalue)


@given(st.integers(0, 1000), st.integers(20, 60))
def test_the_bootstrap_matches_scipy_within_the_noise_of_its_draws(seed, cases):
    differences = np.random.default_rng(seed).uniform(-0.5, 0.5, cases)
    expected = reference.bootstrap((differences,), np.mean, method="percentile", rng=seed).confidence_interval
    assert stats.bootstrap_interval(list(differences)) == pytest.approx(tuple(expected), abs=0.01)


@given(st.integers(6, 500))
def test_the_interval_of_a_median_matches_scipy(size):
    assert median_interval(range(size)) == tuple(reference.quantile_test(np.arange(size)).confidence_interval())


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
