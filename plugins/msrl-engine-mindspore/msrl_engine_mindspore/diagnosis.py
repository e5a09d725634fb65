"""Explains a loss or a gradient that is not finite, by running the failed call again in eager MindSpore."""

import tempfile
import weakref
from pathlib import Path

import numpy as np

from msrl_core.arrays import Array
from msrl_core.engine import layout, leaves
from msrl_core.progress import Progress
from msrl_core.state.files import atomic_write
from msrl_engine_mindspore.anomalies import Cause, Tracer, non_finite
from msrl_engine_mindspore.binding import Binding
from msrl_engine_mindspore.graph import describe, first_line
from msrl_engine_mindspore.guard import NonFiniteError
from msrl_engine_mindspore.parameters import numbered, owner, read_all
from msrl_engine_mindspore.randomness import Noise
from msrl_engine_mindspore.reference import Reference, call_eagerly
from msrl_engine_mindspore.settings import using_mindspore
from msrl_engine_mindspore.trials import Trial
from msrl_engine_mindspore.watch import Watch
from msrl_state import walk

_LARGE_WEIGHT = 1e3


class Diagnosis:
    """Knows an engine's bindings, and does nothing until one fails."""

    def __init__(self) -> None:
        self._bindings: weakref.WeakKeyDictionary[Binding, None] = weakref.WeakKeyDictionary()
        self._directory: Path | None = None
        self._progress: Progress | None = None

    def add(self, binding: Binding) -> Binding:
        """Let `binding` report its failures here, and return it."""
        self._bindings[binding], binding.failure = None, self._failure
        return binding

    def attach(self, directory: Path | None, progress: Progress) -> None:
        """Name a run's step in messages, and write batches into its directory."""
        self._directory, self._progress = directory, progress

    def explain(self, failed: Binding | None = None) -> str:
        """Return sentences on the cause and on the file that keeps the batch, or "" if no call is to blame.

        If `failed` was given the bad value, the search goes on in the other calls whose last outputs hold one.
        """
        others = [each for each in self._bindings if each is not failed and non_finite(each.outputs)]
        found: list[tuple[Binding, Cause]] = []
        for binding in [failed, *others] if failed else others:
            found.append((binding, _replay(binding)))
            if found[-1][1].computed:
                break
        if not found:
            return ""
        binding, cause = found[-1] if found[-1][1].computed else found[0]
        largest = _largest_weight(failed or binding)
        advice = f" A weight has grown to {largest:.2g}: lower the learning rate." if largest > _LARGE_WEIGHT else ""
        return f"{cause.text}{advice} {self._keep(binding, failed or binding)}"

    def _failure(self, binding: Binding) -> Exception:
        step = f" at step {self._progress.steps:,}" if self._progress else ""
        return NonFiniteError(
            f"The loss or a gradient of {describe(binding.cell)} is not finite{step}, so the update was not made. "
            f"{self.explain(binding)}"
        )

    def _keep(self, source: Binding, failed: Binding) -> str:
        arrays = {f"input.{index}": leaf for index, leaf in enumerate(leaves(source.inputs))}
        arrays |= {f"noise.{index}": sample for index, (_, sample) in enumerate(source.noise)}
        arrays |= {f"parameter.{name}": value for name, value in _parameters(failed).items()}
        name = f"non-finite-{self._progress.steps}.npz" if self._progress else "non-finite.npz"
        try:
            path = Path(self._directory or tempfile.mkdtemp(prefix="msrl-"), name)
            with atomic_write(path) as draft, draft.open("wb") as file:
                np.savez(file, **arrays)
        except OSError as error:
            return f"The batch could not be saved: {error.strerror}."
        return f"The batch and the weights are in {path}."


def _replay(binding: Binding) -> Cause:
    """Run a call on its last inputs and noise, and leave all state as it was."""
    tracer, arrays, unused = Tracer(), leaves(binding.inputs), list(binding.noise)
    for index, array in enumerate(arrays):
        tracer.given(f"Input {index} of {describe(binding.cell)}", array)
    for name, value in _parameters(binding).items():
        tracer.given(f"The Parameter {name!r}", value)

    def draw(wanted: Noise) -> Array:
        index = next((index for index, (noise, _) in enumerate(unused) if noise == wanted), None)
        return wanted.draw(np.random.default_rng(0)) if index is None else unused.pop(index)[1]

    try:
        with using_mindspore():
            reference = Reference(binding.cell, binding.inputs)
            call = tracer.watching(binding.cell), layout(binding.inputs), arrays, reference.modes, draw
            trial = Trial(arrays, read_all(reference.parameters), 0)
            with reference.state_kept(), numbered(reference.parameters):
                results, _ = reference.run_in(trial, lambda: call_eagerly(*call))
    except Exception as error:  # a Cell that only the tape can run
        unknown = f"Eager MindSpore cannot repeat the call to find the cause ({first_line(error)})."
        return tracer.cause_of(()) or Cause(unknown, False)
    overflow = "No operator gives such a value in eager MindSpore. A gradient may be too large to square in float32."
    return tracer.cause_of(results) or Cause(overflow, False)


def _parameters(binding: Binding) -> dict[str, Array]:
    return {name: parameter.asnumpy() for name, parameter in walk.parameters(owner(binding.cell)).items()}


def _largest_weight(binding: Binding) -> float:
    weights = read_all(Watch(binding.cell).trained_weights())
    return max((np.abs(weight[np.isfinite(weight)]).max(initial=0) for weight in weights), default=0)
