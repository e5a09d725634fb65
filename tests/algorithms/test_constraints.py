"""Limits on an episode's costs, on a task whose constrained optimum is known."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import msrl_core
from msrl_core import InputError, TrainingError
from msrl_core.testing import tasks
from msrl_core.testing.algorithm import StopAt
from msrl_core.utils.callback import Callback


class Burners(gymnasium.Env):
    """Each of two burners earns its setting, and costs the square of it, for 4 steps.

    So under a limit L a burner is best kept at sqrt(L / 4), where its multiplier is 1 / sqrt(L).
    """

    observation_space, action_space = spaces.Discrete(5), spaces.Box(0, 1, (2,))

    def __init__(self, reward=1.0, fuel=1.0, soot=1.0):
        self.units = reward, fuel, soot

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        (reward, fuel, soot), (first, second) = self.units, action.tolist()
        return (
            self.time,
            reward * (first + second),
            self.time == 4,
            False,
            {"fuel": fuel * first**2, "soot": soot * second**2},
        )

    def save_state(self):
        return {"time": self.time}

    def restore_state(self, state):
        self.time = state["time"]


def train(out, algorithm, steps, *callbacks, env=Burners, **more):
    config = {"algorithm": {"hidden": [16], **algorithm}, "env": env, "steps": steps, "eval.every": 0, **more}
    return msrl_core.train(config, out=out, callbacks=callbacks, progress=False)


PPO = {"type": "ppo", "learning_rate": 1e-3, "epochs": 4}
SAC = {"type": "sac", "batch_size": 32, "learning_rate": 1e-3, "learning_starts": 100}


@pytest.mark.parametrize(("algorithm", "steps"), [(PPO, 120_000), (SAC, 20_000)])
@pytest.mark.slow
def test_two_limits_in_odd_units_are_kept_at_the_optimum(tmp_path, algorithm, steps):
    """The settings should be 0.5 and 0.25, for a return of 3. Without the limits it is 8."""
    env = {"type": Burners, "kwargs": {"reward": 1e-3, "fuel": 1e6, "soot": 1e-4}}
    limits = {"fuel": 1e6, "soot": 0.25e-4}
    run = train(
        tmp_path, algorithm | {"constraints": limits}, steps, env=env, **{"eval.every": steps // 20, "eval.episodes": 2}
    )
    played = msrl_core.evaluate(run, episodes=1)
    assert all(played.sums[key][0] <= limit for key, limit in limits.items())
    assert played.mean_return > 2.7e-3
    assert np.median(run.metrics["fuel_multiplier"][-20:, 1]) == pytest.approx(1e-9, rel=0.4)


def test_a_limit_that_cannot_be_reached_changes_nothing(tmp_path):
    free, limited = (
        train(tmp_path / str(len(each)), PPO | {"constraints": each}, 4096) for each in ({}, {"fuel": 100})
    )
    np.testing.assert_equal(*(run.checkpoints.find("last").read("policy") for run in (free, limited)))


def test_replayed_steps_are_charged_by_the_present_multiplier(tmp_path):
    class Draw(Callback):
        def end(self, params):
            replay = params.trainer.msrl.actors.experiences[0]
            replay.sample()
            self.batch, self.multiplier = replay.batch, replay.hooks["constraints"].metrics()["fuel_multiplier"]

    train(tmp_path, SAC | {"constraints": {"fuel": 0.1}, "normalize_rewards": False}, 1200, drawn := Draw())
    first, second = (drawn.batch.choice.T + 1) / 2
    assert drawn.multiplier > 0.1
    np.testing.assert_allclose(drawn.batch.reward, first + second - drawn.multiplier * first**2, atol=1e-5)


@pytest.mark.parametrize(("algorithm", "steps"), [(PPO, 6144), (SAC, 1200)])
def test_a_resumed_run_equals_a_straight_one(tmp_path, algorithm, steps):
    algorithm = algorithm | {"constraints": {"fuel": 0.1}}
    straight, stopped = (
        train(tmp_path / "a", algorithm, steps),
        train(tmp_path / "b", algorithm, steps, StopAt(steps // 2 + 9)),
    )
    msrl_core.resume(stopped, {"env": Burners}, progress=False)
    assert straight.metrics["fuel_multiplier"][-1, 1] > 0
    np.testing.assert_equal(*(run.checkpoints.find("last").read("policy") for run in (straight, stopped)))


@pytest.mark.slow
def test_workers_give_the_same_run(tmp_path):
    algorithm = PPO | {"constraints": {"fuel": 0.1}}
    runs = [train(tmp_path / str(n), algorithm, 4096, env={"type": Burners, "num_proc": n}) for n in (1, 2)]
    np.testing.assert_equal(*(run.checkpoints.find("last").read("policy") for run in runs))


class CostlyTeam(tasks.TeamMatch):
    def step(self, action):
        step = super().step(action)
        step.info = {"cost": 0.5}
        return step


@pytest.mark.slow
def test_a_team_counts_each_steps_cost_once(tmp_path):
    run = train(tmp_path, {"type": "ippo", "constraints": {"cost": 1}}, 6144, env=CostlyTeam)
    assert run.metrics["cost_episode_sum"][-1, 1] == 2 and run.metrics["cost_multiplier"][-1, 1] > 0


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"feul": 1}, r"limits info\['feul'\], which the environment did not give.*has fuel, soot"),
        ({"fuel": "low"}, "algorithm.constraints.fuel is 'low', but it must be a number"),
        (5, "algorithm.constraints is 5, but it must be a table"),
    ],
)
def test_bad_limits_are_refused(tmp_path, limits, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, PPO | {"constraints": limits}, 1024)


class Breaking(Burners):
    taken = 0

    def step(self, action):
        *outcome, info = super().step(action)
        self.taken += 1
        return *outcome, info | {"fuel": np.nan} if self.taken == 150 else info


def test_a_cost_of_nan_stops_the_run_and_loses_nothing(tmp_path):
    with pytest.raises(TrainingError, match=r"gave info\['fuel'\] = nan"):
        train(tmp_path, PPO | {"constraints": {"fuel": 1}}, 2048, env=Breaking)
    assert msrl_core.Run(tmp_path).checkpoints.find("last").read("policy")
    assert msrl_core.resume(tmp_path, {"env": Breaking}, progress=False).summary["steps"] >= 2048
