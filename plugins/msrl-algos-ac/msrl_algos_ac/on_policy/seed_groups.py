"""Common random numbers: groups of copies play the same episode, and each is judged against the others.

Where weather, prices or demand decide most of a return, that luck drowns what the actions did. Copies with one seed
share it, so their mean advantage is a baseline that removes it, and adds no bias: the input-dependent baseline of
Mao et al. 2019, arXiv:1807.02264.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_common.hooks import Hook
from msrl_core.arrays import Array
from msrl_core.seeding import derive_seed

_APART, _FORMED, _TOGETHER, _OFF = range(4)
_LEAST_SHARED, _FEWEST_ROLLOUTS, _DECAY = 0.5, 4, 0.95


class SeedGroups(Hook):
    """Forms the groups when all copies end an episode together, and gives them up for good if they do not pay.

    They do not if episodes differ in length, if the environment ignores its seed, or if the copies of a group share
    less than half of their advantages' variance.
    """

    acts_remotely = True  # a cluster's batch cannot seed groups, so none form

    def __init__(self, experience: Any, params: Mapping[str, Any], size: int) -> None:
        super().__init__(experience, params)
        self._env, self._seed, self._progress = params["collect_environment"], params["seed"], params["progress"]
        copies = self._env.number
        self._size = max((each for each in range(1, min(size, copies // 2) + 1) if copies % each == 0), default=1)
        self._phase = np.array(_APART if self._size > 1 else _OFF)
        self._sums = np.zeros(3)  # of the variances within groups and among all copies, and of the rollouts

    def end(self, copies: list[int]) -> None:
        if self._phase == _OFF:
            return
        if len(copies) < self._env.number:
            self._give_up()
        elif self._phase == _APART or not self._begin_alike():
            self._form()
        if self._phase != _OFF:  # for each episode, since actions may decide how many numbers a copy draws
            self._reseed("next", self._size)

    def truncate(self) -> None:
        if self._phase != _OFF:
            self._phase[...] = _APART

    def edit(self) -> None:
        if self._phase == _FORMED:  # part of this rollout is from before
            self._phase[...] = _TOGETHER
        elif self._phase == _TOGETHER:
            rollout = self.experience
            advantage = rollout.slots.advantage[: rollout.buffer.size()].reshape(-1, rollout.copies)
            among_all = advantage.var(1, ddof=1).mean()
            within = subtract_group_means(relative := advantage.copy(), self._size)
            self._sums[...] = self._sums * (_DECAY, _DECAY, 1) + (within, among_all, 1)
            if self._shared() >= _LEAST_SHARED:  # otherwise the baseline would add more noise than it removes
                advantage[...] = relative
                if self._sums[0]:  # keep their size, which the optimiser and any normaliser have adapted to
                    advantage *= np.sqrt(self._sums[1] / self._sums[0])
            elif self._sums[2] >= _FEWEST_ROLLOUTS:
                self._give_up()

    def metrics(self) -> dict[str, float]:
        return {"shared_variance": self._shared()} if self._phase == _TOGETHER and self._sums[2] else {}

    def state_parts(self) -> Mapping[str, Any]:
        return {"phase": self._phase, "sums": self._sums}

    def _shared(self) -> float:
        return max(1 - self._sums[0] / self._sums[1], 0.0) if self._sums[1] else 0.0

    def _begin_alike(self) -> bool:
        leaves = self._env.observation_space.leaves(self._env.result.state)
        groups = (leaf.reshape(-1, self._size, *leaf.shape[1:]) for leaf in leaves)
        return all((group == group[:, :1]).all() for group in groups)

    def _form(self) -> None:
        """Replace the episodes that have just begun. The step that ended the last ones keeps its flags."""
        env, result = self._env, self._env.result
        if not self._reseed("now", self._size):
            self._phase[...] = _OFF
            return
        flags = [(array, array.copy()) for array in (result.done, result.terminated, result.truncated)]
        with env.marking_failure():
            env.restart()
        for array, kept in flags:
            array[...] = kept
        self._phase[...] = max(self._phase.item(), _FORMED)
        if not self._begin_alike():
            self._give_up()

    def _give_up(self) -> None:
        if self._phase != _APART:
            self._reseed("apart", 1)
        self._phase[...] = _OFF

    def _reseed(self, purpose: str, size: int) -> bool:
        return self._env.seed_groups(derive_seed(self._seed, f"{purpose} at {self._progress.steps}"), size)


def subtract_group_means(advantage: Array, size: int) -> float:
    """Take from each of `[steps, copies]` the mean of the others in its group, and return the variance in groups."""
    groups = advantage.reshape(-1, size)
    groups -= groups.mean(1, keepdims=True)
    variance = float(np.square(groups, dtype=np.float64).mean()) * size / (size - 1)
    groups *= size / (size - 1)
    return variance
