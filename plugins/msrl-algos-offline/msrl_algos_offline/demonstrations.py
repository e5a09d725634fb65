"""Mixes a data set into the batches of an algorithm that learns from replay, as RLPD does (arXiv:2302.02948)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_common.replay import ReplacingHook
from msrl_algos_offline.replay import LogReplay, LogWindows
from msrl_core.arrays import Array


class Demonstrations(ReplacingHook):
    """Replaces some of the transitions that replay has drawn, or with memory some of the windows, by logged ones.

    The data stays outside the buffer, so it is never overwritten and no checkpoint holds it.

    Args:
        share: The share of each batch that comes from the data.
    """

    def __init__(self, experience: Any, params: Mapping[str, Any], share: float) -> None:
        super().__init__(experience, params)
        data, model, config = params["data"], params["policy_and_network"], params["config"]
        self._drawn = drawn = experience.buffer.batch_size
        count = min(max(round(share * drawn), 1), max(drawn - 1, 1))
        replay = LogWindows if model.memory_size else LogReplay
        size = count * config.batch_size // drawn
        self._logs: Any = replay(data, data.transitions(), model, config, size, params["seed"])
        self._copies = [
            (self._by_lane(into, drawn), self._by_lane(source, count))
            for into, source in zip(_arrays(experience, model), _arrays(self._logs, model), strict=True)
        ]
        self._generator, self._observed = np.random.default_rng(params["seed"]), np.zeros((), np.bool_)
        self._order, self._count = np.arange(drawn), count
        self._replaced: slice | Array = slice(count)

    def record(self) -> None:
        """Add the data to the model's statistics once, and not before `init_from` has replaced them."""
        if not self._observed:
            self._logs.observe()
            self._observed[...] = True

    def edit(self) -> None:
        self._logs.sample()
        if self.experience.buffer.weights is not None:  # priorities are drawn in strata, in the order of slots
            self._order = self._generator.permutation(self._drawn)
            self._replaced = self._order[: self._count]
        for into, source in self._copies:
            into[:, self._replaced] = source
        if (weight := self.experience.batch.weight) is not None:
            self._by_lane(weight, self._drawn)[:, self._replaced] = weight.mean()

    def edit_errors(self, errors: Array) -> None:
        """The errors of logged rows are no priorities for the slots that they displaced. Repeat a row that stayed."""
        for array in (errors, self.experience.buffer.indices):
            array[self._replaced] = array[self._order[-1]]

    def refresh(self, memories: Array) -> None:
        self._logs.refresh(self._by_lane(memories, self._drawn)[:, self._replaced].reshape(-1, memories.shape[1]))

    def state_parts(self) -> Mapping[str, Any]:
        return {"logs": self._logs, "generator": self._generator, "observed": self._observed}

    @staticmethod
    def _by_lane(array: Array, lanes: int) -> Array:
        """Return a view `[steps, lanes, ...]`. Without memory there is one step."""
        return array.reshape(-1, lanes, *array.shape[1:])


def _arrays(replay: Any, model: Any) -> list[Array]:
    """Return all that a learner reads of a batch, but its weights."""
    batch = replay.batch
    seen = [*replay.observations, replay.done, replay.first] if model.memory_size else batch.observation
    rest = batch.choice, batch.reward, batch.discount, *batch.next_observation, batch.next_mask
    return [array for array in (*seen, *rest, replay.mask, replay.steps) if array is not None]
