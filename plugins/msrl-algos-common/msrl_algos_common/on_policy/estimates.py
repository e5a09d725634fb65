"""Fills in a finished rollout's log-probabilities, advantages and value targets."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.chunked import Chunked
from msrl_algos_common.data_parallel import Peers, split_rows
from msrl_algos_common.model import Model
from msrl_algos_common.on_policy.rollout import LEFT, Rollout, generalized_advantages
from msrl_core.arrays import Array, zeros
from msrl_core.kernels import Call, bind, kernel
from msrl_core.state import Stateful

__all__ = ["Estimates", "chunk_rows"]


class Estimates:
    """Computes a rollout's log-probabilities, advantages and value targets.

    It runs the networks over the finished rollout in chunks, which is much cheaper than running the critic at every
    step.

    Attributes:
        log_prob: Where the present policy's log-probability of each choice goes.
        peers: If there are several learners, those that share out the rows.
    """

    peers: Peers | None = None

    def __init__(self, model: Model, rollout: Rollout, gamma: float, decay: float, log_probs: bool) -> None:
        buffer, slots = rollout.buffer, rollout.slots
        self._rollout, self._value, self._final_value = rollout, zeros(buffer.capacity), zeros(buffer.capacity)
        self.log_prob: Array = slots.log_prob
        self._advantages = self.bind_advantages(
            slots.advantage, slots.target, slots.reward, self._value, self._final_value,
            slots.done, slots.terminated, buffer.cursor, rollout.copies, model.value_units, gamma, decay,
        )  # fmt: skip
        self._explained = bind(explained_variance, self._value, slots.target, buffer.cursor)
        self._has_critic, self._group = "value" in model.queries, model.state_slices
        self._steps: Chunked | None = None
        if "value" not in model.queries and not log_probs:
            return
        rows, assess = chunk_rows(model, rollout), _Assess(model)
        masks = slots.mask if model.value_reads_mask else None
        scored = (slots.mask, slots.choice) if log_probs else (masks, None)
        if slots.memory is None:
            self._steps = self._successors = Chunked(model.engine, assess, rows, slots.observation, None, *scored)
        else:  # the actor has run the memory over the rollout already
            self._steps = Chunked(model.engine, assess, rows, None, slots.remembered, *scored)
            self._successors = Chunked(model.engine, assess, rows, slots.observation, slots.memory, masks, None)

    def bind_advantages(self, *arguments: Any) -> Call:
        """Return the call that writes advantages and targets, given the arguments of `generalized_advantages`."""
        return bind(generalized_advantages, *arguments)

    def refresh(self) -> None:
        """Recompute the estimates with the current weights. For GAE, those must have collected the rollout."""
        if self._steps:
            rollout, size = self._rollout, self._rollout.buffer.size()
            self._assess_steps(self._steps, size)
            self._successors.run(rollout.live, (self._final_value[size - rollout.copies : size],), rollout.copies)
            if truncated := rollout.truncated_ends():
                ends, finals = truncated
                values = np.empty(len(ends), np.float32)
                self._successors.run(finals, (values,), len(ends))
                self._final_value[ends] = values
            if rollout.may_leave:
                left = rollout.marked(LEFT)
                self._final_value[left] = self._value[left]
        self._advantages()
        if self._rollout.idle is not None:
            idle, slots = self._rollout.idle_slots(), self._rollout.slots
            slots.advantage[idle], slots.target[idle] = 0, self._value[idle]
        if self._has_critic:
            self._rollout.explained_variance = self._explained()

    def _assess_steps(self, steps: Chunked, size: int) -> None:
        if self.peers is None:
            steps.run(steps.stored, (self._value, self.log_prob), size)
            return
        table, shares = zeros((steps.output_count, size)), split_rows(size, self.peers.count, self._group)

        def write_part(index: int) -> None:
            rows, table[...] = shares[index], 0
            steps.run([leaf[rows] for leaf in steps.stored], list(table[:, rows]), rows.stop - rows.start)

        self.peers.add_up(table, write_part)
        for target, row in zip((self._value, self.log_prob), table, strict=False):
            target[:size] = row


@kernel
def explained_variance(value: Array, target: Array, cursor: Array) -> float:
    """Return 1 - Var(target - value) / Var(target) over the first `cursor[1]` slots, or NaN for equal targets."""
    size = cursor[1]
    targets = target_squares = errors = error_squares = 0.0
    for slot in range(size):  # measured from the first slot, so that the sums do not cancel
        shifted = np.float64(target[slot]) - target[0]
        error = shifted - (np.float64(value[slot]) - value[0])
        targets, target_squares = targets + shifted, target_squares + shifted * shifted
        errors, error_squares = errors + error, error_squares + error * error
    spread = target_squares - targets * targets / size
    return 1 - (error_squares - errors * errors / size) / spread if spread > 0 else math.nan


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


def chunk_rows(model: Model, rollout: Rollout) -> int:
    """Return how many rows to run at a time. A team's rows of one step stay together."""
    return min(rollout.buffer.capacity, max(128 + -128 % model.state_slices, rollout.copies))


class _Assess(nn.Cell):
    """Returns the values and, given choices, their log-probabilities. A memory without an observation has seen it."""

    def __init__(self, model: Model) -> None:
        super().__init__(auto_prefix=False)
        self.model, self.has_value = model, "value" in model.queries

    def construct(self, observation: Any, memory: Any, mask: Any, choice: Any) -> tuple[Tensor, ...]:
        model, seen = self.model, observation if memory is None else memory
        if observation is not None and memory is not None:
            seen = model.remember(observation, memory)
        if choice is None:
            return (model.value(seen, mask),)
        log_prob = model.log_prob(seen, mask, choice)
        return model.value(seen, mask) if self.has_value else ops.zeros_like(log_prob), log_prob
