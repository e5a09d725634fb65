"""Distributions of returns and noisy layers, alone and with DQN's other parts."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn

import msrl_core
from msrl_algos_dqn.algorithm import DQNConfig
from msrl_algos_dqn.distributions import fitted_ends, projected
from msrl_algos_dqn.learner import DistributionalLoss
from msrl_algos_dqn.model import QModel
from msrl_core.environment import Space, Spaces, Step
from msrl_core.testing import AlgorithmSuite
from msrl_core.testing.tasks import Match, Task

SMALL = {"hidden": [16], "learning_starts": 100, "learning_rate": 5e-3, "buffer_size": 1000, "target_every": 50}
RAINBOW = {"noisy": True, "epsilon": 0, "dueling": True, "n_step": 2, "prioritized": True}
slow = pytest.mark.slow


@slow
class TestC51(AlgorithmSuite):
    config = {"algorithm": SMALL | {"type": "c51", "double": False}, "steps": 4000}


@slow
class TestQRDQN(AlgorithmSuite):
    config = {"algorithm": SMALL | {"type": "qr-dqn", "atoms": 8}, "steps": 4000}


@slow
class TestRainbow(AlgorithmSuite):
    config = {"algorithm": SMALL | RAINBOW | {"type": "c51"}, "steps": 6000, "env": {"number": 3}}


@slow
class TestNoisyQuantilesWithMemory(AlgorithmSuite):
    config = {"algorithm": SMALL | RAINBOW | {"type": "qr-dqn", "atoms": 8, "memory": 8}, "steps": 4000}


def tensor(values, dtype=np.float32):
    return Tensor(np.array(values, dtype))


def model_with(**settings):
    spaces = Spaces(Space((), np.int32, 0, 2), Space((), np.int32, 0, 2))
    config = DQNConfig(**{"hidden": ()} | settings)
    return QModel({"config": config, "spaces": spaces, "engine": None, "seed": 0}), config


def fill(network, table):
    """Make the network's outputs for two states these `[state, action, atom]`."""
    network.head[0].weight.asnumpy()[...], network.head[0].bias.asnumpy()[...] = np.reshape(table, (2, -1)).T, 0


def test_projection_splits_clips_and_keeps_the_mass_of_a_return_on_an_atom():
    returns, probabilities = tensor([[0.5, 2, 9], [-3, 4, 3]]), tensor([[0.4, 0.5, 0.1], [0.2, 0.2, 0.6]])
    masses = projected(returns, probabilities, tensor([0, 4])).asnumpy()  # the atoms are 0, 2 and 4
    np.testing.assert_allclose(masses, [[0.3, 0.6, 0.1], [0.2, 0.3, 0.5]], atol=1e-6)


def test_projection_onto_a_point_keeps_all_the_mass():
    assert projected(tensor([[0, 0]]), tensor([[0.5, 0.5]]), tensor([0, 0])).asnumpy().tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("returns", "growth", "expected"),
    [([29, 29], 0.25, [1, 29]), ([-21, 9], 0, [-6, 9]), ([-1, 17], 1, [0, 13]), ([-1, 17], 0.25, [0, 11])],
)
def test_the_ends_cover_a_mean_at_once_and_follow_a_tail_slowly(returns, growth, expected):
    # The ends first drift in to 1 and 9. Clipping -1 and 17 there would change the mean by 1 and by 4.
    ends = fitted_ends(tensor([0, 10]), tensor([[5, 5], returns]), tensor([[0.5, 0.5]] * 2), 0.1, growth)
    assert ends.asnumpy() == pytest.approx(expected, abs=1e-6)


BATCH = (tensor([0], np.int32),), tensor([[1]], np.int32), tensor([1]), tensor([0.5]), (tensor([1], np.int32),)


@pytest.mark.parametrize(
    ("double", "legal", "targets"), [(False, None, [4, 6]), (True, None, [1, 3]), (False, [[1, 0]], [1, 3])]
)
def test_quantiles_regress_on_those_of_the_best_legal_next_action(double, legal, targets):
    model, config = model_with(distribution="quantile", atoms=2, double=double)
    fill(model.online, [[[99, 99], [-2, 0]], [[5, 5], [0, 9]]])
    fill(model.target, [[[99, 99], [99, 99]], [[0, 4], [6, 10]]])
    loss, error, q_value = DistributionalLoss(model, config)(*BATCH, legal and tensor(legal, bool), tensor([0.5]))
    mean = np.mean(targets)  # every error is at least 1, so Huber's loss is the error less a half
    assert loss.item() == pytest.approx(0.5 * (0.25 * (mean + 2 - 0.5) + 0.75 * (mean - 0.5)))
    assert (error.item(), q_value.item()) == pytest.approx(((2 * loss.item()) ** 0.5, -1))


def test_atoms_learn_the_targets_distribution_moved_onto_their_own_support():
    model, config = model_with(distribution="categorical", atoms=3, double=False, gamma=1.0)
    fill(model.online, np.log([[[0.1, 0.1, 0.8], [0.5, 0.3, 0.2]], [[0.1, 0.1, 0.8]] * 2]))
    fill(model.target, np.log([[[0.1, 0.1, 0.8]] * 2, [[0.8, 0.1, 0.1], [0.2, 0.2, 0.6]]]))
    model.online.distribution.ends.asnumpy()[...], model.target.distribution.ends.asnumpy()[...] = (0, 8), (0, 4)
    loss, error, q_value = DistributionalLoss(model, config)(*BATCH, None, None)
    # The target's returns 1, 2 and 3 put 0.2 / 4 + 0.2 / 2 + 0.6 * 3 / 4 on the atom 4, and the rest on 0.
    assert loss.item() == pytest.approx(-0.4 * np.log(0.5) - 0.6 * np.log(0.3), rel=1e-5)
    assert (error.item(), q_value.item()) == pytest.approx((loss.item() ** 0.5, 2.8), rel=1e-5)


def test_dueling_centres_each_quantile_over_the_actions():
    model, _ = model_with(distribution="quantile", atoms=2, dueling=True)
    fill(model.online, [[[10, 20], [1, 0], [3, 8]]] * 2)
    assert model.online(model.prepare(BATCH[0]), True).asnumpy().tolist() == [[[9, 16], [11, 24]]]


def test_noisy_layers_equal_a_network_with_perturbed_weights():
    model, _ = model_with(noisy=True, hidden=(3,))
    generator, expected = np.random.default_rng(0), np.array([1.0, 0.0])
    noise = generator.normal(size=model.noisy.size)
    factors = np.split(np.sign(noise) * np.sqrt(abs(noise)), [2, 5, 8])
    for i, (mean, deviation) in enumerate(zip(model.online.head[::2], model.noisy.deviations, strict=True)):
        deviation.weight.asnumpy()[...] *= generator.uniform(0.5, 2, deviation.weight.shape)
        before, after = factors[2 * i : 2 * i + 2]
        weight = mean.weight.asnumpy() + deviation.weight.asnumpy() * np.outer(after, before)
        expected = weight @ np.maximum(expected, 0) + mean.bias.asnumpy() + deviation.bias.asnumpy() * after
    outputs = model.noisy(model.online, model.prepare(BATCH[0]), tensor([noise]))
    np.testing.assert_allclose(outputs.asnumpy(), [expected], rtol=1e-5)


def test_with_noisy_layers_epsilon_is_still_the_chance_of_a_random_action():
    model, _ = model_with(noisy=True)
    fill(model.online, [[0, 1000], [0, 0]])
    noise = tensor(np.random.default_rng(0).normal(size=(4000, model.noise_size)))
    choices = model.choose((tensor([0] * 4000, np.int32),), None, noise, tensor(0.3))
    assert choices.asnumpy().mean() == pytest.approx(1 - 0.3 / 2, abs=0.02)


def trained(out, algorithm, env, steps=4000):
    config = {"algorithm": SMALL | algorithm, "env": env, "steps": steps, "eval.every": 0}
    return msrl_core.train(config, out=out, progress=False)


@pytest.mark.parametrize(
    ("unit", "floor", "settings"),
    [
        (1e4, 0, {}),
        (1e-3, 0, {}),
        (10, -1.5, {}),
        pytest.param(1e4, -1.5, {"normalize_rewards": False}, marks=slow),
        pytest.param(1e-3, 0, {"normalize_rewards": False}, marks=slow),
    ],
)
def test_c51_finds_its_support_whatever_the_units_of_rewards(tmp_path, unit, floor, settings):
    class Paid(Match):
        def step(self, action):
            step = super().step(action)
            return Step(step.state, unit * (floor + step.reward), step.done, truncated=step.done)

    run = trained(tmp_path, {"type": "c51", "gamma": 0.75, **settings}, Paid, 3000)
    q_values = msrl_core.load(run).q_values([0, 1, 2]) / unit
    np.testing.assert_allclose(q_values, 4 * floor + 3 + np.eye(3), atol=0.15)
    low, high = (run.metrics[name][-1, 1] / unit - 4 * floor for name in ("v_min", "v_max"))
    assert -2 < low < 3.05 and 3.95 < high < 7


class Lottery(Task):
    """A sure 3, or a ticket of which every fiftieth pays 500, and so is worth 10."""

    cues, length, tickets = 1, 1, 0
    observation_space, action_space = Space((), np.int32, 0, 1), Space((), np.int32, 0, 2)

    def reward(self, action):
        self.tickets += int(action)
        return 500.0 * (self.tickets % 50 == 25) if action else 3.0


@slow
def test_c51_counts_a_rare_large_reward_in_full(tmp_path):
    agent = msrl_core.load(trained(tmp_path, {"type": "c51", "learning_rate": {"start": 1e-2}}, Lottery, 8000))
    np.testing.assert_allclose(agent.q_values(0), [3, 10], rtol=0.25)


class Deliveries(Task):
    """Five deliveries. Each costs 2,000 with the right van, and 1,500 more for each size that the van is off."""

    cues, length = 4, 5
    observation_space, action_space = Space(2, np.float32), Space((), np.int32, 0, 4)

    def show(self, cue):
        return np.array([cue, self.time], np.float32)

    def reward(self, action):
        return -2000.0 - 1500 * abs(int(action) - self.cue)


@slow
def test_an_untrained_networks_tails_do_not_stretch_the_support(tmp_path):
    algorithm = {"type": "c51", "hidden": [32], "learning_rate": 1e-3, "target_every": 250, "train_every": 4}
    run = trained(tmp_path, RAINBOW | algorithm | {"n_step": 3}, Deliveries, 6000)
    assert run.metrics["v_min"][:, 1].min() > 1.5 * -32_500  # the worst return


class Normalised(nn.Cell):
    def __init__(self, space):
        super().__init__()
        self.layers = nn.SequentialCell(nn.Dense(3, 8), nn.BatchNorm1d(8), nn.ReLU())

    def construct(self, observation):
        return self.layers(observation.astype(ms.float32))


@slow
@pytest.mark.parametrize("algorithm", [{"type": "c51", **RAINBOW}, {"type": "dqn", "noisy": True}])
def test_a_users_network_with_batch_statistics_stays_on_the_tape(tmp_path, algorithm):
    run = trained(tmp_path, algorithm | {"network": Normalised}, Match, 1500)
    assert run.summary["engine"] == "cpu"
    assert msrl_core.load(run, {"algorithm.network": Normalised}).predict([0, 1, 2]).tolist() == [5, 6, 7]


def test_huber_is_refused_with_a_distribution(tmp_path):
    with pytest.raises(msrl_core.InputError, match="huber does not apply"):
        trained(tmp_path, {"type": "c51", "huber": True}, Match)
