"""Toy tasks with known answers. Each refuses an action outside its space."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.environment import DictSpace, Environment, Space, Step, copy_seed

REWARD_UNIT, REWARD_FLOOR = 1e-7, 1000


class Task(Environment):
    """Shows a random one of `cues` cues at each step, for `length` steps. A subclass rewards the answers."""

    cues, length = 3, 4
    restorable = True
    observation_space: Any = Space((), np.int32, 0, 3)

    def __init__(self, params: Mapping[str, Any], env_id: int = 0) -> None:
        self._env_id, self._counts = env_id, np.zeros(2, np.int64)
        self.seed(params.get("seed", 0))

    @property
    def cue(self) -> int:
        """The cue now shown."""
        return int(self._counts[0])

    @property
    def time(self) -> int:
        """The steps taken in this episode."""
        return int(self._counts[1])

    def show(self, cue: int) -> Any:
        """Return the observation for `cue`."""
        return np.int32(cue)

    def reward(self, action: Any) -> float:
        """Return the reward for answering the present cue with `action`."""
        raise NotImplementedError

    def seed(self, seed: int) -> None:
        self._generator = np.random.default_rng(copy_seed(seed, self._env_id))

    def reset(self) -> Any:
        self._counts[...] = self._generator.integers(self.cues), 0
        return self.show(self.cue)

    def step(self, action: Any) -> Step:
        assert self.action_space.contains(action), f"{action} is outside {self.action_space}"
        reward = self.reward(action)
        self._counts[...] = self._generator.integers(self.cues), self.time + 1
        return Step(self.show(self.cue), reward, self.time == self.length)

    def state_parts(self) -> Mapping[str, Any]:
        return {"counts": self._counts, "generator": self._generator}


class Match(Task):
    """Answer cue `c` with action `c + 5`, for a reward of 1. The actions do not start at 0."""

    action_space = Space((), np.int32, 5, 8)

    def reward(self, action: Any) -> float:
        return float(action == self.cue + 5)


class MaskedMatch(Match):
    """The answer to the next cue in order is illegal."""

    mask_space = Space(3, np.bool_)

    def action_mask(self) -> Array:
        return np.arange(3) != (self.cue + 1) % 3

    def reward(self, action: Any) -> float:
        assert self.action_mask()[action - 5], f"{action} is illegal for cue {self.cue}"
        return super().reward(action)


class Aim(Task):
    """Answer cue `c` with `3 + c`, within bounds of 2 and 6. The reward is 1 less the squared miss."""

    action_space = Space(1, np.float32, 2, 6)

    def reward(self, action: Any) -> float:
        return 1 - float(action[0] - 3 - self.cue) ** 2


class MatchAndAim(MaskedMatch):
    """Answer as in `MaskedMatch` and as in `Aim` at once, with a Dict of actions."""

    action_space: Any = DictSpace({"aim": Aim.action_space, "match": Match.action_space})

    def reward(self, action: Any) -> float:
        return super().reward(action["match"]) + Aim.reward(self, action["aim"])  # type: ignore[arg-type]


class Endless(Task):
    """A reward of 1 for ever, cut short every 4 steps: with discount `gamma`, every value is 1 / (1 - gamma).

    It and its variants have the spaces of `Match`, `MaskedMatch` and `Aim`, and so reuse graphs compiled for those.
    """

    action_space = Match.action_space

    def reward(self, action: Any) -> float:
        return 1.0

    def step(self, action: Any) -> Step:
        step = super().step(action)
        return Step(step.state, step.reward, step.done, truncated=step.done)


class MaskedEndless(Endless, MaskedMatch):
    """`Endless` with an illegal action."""


class ContinuousEndless(Endless):
    """`Endless` with a continuous action."""

    action_space = Aim.action_space


class TeamMatch(Task):
    """Two agents see the cue. Agent `a` must answer `(cue + a) % 3`, and its next answer in order is illegal."""

    observation_space = Space((), np.int32, 0, 3, batch_shape=2)
    action_space = Space((), np.int32, 0, 3, batch_shape=2)
    mask_space = Space(3, np.bool_, batch_shape=2)

    def show(self, cue: int) -> Any:
        return np.full(2, cue, np.int32)

    def action_mask(self) -> Array:
        return np.arange(3) != (self.cue + np.array([[1], [2]])) % 3

    def reward(self, action: Any) -> Any:
        assert self.action_mask()[[0, 1], action].all(), f"{action} is illegal for cue {self.cue}"
        return np.mean(action == (self.cue + np.arange(2)) % 3)


def in_odd_units(task: type[Task], vectors: bool = True) -> type[Task]:
    """Return `task` with each reward raised by `REWARD_FLOOR` and given in `REWARD_UNIT`, and cut short, not ended.

    With `vectors`, half of the cue is a small change in a huge number, and the other half is a tiny number.
    """
    agents = task.observation_space.batch_shape

    class InOddUnits(task):  # type: ignore[valid-type,misc]
        if vectors:
            observation_space = Space(2, np.float32, batch_shape=agents)

            def show(self, cue: int) -> Any:
                return np.full((*agents, 2), [1e5 + cue % 2, 1e-6 * (cue // 2)], np.float32)

        def step(self, action: Any) -> Step:
            step = super().step(action)
            return Step(step.state, (step.reward + REWARD_FLOOR) * REWARD_UNIT, step.done, truncated=step.done)

    return InOddUnits
