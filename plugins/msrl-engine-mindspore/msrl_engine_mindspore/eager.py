"""The engine that calls a Cell as it is."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from msrl_core.arrays import Array
from msrl_core.engine import Bound, Engine, Input, leaves
from msrl_engine_mindspore.binding import Binding
from msrl_engine_mindspore.graph import signature
from msrl_engine_mindspore.outputs import check_inputs, make_outputs
from msrl_engine_mindspore.reference import Reference, types_of
from msrl_engine_mindspore.settings import mindspore_settings, using_mindspore


class EagerEngine(Engine):
    """Runs one operator at a time: the reference for other engines, and the one on which `print` and `pdb` work."""

    name = "eager"

    def context(self) -> AbstractContextManager[None]:
        return mindspore_settings

    def bind(self, cell: Any, *inputs: Input, into: Sequence[Array | None] = ()) -> Bound:
        check_inputs(inputs)
        with using_mindspore():
            return Binding.fixed(cell, bind_eagerly(self, Reference(cell, inputs), into))


def bind_eagerly(engine: Engine, reference: Reference, into: Sequence[Array | None]) -> Bound:
    """Bind a Cell to eager MindSpore, with `engine`'s generator."""
    returned, modes = reference.probe().returned, reference.modes
    name, call = signature(reference.cell, reference.inputs), reference.call
    if reference.probe().noise:
        engine.generator(name)  # so that it is saved, even before the first call
    return bind_function(
        lambda arrays: call(arrays, modes, lambda noise: noise.draw(engine.generator(name))),
        leaves(reference.inputs),
        types_of(returned),
        into,
    )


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
