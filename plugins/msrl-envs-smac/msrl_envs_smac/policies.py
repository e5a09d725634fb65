"""Scripted play on the simulator. A policy is built on an environment, and each call returns the next actions."""

from collections.abc import Callable

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import bind, streams
from msrl_core.seeding import derive_seed
from msrl_envs_smac.battle.data import AIR, EAST, FIRST_TARGET, HEAL, NOBODY, NORTH, SOUTH, WEST
from msrl_envs_smac.battle.step import draw_legal
from msrl_envs_smac.simulator import BattleSimulator


class RandomLegal:
    """A policy in which each agent takes a uniformly random legal action."""

    def __init__(self, env: BattleSimulator, seed: int | None = 0) -> None:
        self._actions = np.zeros_like(env.action)
        self._draw = bind(draw_legal, env.result.mask, streams(derive_seed(seed, "actions"), env.number), self._actions)

    def __call__(self) -> Array:
        self._draw()
        return self._actions.copy()


class AttackNearest:
    """SMAC's heuristic: each agent picks the nearest enemy, wherever it is, and attacks it until it dies.

    A healer does the same for the nearest wounded ally, until that is whole. An agent walks toward a target that its
    mask does not yet allow. The policy sees the whole battle, and must be called once before every step.
    """

    def __init__(self, env: BattleSimulator) -> None:
        self._env = env
        kinds, allies = env.field.kinds, env.field.allies
        healers = kinds["weapon"] == HEAL
        allied = np.arange(len(kinds)) < allies
        self._heals = healers[:allies]
        reachable = (kinds["layer"] != AIR) | (kinds["hits_air"][:allies, None] != 0)
        self._eligible = np.where(self._heals[:, None], allied & ~healers, ~allied & reachable)
        self._targets = np.full(env.action.shape, NOBODY)

    def __call__(self) -> Array:
        env = self._env
        units, allies, mask = env.units, env.field.allies, env.result.mask
        health = units["health"][:, None]
        wanted = self._eligible & (health > 0) & (~self._heals[:, None] | (health < env.field.kinds["health"]))
        dx, dy = (units[axis][:, None] - units[axis][:, :allies, None] for axis in "xy")
        nearest = np.where(wanted.any(-1), np.where(wanted, dx * dx + dy * dy, np.inf).argmin(-1), NOBODY)
        kept = (self._targets != NOBODY) & _pick(wanted, self._targets) & (env.elapsed[:, None] > 0)
        self._targets = targets = np.where(kept, self._targets, nearest)

        dx, dy = _pick(dx, targets), _pick(dy, targets)
        across, along = np.where(dx > 0, EAST, WEST), np.where(dy > 0, NORTH, SOUTH)
        wide = np.abs(dx) > np.abs(dy)
        place = targets - np.where(self._heals, 0, allies)
        attack = FIRST_TARGET + np.clip(place, 0, mask.shape[-1] - FIRST_TARGET - 1)
        actions = mask.argmax(-1)  # Stop, or the no-op of the dead. Each choice below is better than the last.
        for choice in (np.where(wide, along, across), np.where(wide, across, along), attack):
            actions = np.where((targets != NOBODY) & _pick(mask, choice), choice, actions)
        return actions.astype(np.int32)


def win_rate(env: BattleSimulator, policy: Callable[[], Array]) -> float:
    """Return the fraction of the copies of `env` whose first battle `policy` wins."""
    env.reset()
    wins: dict[int, float] = {}
    while len(wins) < env.number:
        step = env.step(policy())
        for copy in np.flatnonzero(step.done).tolist():
            wins.setdefault(copy, step.info[copy]["win_rate"])
    return sum(wins.values()) / env.number


def _pick(values: Array, indices: Array) -> Array:
    return np.take_along_axis(values, indices[..., None], -1)[..., 0]
