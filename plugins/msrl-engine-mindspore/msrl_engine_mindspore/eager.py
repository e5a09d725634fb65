"""The engine that calls a Cell as it is."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from msrl_core.arrays import Array
from msrl_core.engine import Bound, Engine, Input, leaves
from msrl_engine_mindspore.binding import Binding, Compiled
from msrl_engine_mindspore.diagnosis import Diagnosis
from msrl_engine_mindspore.graph import signature
from msrl_engine_mindspore.guard import guarded_function
from msrl_engine_mindspore.outputs import check_inputs, make_outputs
from msrl_engine_mindspore.randomness import Noise
from msrl_engine_mindspore.reference import Reference, types_of
from msrl_engine_mindspore.settings import mindspore_settings, using_mindspore


class EagerEngine(Engine):
    """Runs one operator at a time: the reference for other engines, and the one on which `print` and `pdb` work."""

    name = "eager"

    @functools.cached_property
    def diagnosis(self) -> Diagnosis:
        """Explains a loss or a gradient that is not finite."""
        return Diagnosis()

    def context(self) -> AbstractContextManager[None]:
        return mindspore_settings

    def bind(self, cell: Any, *inputs: Input, into: Sequence[Array | None] = ()) -> Bound:
        check_inputs(inputs)
        binding = Binding(cell, inputs, lambda into, _: bind_eagerly(self, Reference(cell, inputs), into))
        with using_mindspore():
            return self.diagnosis.add(binding).start(into)


def bind_eagerly(engine: Engine, reference: Reference, into: Sequence[Array | None]) -> Compiled:
    """Bind a Cell to eager MindSpore, with `engine`'s generator."""
    returned, modes = reference.probe().returned, reference.modes
    name, call, drawn = signature(reference.cell, reference.inputs), reference.call, list[tuple[Noise, Array]]()
    if reference.probe().noise:
        engine.generator(name)  # so that it is saved, even before the first call

    def draw(noise: Noise) -> Array:
        drawn.append((noise, noise.draw(engine.generator(name))))
        return drawn[-1][1]

    def run(arrays: Sequence[Array]) -> Any:
        drawn.clear()
        return call(arrays, modes, draw)

    bound = bind_function(guarded_function(run, reference), leaves(reference.inputs), types_of(returned), into)
    return Compiled(bound, None, drawn)


def bind_function(
    function: Callable[[Sequence[Array]], Any], arrays: Sequence[Array], types: Any, into: Sequence[Array | None]
) -> Bound:
    """Bind a function that uses MindSpore, from `arrays` to an array or a tuple of them, of these `types`."""
    outputs = make_outputs(types, into)

    def run() -> None:
        with using_mindspore():
            results = function(arrays)
        for output, result in zip(outputs, (results,) if outputs.single else results, strict=True):
            output[...] = result.reshape(output.shape)

    return Bound(run, outputs)
