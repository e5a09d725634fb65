import numpy as np
import pytest
from scipy import stats

from msrl_compare import estimates


def test_one_runs_interval_is_students():
    # The mean is 4 and the standard error 1. Student's t at 97.5% with 3 degrees of freedom is 3.182.
    assert estimates.mean([np.array([[3.0, 3, 3, 7]])]) == pytest.approx((4, 0.818, 7.182), abs=1e-3)


def test_pairing_removes_the_luck_of_the_episodes():
    luck = np.array([[100.0, -500, 30, 900]])
    found = estimates.paired_difference([luck + np.array([3, 3, 3, 7])], [luck])
    assert found == pytest.approx((4, 0.818, 7.182), abs=1e-3)


def test_seeds_alone_give_welchs_interval():
    first, second = np.array([1.0, 2, 6]), np.array([0.0, 0.5, 0.1, 0.4, 3])
    found = estimates.paired_difference(*([np.tile(seeds[:, None], 4)] for seeds in (first, second)))
    assert found[1:] == pytest.approx(tuple(stats.ttest_ind(first, second, equal_var=False).confidence_interval()))


def test_no_spread_gives_no_width_and_one_episode_no_interval():
    assert estimates.mean([np.full((2, 3), 5.0)]) == (5, 5, 5)
    np.testing.assert_equal(estimates.mean([np.array([[5.0]])]), (5, np.nan, np.nan))


@pytest.mark.parametrize(("by_seed", "by_episode"), [(1, 0), (0, 1), (1, 3)])
def test_the_interval_of_a_difference_covers_the_truth(by_seed, by_episode):
    normal = np.random.default_rng(0).normal

    def scores():
        return [by_seed * normal(size=(5, 1)) + by_episode * normal(size=20) + 0.1 * normal(size=(5, 20))]

    found = [estimates.paired_difference(scores(), scores()) for _ in range(1000)]
    assert 0.93 < np.mean([low < 0 < high for _, low, high in found]) < 0.975


@pytest.mark.parametrize("count", range(1, 10))
def test_the_interquartile_mean_trims_a_quarter_from_each_end(count):
    scores = np.random.default_rng(count).normal(size=count)
    assert estimates.interquartile_mean([scores]).value == pytest.approx(stats.trim_mean(scores, 0.25))


def test_the_bootstrap_resamples_within_each_task():
    assert estimates.interquartile_mean([np.zeros(2), np.ones(2)]) == (0.5, 0.5, 0.5)
    # The middle two of (0, 0, a, b) are 0 and min(a, b), which is 4 three times in four, and otherwise 8.
    assert estimates.interquartile_mean([np.zeros(2), np.array([4.0, 8])]) == (2, 2, 4)
