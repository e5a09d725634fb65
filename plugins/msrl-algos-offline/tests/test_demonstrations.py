import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import msrl_core
from msrl_core import InputError
from msrl_core.utils.callback import Callback


class Idle(gymnasium.Env):
    """Shows 0 and pays 0, so whatever else is in a batch came from the data."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, bool(self.np_random.random() < 0.2), False, {}


LOGS = {"observation": [1, 2, 3, 4], "action": [6, 5, 6, 5], "reward": [10, 20, 30, 40], "episode": [0, 0, 1, 1]}
LOGS |= {"terminated": [0, 1, 0, 0]}


def config(steps=24, **settings):
    algorithm = {"type": "dqn", "hidden": [4], "batch_size": 16, "learning_starts": 8, "train_every": 1, "gamma": 0.5}
    algorithm |= {"n_step": 1, "normalize_rewards": False, "data_share": 0.25, **settings}
    return {"algorithm": algorithm, "env": Idle, "data": {"path": LOGS}, "steps": steps, "eval": {"every": 0}}


class Keep(Callback):
    def end(self, params):
        (self.replay,) = params.trainer.msrl.actors.experiences


def replay_after(tmp_path, config):
    keep = Keep()
    msrl_core.train(config, out=tmp_path / "run", callbacks=[keep], progress=False)
    return keep.replay


def test_a_share_of_each_batch_is_logged_transitions(tmp_path):
    replay, seen = replay_after(tmp_path, config()), set()
    for _ in range(20):
        replay.sample()
        batch = replay.batch
        logged = batch.observation[0][:, 0] > 0
        assert logged.sum() == 4
        fields = batch.observation[0], batch.choice, batch.reward, batch.discount, batch.next_observation[0]
        seen |= set(map(tuple, np.column_stack(fields)[logged].tolist()))
    # The termination has no discount, and the cut in the last row is no transition.
    assert seen == {(1, 1, 10, 0.5, 2), (2, 0, 20, 0, 2), (3, 1, 30, 0.5, 4)}


def test_the_errors_of_logged_rows_become_no_priority_of_replay(tmp_path):
    replay = replay_after(tmp_path, config(prioritized=True, priority_alpha=1))
    errors = np.zeros(16, np.float32)
    prioritise = replay.prioritiser(errors)
    for _ in range(60):
        replay.sample()
        errors[...] = np.where(replay.batch.observation[0][:, 0] > 0, 1000, 1)
        prioritise()
    replay.sample()
    np.testing.assert_allclose(replay.batch.weight, 1, rtol=1e-5)  # all slots are alike


@pytest.mark.slow
def test_with_memory_whole_windows_are_logged(tmp_path):
    replay = replay_after(tmp_path, config(memory=4, sequence=4, burn_in=2))
    replay.sample()
    assert (replay.observations[0].reshape(6, 4) > 0).tolist() == 6 * [[True, False, False, False]]
    assert np.any(replay.hooks["data"].state_parts()["logs"].state_parts()["memories"])


def test_data_changes_two_defaults_but_no_setting_that_was_given(tmp_path):
    given = config(steps=1)
    runs = [msrl_core.train(given, {"algorithm.layer_norm": False}, out=tmp_path / "given", progress=False)]
    del given["algorithm"]["n_step"]
    runs.append(msrl_core.train(given, out=tmp_path / "default", progress=False))
    stored = [run.config["algorithm"] for run in runs]
    assert [(each["n_step"], each["layer_norm"]) for each in stored] == [(1, False), (3, True)]


def test_a_resumed_run_is_the_straight_one(tmp_path):
    straight = msrl_core.train(config(prioritized=True, priority_beta=1), out=tmp_path / "a", progress=False)
    paused = msrl_core.train(config(16, prioritized=True, priority_beta=1), out=tmp_path / "b", progress=False)
    resumed = msrl_core.resume(paused, {"steps": 24, "data.path": LOGS, "env": Idle}, progress=False)
    expected, found = (run.checkpoints.find("last").read("policy") for run in (straight, resumed))
    np.testing.assert_equal(dict(found), dict(expected))


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"data.reward": False}, "needs rewards"), ({"algorithm.constraints.cost": 1}, "holds no costs")],
)
def test_data_that_cannot_serve_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        msrl_core.train(config(), changes, out=tmp_path / "run", progress=False)
