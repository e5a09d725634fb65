import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, nn

from msrl_algos_common.memory.through_time import ThroughTime, Unroll
from msrl_algos_common.updates import Descent, Follow, frozen_copy
from msrl_engine_cpu.engine import CpuEngine


@pytest.mark.parametrize(("max_norm", "scale"), [(0, 1), (10, 1), (1, 0.2)])
def test_gradients_are_clipped_by_their_joint_norm(max_norm, scale):
    weights = [Parameter(Tensor(np.zeros(1, np.float32)), name=name) for name in "ab"]
    descent = Descent(weights, max_norm)
    CpuEngine().compile(descent)(0.25, (np.array([3.0]), np.array([-4.0])))
    first_moments = [moment.asnumpy().item() for moment in descent.optimizer.moment1]
    assert first_moments == pytest.approx([0.3 * scale, -0.4 * scale], rel=1e-4)
    assert [weight.asnumpy().item() for weight in weights] == pytest.approx([-0.25, 0.25], rel=1e-4)


@pytest.mark.parametrize(("tau", "expected"), [(0.25, 3), (1, 6)])
def test_a_target_moves_the_share_tau(tau, expected):
    source = nn.Dense(1, 1, weight_init=2.0, has_bias=False)
    target = frozen_copy(source)
    source.weight.asnumpy()[...] = 6
    CpuEngine().bind(Follow([target], [source], tau)).run()
    assert (target.weight.asnumpy().item(), source.weight.asnumpy().item()) == (expected, 6)


class Gru(nn.GRUCell):
    def construct(self, observation, memory):
        return super().construct(observation[0], memory)


class Recurrent(nn.Cell):
    def __init__(self):
        super().__init__()
        self.remember, self.head = Gru(2, 3), nn.Dense(3, 1)

    def construct(self, memories, target):
        error = self.head(memories).reshape(-1) - target
        return (error * error).sum(), error.mean()


@pytest.mark.parametrize("recomputed", [False, True])
def test_gradients_through_time_equal_those_of_the_unrolled_network(recomputed, monkeypatch):
    if recomputed:
        monkeypatch.setattr("msrl_engine_cpu.loops._MOST_KEPT", 0)
    ms.set_seed(0)
    model, generator = Recurrent(), np.random.default_rng(0)
    observation, memory, target = (generator.normal(size=shape).astype(np.float32) for shape in ((8, 2), (8, 3), 8))
    done = np.array([0, 0, 1, 0, 0, 1, 0, 0], bool)  # 4 steps of 2 runs

    def unrolled():
        carry, memories = Tensor(memory[:2]), []
        for step in (slice(start, start + 2) for start in range(0, 8, 2)):
            memories.append(model.remember((Tensor(observation[step]),), carry))
            carry = memories[-1] * Tensor(1 - done[step, None].astype(np.float32))
        return model(ms.ops.concat(memories), Tensor(target))[0]

    loss, gradients = ms.value_and_grad(unrolled, None, model.trainable_params())()
    descent = Descent(model.trainable_params(), 0)
    unroll = Unroll(CpuEngine(), model.remember, (observation,), memory[:2], done)
    update = ThroughTime(unroll, model, descent, np.zeros((), np.float32), [target])
    unroll.run()
    update.run()
    assert unroll.loop.forward() != recomputed
    assert update.outputs[0] == pytest.approx(loss.asnumpy(), rel=1e-3)
    for moment, gradient in zip(descent.optimizer.moment1, gradients, strict=True):
        np.testing.assert_allclose(10 * moment.asnumpy(), gradient.asnumpy(), atol=2e-3)
