import math

import attrs
import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

from msrl_algos_ac.off_policy.algorithms import CrossQConfig, SACConfig, TQCConfig
from msrl_algos_ac.off_policy.cross import CrossLoss, CrossModel
from msrl_algos_ac.off_policy.renormalization import BatchRenorm, FoldedDense
from msrl_algos_ac.off_policy.soft import SoftLoss, SoftModel
from msrl_algos_ac.off_policy.truncated import TruncatedLoss, TruncatedModel
from msrl_core import SettingError
from msrl_core.environment import Space, Spaces
from msrl_engine_cpu.engine import CpuEngine

ENTROPY = 0.5 * math.log(2 * math.pi)  # of a standard normal sample of 0
SPACES = Spaces(Space(1, np.float32), Space(1, np.float32, 2, 6))


def floats(values):
    return Tensor(np.array(values, np.float32))


def build(cls, config):
    model = cls({"config": config, "spaces": SPACES, "engine": None, "seed": 0})
    if not config.hidden:
        set_line(model.actor.head[0], 0, 0)
    return model


def set_line(dense, weight, bias):
    dense.weight.asnumpy()[...], dense.bias.asnumpy()[...] = weight, bias


def test_tqc_drops_the_highest_of_the_pooled_quantiles_from_the_target_alone():
    config = TQCConfig(hidden=(), quantiles=2, dropped_quantiles=1, temperature=1 / ENTROPY)
    model = build(TruncatedModel, config)
    for critics, biases in ((model.target_critics, ([50, 70], [3, 1])), (model.critics, ([2, 2], [2, 6]))):
        for critic, bias in zip(critics.each, biases, strict=True):
            set_line(critic.head[0], 0, bias)
    seen, zero = (floats([[0]]),), floats([[0]])
    # Dropping each critic's own highest would keep 50. Entropy adds 1.
    np.testing.assert_allclose(model.next_value(seen, zero).asnumpy(), [[2, 4]], rtol=1e-5)
    loss, error, value = TruncatedLoss(model, config)(
        seen, zero, floats([1]), floats([0.5]), seen, None, floats([3]), zero
    )
    # The targets are 2 and 3, and the levels 0.25 and 0.75. An error of 1 costs 0.5, of 3 2.5, and of 4 3.5.
    pairs = [0.25 * 0.5, 0.75 * 0.5, 0.25 * 0.5, (1 - 0.75) * (3.5 + 2.5)]
    np.testing.assert_allclose([loss.item(), error.item(), value.item()], [3 * sum(pairs) / 8, 0.5, 3], rtol=1e-5)
    assert SoftLoss(model, config)(seen, zero)[0].item() == pytest.approx(-3 - 1, rel=1e-5)


def test_crossq_values_a_step_and_its_successor_by_their_joint_statistics():
    config = CrossQConfig(hidden=(), renorm_actor=False, temperature=1 / ENTROPY, normalize_observations=False)
    model = build(CrossModel, config)
    for critic, bias in zip(model.critics.each, (1, 0), strict=True):
        set_line(critic.head[0].dense, [[1, 0]], bias)
    model.critics.set_train()
    zero, before, after = floats([[0], [0]]), (floats([[0], [0]]),), (floats([[200], [200]]),)
    gradient = ms.value_and_grad(CrossLoss(model, config), None, model.critics.each[1].head[0].dense.bias, has_aux=True)
    (loss, _, value), slope = gradient(before, zero, floats([1, 1]), floats([0.5, 0]), after, None, None, zero)
    # Together they are -1 and 1, where apart each would be 0. So the values are 0 and -1, and the targets 2 and 1.
    np.testing.assert_allclose([loss.item(), value.item()], [(4 + 9 + 1 + 4) / 2, 0], atol=1e-4)
    assert slope.item() == pytest.approx(-(3 + 2), rel=1e-4)  # none of it through the target
    assert not [name for name, _ in model.parameters_and_names() if "target" in name]


class Training(nn.Cell):
    def __init__(self, norm):
        super().__init__()
        self.norm, self.gradient = norm, ms.value_and_grad(self.first, 0, norm.trainable_params(), has_aux=True)

    def first(self, x):
        normal = self.norm(x)
        return normal[0].sum(), normal

    def construct(self, x):
        (_, normal), (slope, _) = self.gradient(x)
        return normal, slope


def test_batch_renormalisation_follows_the_running_statistics_within_limits_after_its_warm_up():
    engine, norm = CpuEngine(), BatchRenorm(2, momentum=0.5, warm_up=1)
    train, signs = engine.compile(Training(norm)), np.float32([[-1], [-1], [1], [1]])
    normal, plain_slope = train(np.float32([20, 20]) + 10 * signs)
    np.testing.assert_allclose(normal, np.tile(signs, 2), rtol=1e-4)
    np.testing.assert_allclose(plain_slope[:, 0], [0.05, -0.05, 0, 0], atol=1e-5)
    deviation = math.sqrt(50.5)  # half way from 1 to 100, as the mean is from 0 to 20
    np.testing.assert_allclose(engine.compile(norm)([[10.0, 20.0]]), [[0, 10 / deviation]], rtol=1e-4, atol=1e-6)
    normal, slope = train(np.float32([20, 1000]) + np.float32([10, 100]) * signs)
    np.testing.assert_allclose(normal, np.hstack([(10 + 10 * signs) / deviation, 5 + 3 * signs]), atol=1e-4)
    np.testing.assert_allclose(slope, plain_slope * [10 / deviation, 0.3], atol=1e-5)
    assert engine.name == "cpu"


def test_folding_changes_neither_values_nor_gradients():
    random, norm = np.random.default_rng(0), BatchRenorm(3)
    folded, x = FoldedDense(norm, nn.Dense(3, 2)).set_train(), floats(random.normal(2, 3, (8, 3)))
    for weight in folded.trainable_params():
        weight.asnumpy()[...] = random.normal(size=weight.shape)
    results = []
    for layer in (folded, lambda x: folded.dense(norm(x))):
        gradient = ms.value_and_grad(lambda x, layer=layer: ops.sin(layer(x)).sum(), 0, folded.trainable_params())
        value, (slope, slopes) = gradient(x)
        results.append(np.concatenate([each.asnumpy() for each in (value, slope, *slopes)], axis=None))
    np.testing.assert_allclose(*results, atol=1e-4)


def test_critics_can_have_their_own_widths():
    model = build(SoftModel, SACConfig(hidden=(3,), critic_hidden=(5, 7)))
    networks = model.actor, model.critics.each[1], model.target_critics.each[0]
    widths = [[layer.out_channels for layer in each.head if isinstance(layer, nn.Dense)] for each in networks]
    assert widths == [[3, 2], [5, 7, 1], [5, 7, 1]]


def test_settings_that_could_not_work_are_refused():
    with pytest.raises(SettingError, match=r"less than quantiles \(2\)"):
        TQCConfig(quantiles=2)
    with pytest.raises(SettingError, match="at least 2"):
        CrossQConfig(batch_size=1)
    assert "tau" not in attrs.fields_dict(CrossQConfig)
