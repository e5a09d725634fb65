import subprocess
import sys

import numpy as np
import pytest

from msrl_algos_tabular import kernels
from msrl_core.kernels import streams
from msrl_core.testing import AlgorithmSuite

COLUMNS = np.arange(3)[:, None]


class TestQLearning(AlgorithmSuite):
    config = {"algorithm": {"type": "q-learning", "epsilon": 0.5}, "steps": 5000}


class TestSarsa(AlgorithmSuite):
    config = {"algorithm": {"type": "sarsa", "epsilon": 0.5}, "steps": 5000, "env": {"number": 3}}


def updated(done=False, terminated=False, on_policy=False, epsilon=0.0, seed=0):
    """Return Q(0, 1), which was 2, after a reward of 1, and the action promised. The last action is illegal."""
    table, promised = np.array([[0, 2, 0], [4, 6, 99], [10, 8, 99]], float), np.array([-1])
    step = (
        np.array([0]),
        np.array([1]),
        np.ones(1, np.float32),
        np.array([done]),
        np.array([terminated]),
        np.array([False]),
    )
    successors, masks = (np.array([1]), np.array([2])), (np.array([[True, True, False]]),) * 2
    settings = on_policy, 0.5, np.array([0.25]), np.array([epsilon]), streams(seed)
    kernels.update(table, step, successors, masks, COLUMNS, promised, *settings, np.zeros(1), np.zeros(0))
    return table[0, 1], promised[0]


@pytest.mark.parametrize(("ending", "target"), [((False, False), 1 + 3), ((True, False), 1 + 5), ((True, True), 1)])
def test_q_learning_bootstraps_from_the_best_legal_action_of_the_true_successor(ending, target):
    assert updated(*ending, epsilon=1.0) == (2 + 0.25 * (target - 2), -1)


def test_sarsa_bootstraps_from_the_action_that_it_then_takes():
    assert {updated(on_policy=True, epsilon=1.0, seed=seed) for seed in range(20)} == {(2.25, 0), (2.5, 1)}
    assert updated(done=True, on_policy=True) == (3, -1)


def test_ties_are_broken_evenly_among_legal_actions():
    choices, masks = np.zeros(4000, np.int64), np.tile([True, False, True], (4000, 1))
    kernels.explore(choices, choices - 1, np.zeros((1, 3)), choices.copy(), masks, COLUMNS, np.zeros(1), streams(0))
    np.testing.assert_allclose(np.bincount(choices), [2000, 0, 2000], rtol=0.07)


def test_training_and_loading_do_not_import_mindspore(tmp_path):
    script = """
import sys, msrl_core
run = msrl_core.train({"algorithm": "sarsa", "env": "msrl_core.testing.tasks:Match", "steps": 2000})
print(msrl_core.load(run).predict(2), "mindspore" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["7", "False"]
