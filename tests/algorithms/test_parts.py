"""The built-in parts go on working when a user changes a model, or an environment fails."""

import numpy as np
import pytest
from mindspore import nn

import msrl_core
from msrl_algos_ac.off_policy.algorithms import SAC
from msrl_algos_ac.off_policy.soft import SoftModel
from msrl_algos_common.updates import frozen_copy
from msrl_core.testing.tasks import Aim, Match
from msrl_core.utils.callback import Callback


class OwnHeads(SoftModel):
    def __init__(self, params):
        super().__init__(params)
        for critic in self.critics.each:
            critic.head = nn.SequentialCell(nn.Dense(4, 8), nn.Tanh(), nn.Dense(8, 1))
        self.target_critics = frozen_copy(self.critics)


class OwnSAC(SAC):
    model = OwnHeads


def test_the_heads_of_sacs_critics_can_be_replaced(tmp_path):
    algorithm = {
        "type": OwnSAC,
        "hidden": [],
        "batch_size": 16,
        "learning_starts": 50,
        "learning_rate": 1e-2,
        "gamma": 0,
    }
    run = msrl_core.train({"algorithm": algorithm, "env": Aim, "steps": 600, "eval.every": 0}, out=tmp_path)
    loss = run.metrics["loss"][:, 1]
    assert loss[-1] < 0.3  # 2 for critics that learn nothing


class Fragile(Match):
    """Copy 1 raises at its step number `fails_at`."""

    fails_at, taken = None, 0

    def step(self, action):
        self.taken += 1
        if self._env_id == 1 and self.taken == self.fails_at:
            raise RuntimeError("lost")
        return super().step(action)


class Memories(Callback):
    def begin(self, params):
        self.rollout = params.trainer.msrl.actors.experiences[0]
        self.live = self.rollout.live[-1].copy()
        ends, (*_, self.final) = self.rollout.truncated_ends() or ([], [self.live[:0]])
        self.remembered = self.rollout.slots.remembered[ends]


@pytest.mark.parametrize(("fails_at", "truncate"), [(5, 0), (7, 2)])
def test_the_step_that_an_environment_failed_in_leaves_no_trace_in_a_memory(tmp_path, monkeypatch, fails_at, truncate):
    algorithm = {"type": "ppo", "hidden": [], "memory": 4, "rollout": 8, "sequence": 4, "batch_size": 16}
    config = {"algorithm": algorithm, "env": {"type": Fragile, "number": 2}, "steps": 16, "eval.every": 0}
    monkeypatch.setattr(Fragile, "fails_at", fails_at)
    with pytest.raises(RuntimeError, match="lost"):
        msrl_core.train(config, out=tmp_path, progress=False)
    monkeypatch.setattr(Fragile, "fails_at", None)
    msrl_core.resume(tmp_path, {"env.type": Fragile}, callbacks=[seen := Memories()], progress=False)
    assert not seen.live.any() and len(seen.final) == truncate
    np.testing.assert_array_equal(seen.final, seen.remembered)
