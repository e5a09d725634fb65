import numpy as np
import pytest
from mindspore import Tensor

from msrl_algos_common.distributions import best_value
from msrl_algos_dqn.algorithm import DQNConfig
from msrl_algos_dqn.learner import QLoss, huber
from msrl_algos_dqn.model import Combinations, QModel
from msrl_core.environment import Space, Spaces
from msrl_core.testing import AlgorithmSuite

SMALL = {"type": "dqn", "hidden": [16], "learning_starts": 100, "learning_rate": 3e-3, "buffer_size": 1000}


class TestDQN(AlgorithmSuite):
    config = {"algorithm": SMALL | {"double": False, "target_every": 50}, "steps": 3000}


class TestEveryOptionTogether(AlgorithmSuite):
    options = {"dueling": True, "n_step": 2, "prioritized": True, "tau": 0.05, "target_every": 1}
    config = {"algorithm": SMALL | options, "steps": 6000, "env": {"number": 3}}


def tensor(values, dtype=np.float32):
    return Tensor(np.array(values, dtype))


def test_the_next_value_is_the_targets_at_the_best_legal_selection():
    target_q, selecting_q = tensor([[10, 20, 30], [10, 20, 30]]), tensor([[3, 2, 1], [3, 2, 1]])
    legal = tensor([[1, 1, 1], [0, 1, 0]], bool)
    assert best_value(target_q, selecting_q, legal).asnumpy().tolist() == [10, 20]
    assert best_value(target_q, target_q, legal).asnumpy().tolist() == [30, 20]


def test_huber_is_square_then_straight():
    assert huber(tensor([0.5, -1, 3, -4])).asnumpy().tolist() == [0.125, 0.5, 2.5, 3.5]


def table_model(online, target, **settings):
    """Return a model whose Q-values for two states are these tables."""
    spaces = Spaces(Space((), np.int32, 0, 2), Space((), np.int32, 0, 2))
    model = QModel({"config": DQNConfig(hidden=(), **settings), "spaces": spaces, "engine": None, "seed": 0})
    for network, table in ((model.online, online), (model.target, target)):
        network.head[0].weight.asnumpy()[...], network.head[0].bias.asnumpy()[...] = np.transpose(table), 0
    return model


@pytest.mark.parametrize(("double", "errors"), [(False, [2 - 21, 3 - 5]), (True, [2 - 16, 3 - 5])])
def test_the_loss_has_one_weighted_term_a_row(double, errors):
    model = table_model([[1, 2], [3, 0]], [[10, 20], [30, 40]])
    states, choices = tensor([0, 1], np.int32), tensor([[1], [0]], np.int32)
    batch = (states,), choices, tensor([1, 5]), tensor([0.5, 0]), (1 - states,), None, tensor([1, 0.5])
    loss, sizes, q_value = (output.asnumpy() for output in QLoss(model, DQNConfig(double=double, huber=True))(*batch))
    assert sizes.tolist() == np.abs(errors).tolist()
    assert (loss, q_value) == ((-errors[0] - 0.5 + 0.5 * 1.5) / 2, 2.5)


def test_dueling_adds_the_value_to_centred_advantages():
    model = table_model([[10, 1, 3], [0, 0, 0]], [[0] * 3] * 2, dueling=True)
    assert model.q_values((tensor([0], np.int32),), None).asnumpy().tolist() == [[9, 11]]


def test_exploration_is_random_below_epsilon_and_always_legal():
    model, seen = table_model([[1, 2], [0, 0]], [[0, 0]] * 2), (tensor([0] * 4, np.int32),)
    noise = tensor([[0.31, 0.9, 0.1], [0.29, 0.9, 0.1], [0.29, 0.9, 0.1], [0.31, 0.1, 0.9]])
    mask = tensor([[1, 1], [1, 1], [0, 1], [1, 0]], bool)
    assert model.choose(seen, mask, noise, tensor(0.3)).asnumpy()[:, 0].tolist() == [1, 0, 1, 0]


def test_combinations_are_numbered_and_masked_by_every_feature():
    combinations = Combinations(Space(2, np.int32, [5, 0], [7, 3]))
    numbers = tensor(np.arange(6)[:, None], np.int32)
    choices = combinations.choice(numbers)
    assert combinations.action(choices).asnumpy().tolist() == [[5, 0], [5, 1], [5, 2], [6, 0], [6, 1], [6, 2]]
    assert combinations.number(choices).asnumpy().tolist() == numbers.asnumpy().tolist()
    assert combinations.legal(tensor([[0, 1, 1, 0, 1]], bool)).asnumpy().nonzero()[1].tolist() == [3, 5]
