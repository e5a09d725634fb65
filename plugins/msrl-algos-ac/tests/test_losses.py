import math

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor

from msrl_algos_ac.off_policy.algorithms import DDPGConfig, SACConfig, TD3Config
from msrl_algos_ac.off_policy.critics import CriticLoss
from msrl_algos_ac.off_policy.deterministic import DeterministicModel
from msrl_algos_ac.off_policy.soft import SoftLoss, SoftModel
from msrl_algos_ac.on_policy.algorithms import A2CConfig, PGConfig
from msrl_algos_ac.on_policy.losses import ActorCriticLoss, clipped_loss, standardised
from msrl_algos_ac.on_policy.model import ActorCritic
from msrl_core.environment import Space, Spaces

VECTOR, TWO, BOX = Space(1, np.float32), Space((), np.int32, 0, 2), Space(1, np.float32, 2, 6)


def floats(values):
    return Tensor(np.array(values, np.float32))


def build(cls, config, actions):
    return cls({"config": config, "spaces": Spaces(VECTOR, actions), "engine": None, "seed": 0})


def set_line(network, weight, bias):
    network.head[0].weight.asnumpy()[...], network.head[0].bias.asnumpy()[...] = weight, bias


def test_clipping_caps_gains_but_not_penalties():
    ratio, advantage = floats([1.5, 1.5, 0.5, 0.5, 1.1]), floats([2, -2, 2, -2, 2])
    loss, slope = ms.value_and_grad(lambda ratio: clipped_loss(ratio, advantage, floats(0.2)))(ratio)
    np.testing.assert_allclose(loss.asnumpy(), [-2.4, 3, -1, 1.6, -2.2], rtol=1e-6)
    assert slope.asnumpy().tolist() == [0, 2, -2, 0, -2]


@pytest.mark.parametrize(
    ("advantage", "share", "expected"),
    [
        ([1, 5], None, [-1, 1]),
        ([3], None, [3]),
        ([2, 2], None, [0, 0]),
        ([1, 5, 99], [0.5, 0.5, 0], [-1, 1]),
        ([3, 99], [1, 0], [3]),
    ],
)
def test_standardising_ignores_padding_and_leaves_a_lone_row_alone(advantage, share, expected):
    result = standardised(floats(advantage), share and floats(share)).asnumpy()
    np.testing.assert_allclose(result[: len(expected)], expected, atol=1e-6)


@pytest.mark.parametrize("padding", [0, 1])
def test_the_actor_critic_loss_by_hand(padding):
    config = A2CConfig(hidden=(), entropy_weight=0.1, normalize_observations=False)
    model, rows = build(ActorCritic, config, TWO), 2 + padding
    set_line(model.actor, 0, np.log([1, 3]))
    set_line(model.critic, 2, 0)
    seen, choice = (floats([[1], [2], [50]][:rows]),), Tensor(np.array([[0], [1], [0]][:rows], np.int32))
    advantage, target, share = floats([1, -2, 70][:rows]), floats([3, 1, 90][:rows]), floats([0.5, 0.5, 0])
    terms = ActorCriticLoss(model, config)(
        seen, None, choice, None, advantage, target, share if padding else None, None
    )
    policy, value, entropy = (math.log(4) + 2 * math.log(0.75)) / 2, (1 + 9) / 2, 0.562335
    np.testing.assert_allclose(
        [t.asnumpy() for t in terms], [policy + 0.5 * value - 0.1 * entropy, policy, value, entropy], rtol=1e-5
    )


def test_reinforce_without_a_baseline_has_no_critic():
    model = build(ActorCritic, PGConfig(baseline=False), TWO)
    assert (model.critic, model.queries) == (None, ("probabilities",))


@pytest.mark.parametrize(
    ("config", "bootstrap"), [(DDPGConfig(hidden=()), [10, 10]), (TD3Config(hidden=()), [8.4, 7.5])]
)
def test_td3_smooths_the_target_action_and_takes_the_lower_critic(config, bootstrap):
    model = build(DeterministicModel, config, BOX)
    set_line(model.target_actor, 0, 0)
    for critic, target, bias in zip(model.critics.each, model.target_critics.each, (10, 8), strict=False):
        set_line(critic, 0, 1)
        set_line(target, [[0, 1]], bias)  # the bias plus the choice, which noise moves by 0.4 and at most -0.5
    seen = (floats([[0], [0]]),)
    batch = seen, floats([[0], [0]]), floats([1, 2]), floats([0.5, 1]), seen, None, None
    loss, errors, _ = CriticLoss(model, config)(*batch, floats([[2], [-9]]))
    expected = np.array([1, 2]) + np.array([0.5, 1]) * bootstrap - 1
    np.testing.assert_allclose(errors.asnumpy(), expected, rtol=1e-5)
    assert loss.asnumpy() == pytest.approx(len(model.critics.each) * np.mean(expected**2), rel=1e-5)


def test_sac_pays_for_entropy_and_moves_its_temperature_towards_the_target():
    model = build(SoftModel, SACConfig(hidden=(), temperature=2.0), BOX)
    set_line(model.actor, 0, 0)
    for critics in (model.critics, model.target_critics):
        for critic, bias in zip(critics.each, (10, 8), strict=True):
            set_line(critic, 0, bias)
    seen, noise, entropy = (floats([[0]]),), floats([[0]]), 0.5 * math.log(2 * math.pi)
    assert model.next_value(seen, noise).asnumpy() == pytest.approx([8 + 2 * entropy], rel=1e-5)
    gradient = ms.value_and_grad(SoftLoss(model, SACConfig()), None, model.log_temperature, has_aux=True)
    (loss, *_), slope = gradient(seen, noise)
    assert loss.asnumpy() == pytest.approx(-8 - 2 * entropy, rel=1e-5)
    assert slope.asnumpy() == pytest.approx([entropy + 1], rel=1e-5)


def test_warm_up_choices_are_on_the_policys_scale():
    model = build(DeterministicModel, DDPGConfig(), BOX)
    choice = model.choose_at_random(None, None, floats([[0], [0.5], [1]]), None)
    assert (choice.asnumpy()[:, 0].tolist(), model.actions.action(choice).asnumpy()[:, 0].tolist()) == (
        [-1, 0, 1],
        [2, 4, 6],
    )
