import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_algos_common.on_policy.rollout import generalized_advantages


def estimate(reward, value, final_value, done, terminated, copies=1, units=(0.0, 0.0), gamma=0.9, decay=0.5):
    advantage, target = np.zeros((2, len(reward)), np.float32)
    numbers = (np.array(array, np.float32) for array in (reward, value, final_value))
    flags = np.array(done, bool), np.array(terminated, bool)
    cursor = np.array([0, len(reward)])
    generalized_advantages(advantage, target, *numbers, *flags, cursor, copies, np.array([*units, 0]), gamma, decay)
    return advantage, target


@pytest.mark.parametrize(("terminated", "expected"), [(False, 10), (True, 1)])
def test_only_termination_drops_the_final_value_and_both_endings_stop_the_sum(terminated, expected):
    advantage, target = estimate([1, 500], [3, 700], [10, 900], [True, False], [terminated, False])
    assert (target[0], advantage[0]) == pytest.approx((expected, expected - 3))


def test_targets_are_normalised_and_never_clipped():
    # A normalised final value of 5 is 110, so the raw targets are 4 + 0.9 * 110 and 400.
    target = estimate([4, 400], [0, 0], [5, 5], [1, 1], [0, 1], units=(0.5, 100))[1]
    assert target == pytest.approx([(103 - 100) * 0.5, (400 - 100) * 0.5])


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(1, 9), st.integers(1, 3), st.floats(0, 1), st.integers(0, 999))
def test_equals_the_discounted_sum_of_td_errors(steps, copies, decay, seed):
    generator = np.random.default_rng(seed)
    reward, value, final = generator.normal(size=(3, steps, copies))
    done = generator.random((steps, copies)) < 0.3
    terminated = done & (generator.random(done.shape) < 0.5)
    following = np.where(done, final, np.concatenate((value[1:], final[-1:])))
    errors, expected = reward + 0.9 * following * ~terminated - value, np.zeros_like(value)
    for start, copy in np.ndindex(steps, copies):
        for step in range(start, steps):
            expected[start, copy] += (0.9 * decay) ** (step - start) * errors[step, copy]
            if done[step, copy]:
                break
    flat = (array.ravel() for array in (reward, value, final, done, terminated))
    np.testing.assert_allclose(estimate(*flat, copies, decay=decay)[0], expected.ravel(), atol=1e-5)
