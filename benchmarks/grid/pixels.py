"""An image task that costs almost nothing to step, so that the network is what gets timed."""

from typing import Any

import gymnasium
import numpy as np

DISCRETE_ACTIONS, BOX_ACTIONS = 6, 2
_FRAMES = 17


class Pixels(gymnasium.Env[Any, Any]):
    """Shows a few frames of noise in turn, channels first. With `box`, actions are continuous."""

    def __init__(self, shape: list[int], box: bool) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        self.action_space = (
            gymnasium.spaces.Box(-1, 1, (BOX_ACTIONS,)) if box else gymnasium.spaces.Discrete(DISCRETE_ACTIONS)
        )
        self._frames = list(np.random.default_rng(0).integers(0, 256, (_FRAMES, *shape), np.uint8))
        self._shown = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._shown = int(self.np_random.integers(_FRAMES))
        return self._frames[self._shown], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._shown = (self._shown + 1) % _FRAMES
        return self._frames[self._shown], self._shown / _FRAMES - 0.5, False, False, {}
