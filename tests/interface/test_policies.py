import math

import mindspore as ms
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mindspore import Tensor, nn

from msrl_core import state
from msrl_core.engine import seed_weights
from msrl_core.network import FullyConnectedNet
from msrl_core.policy import EpsilonGreedyPolicy, GreedyPolicy, Policy, RandomPolicy
from msrl_engine_mindspore.eager import EagerEngine
from msrl_engine_mindspore.jit import JitEngine

VALUES = np.float32([[1, 9, 3, 0], [7, 2, 3, 0], [-3, -2, -1, -4]])  # greedy: 1, 0, 2
NOISE = np.float32([[0.49, 0.8], [0.51, 0.8], [0.1, 0.3]])  # random: 3, 3, 1
HALF_LIFE = np.float32(100 * math.log(2))  # of `exploring`


def exploring(size=1, **options):
    return EpsilonGreedyPolicy(nn.Identity(), size, 0.8, 0.2, 100, 4, **options)


def test_the_base_policy_is_abstract():
    with pytest.raises(NotImplementedError, match="construct"):
        Policy()()


def test_greedy_takes_the_largest_value_of_the_last_axis():
    policy = GreedyPolicy(nn.Identity())
    assert policy(Tensor(VALUES)).dtype == ms.int32
    assert policy(Tensor(VALUES)).asnumpy().tolist() == [1, 0, 2]
    assert policy(Tensor(VALUES[None])).asnumpy().tolist() == [[1, 0, 2]]


def test_random_gives_each_action_an_equal_slice_of_the_noise():
    actions = RandomPolicy(4)(np.array([0, 0.249, 0.25, 0.74, 0.75, 1 - 1e-12]))
    assert actions.dtype == ms.int32
    assert actions.asnumpy().tolist() == [0, 0, 1, 2, 3, 3]


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.integers(1, 100_000), st.floats(0, 1, exclude_max=True))
def test_a_random_action_is_always_legal(count, draw):
    assert 0 <= RandomPolicy(count)(np.array([draw])).item() < count


def test_a_direct_call_draws_the_next_noise():
    policy = RandomPolicy(1000, seed=3)
    expected = (RandomPolicy(1000, seed=3).noise(5) * 1000).astype(int)
    assert [policy().asnumpy().tolist() for _ in range(5)] == expected[:, None].tolist()


@pytest.mark.parametrize("size", [1, (1, 1), 3, (3, 1)])
@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_epsilon_decays_whatever_the_shapes(size, shape):
    policy, step = exploring(size), Tensor(np.full(shape, HALF_LIFE))
    assert policy.epsilon(step).asnumpy() == pytest.approx(np.full(size, 0.5), rel=1e-5)
    assert policy(VALUES, step, NOISE).asnumpy().tolist() == [3, 0, 1]


def test_each_row_can_have_its_own_step():
    # Epsilon is 0.2, 0.8 and 0.2.
    assert exploring(3)(VALUES, np.array([10**6, 0, 10**6]), NOISE).asnumpy().tolist() == [1, 3, 1]


def test_agents_of_a_batch_explore_independently():
    actions = exploring(seed=0)(np.broadcast_to(VALUES[0], (2, 5000, 4)).copy(), HALF_LIFE).asnumpy()
    assert actions.shape == (2, 5000)
    np.testing.assert_allclose(np.bincount(actions[0]) / 5000, [0.125, 0.625, 0.125, 0.125], atol=0.02)


def test_one_state_gives_one_action():
    policy = EpsilonGreedyPolicy(FullyConnectedNet(4, 10, 2), 1, 0.1, 0.1, 100, 2)
    action = policy(Tensor(np.ones((1, 4), np.float32)), Tensor([10.0]))
    assert (action.shape, action.dtype) == ((1,), ms.int32)


@pytest.mark.parametrize("seeder", [ms.set_seed, seed_weights])
def test_unseeded_policies_differ_but_follow_the_global_seed_or_the_sessions(seeder):
    def draws(seed):
        seeder(seed)
        return [RandomPolicy(2).noise(4).tolist(), RandomPolicy(2).noise(4).tolist()]

    first = draws(1)
    assert first[0] != first[1]
    assert draws(1) == first != draws(2)


def test_saving_covers_the_weights_and_the_generator():
    saved, restored = (EpsilonGreedyPolicy(FullyConnectedNet(4, 3, 2), 1, 1, 0, 9, 2, seed=seed) for seed in (1, 2))
    saved.noise(7)
    state.restore({"policy": restored}, state.save({"policy": saved}))
    np.testing.assert_array_equal(restored.noise(3), saved.noise(3))
    for mine, theirs in zip(restored.get_parameters(), saved.get_parameters(), strict=True):
        np.testing.assert_array_equal(mine.asnumpy(), theirs.asnumpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RandomPolicy(0), "action_space_dim is 0"),
        (lambda: EpsilonGreedyPolicy(nn.Identity(), 1, 0.1, 0.9, 100, 2), "epsi_low <= epsi_high"),
        (lambda: EpsilonGreedyPolicy(nn.Identity(), 1, 0.9, 0.1, 0, 2), "decay is 0"),
        (lambda: exploring()(VALUES, 0, NOISE[:1]), "two draws for each action"),
        (lambda: exploring()(VALUES, np.zeros(2)), "`step` must have"),
        (lambda: exploring(2)(VALUES, 0), "`size` must have"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("engine", [EagerEngine, JitEngine])
def test_compiled_policies_follow_their_noise(engine):
    act = engine().compile(exploring())
    assert act(VALUES, HALF_LIFE, NOISE).tolist() == [3, 0, 1]
    assert act(VALUES, HALF_LIFE, 1 - NOISE).tolist() == [1, 0, 2]
    assert act(VALUES, 0, NOISE).tolist() == [3, 3, 1]
    assert engine().compile(RandomPolicy(4))(np.float32([0.8, 0.3])).tolist() == [3, 1]
    assert engine().compile(GreedyPolicy(nn.Identity()))(VALUES).tolist() == [1, 0, 2]


@pytest.mark.parametrize(("build", "inputs"), [(exploring, (VALUES, 0)), (lambda: RandomPolicy(4), ())])
def test_compiling_without_noise_runs_eagerly_and_says_how_to_pass_it(build, inputs, caplog):
    JitEngine().compile(build())(*inputs)
    assert "policy.noise(batch)" in caplog.text
