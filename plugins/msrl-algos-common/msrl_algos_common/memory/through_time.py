"""Backpropagation through time. One step and its gradient are compiled, and the loop over time runs outside them,
since an unrolled graph takes MindSpore half a minute to compile."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import mindspore as ms
from mindspore import ParameterTuple, Tensor, nn

from msrl_algos_common.updates import Descent
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Engine, Input
from msrl_core.kernels import Call
from msrl_core.state import State
from msrl_engine_mindspore.modes import depends_on_mode
from msrl_state import walk

__all__ = ["ThroughTime", "Unroll"]


class Unroll:
    """Runs the Cell `remember(observation, memory)` over runs of steps. Rows are `[steps, runs]`, flattened.

    Args:
        first: The memory before each run's first step, `[runs, width]`.
        done: The rows after which the memory is wiped.

    Attributes:
        memories: The memory after each row's step.
        noise: After `step_with`, the state of the engine's generators before each step of the last run.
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
        self.noise: list[State] | None = None

    def by_step(self, rows: Array) -> Array:
        """Return a view of `rows` that is `[steps, runs, ...]`."""
        return rows.reshape(-1, len(self._first), *rows.shape[1:])

    def run(self) -> None:
        """Fill in `memories` from what the arrays now hold."""
        for step, memory in enumerate(self._after):
            self.show(step)
            if self.noise:
                self.noise[step] = self.engine.save_state()
            self._step()
            memory[...] = self.carry

    def step_with(self, step: Call) -> None:
        """Take each step with another call, which writes `carry`, and note the noise that it draws."""
        self._step, self.noise = step, [{}] * len(self._after)

    def show(self, step: int) -> None:
        """Put the inputs of `step` in `seen`, `carry` and `kept`, which is 0 where the memory is to be wiped."""
        for seen, leaf in zip(self.seen, self._observations, strict=True):
            seen[...] = leaf[step]
        self.carry[...] = self._after[step - 1] if step else self._first
        self.kept[...] = ~self._done[step - 1] if step else 1


class Excerpt(NamedTuple):
    """An array whose `columns` hold an unroll's memories from `first_step` on, for as long as it has rows."""

    seen: Array
    first_step: int
    columns: Any


class ThroughTime:
    """One step of `descent` on a loss that takes the `memories` of an unroll that has just run, and then `batch`.

    Each step is computed again for its gradient, and must come out as it did. So where dropout or batch statistics
    enter, the unroll takes its steps with that same call, in training mode, and their noise is drawn again.

    Args:
        excerpt: What the loss takes instead of all the memories.
        into: Where the loss's results go.

    Attributes:
        outputs: What `loss` returned.
    """

    def __init__(
        self,
        unroll: Unroll,
        loss: nn.Cell,
        descent: Descent,
        rate: Array,
        batch: Sequence[Input],
        excerpt: Excerpt | None = None,
        into: Sequence[Array | None] = (),
    ) -> None:
        engine, weights, self._unroll = unroll.engine, descent.optimizer.parameters, unroll
        seen, self._first_step, self._columns = excerpt or Excerpt(unroll.memories, 0, slice(None))
        memory_gradients, totals = zeros(seen.shape), tuple(zeros(weight.shape) for weight in weights)
        head = engine.bind(_Head(loss, weights), seen, *batch, into=[memory_gradients, *totals, *into])
        self._head, self.outputs = head.run, head.outputs[1 + len(totals) :]
        self._memory_gradients, self._memory_gradient = unroll.by_step(memory_gradients), zeros(unroll.carry.shape)

        stepped = set(map(id, unroll.remember.get_parameters()))
        recurrent = [index for index, weight in enumerate(weights) if id(weight) in stepped]
        own = tuple(totals[index] for index in recurrent)
        varies = depends_on_mode(walk.cells(unroll.remember).values()) or bool(engine.save_state())
        backward = _Backward(unroll.remember, ParameterTuple(weights[index] for index in recurrent), varies)
        inputs = unroll.seen, unroll.carry, unroll.kept, self._memory_gradient, own
        results = [self._memory_gradient, *own, *[unroll.carry] * varies]
        self._backward = engine.bind(backward, *inputs, into=results).run
        if varies:
            unroll.step_with(self._backward)
        self._descend = engine.bind(descent, rate, totals).run

    def run(self) -> None:
        """Learn from what the arrays now hold."""
        self._head()
        engine, noise = self._unroll.engine, self._unroll.noise
        latest = engine.save_state() if noise else {}
        self._memory_gradient[...] = 0
        for step, gradient in reversed(list(enumerate(self._memory_gradients[..., self._columns], self._first_step))):
            self._memory_gradient += gradient
            self._unroll.show(step)
            if noise:
                engine.restore_state(noise[step])
            self._backward()
        if noise:
            engine.restore_state(latest)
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
        results, (memory_gradients, gradients) = self.gradient(memories, *batch)
        return (memory_gradients,) + gradients + results  # noqa: RUF005 (a graph cannot unpack into a tuple)


class _Backward(nn.Cell):
    """Carries a gradient back through one step, adding the weights' share to `totals`.

    With `gives_memory`, it also returns the memory after the step.
    """

    def __init__(self, remember: nn.Cell, weights: ParameterTuple, gives_memory: bool) -> None:
        super().__init__(auto_prefix=False)
        self.step, self.gives_memory = _Step(remember), gives_memory
        self.gradient = ms.value_and_grad(self._product, 0, weights, has_aux=True)

    def construct(
        self, observation: Any, memory: Tensor, kept: Tensor, memory_gradient: Tensor, totals: Any
    ) -> tuple[Tensor, ...]:
        (_, after), (earlier, gradients) = self.gradient(memory, observation, kept, memory_gradient)
        results = [earlier] + [totals[i] + gradients[i] for i in range(len(totals))]
        return tuple(results + ([after] if self.gives_memory else []))

    def _product(
        self, memory: Tensor, observation: Any, kept: Tensor, memory_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        after = self.step(observation, memory, kept)
        return (after * memory_gradient).sum(), after
