"""A curriculum reaches the copies on a private Ray's workers, and on a worker that replaces a lost one."""

import gymnasium
import pytest
import ray

from msrl_core.utils.callback import Callback


def task():
    class Wage(gymnasium.Env):  # a local class is sent to the workers as code
        observation_space, action_space, pay = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2), -1.0

        def reset(self, seed=None, options=None):
            self.owed = self.pay
            return 0, {}

        def step(self, action):
            return 0, self.owed, True, False, {}

    return Wage


class LoseAWorker(Callback):
    def iteration_end(self, params):
        if params.total_steps == 800:
            ray.kill(params.trainer.msrl.collect_environment.workers._workers[1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "policy"),
    [
        ({"type": "q-learning"}, "SingleActorLearnerMultiEnvDP"),
        ({"type": "a2c"}, "MultiActorSingleLearnerDP"),
        ({"type": "dqn", "learning_starts": 1600}, "AsyncMultiActorSingleLearnerDP"),
    ],
)
def test_every_worker_follows_the_schedule(train, algorithm, policy):
    env = {"type": task(), "number": 2, "curriculum": {"pay": {"start": 0, "end": 10, "fraction": 0.1}}}
    config = {"algorithm": algorithm, "env": env, "steps": 1600, "deploy": {"type": policy, "worker_num": 2}}
    returns = train("run", config, "eval.every=0", callbacks=[LoseAWorker()]).episodes["return"]
    assert returns[0] == returns.min() == 0 and set(returns[-50:]) == {10}
