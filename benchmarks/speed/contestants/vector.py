"""The fastest batch of environments that Stable-Baselines3 and SBX can be given."""

# mypy: disable-error-code="import-not-found"

import functools
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.speed.contestants.tasks import make_env

_MANY = 16  # from here on, NumPy's CartPole is faster than a loop over copies


def vector_env(table: dict[str, Any], seed: int) -> Any:
    """Build the copies that an `env` table asks for."""
    if table["type"] == "CartPole-v1" and table["number"] >= _MANY:
        return _Vectorised(gymnasium.make_vec(table["type"], table["number"], "vector_entry_point"))
    return make_vec_env(functools.partial(make_env, table), table["number"], seed)


class _Vectorised(VecEnv):
    """For timing only: a copy restarts one step late, and a time limit counts as the task's own end."""

    def __init__(self, env: Any) -> None:
        self._env, self._infos = env, [dict[str, Any]() for _ in range(env.num_envs)]
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        return self._env.reset(seed=self._seeds[0])[0]

    def step_async(self, actions: Any) -> None:
        self._actions = np.asarray(actions)

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, _ = self._env.step(self._actions)
        return observations, rewards, terminated | truncated, self._infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._env, attr_name)] * self.num_envs

    def close(self) -> None:
        self._env.close()

    set_attr = env_method = env_is_wrapped = None  # abstract, and training calls none of them
