import contextlib
import os
from pathlib import Path

import numpy as np
import psutil
import pytest

from msrl_core import InputError, TrainingError
from msrl_core.discovery import installed_registry
from msrl_envs_smac import StarCraft2Environment
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.environments import open_environment

STOP, VOLLEY = [1, 1, 1], [6, 7, 8]


class Stage:
    """Opens environments on the stand-in, and tells what it went through."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack

    def open(self, *plan, env_id=0, **params):
        (self.folder / "plan").write_text("\n".join(plan))
        env = StarCraft2Environment({"name": "smac:3m", "seed": 5, **params}, env_id)
        self.stack.callback(env.close)
        return env

    def events(self, kind):
        lines = [line.split() for line in (self.folder / "events").read_text().splitlines()]
        return [words[1:] for words in lines if words[0] == kind]

    def running_games(self):
        running = 0
        for pid, _ in self.events("launch"):
            with contextlib.suppress(psutil.NoSuchProcess):
                game = psutil.Process(int(pid))
                with contextlib.suppress(psutil.TimeoutExpired):
                    game.wait(0.2)
                running += game.status() != psutil.STATUS_ZOMBIE
        return running


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("stand_in")))
    monkeypatch.delenv("MSRL_SMAC_PYTHON", raising=False)
    for name in ("plan", "events"):
        (tmp_path / name).touch()
    with contextlib.ExitStack() as stack:
        stage = Stage(tmp_path, stack)
        yield stage
    assert stage.running_games() == 0


def win(env):
    """Two volleys take the enemies' six hit points."""
    return [env.step(VOLLEY).reward, env.step(VOLLEY).reward]


def test_a_battle_has_the_teams_contract(stage):
    env = stage.open(name="", sc2_args={"map_name": "3m", "difficulty": "5"}, env_id=2)
    assert (env.observation_space.shape, env.mask_space.shape, env.global_state_space.shape) == ((3, 5), (3, 9), (3,))
    assert env.config["episode_limit"] == 6 and not stage.events("launch")
    assert env.reset()[:, 0].tolist() == [0, 1, 2]
    step = env.step([[6], [6], [1]])
    assert (step.done, step.info, step.global_state.tolist()) == (False, {}, [0, 2, 2])
    assert step.mask[0].tolist() == [0, 1, 1, 1, 1, 1, 0, 1, 1] and env.get_step_info() == (False, 0, 1)
    env.step([7, 7, 8])
    step = env.step([8, 1, 1])
    assert step.terminated and step.info == {"win_rate": 1, "battle_won": True, "dead_allies": 0, "dead_enemies": 3}
    assert [seed for _, seed in stage.events("launch")] == ["2005"]


def test_a_config_builds_a_batch_whose_time_limit_truncates(stage):
    choice = EnvironmentChoice.resolve({"type": "smac:3m"}, installed_registry())
    with contextlib.closing(open_environment(choice, 0, 2)) as env:
        env.reset()
        for _ in range(6):
            step = env.step([STOP, STOP])
        assert step.truncated.all() and not step.terminated.any() and step.info[1]["win_rate"] == 0
        assert len(stage.events("launch")) == 2


def test_repeated_resets_neither_leak_games_nor_shrink_rewards(stage):
    env = stage.open()
    env.reset()
    env.reset()
    assert len(stage.events("launch")) == 1
    env.step(STOP)
    env.reset()  # abandons the first battle
    assert win(env) == [10, 10] and stage.running_games() == 1
    env.reset()
    env.reset()
    assert len(stage.events("kill")) == 1 and len(stage.events("launch")) == 2


def test_seeding_launches_anew(stage):
    env = stage.open()
    first = env.reset()
    env.seed(6)
    assert not np.array_equal(env.reset(), first)
    env.seed(5)
    assert np.array_equal(env.reset(), first)


@pytest.mark.parametrize("victim", ["game", "worker"])
def test_a_crash_truncates_the_episode_and_play_goes_on(stage, victim):
    env = stage.open(f"step {victim}")
    first = env.reset()
    step = env.step(VOLLEY)
    assert (step.reward, step.truncated, step.terminated) == (0, True, False)
    assert step.info["crashed"] and step.info["win_rate"] == 0
    assert not np.array_equal(env.reset(), first)
    assert win(env) == [10, 10] and stage.running_games() == 1


def test_a_crash_during_reset_never_shows_the_old_battle(stage):
    env = stage.open("reset game")
    env.reset()
    assert win(env) == [10, 10]
    (stage.folder / "plan").write_text("reset game")
    env.reset()
    assert env.global_state().tolist() == [2, 2, 2]


def test_a_game_that_keeps_crashing_stops_the_run(stage):
    with pytest.raises(TrainingError, match="crashed 3 times"):
        stage.open(*["reset game"] * 3).reset()


def test_bad_actions_never_reach_the_game(stage):
    env = stage.open()
    with pytest.raises(InputError, match="reset"):
        env.step(STOP)
    env.reset()
    for action in ([0, 1, 1], [1, 1, 9], [-1, 1, 1], [1.5, 1, 1], [1, 1], [np.nan] * 3, ["a"] * 3):
        with pytest.raises(InputError, match=r"legal actions|for each agent"):
            env.step(action)
    assert win(env) == [10, 10]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"name": "smac:3mm"}, "Did you mean '3m'"),
        ({"name": "smac:"}, "exactly one"),
        ({"sc2_args": {"map_name": "8m"}}, "exactly one"),
        ({"sc2_args": {"dificulty": "1"}}, "dificulty"),
        ({"sc2_args": {"difficulty": object()}}, "sc2_args"),
        ({"sc2_args": {"obs_timestep_number": True}}, "longer than it declares"),
        ({"python": os.devnull}, "cannot run.*smac-sim:3m"),
        ({"python": "false"}, "cannot run.*printed nothing"),
    ],
)
def test_bad_settings_name_the_cause(stage, params, message):
    with pytest.raises(InputError, match=message):
        stage.open(**params)


def test_a_missing_game_is_explained(stage):
    with pytest.raises(InputError, match=r"No StarCraft II.*SC2PATH.*smac-sim:3m"):
        stage.open("launch missing").reset()


@pytest.mark.parametrize(
    ("file", "message"),
    [("other.py", "no package `smac`"), ("smac/__init__.py", "AutoML"), ("smac/env/__init__.py", "too new")],
)
def test_a_missing_wrong_or_broken_package_is_explained(stage, monkeypatch, file, message):
    path = stage.folder / "site" / file
    path.parent.mkdir(parents=True)
    path.write_text("raise TypeError('protobuf is too new')")
    monkeypatch.setenv("PYTHONPATH", str(stage.folder / "site"))
    with pytest.raises(InputError, match=f"{message}.*oxwhirl/smac.*smac-sim:3m"):
        stage.open()
