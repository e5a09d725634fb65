import math

import numpy as np
import pytest
from mindspore import Tensor

from msrl_algos_common.distributions import Box, Categorical, Gaussian, squashed_sample
from msrl_algos_common.noise import Noise
from msrl_core.environment import Space


def floats(values):
    return Tensor(np.array(values, np.float32))


def test_features_of_a_discrete_action_are_scored_apart_and_summed():
    distribution = Categorical(Space(2, np.int32, [1, -1], [3, 2]))
    logits, choice = floats(np.log([[1, 3, 1, 50, 1]] * 2)), Tensor(np.array([[1, 0], [0, 2]], np.int32))
    mask = Tensor(np.array([[True, True, True, False, True]] * 2))
    log_prob, entropy = distribution.score(logits, mask, choice)
    np.testing.assert_allclose(log_prob.asnumpy(), np.log([3 / 4 / 2, 1 / 4 / 2]), rtol=1e-5)
    np.testing.assert_allclose(entropy.asnumpy(), [0.562335 + math.log(2)] * 2, rtol=1e-5)
    np.testing.assert_allclose(
        distribution.probabilities(logits, mask).asnumpy()[0], [0.25, 0.75, 0.5, 0, 0.5], atol=1e-6
    )
    assert distribution.action(choice).asnumpy().tolist() == [[2, -1], [1, 1]]


def test_samples_follow_the_probabilities_and_the_mask():
    noise, distribution = Noise("gumbel", (20_000, 3), seed=0), Categorical(Space((), np.int32, 0, 3))
    noise.draw()
    logits, mask = floats(np.log([[1, 90, 3]] * 20_000)), Tensor(np.array([[True, False, True]] * 20_000))
    counts = np.bincount(distribution.choose(logits, mask, Tensor(noise.values)).asnumpy()[:, 0])
    assert counts[1] == 0 and counts[0] == pytest.approx(5000, abs=4 * 61)


def test_a_gaussian_gives_one_log_density_a_row():
    distribution = Gaussian(Space(2, np.float32, -1, 1), math.log(2))
    log_prob, entropy = distribution.score(floats([[0, 1]] * 3), None, floats([[0, 1], [2, 1], [2, 5]]))
    peak = -math.log(8 * math.pi)  # two features with deviation 2
    np.testing.assert_allclose(log_prob.asnumpy(), [peak, peak - 0.5, peak - 2.5], rtol=1e-5)
    np.testing.assert_allclose(entropy.asnumpy(), [1 - peak] * 3, rtol=1e-5)


def test_bounded_features_are_rescaled_once_and_others_not_at_all():
    box = Box(Space(3, np.float32, [2, -np.inf, 0], [6, np.inf, np.inf]))
    actions = box.action(floats([[-1] * 3, [0] * 3, [0.5] * 3, [7] * 3])).asnumpy()
    assert actions.T.tolist() == [[2, 4, 5, 6], [-1, 0, 0.5, 7], [0, 0, 0.5, 7]]


def test_a_squashed_density_is_right_and_stays_finite_where_tanh_saturates():
    choice, log_prob = squashed_sample(floats([[0.5], [30]]), floats([[0], [0]]), floats([[0.5], [0]]))
    peak = -0.5 * math.log(2 * math.pi)
    np.testing.assert_allclose(choice.asnumpy()[:, 0], [math.tanh(1), 1], atol=1e-4)
    expected = [peak - 0.125 - math.log(1 - math.tanh(1) ** 2), peak + 60 - math.log(4)]
    np.testing.assert_allclose(log_prob.asnumpy(), expected, atol=1e-4)


def test_ornstein_uhlenbeck_noise_has_no_offset_and_the_stationary_deviation():
    noise = Noise("ornstein-uhlenbeck", (2000,), seed=0)
    for _ in range(2000):
        noise.draw()
    assert abs(noise.values.mean()) < 0.15
    assert noise.values.std() == pytest.approx(math.sqrt(1 / (2 * 0.15)), rel=0.06)
