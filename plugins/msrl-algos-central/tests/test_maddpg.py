import numpy as np
import pytest

import msrl_core
from msrl_algos_central.others import blank_choice, fill_others
from msrl_core import InputError
from msrl_core.environment import DictSpace, Space, Step, packed
from msrl_core.testing import StopAt, TeamAlgorithmSuite
from msrl_core.testing.tasks import Task
from msrl_core.utils.callback import Callback

SMALL = {"type": "maddpg", "hidden": [32], "batch_size": 32, "learning_rate": 5e-3, "learning_starts": 200}


@pytest.mark.slow
class TestMADDPG(TeamAlgorithmSuite):
    config = {"algorithm": SMALL | {"gamma": 0.5, "train_every": 4}, "steps": 4000}


def test_a_row_has_every_agents_choice_but_its_own():
    blank = blank_choice(packed(DictSpace({"push": Space((), np.float32, -1, 1), "say": Space((), np.int32, 0, 9)})))
    joint, others = np.arange(1, 13, dtype=np.float32).reshape(2, 3, 2), np.zeros((4, 3, 2), np.float32)
    fill_others(others, joint, np.array([0, 2]), blank)
    assert others.reshape(4, 6).tolist() == [
        [-1, 0, 3, 4, 5, 6],
        [1, 2, 3, 4, -1, 0],
        [-1, 0, 9, 10, 11, 12],
        [7, 8, 9, 10, -1, 0],
    ]


class Pursuit(Task):
    """The leader is paid for answering the cue, and the follower for doing the opposite of whatever the leader does.

    Each observation shows the cue and the time. The limit truncates, and a bystander earns nothing.
    """

    observation_space = Space(2, np.float32, batch_shape=3)
    action_space = Space(1, np.float32, -2, 2, batch_shape=3)
    reward_space = Space((), np.float32, batch_shape=3)
    teams = {"leader": (2,), "bystander": (1,), "follower": (0,)}

    def show(self, cue):
        return np.tile([cue, self.time], (3, 1))

    def reward(self, action):
        follower, _, leader = action[:, 0]
        return np.array([-((follower + leader) ** 2), 0, -((leader - (self.cue - 1)) ** 2)])

    def step(self, action):
        step = super().step(action)
        return Step(step.state, step.reward, step.done, truncated=step.done)


class Replays(Callback):
    def end(self, params):
        self.leader, self.follower = params.trainer.msrl.actors.experiences


def pursue(out, *callbacks, steps=4000):
    settings = {"teams": {"bystander": "random"}, "gamma": 0.3, "n_step": 1, "train_every": 4, "buffer_size": 1500}
    config = {"algorithm": SMALL | settings | {"normalize_rewards": False}, "env": Pursuit, "steps": steps}
    return msrl_core.train(config, ["eval.every=0"], out=out, callbacks=callbacks, progress=False)


def test_each_team_learns_from_its_own_reward_with_the_others_actions_from_the_same_steps(tmp_path):
    run = pursue(tmp_path, seen := Replays())
    actions = msrl_core.load(run).predict([[[cue, 1]] * 3 for cue in range(3)])
    np.testing.assert_allclose(actions[:, [2, 0], 0], [[-1, 1], [0, 0], [1, -1]], atol=0.3)

    follower, leader = seen.follower, seen.leader
    follower.sample()  # from a buffer that has wrapped around
    own, leading = 2 * follower.batch.choice[:, 0], 2 * follower.others[:, 2, 0]
    np.testing.assert_allclose(follower.batch.reward, -((own + leading) ** 2), atol=1e-5)
    np.testing.assert_equal(follower.next_others[:, 2], leader.next_choice)
    assert not follower.others[:, :2].any() and not follower.next_others[:, :2].any()
    next_cue = follower.batch.next_observation[0][:, 0]
    assert np.corrcoef(follower.next_others[:, 2, 0], next_cue)[0, 1] > 0.9


@pytest.mark.slow
def test_several_policies_resume_exactly(tmp_path):
    straight, resumed = pursue(tmp_path / "a", steps=800), pursue(tmp_path / "b", StopAt(408), steps=800)
    msrl_core.resume(resumed, {"env": Pursuit}, progress=False)
    np.testing.assert_equal(*(run.checkpoints.find("last").read("policy") for run in (straight, resumed)))


class Unbounded(Pursuit):
    action_space = Space(1, np.float32, batch_shape=3)


@pytest.mark.parametrize(
    ("settings", "env", "message"), [({}, Unbounded, "needs bounds"), ({"buffer": "priority"}, Pursuit, "priorities")]
)
def test_what_it_cannot_do_is_refused(tmp_path, settings, env, message):
    with pytest.raises(InputError, match=message):
        msrl_core.train({"algorithm": SMALL | settings, "env": env}, out=tmp_path)
