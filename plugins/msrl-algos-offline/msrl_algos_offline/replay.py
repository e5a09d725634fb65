"""Samples batches from a data set, in the same form as a replay buffer, without copying the data set."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from msrl_algos_common.components import chosen
from msrl_algos_common.distributions import Box
from msrl_algos_common.experience import BatchSource, choice_field, map_field
from msrl_algos_common.model import Model
from msrl_algos_common.replay import Batch
from msrl_algos_common.values import normalized_reward
from msrl_core.arrays import Array, zeros
from msrl_core.environment import Space
from msrl_core.kernels import Call, below, bind, kernel, streams
from msrl_core.kernels.rows import bind_gather
from msrl_core.system.memory import require_memory
from msrl_data import Dataset

__all__ = ["LogReplay", "LogWindows", "to_choices"]

_CHUNK = 1 << 14
_STARTS_PER_SEQUENCE = 4


def to_choices(space: Space, actions: Array) -> Array:
    """Return the environment's `actions` as choices `[N, features]`: the inverse of a distribution's `action`."""
    choices = actions.reshape(len(actions), -1).astype(choice_field(space).dtype)
    count = len(space.categories.sizes) if space.categories else 0
    if space.categories:
        choices[:, :count] -= space.categories.low.reshape(-1).astype(choices.dtype)
    if space.continuous:
        box = Box(space.continuous)
        radius = box.radius.asnumpy()
        choices[:, count:] -= box.centre.asnumpy()
        choices[:, count:] /= np.where(radius > 0, radius, 1)
    return choices


class LogReplay(BatchSource):
    """Samples a data set uniformly. `sample()` refills `batch` with n-step transitions that begin at `rows`.

    Args:
        rows: The steps to learn from, in order.
        config: Has `gamma`, and perhaps `n_step` and `clip_rewards`.
        size: The transitions in a batch.

    Attributes:
        mask: What was legal at `batch.observation`, or None.
        next_choice, next_known: The logged choice at `batch.next_observation`, and 1 where there is one, else 0.
        steps: How many steps each transition spans.
    """

    def __init__(self, data: Dataset, rows: Array, model: Model, config: Any, size: int, seed: int) -> None:
        self._data, self._model, self._random = data, model, streams(seed)
        self._rows, self._positions = rows.astype(np.int32), np.zeros(size, np.int64)
        rewards = np.zeros(len(data), np.float32) if data.rewards is None else data.rewards
        self._rewards = np.clip(rewards, -1, 1) if chosen(config, "clip_rewards") else rewards
        choices = to_choices(model.spaces.action, data.actions)
        following = np.arange(1, len(data) + 1, dtype=np.int32)
        following[data.last_rows] = data.next_rows(data.last_rows)
        self._last = np.zeros(len(data), np.bool_)
        self._last[data.last_rows] = True

        seen, leaves = [*data.observations, *([] if data.masks is None else [data.masks])], len(data.observations)
        now, then = ([zeros((size, *array.shape[1:]), array.dtype) for array in seen] for _ in range(2))
        choice, self.next_choice = (zeros((size, choices.shape[1]), choices.dtype) for _ in range(2))
        self.mask, next_mask = (None, None) if data.masks is None else (now[-1], then[-1])
        self.batch = Batch(tuple(now[:leaves]), choice, zeros(size), zeros(size), tuple(then[:leaves]), next_mask, None)
        self.next_known, trail = zeros(size), np.zeros((4, size), np.int64)
        self.steps = trail[3]
        follow = bind(
            _follow, trail, self.batch.reward, self.batch.discount, self.next_known, self._positions, self._rows,
            following, self._last, self._rewards, data.terminated,
            model.value_units, float(config.gamma), getattr(config, "n_step", 1),
        )  # fmt: skip
        self._sampling = [
            self.bind_draw(),
            follow,
            bind_gather([*now, choice], [*seen, choices], trail[0]),
            bind_gather(then, seen, trail[1]),
            bind_gather([self.next_choice], [choices], trail[2]),
        ]

    def bind_draw(self) -> Call:
        """Return the call that chooses which of the rows a batch holds."""
        return bind(_draw, self._positions, len(self._rows), self._random)

    def sample(self) -> None:
        for call in self._sampling:
            call()

    def observe(self) -> None:
        """Add the rows to the model's normalisation statistics. Observation statistics from `init_from` are kept."""
        data, model = self._data, self._model
        is_new = not any(moments.count.item() for moments in model.prepare.moments.values())
        for start in range(0, len(self._rows), _CHUNK):
            rows = self._rows[start : start + _CHUNK]
            calls = model.prepare.observers([leaf[rows] for leaf in data.observations]) if is_new else []
            if model.return_moments and data.rewards is not None:
                returns = np.zeros((4, len(rows)))  # each row stands for a copy, this far into its episode
                returns[3] = rows - data.starts[data.episode_of(rows)]
                outcome = self._rewards[rows], self._last[rows], data.terminated[rows]
                calls.append(model.return_moments.observer(returns, *outcome))
            for call in calls:
                call()

    def state_parts(self) -> Mapping[str, Any]:
        return {"random": self._random}


class LogWindows(LogReplay):
    """Samples windows of consecutive rows for a recurrent model, in the layout of `WindowReplay`.

    Logs hold no memories. Each window begins from the one that an earlier update computed at that row, so a memory
    can reach further back than a window does.
    """

    in_windows = True

    def __init__(self, data: Dataset, rows: Array, model: Model, config: Any, size: int, seed: int) -> None:
        self._lanes, self._stride = size // config.sequence, max(config.sequence // _STARTS_PER_SEQUENCE, 1)
        starts, length = -(-len(rows) // self._stride), config.burn_in + config.sequence
        self._starts = np.zeros(self._lanes, np.int64)
        super().__init__(data, rows, model, config, (length + getattr(config, "n_step", 1) - 1) * self._lanes, seed)
        require_memory(4 * starts * model.memory_size, f"Keeping {starts:,} memories", "Raise algorithm.sequence.")
        self._memories, self.first = zeros((starts, model.memory_size)), zeros((self._lanes, model.memory_size))
        self.observations, self.done = self.batch.observation, zeros(len(self._positions), bool)
        self._sampling += [
            bind_gather([self.done], [self._last[rows] | (np.diff(rows, append=0) != 1)], self._positions),
            bind_gather([self.first], [self._memories], self._starts),
        ]
        self._learned = learned = itemgetter(slice(config.burn_in * self._lanes, length * self._lanes))
        self.batch = Batch(*(map_field(learned, field) for field in self.batch))
        self.mask, self.steps = map_field(learned, self.mask), learned(self.steps)
        self.next_choice, self.next_known = learned(self.next_choice), learned(self.next_known)

    def bind_draw(self) -> Call:
        positions = self._positions.reshape(-1, self._lanes)
        return bind(_draw_windows, positions, self._starts, len(self._rows), self._stride, self._random)

    def refresh(self, memories: Array) -> None:
        """Keep the memories after the rows of `batch`, for the windows that begin one row later."""
        later = self._learned(self._positions) + 1
        kept = (later % self._stride == 0) & (later < len(self._rows)) & ~self._learned(self.done)
        self._memories[later[kept] // self._stride] = memories[kept]

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "memories": self._memories}


@kernel
def _draw(positions: Array, count: int, random: Array) -> None:
    for index in range(len(positions)):
        positions[index] = below(random, 0, count)


@kernel
def _draw_windows(positions: Array, starts: Array, count: int, stride: int, random: Array) -> None:
    """A window runs on from the last row to the first, as it does from any episode to the next."""
    for lane in range(len(starts)):
        starts[lane] = below(random, 0, (count + stride - 1) // stride)
        for step in range(len(positions)):
            positions[step, lane] = (starts[lane] * stride + step) % count


@kernel
def _follow(
    trail: Array,
    total: Array,
    discount: Array,
    next_known: Array,
    positions: Array,
    rows: Array,
    following: Array,
    last: Array,
    reward: Array,
    terminated: Array,
    units: Array,
    gamma: float,
    n_step: int,
) -> None:
    """Sum the rewards from each drawn row on, for as long as the episode's outcomes were logged.

    A column of `trail` is: the first row, the next observation's, the next choice's, and the steps taken.
    """
    for index in range(len(positions)):
        row = first = rows[positions[index]]
        summed, steps, weight = 0.0, 0.0, 1.0
        while True:
            summed, steps = summed + weight * reward[row], steps + weight
            weight *= 0.0 if terminated[row] else gamma
            after = following[row]
            if last[row] or row + 1 - first == n_step or (following[after] == after and not terminated[after]):
                break
            row = after
        trail[0, index], trail[1, index], trail[2, index] = first, after, row if last[row] else after
        trail[3, index], next_known[index] = row + 1 - first, 0.0 if last[row] else 1.0
        total[index], discount[index] = normalized_reward(summed, weight, units, steps), weight
