"""An environment with one agent as a Gymnasium environment."""

from typing import Any

import gymnasium

from msrl_core import InputError
from msrl_envs_gym.export.source import Source, gymnasium_space, gymnasium_value
from msrl_envs_gym.masks import KEY


class AsGymnasium(gymnasium.Env[Any, Any]):
    """Wraps an msrl environment as a Gymnasium one. An action mask is given as `info["action_mask"]`.

    Args:
        env: A name or an `env` table as in a config, or an `Environment` with one copy.
        render_mode: None or "rgb_array".
        replace_illegal: Take the first legal action in place of one that the mask forbids, instead of raising.
    """

    def __init__(self, env: Any, render_mode: str | None = None, *, replace_illegal: bool = False) -> None:
        self._source = source = Source(env, render_mode, replace_illegal)
        if source.env.action_space.batch_shape:
            source.env.close()
            raise InputError("The environment has several agents, and Gymnasium's have one. Use AsPettingZoo.")
        self.render_mode, self.metadata = render_mode, source.metadata
        self.observation_space = gymnasium_space(source.env.observation_space)
        self.action_space = gymnasium_space(source.env.action_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._source.reset(seed)
        return self._observe({})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, terminated, truncated, info = self._source.step(action)
        observation, info = self._observe(info)
        return observation, reward.item(), terminated, truncated, info

    def render(self) -> Any:
        return self._source.render()

    def close(self) -> None:
        self._source.env.close()

    def _observe(self, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        state, mask, _ = self._source.view
        return gymnasium_value(self._source.env.observation_space, state), info if mask is None else {**info, KEY: mask}
