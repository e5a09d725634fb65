"""Scripted sides. Each takes full or partial observations `[copies, agents, features]` and returns their actions."""

import numpy as np

from msrl_core.arrays import Array
from msrl_envs_tag.rules import PARTIAL_FEATURES

_STEPS = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])


def chase(observation: Array, mask: Array | None, generator: np.random.Generator) -> Array:
    """Return scripted actions for the predators: each steps towards the prey, along the axis with more distance."""
    own, others = _positions(observation)
    return _best((others[..., -1, :] - own) @ _STEPS.T, generator)


def flee(observation: Array, mask: Array | None, generator: np.random.Generator) -> Array:
    """Return a scripted action for the prey: away from the predators, mostly the nearest, and never into a wall."""
    own, others = _positions(observation)
    away = own[..., None, :] - others  # The prey's own entry is zero, and so has no say.
    push = (away / (np.square(away).sum(-1, keepdims=True) ** 1.5 + 1e-30)).sum(-2)
    blocked = np.concatenate([own >= 1, own <= 0], -1) @ np.concatenate([_STEPS > 0, _STEPS < 0], -1).T
    return _best(np.where(blocked, -np.inf, push @ _STEPS.T), generator)


def _positions(observation: Array) -> tuple[Array, Array]:
    """Return each agent's own position, and those that it sees. A predator sees the prey last."""
    if observation.shape[-1] == PARTIAL_FEATURES:
        return observation[..., :2], observation[..., None, 2:4]
    blocks = observation[..., :-1].reshape(*observation.shape[:-1], -1, 4)
    return (blocks[..., :2] * blocks[..., 3:]).sum(-2), blocks[..., :2]


def _best(scores: Array, generator: np.random.Generator) -> Array:
    """Draw one of the actions with the highest score."""
    tied = np.isclose(scores, scores.max(-1, keepdims=True))
    return (tied * generator.uniform(1, 2, scores.shape)).argmax(-1).astype(np.int32)
