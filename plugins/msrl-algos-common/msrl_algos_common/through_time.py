"""Backpropagation through time. One step and its gradient are compiled, and the loop over time runs outside them,
since an unrolled graph takes MindSpore half a minute to compile."""

from collections.abc import Sequence
from typing import Any

import mindspore as ms
from mindspore import ParameterTuple, Tensor, nn

from msrl_algos_common.updates import Descent
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Engine, Input


class Unroll:
    """Runs the Cell `remember(observation, memory)` over runs of steps. Rows are `[steps, runs]`, flattened.

    Args:
        first: The memory before each run's first step, `[runs, width]`.
        done: The rows after which the memory is wiped.

    Attributes:
        memories: The memory after each row's step.
    """

    def __init__(
        self, engine: Engine, remember: Any, observation: tuple[Array, ...], first: Array, done: Array
    ) -> None:
        self.engine, self.remember, self._first = engine, remember, first
        self.memories = zeros((len(done), first.shape[1]))
        self._observations = tuple(map(self.by_step, observation))
        self._done, self._after = self.by_step(done)[..., None], self.by_step(self.memories)
        self.seen = tuple(zeros(leaf.shape[1:], leaf.dtype) for leaf in self._observations)
        self.carry, self.kept = zeros(first.shape), zeros(self._done.shape[1:])
        self._step = engine.bind(_Step(remember), self.seen, self.carry, self.kept, into=[self.carry]).run

    def by_step(self, rows: Array) -> Array:
        """Return a view of `rows` that is `[steps, runs, ...]`."""
        return rows.reshape(-1, len(self._first), *rows.shape[1:])

    def run(self) -> None:
        """Fill in `memories` from what the arrays now hold."""
        for step, memory in enumerate(self._after):
            self.show(step)
            self._step()
            memory[...] = self.carry

    def show(self, step: int) -> None:
        """Put the inputs of `step` in `seen`, `carry` and `kept`, which is 0 where the memory is to be wiped."""
        for seen, leaf in zip(self.seen, self._observations, strict=True):
            seen[...] = leaf[step]
        self.carry[...] = self._after[step - 1] if step else self._first
        self.kept[...] = ~self._done[step - 1] if step else 1


class ThroughTime:
    """One step of `descent` on a loss that takes the `memories` of an unroll that has just run, and then `batch`.

    Attributes:
        outputs: What `loss` returned.
    """

    def __init__(self, unroll: Unroll, loss: nn.Cell, descent: Descent, rate: Array, batch: Sequence[Input]) -> None:
        engine, weights, self._unroll = unroll.engine, descent.optimizer.parameters, unroll
        slopes, totals = zeros(unroll.memories.shape), tuple(zeros(weight.shape) for weight in weights)
        head = engine.bind(_Head(loss, weights), unroll.memories, *batch, into=[slopes, *totals])
        self._head, self.outputs = head.run, head.outputs[1 + len(totals) :]
        self._slopes, self._slope = unroll.by_step(slopes), zeros(unroll.carry.shape)

        stepped = set(map(id, unroll.remember.get_parameters()))
        recurrent = [index for index, weight in enumerate(weights) if id(weight) in stepped]
        own = tuple(totals[index] for index in recurrent)
        backward = _Backward(unroll.remember, ParameterTuple(weights[index] for index in recurrent))
        inputs = unroll.seen, unroll.carry, unroll.kept, self._slope, own
        self._backward = engine.bind(backward, *inputs, into=[self._slope, *own]).run
        self._descend = engine.bind(descent, rate, totals).run

    def run(self) -> None:
        """Learn from what the arrays now hold."""
        self._head()
        self._slope[...] = 0
        for step in reversed(range(len(self._slopes))):
            self._slope += self._slopes[step]
            self._unroll.show(step)
            self._backward()
        self._descend()


class _Step(nn.Cell):
    def __init__(self, remember: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.remember = remember

    def construct(self, observation: Any, memory: Tensor, kept: Tensor) -> Tensor:
        return self.remember(observation, memory * kept)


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

    def __init__(self, remember: nn.Cell, weights: ParameterTuple) -> None:
        super().__init__(auto_prefix=False)
        self.step, self.gradient = _Step(remember), ms.grad(self._product, 0, weights)

    def construct(
        self, observation: Any, memory: Tensor, kept: Tensor, slope: Tensor, totals: Any
    ) -> tuple[Tensor, ...]:
        earlier, gradients = self.gradient(memory, observation, kept, slope)
        return tuple([earlier] + [totals[i] + gradients[i] for i in range(len(totals))])

    def _product(self, memory: Tensor, observation: Any, kept: Tensor, slope: Tensor) -> Tensor:
        return (self.step(observation, memory, kept) * slope).sum()
