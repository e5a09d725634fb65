"""Atari and MuJoCo, where they are installed."""

import gymnasium
import numpy as np
import pytest

from msrl_core import InputError
from msrl_envs_gym import GymEnvironment


def test_atari_is_not_preprocessed_twice():
    pytest.importorskip("ale_py")
    with pytest.raises(InputError, match="atari_preprocessing=false"):
        GymEnvironment({"name": "ALE/Pong-v5", "wrappers": [gymnasium.wrappers.AtariPreprocessing]})


def test_mujoco_warns_without_leaving_a_file(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("mujoco")
    env = GymEnvironment({"name": "HalfCheetah-v5"})
    env.reset()
    env.step(np.full(6, np.nan))
    assert "MuJoCo: " in capsys.readouterr().err and not list(tmp_path.iterdir())
