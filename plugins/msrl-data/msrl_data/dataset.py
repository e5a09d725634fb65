"""A data set in memory: logged episodes, laid end to end."""

import functools
import hashlib
from collections.abc import Sequence

import attrs
import numpy as np
import numpy.typing as npt

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Space, Spaces
from msrl_envs_common.packing import PackedSpace, unpacked

UNKNOWN = -1
"""In place of a row: the observation after an episode's last step was not logged."""


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class Dataset:
    """A data set of logged episodes, with one row for each of its N steps, in the environment's units.

    Each observation is stored once. The one after step `i` is in row `i + 1`, unless the step ends its episode: the F
    final observations that are known follow the N steps. `next_rows` hides the difference.

    Attributes:
        spaces: The environment's, or else those that the file declares or the values suggest.
        observations: `[N + F, ...]` for each leaf of `spaces.observation`.
        actions: `[N, ...]`, as a batch of environments takes them: a Dict or a Tuple is packed into a vector.
        rewards: `[N]`, or None if none were logged.
        terminated: `[N]`, true only at an episode's last step. An episode that ends without it was truncated.
        masks: `[N + F, categories]`, the legal actions for each observation, or None.
        starts: `[episodes + 1]`, the first row of each episode, and then N.
        final_rows: `[episodes]`, the row of the observation after each episode's last step, or -1.
        columns: For each leaf of the observation, the names of its columns, if it came from a table that named them.
    """

    spaces: Spaces
    observations: tuple[Array, ...]
    actions: Array
    rewards: Array | None
    terminated: Array
    masks: Array | None = None
    starts: Array
    final_rows: Array
    columns: tuple[tuple[str, ...], ...] = ()

    def __len__(self) -> int:
        return len(self.terminated)

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} steps in {self.episodes:,} episodes)"

    @property
    def episodes(self) -> int:
        """The number of episodes."""
        return len(self.final_rows)

    @property
    def lengths(self) -> Array:
        """The number of steps in each episode."""
        return np.diff(self.starts)

    @property
    def last_rows(self) -> Array:
        """The row of each episode's last step."""
        return self.starts[1:] - 1

    @property
    def action_parts(self) -> tuple[Array, ...]:
        """`[N, ...]` for each leaf of a Dict or a Tuple of actions, or else for the one array."""
        return unpacked(self.spaces.action).leaves(self.spaces.action.unpack(self.actions))

    @functools.cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the values, whatever file or format they came from."""
        digest = hashlib.sha256()
        fields = *self.observations, self.actions, self.rewards, self.terminated, self.masks
        for array in (*fields, self.starts, self.final_rows):
            digest.update(b"-" if array is None else f"{array.dtype.str}{array.shape}".encode())
            digest.update(b"" if array is None else np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()

    def require_rewards(self) -> Array:
        """Return `rewards`, or raise an error that says how to supply them."""
        if self.rewards is None:
            raise InputError("This needs rewards, and the data has none. Name their column with data.reward.")
        return self.rewards

    def returns(self, gamma: float = 1.0) -> Array:
        """Return each episode's sum of rewards, discounted by `gamma`."""
        rewards = self.require_rewards()
        if gamma != 1:
            rewards = rewards * gamma ** (np.arange(len(self)) - np.repeat(self.starts[:-1], self.lengths))
        return np.add.reduceat(rewards, self.starts[:-1], dtype=np.float64)

    def episode_of(self, rows: npt.ArrayLike) -> Array:
        """Return the episode that each of these steps belongs to."""
        return np.asarray(np.searchsorted(self.starts, np.asarray(rows), side="right") - 1)

    def rows(self, episodes: npt.ArrayLike | None = None) -> Array:
        """Return the rows of every step of these episodes, by default all. These are what imitation learns from."""
        if episodes is None:
            return np.arange(len(self))
        chosen = np.asarray(episodes, np.int64)
        lengths = self.lengths[chosen]
        return np.arange(lengths.sum()) + np.repeat(self.starts[chosen] - (lengths.cumsum() - lengths), lengths)

    def transitions(self, episodes: npt.ArrayLike | None = None) -> Array:
        """Return the `rows` that have a TD target: all but truncated steps whose next observation was not logged."""
        usable, rows = np.ones(len(self), np.bool_), self.rows(episodes)
        usable[self.last_rows] = self.terminated[self.last_rows] | (self.final_rows != UNKNOWN)
        return rows[usable[rows]]

    def next_rows(self, rows: npt.ArrayLike) -> Array:
        """Return the row of the observation and mask after each of these steps.

        Where that was not logged it is the step's own row. Among `transitions` that is only where `terminated` is set.
        """
        rows = np.asarray(rows)
        episodes = self.episode_of(rows)
        finals = self.final_rows[episodes]
        return np.where(rows + 1 < self.starts[episodes + 1], rows + 1, np.where(finals == UNKNOWN, rows, finals))

    def split(self, held_out: float, seed: int = 0) -> tuple[Array, Array]:
        """Return the numbers of the episodes to train on, and of those held out.

        A share above 0 holds out at least one episode, unless there is only one.
        """
        count = min(max(round(held_out * self.episodes), int(held_out > 0)), self.episodes - 1)
        order = np.random.default_rng(seed).permutation(self.episodes)
        return np.sort(order[count:]), np.sort(order[:count])

    def select(self, episodes: npt.ArrayLike) -> "Dataset":
        """Return a copy that holds only these episodes, given as numbers or as a boolean for each."""
        chosen = np.arange(self.episodes)[np.asarray(episodes)] if np.size(episodes) else np.zeros(0, np.int64)
        return self.take(self.rows(chosen), self.lengths[chosen], self.final_rows[chosen])

    def take(self, rows: Array, lengths: Array, final_rows: Array) -> "Dataset":
        """Return a copy of `rows` as episodes of these `lengths`, which end in the observations at `final_rows`."""
        known = final_rows != UNKNOWN
        seen = np.concatenate([rows, final_rows[known]])
        return Dataset(
            spaces=self.spaces,
            observations=tuple(leaf[seen] for leaf in self.observations),
            actions=self.actions[rows],
            rewards=None if self.rewards is None else self.rewards[rows],
            terminated=self.terminated[rows],
            masks=None if self.masks is None else self.masks[seen],
            starts=episode_starts(lengths),
            final_rows=final_rows_after(len(rows), known),
            columns=self.columns,
        )


def pack_actions(space: Space, parts: Sequence[Array]) -> Array:
    """Return `Dataset.actions` from `Dataset.action_parts`."""
    return space.join(parts, parts[0].shape[:1], space.np_dtype) if isinstance(space, PackedSpace) else parts[0]


def episode_starts(lengths: npt.ArrayLike) -> Array:
    """Return `Dataset.starts` for episodes of these lengths."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def final_rows_after(steps: int, known: Array) -> Array:
    """Return `Dataset.final_rows`, if the final observations that are `known` follow the steps in order."""
    return np.where(known, steps + np.cumsum(known, dtype=np.int64) - 1, UNKNOWN)


def concatenate(parts: Sequence[Dataset], spaces: Spaces) -> Dataset:
    """Return the episodes of all `parts`, which have the same fields and shapes, as one data set."""

    def joined(arrays: Sequence[Array]) -> Array:
        pairs = [np.split(array, [len(part)]) for array, part in zip(arrays, parts, strict=True)]
        return np.concatenate([*(steps for steps, _ in pairs), *(finals for _, finals in pairs)])

    def optional(arrays: Sequence[Array | None]) -> Array | None:
        given = [array for array in arrays if array is not None]
        return joined(given) if len(given) == len(arrays) else None

    known = np.concatenate([part.final_rows != UNKNOWN for part in parts])
    return Dataset(
        spaces=spaces,
        observations=tuple(map(joined, zip(*(part.observations for part in parts), strict=True))),
        actions=joined([part.actions for part in parts]),
        rewards=optional([part.rewards for part in parts]),
        terminated=joined([part.terminated for part in parts]),
        masks=optional([part.masks for part in parts]),
        starts=episode_starts(np.concatenate([part.lengths for part in parts])),
        final_rows=final_rows_after(sum(map(len, parts)), known),
        columns=parts[0].columns,
    )
