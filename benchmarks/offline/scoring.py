"""Plays the same episodes for both contestants. It runs in the peer's Python too."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np


def mean_return(predict: Callable[[Any], Any], name: str, episodes: int) -> float:
    """Return the score of a function from a batch of observations to actions, or 0 for no episodes."""
    total = 0.0
    with gymnasium.make(name) as env:
        for episode in range(episodes):
            observation, ended = env.reset(seed=10_000 + episode)[0], False
            while not ended:
                observation, reward, terminated, truncated, _ = env.step(
                    predict(observation[None].astype(np.float32))[0]
                )
                total, ended = total + float(reward), terminated or truncated
    return total / max(episodes, 1)
