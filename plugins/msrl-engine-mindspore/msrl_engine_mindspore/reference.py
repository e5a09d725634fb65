"""Runs a Cell in eager MindSpore, to learn what it does: its results, its writes, and all that it depends on."""

import contextlib
import functools
import os
import random
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.graph.api import _pynative_executor
from mindspore.ops.composite import base as gradients

from msrl_core.arrays import Array
from msrl_core.engine import Input, layout, leaves, regroup
from msrl_engine_mindspore.modes import Modes, choose_modes, in_modes
from msrl_engine_mindspore.outputs import TensorType
from msrl_engine_mindspore.parameters import numbered, owner, pin_all, read_all, write_all
from msrl_engine_mindspore.patches import EAGER_FIXES, patched, saving_copies
from msrl_engine_mindspore.randomness import Noise, Source, drawing_from
from msrl_engine_mindspore.watch import Watch
from msrl_state import walk

SIGNED = "signed"
"""Normal numbers, any bytes, and integers of 0 or 1, which are valid as most indices."""
TAME = "tame"
"""Numbers between 0 and 1, for logarithms and probabilities, and the integers that the inputs already hold."""


class Trial(NamedTuple):
    """Seeded values for the leaves of a Cell's inputs, and for its Parameters."""

    arrays: list[Array]
    parameters: list[Array]
    seed: int

    def noise(self, wanted: Noise) -> Array:
        """Return the same sample for each operator of one shape, since engines run them in different orders."""
        return wanted.draw(np.random.default_rng([self.seed, zlib.crc32(repr(wanted).encode())]))

    def jittered(self) -> "Trial":
        """Return the trial with each number changed in its fourth digit, as MindSpore's own tanh may change it."""
        generator = np.random.default_rng(self.seed)

        def jitter(array: Array) -> Array:
            if array.dtype.kind != "f":
                return array
            return np.array(array * (1 - generator.uniform(0, 4e-4, array.shape)), array.dtype)

        return Trial([*map(jitter, self.arrays)], [*map(jitter, self.parameters)], self.seed)


def make_trial(kind: str, seed: int, arrays: Sequence[Array], parameters: Sequence[Any]) -> Trial:
    """Return inputs like `arrays`, and values near those of `parameters`."""
    generator = np.random.default_rng([seed, kind == TAME])
    inputs = [np.array(_input(kind, generator, array), array.dtype) for array in arrays]
    return Trial(inputs, [_perturbed(generator, parameter) for parameter in parameters], seed)


def _input(kind: str, generator: np.random.Generator, array: Array) -> Any:
    if array.dtype.kind == "f":
        if kind == TAME:
            return 0.1 + 0.8 * generator.random(array.shape, np.float32)
        return generator.standard_normal(array.shape, np.float32)
    if array.dtype.kind == "b":
        return generator.random(array.shape, np.float32) < 0.7
    if kind == TAME:
        return array
    return generator.integers(256 if array.dtype == np.uint8 else 2, size=array.shape, dtype=np.uint8)


def _perturbed(generator: np.random.Generator, parameter: Any) -> Array:
    """Weights that start at zero would hide whatever lies before them."""
    value = parameter.asnumpy()
    if value.dtype.kind != "f" or not value.size:
        return value.copy()
    noise = generator.random(value.shape, np.float32)
    if parameter.requires_grad:
        return np.array(value + (2 * noise - 1) * 0.5 / np.sqrt(value.size / max(value.shape[:1] or [1])), value.dtype)
    # It may be a variance or a decay, so it keeps its sign and does not grow. From moments of exactly zero, an
    # optimiser would take a whole step along a gradient that is only rounding error.
    return np.array(value * (0.99 - 0.05 * noise) + 1e-6 * (1 + noise), value.dtype)


class Observed(NamedTuple):
    """What one call did.

    Attributes:
        returned: An array, or a tuple of them.
        written: The value of each Parameter afterwards.
        noise: What its random operators drew.
        trained: The Parameters that it differentiated.
        branched: Whether the user's code tested the value of a tensor.
        changed: The names of the Python values that it changed.
    """

    returned: Any
    written: list[Array]
    noise: Sequence[Noise] = ()
    trained: Sequence[Any] = ()
    branched: bool = False
    changed: Sequence[str] = ()


class Reference:
    """A Cell with inputs of known shapes. Observing it leaves its Parameters and its Python state as they were."""

    def __init__(self, cell: Any, inputs: Sequence[Input]) -> None:
        self.cell, self.inputs, self.watch = cell, inputs, Watch(cell)
        self.parameters = pin_all(cell, self.watch.parameters)
        self.call = functools.partial(_call, cell, layout(inputs))
        self._observed: dict[Any, tuple[Trial, Observed]] = {}

    @functools.cached_property
    def modes(self) -> Modes:
        """The mode of each layer in this step. It is empty if no layer has modes."""
        if not self.watch.has_modes:
            return []
        layers = list(self.watch.layers.values())
        trained = [weight for layer in layers if isinstance(layer, nn.Optimizer) for weight in layer.parameters]
        # That is a guess, which saves a call if it is right, and has to do if MindSpore lacks one of the kernels.
        with contextlib.suppress(Exception):
            trained = list(self._first_that_runs(choose_modes(owner(self.cell), layers, trained))[1].trained)
        return choose_modes(owner(self.cell), layers, trained)

    def probe(self) -> Observed:
        """Return what the Cell does with some inputs that it accepts. If it accepts none, raise its own error."""
        return self._first_that_runs(self.modes)[1]

    def accepted_trial(self) -> Trial:
        """Return the inputs of `probe`."""
        return self._first_that_runs(self.modes)[0]

    def observe(self, kind: str, seed: int, modes: Modes) -> tuple[Trial, Observed]:
        """Return seeded inputs of one kind, and what the Cell does with them in these modes."""
        key = kind, seed, *(training for _, training in modes)
        if key not in self._observed:
            trial = make_trial(kind, seed, leaves(self.inputs), self.parameters)
            self._observed[key] = trial, self.attempt(trial, modes)
        return self._observed[key]

    def attempt(self, trial: Trial, modes: Modes | None = None) -> Observed:
        """Return what the Cell does in `trial`."""
        noise, trained, branches = list[Noise](), list[Any](), list[bool]()
        differentiate, truth = gradients._pynative_func_grad_backward, ms.Tensor.__bool__

        def draw(wanted: Noise) -> Array:
            noise.append(wanted)
            return trial.noise(wanted)

        def differentiating(function: Any, operator: Any, weights: Any, *more: Any) -> Any:
            trained.extend(walk.parameters(weights).values())
            return differentiate(function, operator, weights, *more)

        def testing(tensor: Any) -> bool:
            branches.append(not sys._getframe(1).f_globals.get("__name__", "").startswith("mindspore."))
            return truth(tensor)

        spies = (gradients, "_pynative_func_grad_backward", differentiating), (ms.Tensor, "__bool__", testing)
        with self.state_kept() as changed, numbered(self.parameters), patched(spies):
            run = functools.partial(self.call, trial.arrays, self.modes if modes is None else modes, draw)
            returned, written = self.run_in(trial, run)
        return Observed(returned, written, noise, trained, any(branches), changed)

    def run_in(self, trial: Trial, run: Callable[[], Any]) -> tuple[Any, list[Array]]:
        """Return what `run()` gives with the trial's Parameters, and their values afterwards."""
        kept = read_all(self.parameters)
        try:
            write_all(self.parameters, trial.parameters)
            return run(), read_all(self.parameters)
        finally:
            write_all(self.parameters, kept)

    @contextlib.contextmanager
    def state_kept(self) -> Iterator[list[str]]:
        """Undo what the block does to Python's state. The list that it gives then names what had changed."""
        undo, changed = self.watch.keep(), list[str]()
        numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
        try:
            yield changed
        finally:
            changed += undo()
            # Another thread may draw from them meanwhile, so only code that names them is suspected.
            if self.watch.uses_global_generators:
                if not all(map(np.array_equal, numpy_state, np.random.get_state())):  # noqa: NPY002
                    changed.append("NumPy's global generator")
                    np.random.set_state(numpy_state)  # noqa: NPY002
                if python_state != random.getstate():
                    changed.append("Python's global generator")
                    random.setstate(python_state)

    def _first_that_runs(self, modes: Modes) -> tuple[Trial, Observed]:
        with contextlib.suppress(Exception):  # it may need positive numbers, or indices in a narrow range
            return self.observe(SIGNED, 0, modes)
        return self.observe(TAME, 0, modes)


def types_of(returned: Any) -> Any:
    """Return a `TensorType` for each array that a Cell returned."""
    if isinstance(returned, tuple):
        return tuple(map(types_of, returned))
    return TensorType(returned.shape, returned.dtype) if isinstance(returned, np.ndarray) else None


def call_on_arrays(function: Callable[..., Any], arrays: Sequence[Array]) -> Any:
    """Call a function of Tensors on copies of `arrays`, since `x += y` writes to its input, and return new arrays."""
    return _as_arrays(function(*(ms.Tensor.from_numpy(array.copy()) for array in arrays)))


def _call(cell: Any, slots: tuple[Any, ...], arrays: Sequence[Array], modes: Modes, source: Source) -> Any:
    try:
        with patched([*EAGER_FIXES, *drawing_from(source)]), in_modes(modes), _without_jit(), saving_copies():
            return call_on_arrays(lambda *flat: cell(*regroup(slots, flat)), arrays)
    except BaseException:
        _pynative_executor.clear_res()  # or it goes on recording for a gradient that was abandoned
        raise


@contextlib.contextmanager
def _without_jit() -> Iterator[None]:
    """Run functions that are marked `@ms.jit` as they are written. MindSpore's own optimisers are among them."""
    before = os.environ.get("MS_JIT")
    os.environ["MS_JIT"] = "0"
    try:
        yield
    finally:
        os.environ.pop("MS_JIT") if before is None else os.environ.update(MS_JIT=before)


def _as_arrays(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return tuple(map(_as_arrays, result))
    return np.array(result.asnumpy()) if isinstance(result, ms.Tensor) else None
