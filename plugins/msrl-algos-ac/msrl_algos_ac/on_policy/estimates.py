"""Fills in a finished rollout's log-probabilities, advantages and value targets."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mindspore import Tensor, nn

from msrl_algos_ac.on_policy.model import ActorCritic
from msrl_algos_common.rollout import Rollout, generalized_advantages
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Input, layout, leaves, regroup
from msrl_core.kernels import bind
from msrl_core.state import Stateful


class Estimates:
    """Runs the networks over the rollout in chunks, which costs far less than running the critic at every step."""

    def __init__(self, model: ActorCritic, rollout: Rollout, gamma: float, decay: float, log_probs: bool) -> None:
        buffer, slots = rollout.buffer, rollout.slots
        self._rollout, self._value, self._final_value = rollout, zeros(buffer.capacity), zeros(buffer.capacity)
        self._advantages = bind(
            generalized_advantages, slots.advantage, slots.target, slots.reward, self._value, self._final_value,
            slots.done, slots.terminated, buffer.cursor, rollout.copies, model.value_units, gamma, decay,
        )  # fmt: skip
        self._steps: _Chunked | None = None
        if model.critic is None:
            return
        rows = min(buffer.capacity, max(128 + -128 % model.state_slices, rollout.copies))
        scored = (slots.mask, slots.choice) if log_probs else (None, None)
        if slots.memory is None:
            self._steps = self._successors = _Chunked(model, rows, slots.observation, None, *scored)
        else:  # the actor has run the GRUs over the rollout already
            self._steps = _Chunked(model, rows, None, slots.remembered, *scored)
            self._successors = _Chunked(model, rows, slots.observation, slots.memory, None, None)

    def refresh(self) -> None:
        """Estimate with the weights as they are now, which must be those that collected the rollout."""
        if self._steps:
            rollout = self._rollout
            self._steps.run(self._steps.stored, (self._value, rollout.slots.log_prob), rollout.buffer.size())
            ends, successors = rollout.open_ends()
            values = np.empty(len(ends), np.float32)
            self._successors.run(successors, (values,), len(ends))
            self._final_value[ends] = values
        self._advantages()


class RunningAdvantages(Stateful):
    """Centres a rollout's advantages, and divides them by their deviation over the recent rollouts.

    A batch's own deviation would shrink the batches that hold a rare large reward, and magnify all the others.
    """

    DECAY = 0.95

    def __init__(self) -> None:
        self._sums = np.zeros(2)  # of variances, and of their weights

    def standardise(self, advantage: Array) -> None:
        """Change `advantage` in place. A single step has no mean to compare with, and is only scaled."""
        if len(advantage) > 1:
            advantage -= advantage.mean()
        self._sums[...] = self.DECAY * self._sums + (np.square(advantage, dtype=np.float64).mean(), 1)
        advantage /= math.sqrt(self._sums[0] / self._sums[1]) + 1e-8

    def state_parts(self) -> Mapping[str, Any]:
        return {"sums": self._sums}


class _Chunked:
    """Runs `_Assess` on any number of rows like `stored`, `rows` at a time."""

    def __init__(self, model: ActorCritic, rows: int, *stored: Input) -> None:
        self.stored = leaves(stored)
        self._chunks = [zeros((rows, *array.shape[1:]), array.dtype) for array in self.stored]
        self._assess, self._rows = model.engine.bind(_Assess(model), *regroup(layout(stored), self._chunks)), rows

    def run(self, sources: Sequence[Array], targets: Sequence[Array], count: int) -> None:
        """Inputs for which there is no source keep what they held, and outputs without a target are dropped."""
        for start in range(0, count, self._rows):
            stop = min(start + self._rows, count)
            for chunk, source in zip(self._chunks, sources, strict=False):
                chunk[: stop - start] = source[start:stop]
            self._assess.run()
            for target, output in zip(targets, self._assess.outputs, strict=False):
                target[start:stop] = output[: stop - start]


class _Assess(nn.Cell):
    """Returns the values and, given choices, their log-probabilities. A memory without an observation has seen it."""

    def __init__(self, model: ActorCritic) -> None:
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, observation: Any, memory: Any, mask: Any, choice: Any) -> tuple[Tensor, ...]:
        model, seen = self.model, observation if memory is None else memory
        if observation is not None and memory is not None:
            seen = model.remember(observation, memory)
        if choice is None:
            return (model.value(seen),)
        return model.value(seen), model.actions.score(model.outputs(seen), mask, choice)[0]
