import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import msrl_core
from msrl_core import InputError
from msrl_core.cli import main
from msrl_data import read_data, record


class Lift(gymnasium.Env):
    """Counts floors. Going up from floor 2 ends the task, and a fourth step is the last."""

    observation_space = spaces.Dict(floor=spaces.Discrete(5), clock=spaces.Box(0, 9, (1,)))
    action_space = spaces.Dict(up=spaces.Discrete(2), speed=spaces.Box(0, 5, (1,)))

    def observe(self):
        return {"floor": self.floor, "clock": np.array([self.clock], np.float32)}

    def action_masks(self):
        return np.array([self.floor > 0, True])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.floor = self.clock = 0
        return self.observe(), {}

    def step(self, action):
        self.floor, self.clock = self.floor + int(action["up"]), self.clock + 1
        return self.observe(), float(action["speed"][0]), self.floor == 3, self.clock == 4, {}


def climb(observation):
    return {"up": 1, "speed": np.array([observation["floor"] + 0.5])}


def stay(observation):
    return {"up": int(observation["floor"] == 0), "speed": np.array([7.0])}


def command(*words):
    with pytest.raises(SystemExit) as exit:
        main([str(word) for word in words])
    return exit.value.code or 0


def test_a_rule_is_recorded_with_the_observation_that_ended_each_episode(tmp_path):
    data = record(climb, Lift, ["env.number=2"], episodes=3, out=tmp_path / "set", progress=False)
    floors = data.spaces.observation.assemble(iter(data.observations))["floor"]
    assert floors[data.rows()].tolist() == 3 * [0, 1, 2]
    assert floors[data.next_rows(data.rows())].tolist() == 3 * [1, 2, 3]  # not the 0 of the next episode
    assert data.rewards.tolist() == 3 * [0.5, 1.5, 2.5]
    assert data.terminated.tolist() == 3 * [False, False, True]
    assert data.masks[:2].tolist() == [[False, True], [True, True]]
    assert read_data(tmp_path / "set").fingerprint == data.fingerprint


@pytest.mark.parametrize(("max_steps", "length"), [(None, 4), (2, 2)])
def test_a_time_limit_is_a_cut(max_steps, length, caplog):
    data = record(stay, Lift, episodes=1, max_steps=max_steps, progress=False)
    clock = data.spaces.observation.assemble(iter(data.observations))["clock"]
    assert (len(data.transitions()), data.terminated.any(), clock[-1].item()) == (length, False, length)
    assert "data.clip_actions" in caplog.text  # its speed is out of bounds


def test_noise_is_legal_and_follows_the_seed():
    first, again, other = (record(climb, Lift, episodes=20, epsilon=0.5, seed=s, progress=False) for s in (0, 0, 1))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert 0.3 < np.mean(first.rewards % 1 != 0.5) < 0.7
    assert read_data(first).lengths.max() == 4  # which would refuse an illegal action


def test_a_run_is_recorded_in_its_environment_as_it_acts_or_samples(tmp_path):
    config = {"algorithm": {"type": "ppo", "hidden": [8]}, "env": "CartPole-v1", "steps": 8, "eval": {"every": 0}}
    run = msrl_core.train(config, out=tmp_path / "run", progress=False)
    greedy, sampled = (record(run, episodes=5, checkpoint="last", stochastic=s, progress=False) for s in (False, True))
    for data, same in ((greedy, True), (sampled, False)):
        chosen = msrl_core.load(run).predict(data.observations[0][: len(data)])
        assert np.array_equal(chosen, data.actions) == same
    again = record(run, episodes=5, checkpoint="last", stochastic=True, progress=False)
    assert np.array_equal(again.actions, sampled.actions)


def test_nothing_is_played_for_a_path_that_is_taken(tmp_path):
    (tmp_path / "logs.csv").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        record(lambda _: 1 / 0, Lift, out=tmp_path / "logs.csv")
    assert (tmp_path / "logs.csv").read_text() == "mine"


def test_check_reports_size_returns_coverage_and_faults(tmp_path, capsys):
    table = tmp_path / "logs.csv"
    record(climb, Lift, episodes=2, out=table, progress=False)
    report = str(msrl_core.check(table, {"env": Lift}))
    assert "6 steps in 2 episodes (2 terminated, 0 cut)" in report and "return: mean 4.5," in report
    assert "action.up: 1 of 2 values (1: 100.0%); never 0" in report
    assert "percent in each tenth of [0, 5]: 0 33 0 33 0 33 0 0 0 0" in report
    assert command("record", "random", "CartPole-v1", "--episodes", 2, "--out", tmp_path / "pole.csv") == 0
    assert command("check", tmp_path / "pole.csv") == 0
    assert command("check", tmp_path / "pole.csv", "data.action=step", "data.terminated=step") == 2
    assert "fault: " in capsys.readouterr().out
