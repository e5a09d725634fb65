"""Backpropagation through time. One step and its gradient are compiled, and the loop over time runs outside them,
since an unrolled graph takes MindSpore half a minute to compile."""

from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ParameterTuple, Tensor, nn

from msrl_algos_common.model import Model
from msrl_algos_common.updates import Descent
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Input


class ThroughTime:
    """One step of `descent` on a loss over runs of consecutive steps.

    Rows are `[steps, runs]`, flattened. `loss` takes the memory after each step, then `batch`.

    Args:
        memory: The memory that the actor had before each step. Only the first step's is read.
        done: Where an episode ended, and the memory is wiped.

    Attributes:
        outputs: What `loss` returned.
    """

    def __init__(
        self,
        model: Model,
        loss: nn.Cell,
        descent: Descent,
        rate: Array,
        steps: int,
        observation: tuple[Array, ...],
        memory: Array,
        done: Array,
        batch: Sequence[Input],
    ) -> None:
        def by_step(rows: Array) -> Array:
            return rows.reshape(steps, -1, *rows.shape[1:])

        engine, weights = model.engine, descent.optimizer.parameters
        after, slopes = zeros(memory.shape), zeros(memory.shape)
        totals = tuple(zeros(weight.shape) for weight in weights)
        self._observations, self._first, self._done = (
            tuple(map(by_step, observation)),
            by_step(memory)[0],
            by_step(done),
        )
        self._before, self._after, self._slopes = by_step(zeros(memory.shape)), by_step(after), by_step(slopes)
        self._seen = tuple(zeros(leaf.shape[1:], leaf.dtype) for leaf in self._observations)
        self._carry, self._slope = zeros(self._first.shape), zeros(self._first.shape)

        self._forward = engine.bind(model.remember, self._seen, self._carry, into=[self._carry]).run
        head = engine.bind(_Head(loss, weights), after, *batch, into=[slopes, *totals])
        self._head, self.outputs = head.run, head.outputs[1 + len(totals) :]
        inputs = self._seen, self._carry, self._slope, totals
        self._backward = engine.bind(_Backward(model, weights), *inputs, into=[self._slope, *totals]).run
        self._descend = engine.bind(descent, rate, totals).run

    def run(self) -> None:
        """Learn from what the arrays now hold."""
        going_on, steps = ~self._done[..., None], range(len(self._done))
        self._carry[...] = self._first
        for step in steps:
            self._before[step] = self._carry
            self._show(step)
            self._forward()
            self._after[step] = self._carry
            self._carry *= going_on[step]
        self._head()
        self._slope[...] = 0
        for step in reversed(steps):
            np.add(self._slope * going_on[step], self._slopes[step], out=self._slope)
            self._carry[...] = self._before[step]
            self._show(step)
            self._backward()
        self._descend()

    def _show(self, step: int) -> None:
        for seen, leaf in zip(self._seen, self._observations, strict=True):
            seen[...] = leaf[step]


class _Head(nn.Cell):
    """Returns the loss's gradient for the memories, then for each weight, then the loss's own results."""

    def __init__(self, loss: nn.Cell, weights: ParameterTuple) -> None:
        super().__init__(auto_prefix=False)
        self.loss, self.gradient = loss, ms.value_and_grad(loss, 0, weights, has_aux=True)

    def construct(self, memories: Tensor, *batch: Any) -> tuple[Tensor, ...]:
        results, (slopes, gradients) = self.gradient(memories, *batch)
        return (slopes,) + gradients + results  # noqa: RUF005 (a graph cannot unpack into a tuple)


class _Backward(nn.Cell):
    """Carries a gradient back through one step, adding the weights' share to `totals`."""

    def __init__(self, model: Model, weights: ParameterTuple) -> None:
        super().__init__(auto_prefix=False)
        self.model, self.gradient = model, ms.grad(self._product, 0, weights)

    def construct(self, observation: Any, memory: Tensor, slope: Tensor, totals: Any) -> tuple[Tensor, ...]:
        earlier, gradients = self.gradient(memory, observation, slope)
        return tuple([earlier] + [totals[i] + gradients[i] for i in range(len(totals))])

    def _product(self, memory: Tensor, observation: Any, slope: Tensor) -> Tensor:
        return (self.model.remember(observation, memory) * slope).sum()
