"""What an engine is: a way to run a Cell on arrays."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_core.arrays import Array, Shape, as_array, zeros
from msrl_core.errors import InputError
from msrl_core.process import mindspore_lock, mindspore_settings
from msrl_core.seeding import derive_seed
from msrl_core.state import State, Stateful, restore

Input = Array | tuple[Array, ...] | None
"""One argument of a Cell: an array, the leaves of an observation, or None for something absent."""


class Bound(NamedTuple):
    """A Cell attached to its inputs: `run()` reads what they hold now and overwrites `outputs`."""

    run: Callable[[], Any]
    outputs: tuple[Array, ...]


class TensorType(NamedTuple):
    """What is known of a tensor before it has a value."""

    shape: Shape
    dtype: np.dtype[Any]


class Outputs(tuple[Array, ...]):
    """The arrays that receive a Cell's results. `single` says that it returns one tensor, not a tuple."""

    single = False


class Engine(Stateful):
    """Runs Cells. Engines differ in speed only: they agree within rounding, and none knows an algorithm.

    Its state is that of the generators from which dropout and random operators draw.
    """

    name: str
    seed: int | None = None
    """Seeds those generators. By default they follow `ms.set_seed`."""

    def bind(self, cell: Any, *inputs: Input, into: Sequence[Array | None] = ()) -> Bound:
        """Attach `cell` to `inputs`, which are C-contiguous and are never written. Nothing runs yet.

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

    def generator(self, name: str) -> np.random.Generator:
        """Return the generator of one bound call. Each has its own, so that evaluating changes no draw of training."""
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


@contextlib.contextmanager
def using_mindspore() -> Iterator[None]:
    """Keep other threads out of MindSpore for the block, and keep it quiet."""
    with mindspore_lock, mindspore_settings():
        yield


def aligned_copy(array: Array) -> Array:
    """Return a copy that an engine can bind."""
    copied = zeros(array.shape, array.dtype)
    copied[...] = array
    return copied


def padded_size(rows: int) -> int:
    """Round a batch's size up to a power of 4. Each size is compiled apart, so few of them should occur."""
    return 1 << ((rows - 1).bit_length() + 1) // 2 * 2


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
    """Undo `leaves`. MindSpore compiles this function, so it keeps to simple statements."""
    grouped = []  # type: list[Any]
    for slot in slots:
        if slot is None:
            grouped.append(slot)
        elif isinstance(slot, int):
            grouped.append(flat[slot])
        else:
            grouped.append(tuple(flat[slot[0] : slot[1]]))
    return tuple(grouped)


def check_inputs(inputs: Sequence[Input]) -> None:
    """Refuse inputs whose memory an engine could not read in place."""
    for leaf in leaves(inputs):
        if not isinstance(leaf, np.ndarray):
            raise InputError(f"`bind` takes NumPy arrays, not a {type(leaf).__name__}. `compile` takes any value.")
        if not (leaf.flags.c_contiguous and leaf.flags.aligned and leaf.dtype.isnative):
            raise InputError(f"The input of shape {leaf.shape} is not C-contiguous. Bind a contiguous array.")


def make_outputs(returned: Any, into: Sequence[Array | None]) -> Outputs:
    """Return an array for each result of a Cell, from `into` where it has one.

    Args:
        returned: A `TensorType`, or a tuple of them, as the Cell returns its results.
        into: As in `Engine.bind`. An array there has the type and the size of its result, in any shape.
    """
    single = isinstance(returned, TensorType)
    types = (returned,) if single else returned
    if not isinstance(types, tuple) or not all(isinstance(item, TensorType) for item in types):
        raise InputError("A Cell must return a tensor or a flat tuple of tensors, to run on an engine.")
    if len(into) > len(types):
        raise InputError(f"`into` has {len(into)} arrays, but the Cell has {len(types)} outputs.")
    arrays = []
    for index, (shape, dtype) in enumerate(types):
        given = into[index] if index < len(into) else None
        if given is None:
            given = zeros(shape, dtype)
        elif given.dtype != dtype or given.size != np.prod(shape) or not given.flags.carray:
            raise InputError(
                f"Output {index} is {dtype} of shape {shape}, but `into` has {given.dtype} of shape {given.shape}. "
                "Give a writable, C-contiguous array of the same type and size."
            )
        arrays.append(given)
    outputs = Outputs(arrays)
    outputs.single = single
    return outputs


def _as_input(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, tuple):
        return tuple(_as_input(leaf) for leaf in value)
    array = as_array(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array
