"""Backpropagation through time. One step and its gradient are compiled, and the loop over time runs outside them,
since an unrolled graph takes MindSpore half a minute to compile.

Where the engine can make a `Loop` of a step, it keeps the activations for the backward pass. Otherwise each step is
copied in and out, and computed again for its gradient.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import mindspore as ms
from mindspore import ParameterTuple, Tensor, nn, ops
from numpy.lib.stride_tricks import as_strided

from msrl_algos_common.updates import Descent
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Engine, Input, leaves
from msrl_core.kernels import Call
from msrl_core.state import State
from msrl_engine_mindspore.loops import Loop
from msrl_engine_mindspore.modes import depends_on_mode
from msrl_state import walk

__all__ = ["ThroughTime", "Unroll"]


class Unroll:
    """Unrolls the recurrent Cell `remember(observation, memory)` over sequences, with flat rows `[steps, runs]`.

    Args:
        first: The hidden state before the first step of each sequence (a run), `[runs, width]`.
        done: The rows after which the hidden state is reset.

    Attributes:
        memories: The hidden state after each row's step.
        sequences: The inputs of every step, `[steps, runs, ...]`: the observation, the memory before it, and a factor
            that is 0 where that memory is to be wiped.
        inputs: The same for one step, to bind a Cell to.
        noise: After `step_with`, the state of the engine's generators before each step of the last run.
    """

    def __init__(
        self, engine: Engine, remember: Any, observation: tuple[Array, ...], first: Array, done: Array
    ) -> None:
        self.engine, self.remember, self._first = engine, remember, first
        self._done = self.by_step(done)[..., None]
        states, kept = zeros((len(self._done) + 1, *first.shape)), zeros(self._done.shape)
        self.after, self.memories = states[1:], states[1:].reshape(len(done), -1)
        self.sequences = tuple(map(self.by_step, observation)), states[:-1], kept
        seen = tuple(zeros((len(first), *leaf.shape[1:]), leaf.dtype) for leaf in observation)
        self.carry = zeros(first.shape)
        self.inputs = seen, self.carry, zeros(kept.shape[1:])
        self._copies = list(zip(leaves(self.inputs), leaves(self.sequences), strict=True))
        self._step = engine.bind(_Step(remember), *self.inputs, into=[self.carry]).run
        self.loop = Loop(self._step, self.sequences, [self.after])
        self.noise: list[State] | None = None

    def by_step(self, rows: Array) -> Array:
        """Return a view of `rows` that is `[steps, runs, ...]`."""
        return rows.reshape(-1, len(self._first), *rows.shape[1:])

    def run(self) -> None:
        """Compute `memories`, the hidden states, from the current contents of the input arrays."""
        _, before, kept = self.sequences
        before[0], kept[0], kept[1:] = self._first, 1, ~self._done[:-1]
        if self.loop.forward():
            return
        for step, memory in enumerate(self.after):
            self.show(step)
            if self.noise:
                self.noise[step] = self.engine.save_state()
            self._step()
            memory[...] = self.carry

    def step_with(self, step: Call) -> None:
        """Use the call `step`, which writes `carry`, for each time step, and record the noise that it draws."""
        self._step, self.noise = step, [{}] * len(self.after)

    def show(self, step: int) -> None:
        """Copy the inputs of time step `step` into `inputs`."""
        for one, sequence in self._copies:
            one[...] = sequence[step]


class Excerpt(NamedTuple):
    """An array whose `columns` hold an unroll's memories from `first_step` on, for as long as it has rows."""

    seen: Array
    first_step: int
    columns: Any


class ThroughTime:
    """One gradient step with backpropagation through time.

    The loss takes the `memories` of `unroll`, which must have just run, and then `batch`.

    A step that is computed again for its gradient must come out as it did. So where dropout or batch statistics enter,
    the unroll takes its steps with that same call, in training mode, and their noise is drawn again.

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
        engine, weights, self._unroll = unroll.engine, descent.weights, unroll
        seen, first_step, columns = excerpt or Excerpt(unroll.memories, 0, slice(None))
        seen_gradients, totals = zeros(seen.shape), tuple(zeros(weight.shape) for weight in weights)
        head = engine.bind(_Head(loss, weights), seen, *batch, into=[seen_gradients, *totals, *into])
        self._head, self.outputs = head.run, head.outputs[1 + len(totals) :]
        by_step = unroll.by_step(seen_gradients)
        self._steps = range(first_step, first_step + len(by_step))
        self._excerpt = (by_step, columns) if excerpt else None
        self._direct = zeros(unroll.after.shape) if excerpt else by_step
        self._one_direct, self._carried = zeros(unroll.carry.shape), zeros(unroll.carry.shape)

        stepped = set(map(id, unroll.remember.get_parameters()))
        recurrent = [index for index, weight in enumerate(weights) if id(weight) in stepped]
        sums = self._carried, *(totals[index] for index in recurrent)
        varies = depends_on_mode(walk.cells(unroll.remember).values()) or bool(engine.save_state())
        backward = _Backward(unroll.remember, ParameterTuple(weights[index] for index in recurrent))
        self._backward = engine.bind(backward, *unroll.inputs, self._one_direct, sums, into=[unroll.carry, *sums]).run
        shared = tuple(as_strided(each, (len(unroll.after), *each.shape), (0, *each.strides)) for each in sums)
        unroll.loop = Loop(self._backward, (*unroll.sequences, self._direct, shared), [unroll.after, *shared])
        if varies:
            unroll.step_with(self._backward)
        self._descend = engine.bind(descent, rate, totals).run

    def run(self) -> None:
        """Run the update on the current contents of the input arrays."""
        self._head()
        if self._excerpt:
            gradients, columns = self._excerpt
            self._direct[self._steps.start : self._steps.stop] = gradients[..., columns]
        self._carried[...] = 0
        if not self._unroll.loop.backward(self._steps[::-1]):
            self._recompute()
        self._descend()

    def _recompute(self) -> None:
        engine, noise = self._unroll.engine, self._unroll.noise
        latest = engine.save_state() if noise else {}
        for step in reversed(self._steps):
            self._one_direct[...] = self._direct[step]
            self._unroll.show(step)
            if noise:
                engine.restore_state(noise[step])
            self._backward()
        if noise:
            engine.restore_state(latest)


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
    """Takes one step, and carries a gradient back through it.

    It returns the memory after the step, and then `sums` anew: the gradient that later steps pass to that memory, to
    which the loss adds `direct`, and the total gradient of each weight.
    """

    def __init__(self, remember: nn.Cell, weights: ParameterTuple) -> None:
        super().__init__(auto_prefix=False)
        self.step = _Step(remember)
        self.gradient = ms.value_and_grad(self._product, 0, weights, has_aux=True)

    def construct(
        self, observation: Any, memory: Tensor, kept: Tensor, direct: Tensor, sums: Any
    ) -> tuple[Tensor, ...]:
        (_, after), (earlier, gradients) = self.gradient(memory, observation, kept, direct + sums[0])
        return (after, earlier) + tuple(map(ops.add, sums[1:], gradients))  # noqa: RUF005 (a graph cannot unpack)

    def _product(
        self, memory: Tensor, observation: Any, kept: Tensor, memory_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        after = self.step(observation, memory, kept)
        return (after * memory_gradient).sum(), after
