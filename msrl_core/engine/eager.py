"""The engine that calls a Cell as it is."""

from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np

from msrl_core.arrays import Array
from msrl_core.engine.base import Bound, Engine, Input, TensorType, check_inputs, layout, leaves, make_outputs, regroup
from msrl_core.engine.parameters import pin_all, preserved
from msrl_core.engine.patches import bounded_tanh


class EagerEngine(Engine):
    """Runs one operator at a time: the reference for other engines, and the one on which `print` and `pdb` work."""

    name = "eager"

    def bind(self, cell: Any, *inputs: Input, into: Sequence[Array | None] = ()) -> Bound:
        slots = layout(inputs)
        return bind_function(lambda *flat: cell(*regroup(slots, flat)), pin_all(cell), inputs, into)


def bind_function(
    function: Callable[..., Any], parameters: Sequence[Any], inputs: Sequence[Input], into: Sequence[Array | None]
) -> Bound:
    """Bind a function of the leaves of `inputs` as Tensors. It is tried once on zeros, and its writes are undone."""
    check_inputs(inputs)
    arrays = leaves(inputs)

    def call(values: Sequence[Array]) -> Any:
        # Copies, because `x += y` in a Cell writes to its input.
        with bounded_tanh():
            return function(*(ms.Tensor.from_numpy(value.copy()) for value in values))

    with preserved(parameters):
        outputs = make_outputs(_types(call([np.zeros_like(array) for array in arrays])), into)

    def run() -> None:
        results = call(arrays)
        for output, result in zip(outputs, (results,) if outputs.single else results, strict=True):
            output[...] = result.asnumpy().reshape(output.shape)

    return Bound(run, outputs)


def _types(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return tuple(_types(item) for item in result)
    return TensorType(tuple(result.shape), result.asnumpy().dtype) if isinstance(result, ms.Tensor) else None
