"""Each loss on tiny models whose networks are replaced by known functions."""

import math

import numpy as np
import pytest
from mindspore import Tensor

from msrl_algos_dqn.model import QModel
from msrl_algos_offline.algorithms import AWACConfig, CQLConfig, ImplicitQConfig, TD3BCConfig
from msrl_algos_offline.conservative import ConservativeLoss, ConservativeModel, DiscreteConservativeLoss
from msrl_algos_offline.td3_bc import TD3BCActorLoss, TD3BCCriticLoss, TD3BCModel
from msrl_algos_offline.weighted import AWACLoss, ImplicitLoss, ImplicitModel, WeightedModel, expectile_loss
from msrl_core.environment import Space, Spaces

BOX, THREE = Space(1, np.float32, -1, 1), Space((), np.int32, 0, 3)


def floats(*values):
    return Tensor(np.array(values, np.float32))


NOW, LATER, REWARD, DISCOUNT = (floats([1]),), (floats([2]),), floats(1), floats(0.5)


def linear(cls, settings, action, **given):
    config = settings(hidden=(), normalize_observations=False, **given)
    return cls({"config": config, "spaces": Spaces(Space(1, np.float32), action), "engine": None, "seed": 0}), config


def put(network, weight, bias=0):
    network.head[0].weight.asnumpy()[...], network.head[0].bias.asnumpy()[...] = weight, bias


def put_critics(model):
    """Q is s + 2a and 1 more; the targets are 10s + a and 1 more."""
    for index in range(2):
        put(model.critics.each[index], [1, 2], index)
        put(model.target_critics.each[index], [10, 1], index)


def numbers(results):
    return [float(result.asnumpy().mean()) for result in results]


def log_normal(x, mean, log_std):
    return -0.5 * ((x - mean) / math.exp(log_std)) ** 2 - log_std - 0.5 * math.log(2 * math.pi)


def test_an_expectile_weighs_a_target_above_its_estimate_more():
    np.testing.assert_allclose(expectile_loss(floats(2, -2), 0.7).asnumpy(), [2.8, 1.2], rtol=1e-6)


@pytest.mark.parametrize(("slope", "weight"), [(10, math.exp(1.5)), (8, 100)])
def test_implicit_q_bootstraps_from_v_and_caps_its_weights(slope, weight):
    model, config = linear(ImplicitModel, ImplicitQConfig, BOX, inverse_temperature=3.0)
    put_critics(model)
    put(model.baseline, slope)
    put(model.actor, 0.25)
    results = ImplicitLoss(model, config)(NOW, None, floats([0.5]), REWARD, DISCOUNT, LATER)
    target, actor = 1 + 0.5 * 2 * slope, -weight * log_normal(0.5, 0.25, -1)
    total = (2 - target) ** 2 + (3 - target) ** 2 + 0.7 * (10.5 - slope) ** 2 + actor
    assert numbers(results) == pytest.approx([total, actor, 2, weight], rel=1e-4)


def test_awac_compares_the_logged_action_with_a_drawn_one_within_bounds():
    model, config = linear(WeightedModel, AWACConfig, BOX)
    put_critics(model)
    put(model.actor, 0.25)
    batch = NOW, None, floats([0.5]), REWARD, DISCOUNT, LATER, None
    results = AWACLoss(model, config)(*batch, floats([0]), floats([100]))
    target, weight = 1 + 0.5 * (20 + 1), math.exp(2 - 1.5)
    actor = -weight * log_normal(0.5, 0.25, -1)
    assert numbers(results) == pytest.approx([(2 - target) ** 2 + (3 - target) ** 2 + actor, actor, 2, weight], 1e-4)


def test_td3_bc_scales_q_by_its_size_and_rebrac_penalises_only_a_logged_next_action():
    model, config = linear(TD3BCModel, TD3BCConfig, BOX, bc_weight=0.4, critic_bc_weight=4.0)
    put_critics(model)
    put(model.actor, 0)
    put(model.target_actor, 0)
    for least, size in ((2, 1 + 3), (50, 50)):
        results = TD3BCActorLoss(model, config)(NOW, floats([0.5]), floats(3)[0], floats(least)[0])
        assert numbers(results) == pytest.approx([0.4 * 0.25 - 1 / size, 0.25], 1e-4)
    batch = NOW, floats([0.5]), REWARD, DISCOUNT, LATER, None, None, floats([0]), floats([-0.5])
    for known, target in ((0, 1 + 0.5 * 20), (1, 1 + 0.5 * (20 - 4 * 0.25))):
        loss = numbers(TD3BCCriticLoss(model, config)(*batch, floats(known)))[0]
        assert loss == pytest.approx((2 - target) ** 2 + (3 - target) ** 2)


def test_discrete_cql_leaves_illegal_actions_out_of_both_maxima():
    model, config = linear(QModel, CQLConfig, THREE, conservative_weight=2.0)
    put(model.online, [[1], [2], [9]])
    put(model.target, [[5], [3], [99]])
    legal, choice = Tensor([[True, True, False]]), Tensor(np.zeros((1, 1), np.int32))
    results = DiscreteConservativeLoss(model, config)(NOW, legal, choice, REWARD, DISCOUNT, LATER, legal)
    gap = math.log(math.e + math.e**2) - 1
    assert numbers(results) == pytest.approx([0.5 * (1 - (1 + 0.5 * 6)) ** 2 + 2 * gap, 1, gap], 1e-4)


def test_continuous_cql_values_all_samples_at_this_observation_over_their_densities():
    model, config = linear(ConservativeModel, CQLConfig, BOX, conservative_weight=2.0, action_samples=1)
    put_critics(model)
    put(model.actor, [[0.5], [0]])
    batch = NOW, floats([0.5]), REWARD, DISCOUNT, LATER, None, None, floats([0])
    results = ConservativeLoss(model, config)(*batch, floats([0], [0]), floats([0.25]))
    own = np.tanh([0.5, 1])
    actions, densities = np.append(own, -0.5), np.append(math.exp(log_normal(0, 0, 0)) / (1 - own**2), 0.5)
    gap, target = math.log(np.mean(np.exp(1 + 2 * actions) / densities)) - 2, 1 + 0.5 * (20 + own[1])
    loss, _, value, logged_gap = numbers(results)
    assert [loss, value, logged_gap] == pytest.approx([(2 - target) ** 2 + (3 - target) ** 2 + 4 * gap, 2, gap], 1e-3)
