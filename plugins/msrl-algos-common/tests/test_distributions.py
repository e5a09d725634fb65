import math

import numpy as np
import pytest
from mindspore import Tensor

from msrl_algos_common.distributions import Box, Categorical, Gaussian, squashed_sample
from msrl_algos_common.noise import HeldNoise, Noise
from msrl_core.environment import Space
from msrl_core.kernels import normal, streams, uniform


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


@pytest.mark.parametrize("sizes", [(3, 3, 3), (2, 5, 1, 3), (40, 2, 2, 2, 2, 3, 30)])
def test_many_features_behave_as_each_would_alone(sizes):
    rng, starts = np.random.default_rng(0), np.cumsum((0, *sizes[:-1]))
    logits, noise = rng.normal(size=(2, 6, sum(sizes))).astype(np.float32)
    mask = rng.random(logits.shape) < 0.6
    mask[:, starts] = True
    odds = np.split(np.exp(logits) * mask, starts[1:], 1)
    chances = np.hstack([part / part.sum(1, keepdims=True) for part in odds])
    chosen = np.stack([part.argmax(1) for part in np.split(np.where(mask, logits + noise, -np.inf), starts[1:], 1)], 1)

    actions, given = Categorical(Space(len(sizes), np.int32, 0, sizes)), (Tensor(logits), Tensor(mask))
    choice = actions.choose(*given, Tensor(noise))
    log_prob, entropy = actions.score(*given, choice)
    np.testing.assert_array_equal(choice.asnumpy(), chosen)
    np.testing.assert_allclose(actions.probabilities(*given).asnumpy(), chances, atol=1e-5)
    taken = np.take_along_axis(chances, chosen + starts, 1)
    np.testing.assert_allclose(log_prob.asnumpy(), np.log(taken).sum(1), atol=1e-4)
    np.testing.assert_allclose(entropy.asnumpy(), -(chances * np.log(chances + 1e-30)).sum(1), atol=1e-4)


@pytest.mark.parametrize("kind", ["gaussian", "gumbel"])
def test_vectorised_noise_equals_the_formula_drawn_one_value_at_a_time(kind):
    noise, random = Noise(kind, (7, 111), 5), streams(5)
    for _ in range(2):
        noise.draw()
        wanted = [
            normal(random, 0) if kind == "gaussian" else -math.log(-math.log(uniform(random, 0))) for _ in range(777)
        ]
        np.testing.assert_array_equal(noise.values.reshape(-1), np.float32(wanted))


def test_held_noise_keeps_its_last_columns_until_they_are_due_or_renewed():
    held, fresh, wanted = HeldNoise((2, 5), 1, held=3, steps=3), Noise("gaussian", (2, 5), 1), np.zeros((2, 5))
    for step, renewed in enumerate([[0, 1], [], [1], [0], [], [1]]):
        if step == 2:
            held.left[1] = 0
        held.draw()
        fresh.draw()
        wanted[:, :2], wanted[renewed] = fresh.values[:, :2], fresh.values[renewed]
        np.testing.assert_array_equal(held.values, wanted)
