"""Dropout and BatchNorm follow what a step is for, and random operators draw from the engine's generators."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import mint, nn, ops

from msrl_algos_common.memory.through_time import ThroughTime, Unroll
from msrl_algos_common.updates import Descent, Follow, frozen_copy
from msrl_engine_cpu.engine import CpuEngine
from msrl_engine_mindspore.eager import EagerEngine
from msrl_engine_mindspore.jit import JitEngine
from msrl_engine_mindspore.randomness import Noise

X = np.float32([[1, 10], [3, 30]])


@pytest.fixture(params=[CpuEngine, JitEngine, EagerEngine])
def engine(request):
    return request.param()


class Networks(nn.Cell):
    def __init__(self):
        super().__init__()
        unchanged = nn.Dense(2, 2, weight_init=ms.Tensor(np.eye(2, dtype="f4")), has_bias=False)
        self.online = nn.SequentialCell(nn.BatchNorm1d(2, eps=1e-9, momentum=0.5), unchanged)
        self.target, self.other = frozen_copy(self.online), nn.SequentialCell(nn.BatchNorm1d(2, eps=1e-9))
        self.gradient = ms.value_and_grad(self.loss, None, self.online.trainable_params(), has_aux=True)

    def loss(self, x):
        online = self.online(x)
        return online.sum(), online, self.target(x), self.other(x)

    def construct(self, x):
        return self.gradient(x)[0][1:]

    def act(self, x):
        return self.online(x)


def test_only_the_network_that_a_step_trains_uses_batch_statistics(engine):
    cell = Networks()
    online, target, other = engine.compile(cell)(X)
    np.testing.assert_allclose(online, [[-1, -1], [1, 1]], rtol=1e-5)
    np.testing.assert_allclose([target, other], [X, X], rtol=1e-5)
    # Half way from a mean of 0 and a variance of 1 to the batch's 2, 20 and (unbiased) 2, 200.
    acted = (X - [1, 10]) / np.sqrt([1.5, 100.5])
    np.testing.assert_allclose(engine.compile(cell.act)(X), acted, rtol=1e-5, atol=1e-6)
    engine.compile(Follow([cell.target], [cell.online], 1.0))()
    np.testing.assert_allclose(engine.compile(cell.target)(X), acted, rtol=1e-5, atol=1e-6)
    assert not any(layer.training for _, layer in cell.cells_and_names())


def test_a_cell_set_to_training_mode_by_hand_stays_so_until_it_is_set_back(engine):
    cell = nn.Dropout(p=0.75).set_train()
    call = engine.compile(cell)
    first, second = call(np.ones(4000)), call(np.ones(4000))
    assert set(first) == {0, 4} and first.mean() == pytest.approx(1, abs=0.1) and (first != second).any()
    cell.set_train(False)
    assert set(call(np.ones(4000))) == {1}


class Noisy(nn.Cell):
    def loss(self, x):
        return ops.dropout(x, 0.5).sum() + 10 * ops.dropout(x, 0.5).sum()

    def construct(self, x):
        value, gradient = ms.value_and_grad(self.loss)(x)
        return value, gradient, ops.standard_normal(x.shape), ops.rand_like(x)

    def discrete(self, x):
        weights = ms.Tensor([1.0, 0.0, 3.0])
        return ops.bernoulli(x, 0.25), ops.randint(2, 5, x.shape), ops.multinomial(weights, x.shape[0])


def test_random_operators_have_their_distributions_and_the_gradient_uses_the_same_mask(engine):
    engine.seed, x = 0, np.ones(4000)
    value, gradient, normal, uniform = engine.compile(Noisy())(x)
    assert set(gradient) == {0, 2, 20, 22} and value == gradient.sum()
    assert [normal.mean(), normal.std(), uniform.mean(), uniform.var()] == pytest.approx([0, 1, 0.5, 1 / 12], abs=0.05)
    coins, integers, picks = engine.compile(Noisy().discrete)(x)
    assert (set(integers), set(picks)) == ({2, 3, 4}, {0, 2})
    assert [coins.mean(), integers.mean(), picks.mean()] == pytest.approx([0.25, 3, 1.5], abs=0.05)
    assert engine.name != "cpu+eager"


class MintNoise(nn.Cell):
    def __init__(self):
        super().__init__()
        self.units, self.channels = mint.nn.Dropout(0.25), mint.nn.Dropout2d(0.25)

    def construct(self, x):
        dropped = self.units(x), self.channels(x), mint.bernoulli(x / 4)
        return *dropped, mint.normal(x, 2.0), mint.randn_like(x), mint.rand(*x.shape), mint.randint(2, 5, x.shape)


def test_mints_random_operators_stay_on_the_tape():
    engine = CpuEngine()
    engine.seed, call = 0, engine.compile(MintNoise().set_train())
    results = call(np.ones((100, 100, 2, 2)))
    assert [each.mean() for each in results] == pytest.approx([1, 1, 0.25, 1, 0, 0.5, 3], abs=0.03)
    assert [each.var() for each in results] == pytest.approx([1 / 3, 1 / 3, 3 / 16, 4, 1, 1 / 12, 2 / 3], rel=0.05)
    assert not np.ptp(results[1], axis=(2, 3)).any() and engine.name == "cpu"


def test_uniform_noise_is_even_and_unrelated_to_its_neighbours_and_to_the_next_draw():
    generator, count = np.random.default_rng(0), 2**18
    first, second = (Noise("random", (count,)).draw(generator) for _ in range(2))
    assert first.min() >= 0 and first.max() < 1
    for other in (second, np.roll(first, 1), np.roll(first, 256)):
        cells = np.histogram2d(first, other, 32, [[0, 1]] * 2)[0]
        assert cells.var() == pytest.approx(count / cells.size, rel=0.2)  # as for Poisson counts


def test_an_engine_goes_on_drawing_from_a_saved_state_whatever_else_it_ran(engine):
    engine.seed, x = 1, np.ones(8)
    call = engine.compile(Noisy())
    first, saved = call(x), engine.save_state()
    engine.compile(Noisy())(np.ones(3))
    second, other = call(x), type(engine)()
    other.restore_state(saved)
    np.testing.assert_equal(other.compile(Noisy())(x), second)
    assert (first[2] != second[2]).all()


class Summing(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight, self.dropout = ms.Parameter(ms.Tensor(np.ones(16, np.float32))), nn.Dropout(p=0.5)

    def construct(self, observation, memory):
        return memory + self.dropout(self.weight * observation[0])


class Total(nn.Cell):
    def __init__(self, remember):
        super().__init__()
        self.remember = remember

    def construct(self, memories):
        return memories.sum() + 0 * self.remember.weight.sum(), memories.mean()


def test_a_gradient_through_time_uses_the_dropout_of_the_forward_pass():
    remember, engine = Summing(), CpuEngine()
    descent = Descent([remember.weight], 0)
    descent.optimizer = nn.SGD([remember.weight])
    unroll = Unroll(engine, remember, (np.ones((3, 16), "f4"),), np.zeros((1, 16), "f4"), np.zeros(3, bool))
    learn = ThroughTime(unroll, Total(remember), descent, np.array(1, "f4"), ())
    unroll.run()
    total = unroll.memories.sum(0)  # it is linear in the weights, which are 1, so it is its own gradient
    learn.run()
    assert len(set(total)) > 3 and engine.name == "cpu"
    np.testing.assert_allclose(remember.weight.asnumpy(), 1 - total)
