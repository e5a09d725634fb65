"""Scores a policy on held-out episodes, for runs that have no environment to evaluate in."""

import attrs
import numpy as np

from msrl_algos_offline.replay import to_choices
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_data import Dataset
from msrl_evaluation.agents import BoundAgent

__all__ = ["HeldOutScorer", "LogPlayer", "split"]

MOST_STEPS = 100_000
"""The held-out episodes are scored until they have this many steps."""
_LANES = 256
_GATHERED_ROWS = 2048
"""Rows are gathered in blocks, since a recurrent agent must go through one long episode a row at a time."""
_FEW_EPISODES, _LONGEST_STRETCH, _SHARPNESS = 5, 1000, 4


def split(data: Dataset, share: float) -> tuple[Dataset, Array, Array]:
    """Return the data set, and the indices of its training and held-out episodes. The split is the same in every run.

    Where `share` is less than one episode, as in the unbroken log of a plant, the last is cut and its end held out.
    """
    if not share or share * data.episodes >= 1:
        return data, *data.split(share)
    if len(data) < 2:
        raise InputError("One step is too little to hold any out. Supply more data, or set eval.every=0.")
    cut = len(data) - max(round(share * len(data)), 1)
    if cut > data.starts[-2]:
        starts, final_rows = np.insert(data.starts, -1, cut), np.insert(data.final_rows, -1, cut)
        data = attrs.evolve(data, starts=starts, final_rows=final_rows)
    return data, np.arange(data.episodes - 1), np.array([data.episodes - 1])


def merit_weights(data: Dataset, episodes: Array, gamma: float) -> Array:
    """Return for each step of `episodes` a power of its episode's rank by return, so the best fifth has most weight.

    A few long episodes are ranked in stretches of one horizon instead, by their mean reward.
    """
    if len(episodes) >= _FEW_EPISODES:
        merit = np.repeat(data.returns()[episodes], data.lengths[episodes])
    else:
        rewards = data.require_rewards()[data.rows(episodes)]
        stretch = np.arange(len(rewards)) // round(1 / max(1 - gamma, 1 / _LONGEST_STRETCH))
        merit = (np.bincount(stretch, rewards) / np.bincount(stretch))[stretch]
    order = np.sort(merit)
    rank = (order.searchsorted(merit) + order.searchsorted(merit, "right")) / (2 * len(merit))
    return np.asarray(rank**_SHARPNESS)


class LogPlayer:
    """Runs an agent on the logged observations of some episodes, and returns its actions when called.

    A recurrent agent sees the observations in order.

    Attributes:
        rows: The steps that the actions belong to.
    """

    def __init__(self, agent: BoundAgent, data: Dataset, episodes: Array) -> None:
        self.rows, self._data = data.rows(episodes), data
        if agent.memory_size:
            lengths = np.array([data.lengths[part].sum() for part in np.array_split(episodes, _LANES)])
        else:
            lengths = np.diff(np.linspace(0, len(self.rows), _LANES + 1).astype(int))
        self._lengths = lengths[lengths > 0]
        self._view = agent.blank_view(len(self._lengths))
        self._choose, (self._actions, *_) = agent.bind("action", self._view)

    def __call__(self) -> Array:
        data, view, lengths = self._data, self._view, self._lengths
        actions = np.zeros((len(self.rows), *self._actions.shape[1:]), self._actions.dtype)
        firsts, begins = lengths.cumsum() - lengths, np.isin(self.rows, data.starts)
        inputs = list(zip((*view.observation, view.mask), (*data.observations, data.masks), strict=True))
        longest, count = lengths.max(), _GATHERED_ROWS // len(lengths)
        for start in range(0, longest, count):
            steps = np.arange(start, min(start + count, longest))[:, None]
            places, running = firsts + np.minimum(steps, lengths - 1), steps < lengths
            rows, chosen = self.rows[places], np.empty((len(steps), *self._actions.shape), actions.dtype)
            shown = [(into, logged[rows]) for into, logged in inputs if into is not None and logged is not None]
            for step, any_begins in enumerate(begins[places].any(1).tolist()):
                for into, block in shown:
                    into[...] = block[step]
                if any_begins and view.memory is not None:
                    view.memory[begins[places[step]]] = 0
                self._choose()
                chosen[step] = self._actions
            actions[places[running]] = chosen[running]
        return actions


class HeldOutScorer:
    """Computes the metric `held_out` when called: how well the policy's actions agree with the logged ones.

    A policy that learns from rewards should leave the poor episodes behind, and plain agreement would choose its first
    checkpoint. So for it each step counts by how well its episode went.

    Args:
        gamma: The discount, or None for imitation.
    """

    def __init__(self, agent: BoundAgent, data: Dataset, episodes: Array, gamma: float | None) -> None:
        lengths = data.lengths[episodes]
        episodes = episodes[lengths.cumsum() - lengths < MOST_STEPS]
        self._player = LogPlayer(agent, data, episodes)
        self._weights = None if gamma is None else merit_weights(data, episodes, gamma)
        self._space = space = agent.spaces.action
        self._logged = to_choices(space, data.actions[self._player.rows])
        self._discrete = len(space.categories.sizes) if space.categories else 0

    def __call__(self) -> dict[str, float]:
        return {"held_out": float(np.average(self.agreement(), weights=self._weights))}

    def agreement(self) -> Array:
        """Return each step's agreement with the logged action, averaged over the action's features.

        A discrete feature scores 1 if it is equal. A continuous one scores 1 - squared error / variance.
        """
        own, count = to_choices(self._space, self._player()), self._discrete
        variance = self._logged[:, count:].var(0)
        near = 1 - np.square(own - self._logged)[:, count:] / np.where(variance > 1e-10, variance, 1)
        return np.concatenate([(own == self._logged)[:, :count], near], 1).mean(1)
