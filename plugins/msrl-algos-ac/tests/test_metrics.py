import math

import numpy as np
import pytest

import msrl_core
from msrl_algos_ac.metrics import action_bias
from msrl_algos_common.on_policy.estimates import explained_variance


def explained(value, target):
    padded = (np.array([*numbers, 99], np.float32) for numbers in (value, target))
    return explained_variance(*padded, np.array([0, len(value)]))


def test_explained_variance():
    # The targets have variance 2, and the errors 0, 0, 0, 2 have 0.75.
    assert explained([1, 3, 3, 3], [1, 3, 3, 5]) == pytest.approx(1 - 0.75 / 2)
    assert explained([7, 7, 7], [1, 2, 6]) == pytest.approx(0)
    assert explained([1e6, 1e6 + 1], [2e6, 2e6 + 1]) == 1
    assert math.isnan(explained([1, 2], [4, 4]))


def test_switching_between_bounds_is_no_bias():
    choices = np.array([[1, -3], [-1, -1], [1, -2], [-1, -1]], np.float32)
    assert action_bias(choices) == 0.5  # 0 for the first feature, and 1 for the second


def test_target_kl_cuts_the_passes_short_only_when_it_is_exceeded(tmp_path):
    def train(target_kl):
        algorithm = {
            "type": "ppo",
            "learning_rate": 0.01,
            "epochs": 10,
            "rollout": 128,
            "batch_size": 128,
            "target_kl": target_kl,
        }
        config = {"algorithm": algorithm, "env": "CartPole-v1", "preset": False, "steps": 3072, "eval.every": 0}
        return msrl_core.train(config, out=tmp_path / str(target_kl), progress=False)

    free, loose, tight = train(None), train(100.0), train(1e-5)
    assert free.summary["updates"] == loose.summary["updates"] == 3 * 80
    assert free.metrics["loss"].tolist() == loose.metrics["loss"].tolist()
    # A rollout's first minibatch has a kl of 0, and its second exceeds the limit: 2 of the 8 in a pass.
    assert tight.summary["updates"] == 3 * 2 and tight.metrics["epochs"][:, 1].tolist() == [0.25] * 3
    assert len(free.metrics["explained_variance"]) == 3 and (free.metrics["explained_variance"][:, 1] < 1).all()
