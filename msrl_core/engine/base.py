"""What an engine is: a way to run a Cell on arrays."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_core.arrays import Array, as_array, zeros
from msrl_core.seeding import derive_seed
from msrl_core.state import State, Stateful, restore

Input = Array | tuple[Array, ...] | None
"""One argument of a Cell: an array, a tuple of an observation's arrays, or None."""


class Bound(NamedTuple):
    """A Cell compiled for fixed input arrays. `run()` reads their current contents and overwrites `outputs`."""

    run: Callable[[], Any]
    outputs: tuple[Array, ...]


class Engine(Stateful):
    """Compiles and runs Cells on NumPy arrays. All engines give the same results, within rounding error.

    Its state is that of the generators from which dropout and random operators draw.
    """

    name: str
    priority = 1
    """Of the engines that are registered with `default=True`, `auto` takes the one for which this is highest."""
    seed: int | None = None
    """Seeds those generators. By default they follow `ms.set_seed`."""
    diagnosis: Any = None
    """Optional: told of the run by `attach(directory, progress)`, it can `explain()` a loss that is not finite."""

    def bind(self, cell: Any, *inputs: Input, into: Sequence[Array | None] = ()) -> Bound:
        """Compile `cell` for the arrays `inputs`, and return a `Bound`. Inputs are C-contiguous, and never written.

        The Cell returns a tensor or a flat tuple of them. Its outputs go to the arrays in `into`, in order,
        where those are given and not None. Such an array may also be an input: it is written last.
        """
        raise NotImplementedError

    def compile(self, cell: Any) -> Callable[..., Any]:
        """Return `cell` as a function from arrays, Tensors or numbers to new arrays.

        Each new combination of input shapes is bound on first use.
        """
        bindings: dict[Any, tuple[list[Array], Bound]] = {}

        def call(*arguments: Any) -> Any:
            inputs = [_as_input(argument) for argument in arguments]
            given = leaves(inputs)
            key = (layout(inputs), *((leaf.shape, leaf.dtype) for leaf in given))
            if key not in bindings:
                held = [aligned_copy(leaf) for leaf in given]
                bindings[key] = held, self.bind(cell, *regroup(key[0], held))
            held, (run, outputs) = bindings[key]
            for target, leaf in zip(held, given, strict=True):
                target[...] = leaf
            run()
            return outputs[0].copy() if getattr(outputs, "single", False) else tuple(out.copy() for out in outputs)

        return call

    def context(self) -> contextlib.AbstractContextManager[None]:
        """Return the context in which networks are built and trained, such as a log level."""
        return contextlib.nullcontext()

    def generator(self, name: str) -> np.random.Generator:
        """Return a random generator for one bound call. Each has its own, so evaluation cannot affect training."""
        if name not in self._generators:
            from mindspore import get_seed

            seed = get_seed() if self.seed is None else self.seed
            self._generators[name] = np.random.default_rng(derive_seed(seed, name))
        return self._generators[name]

    def state_parts(self) -> Mapping[str, Any]:
        return self._generators

    def restore_state(self, state: State) -> None:
        restore({name: self.generator(name) for name in state}, state)

    @functools.cached_property
    def _generators(self) -> dict[str, np.random.Generator]:
        return {}


def aligned_copy(array: Array) -> Array:
    """Return a contiguous, aligned copy of `array`, which an engine can bind."""
    copied = zeros(array.shape, array.dtype)
    copied[...] = array
    return copied


def leaves(inputs: Sequence[Input]) -> list[Array]:
    """Return the arrays among `inputs`, in order."""
    groups = (item if isinstance(item, tuple) else (item,) for item in inputs if item is not None)
    return [leaf for group in groups for leaf in group]


def layout(inputs: Sequence[Input]) -> tuple[Any, ...]:
    """Return, for each input, None, its index among the leaves, or the start and stop of its leaves."""
    slots: list[Any] = []
    for position, item in enumerate(inputs):
        start = len(leaves(inputs[:position]))
        slots.append(None if item is None else (start, start + len(item)) if isinstance(item, tuple) else start)
    return tuple(slots)


def regroup(slots: tuple[Any, ...], flat: Any) -> tuple[Any, ...]:
    """Rebuild the inputs from `flat`, undoing `leaves`. MindSpore compiles this, so keep its statements simple."""
    grouped = []  # type: list[Any]
    for slot in slots:
        if slot is None:
            grouped.append(slot)
        elif isinstance(slot, int):
            grouped.append(flat[slot])
        else:
            grouped.append(tuple(flat[slot[0] : slot[1]]))
    return tuple(grouped)


def _as_input(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, tuple):
        return tuple(_as_input(leaf) for leaf in value)
    array = as_array(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array
