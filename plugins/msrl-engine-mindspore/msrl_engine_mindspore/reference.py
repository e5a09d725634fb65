"""Runs a Cell in eager MindSpore, to learn what it does: its results, its writes, and all that it depends on."""

import contextlib
import functools
import os
import random
import sys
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
from msrl_engine_mindspore.parameters import numbered, on_cpu, owner, pin_all, read_all, write_all
from msrl_engine_mindspore.patches import EAGER_FIXES, EXACT_TANH, patched, saving_copies
from msrl_engine_mindspore.randomness import Noise, Source, drawing_from
from msrl_engine_mindspore.trials import SIGNED, TAME, Trial, make_trial
from msrl_engine_mindspore.watch import Watch
from msrl_state import walk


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
        self.call = functools.partial(call_eagerly, cell, layout(inputs))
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


def call_eagerly(cell: Any, slots: tuple[Any, ...], arrays: Sequence[Array], modes: Modes, source: Source) -> Any:
    """Call a Cell on the leaves of its inputs, with the fixes to eager MindSpore, and with noise from `source`."""
    try:
        with (
            patched([*EAGER_FIXES, *EXACT_TANH * on_cpu(), *drawing_from(source)]),
            in_modes(modes),
            _without_jit(),
            saving_copies(),
        ):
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
